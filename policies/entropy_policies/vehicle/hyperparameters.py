"""The car's default settings."""

from entropy_policies.hyperparameters import with_defaults
from entropy_sim.terms import TaskConfig
from entropy_sim.vehicle.interface import SPEC

_BPTT = {"steps": 1_800_000, "decay_steps": 1_800_000, "rollout": 48, "jacobian_every": 4, "smoothness": 0.3}
_RACE_BPTT = {"steps": 6_000_000, "decay_steps": 6_000_000}
_IMITATION = {"chunk": 16, "failure_steps": 50, "failure_rise": 7.0, "failure_weight": 0.3}

# Pure pursuit weaves enough to trip the monitor, and so would a policy that imitated it.
HYPERPARAMETERS = with_defaults("vehicle", {"bptt": _BPTT, "imitation": _IMITATION | {"demonstrator": "vehicle-ppo"}})
RACE_HYPERPARAMETERS = with_defaults("vehicle-race", {"bptt": _RACE_BPTT})
RECURRENT_CONFIG = TaskConfig(
    observations=(
        *(term for term in SPEC.terms if term not in ("error_integral", "steering_error")),
        *("steering_command", "speed_command", "steady_steering"),
    ),
)
