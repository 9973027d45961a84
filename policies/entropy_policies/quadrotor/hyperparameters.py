"""The Crazyflie's default settings. Its actors are linear."""

from dataclasses import replace

from entropy_policies.hyperparameters import DEFAULTS, IMITATION, OFF_POLICY, PPO, Hyperparameters
from entropy_sim.quadrotor.parameters import ENVELOPE
from entropy_sim.terms import TaskConfig

_BPTT = {"steps": 2_400_000, "decay_steps": 2_400_000, "jacobian_every": 32}
_PPO = PPO | {"gamma": 0.985, "gae_lambda": 0.97, "actor": ()}

BY_MOTORS: Hyperparameters = {
    "bptt": _BPTT | {"smoothness": 5.0, "estimation": 4.0},
    "ppo": _PPO | {"steps": 2_500_000, "decay_steps": 2_500_000, "std": 0.45},
    "off-policy": OFF_POLICY | {"steps": 900_000, "decay_steps": 900_000, "gamma": 0.98, "n_step": 16, "actor": ()},
    "adaent": DEFAULTS["adaent"],
    "imitation": IMITATION,
}
BY_RATES: Hyperparameters = {
    "bptt": _BPTT | {"smoothness": 30.0, "estimation": 1.5},
    "ppo": _PPO | {"steps": 4_000_000, "decay_steps": 4_000_000, "actor_lr": 4e-3, "std": 0.25},
}

# The envelope, with its hardest parts more common and a little wider, so that its ends are not those of training.
_HARDER = {
    "motor_lag": replace(ENVELOPE["motor_lag"], high=4.6, share=0.55),
    "wind_speed": replace(ENVELOPE["wind_speed"], high=10, share=0.45),
    "any_motor": replace(ENVELOPE["any_motor"], low=0.78, share=0.35),
    "drift": replace(ENVELOPE["drift"], share=0.08),
}


def recurrent_config(*commands: str) -> TaskConfig:
    """The task for `bptt`. The cost on velocity stands in for the error that lies beyond the end of its window.

    Args:
        commands: The observation terms of the last command and the recent ones, but for the collective.
    """
    errors = [f"{scale}{error}_error" for scale in ("", "near_") for error in ("position", "velocity")]
    errors += ["far_velocity_error", "rate_error", "roll_error", "pitch_error", "heading_error"]
    reference = [f"reference_{part}" for part in ("lift", "jerk", "snap", "yaw_rate")]
    return TaskConfig(
        observations=(*errors, *reference, "projected_gravity", "command_collective", "rotors_collective", *commands),
        rewards={"velocity_error": 8.0, "rate_error": 1.0},
        randomization=_HARDER,
    )
