"""What release 0.1.0 took for granted of the OpenCat."""

import math

from entropy_sim.former import Former
from entropy_sim.terms import TaskConfig

FORMER = Former(
    constants={},
    config=TaskConfig(
        rewards={"speed_error": 30, "yaw_rate_error": 4, "heading_error": 1, "tilt": 10, "paw_dragging": 1}
        | dict.fromkeys(("giving_way", "joint_speed", "roughness", "fall"), 0),
        terminations={"time_limit_s": 10.0},
        start={"heading_rad": math.pi, "command_interval_s": 4.0, "top_speed_mps": 0.18},
    ),
)
