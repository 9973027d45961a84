"""The base class and field types of every node's and driver's parameters."""

from pydantic import BaseModel

MAX_TEXT = 2**16  # characters of a parameter
ROS_NAME = r"[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*"
TOPIC = f"^/?{ROS_NAME}$"
OPTIONAL_TOPIC = f"^(/?{ROS_NAME})?$"


class Parameters(
    BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, str_max_length=MAX_TEXT
):
    pass
