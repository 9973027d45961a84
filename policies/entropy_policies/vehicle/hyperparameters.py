"""The car's default settings."""

from entropy_policies.hyperparameters import with_defaults
from entropy_sim.terms import TaskConfig
from entropy_sim.vehicle.interface import SPEC

_BPTT = {"steps": 3_000_000, "decay_steps": 3_000_000, "rollout": 48, "jacobian_every": 16, "std": 0.005}
_BPTT |= {"smoothness": 0.3, "equalise": 0.9, "estimation": 0.1}
# A window must reach from the braking to the bend. The few cars that near an edge have the most to teach.
_RACE_BPTT = {"steps": 8_000_000, "decay_steps": 8_000_000, "rollout": 128, "jacobian_every": 8, "smoothness": 1.0}
_RACE_BPTT |= {"equalise": 0.0, "gradient_clip": 10.0}
_IMITATION = {"chunk": 16, "failure_steps": 50, "failure_rise": 7.0, "failure_weight": 0.3}

# Pure pursuit weaves enough to trip the monitor, and so would a policy that imitated it.
HYPERPARAMETERS = with_defaults("vehicle", {"bptt": _BPTT, "imitation": _IMITATION | {"demonstrator": "vehicle-ppo"}})
RACE_HYPERPARAMETERS = with_defaults("vehicle-race", {"bptt": _RACE_BPTT})
RECURRENT_CONFIG = TaskConfig(
    observations=(
        *(term for term in SPEC.terms if term not in ("error_integral", "steering_error")),
        *("steering_command", "speed_command", "steady_steering"),
    ),
    # The cost on the error's rate stands in for the error beyond the end of a window.
    rewards={"lateral_error_rate": 1.0, "speed_error": 0.7, "yaw_rate_error": 0.01}
    | {"steering_gap": 0.2, "speed_change": 0.9},
    terminations={"time_limit_s": 8.0},
)
