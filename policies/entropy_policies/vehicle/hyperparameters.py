"""The car's default settings."""

from entropy_policies.hyperparameters import with_defaults

_IMITATION = {"chunk": 16, "failure_steps": 50, "failure_rise": 7.0, "failure_weight": 0.3}

# Pure pursuit weaves enough to trip the monitor, and so would a policy that imitated it.
HYPERPARAMETERS = with_defaults("vehicle", {"imitation": _IMITATION | {"demonstrator": "vehicle-ppo"}})
