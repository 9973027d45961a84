"""The car's default settings."""

from dataclasses import replace

from entropy_policies.hyperparameters import ENVELOPE_ADAENT, ENVELOPE_OFF_POLICY, ENVELOPE_PPO, schedule, with_defaults
from entropy_sim.terms import TaskConfig
from entropy_sim.vehicle.interface import SPEC
from entropy_sim.vehicle.task import ENVELOPE

_BPTT = {"steps": 3_000_000, "decay_steps": 3_000_000, "rollout": 48, "jacobian_every": 16, "std": 0.005}
_BPTT |= {"actor_lr": 2e-2, "smoothness": 0.1, "equalise": 1.0, "gradient_clip": 2.0, "estimation": 0.2}
# A window must reach from the braking to the bend. The few cars that near an edge have the most to teach.
_RACE_BPTT: dict[str, object] = {
    "steps": 8_000_000,
    "decay_steps": 8_000_000,
    "num_envs": 48,
    "rollout": 128,
    "jacobian_every": 12,
}
_RACE_BPTT |= {"smoothness": 1.0, "equalise": 0.0, "gradient_clip": 10.0}
_IMITATION: dict[str, object] = {"chunk": 16, "failure_steps": 50, "failure_rise": 7.0, "failure_weight": 0.3}
# Pure pursuit weaves enough to trip the monitor, and so would a policy that imitated it.
_IMITATION |= {"demonstrator": "vehicle-sac-adaent", "history": (20,)}

HYPERPARAMETERS = with_defaults(
    "vehicle",
    {
        "bptt": _BPTT,
        "ppo": ENVELOPE_PPO | {"gamma": 0.97, "gae_lambda": 0.9, "std": 0.2, "actor_lr": 5e-3},
        "off-policy": ENVELOPE_OFF_POLICY | schedule(1_500_000) | {"actor": (32,), "gamma": 0.96},
        "adaent": ENVELOPE_ADAENT,
        "bayesian": {"steps": 400_000, "num_envs": 32, "rollout": 200, "window": 1, "dictionary": 64, "alpha": 0.005},
        "imitation": _IMITATION,
    },
)
RACE_HYPERPARAMETERS = with_defaults("vehicle-race", {"bptt": _RACE_BPTT})
# With the default weights, these learners give up the line to steer gently.
FEEDFORWARD_CONFIG = TaskConfig(rewards={"lateral_error": 60.0, "steering_gap": 2.0, "yaw_rate_error": 0.3})
RECURRENT_CONFIG = TaskConfig(
    observations=(
        *(term for term in SPEC.terms if term != "error_integral"),
        *("yaw_rate", "steering_command", "speed_command", "steady_steering"),
    ),
    # The cost on the error's rate stands in for the error beyond the end of a window.
    rewards={"lateral_error_rate": 1.0, "speed_error": 0.5, "yaw_rate_error": 0.01}
    | {"steering_gap": 0.05, "speed_change": 0.6},
    terminations={"time_limit_s": 8.0},
    # The longest delays matter most. A localiser's errors teach little, since no policy can see them.
    randomization={
        "latency": replace(ENVELOPE["latency"], high=0.11, share=0.4, every_s=12.0),
        "drift": replace(ENVELOPE["drift"], share=0.05),
        "jump": replace(ENVELOPE["jump"], share=0.04),
        "noise": replace(ENVELOPE["noise"], share=0.15),
    },
)
