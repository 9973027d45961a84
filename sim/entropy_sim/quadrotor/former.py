"""What release 0.1.0 took for granted of the quadrotor, in both of its tasks."""

import math

from entropy_sim.former import Former
from entropy_sim.terms import TaskConfig

FORMER = Former(
    constants={"motor_lag": 1 / 6.887},
    config=TaskConfig(
        rewards={"overturn": 0.0},
        terminations={"tracking_error_m": 0.8, "tilt_rad": math.pi / 2, "time_limit_s": 4.0},
        start={"position_m": 0.12, "velocity_mps": 0.6, "attitude_rad": 0.2, "rates_radps": 1.0, "heading_rad": 1.0}
        | {"floor_share": 0.0, "thrown_share": 0.0},
    ),
)
