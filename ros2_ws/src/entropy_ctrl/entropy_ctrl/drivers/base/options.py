"""The parameters of the `base` driver."""

from typing import Literal

from pydantic import Field

from entropy_ctrl.parameter_types import OPTIONAL_TOPIC, TOPIC, Parameters
from entropy_sim.vehicle.constants import REAR


class BaseOptions(Parameters, frozen=True):
    base_odom: str = Field("/odom", pattern=TOPIC, description="car: the base's Odometry topic")
    base_command: str = Field("", pattern=OPTIONAL_TOPIC, description="car: by default /drive, or /cmd_vel for a twist")
    base_message: Literal["", "ackermann", "twist", "plain_twist"] = Field(
        "", description="car: ackermann, twist (stamped) or plain_twist; by default what the base subscribes to"
    )
    base_offset: float = Field(REAR, ge=-1, le=1, description="car: metres from its odometry's point on to its centre")
    base_pose: str = Field(
        "", pattern=OPTIONAL_TOPIC, description="car: a localizer's pose topic; by default TF, or else /pf/pose/odom"
    )
    base_pose_offset: float = Field(
        0.0, ge=-1, le=1, description="car: metres from its odometry's point on to base_pose's; 0 finds the laser's"
    )
    base_map_frame: str = Field("map", pattern=TOPIC, description="car: the frame that a localizer gives on TF")
    stock_steering: bool = Field(True, description="car: if its config gives no steering limits, take a stock car's")
    top_speed: float = Field(2.0, gt=0, le=20, description="car: the greatest speed sent to the base, m/s")
