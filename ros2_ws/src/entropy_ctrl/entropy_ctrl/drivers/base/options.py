"""The parameters of the `base` driver."""

from typing import Literal

from pydantic import Field

from entropy_ctrl.parameter_types import OPTIONAL_TOPIC, TOPIC, Parameters
from entropy_sim.vehicle.constants import REAR


class BaseOptions(Parameters, frozen=True):
    base_odom: str = Field("/odom", pattern=TOPIC, description="car: the base's Odometry topic")
    base_command: str = Field("", pattern=OPTIONAL_TOPIC, description="car: by default /drive, or /cmd_vel for twist")
    base_message: Literal["", "ackermann", "twist"] = Field("", description="car: by default ackermann, if installed")
    base_offset: float = Field(REAR, ge=-1, le=1, description="car: metres from its odometry's point on to its centre")
    top_speed: float = Field(2.0, gt=0, le=20, description="car: the greatest speed sent to the base, m/s")
