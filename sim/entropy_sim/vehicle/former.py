"""What release 0.1.0 took for granted of the car."""

from entropy_sim.former import Former
from entropy_sim.terms import TaskConfig

FORMER = Former(
    constants={"steering_lag": 0.03},
    config=TaskConfig(
        terminations={"tracking_error_m": 0.8, "time_limit_s": 5.0},
        start={"lateral_m": 0.15, "heading_rad": 0.3, "curvature_radpm": 0.1, "standing_share": 0.15},
    ),
)
