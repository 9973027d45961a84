"""The Crazyflie's default settings."""

from dataclasses import replace

from entropy_policies.hyperparameters import (
    ENVELOPE_ADAENT,
    ENVELOPE_OFF_POLICY,
    ENVELOPE_PPO,
    IMITATION,
    OFF_POLICY,
    PPO,
    Hyperparameters,
    schedule,
)
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.quadrotor.constants import GRAVITY, MAX_THRUST
from entropy_sim.quadrotor.parameters import ENVELOPE
from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Scenario, Variation

_BPTT = schedule(2_000_000) | {"jacobian_every": 32, "gradient_clip": 5.0, "actor_lr": 1.2e-2, "std": 0.005}
_BPTT |= {"state": 48, "hidden": 48}
_PPO = PPO | ENVELOPE_PPO | schedule(6_000_000) | {"actor_lr": 2.5e-3}
_OFF_POLICY = OFF_POLICY | ENVELOPE_OFF_POLICY | schedule(2_500_000) | {"actor": ()}
_IMITATION = IMITATION | {"steps": 3000, "history": (6, 50)}

BY_MOTORS: Hyperparameters = {
    "bptt": _BPTT | {"smoothness": 0.8, "estimation": 3.0, "equalise": 0.6},
    "ppo": _PPO | {"gamma": 0.985, "gae_lambda": 0.97},
    "off-policy": _OFF_POLICY | {"gamma": 0.98, "n_step": 16},
    "adaent": ENVELOPE_ADAENT,
    "imitation": _IMITATION,
}
BY_RATES: Hyperparameters = {
    "bptt": _BPTT | {"smoothness": (2.0, 5.0, 5.0, 100.0), "estimation": 1.5},
    # Only a linear actor, which keeps to the task's couplings, has learned to fly by rates.
    "ppo": _PPO | {"gamma": 0.99, "gae_lambda": 0.96, "actor": (), "std": 0.25},
    "off-policy": _OFF_POLICY | {"gamma": 0.985, "n_step": 20, "actor_lr": 1e-3, "alpha": 0.003, "std": 0.25},
    "adaent": ENVELOPE_ADAENT,
    "imitation": _IMITATION,
}
# The whole envelope, but in flight and upright. Steps on the floor or in a tumble would fill the data, and SAC would
# never learn to hover. The heading costs more, or a learner may leave it to drift.
FEEDFORWARD_CONFIG = TaskConfig(
    rewards={"heading_error": 5.0},
    terminations={"tracking_error_m": 0.8, "tilt_rad": 1.57},
    start={"floor_share": 0.0, "thrown_share": 0.0},
)

# The envelope, with its hardest parts more common and a little wider, so that its ends are not those of training.
_HARDER = {
    "motor_lag": replace(ENVELOPE["motor_lag"], high=4.6, share=0.55),
    "wind_speed": replace(ENVELOPE["wind_speed"], high=10, share=0.45),
    "any_motor": replace(ENVELOPE["any_motor"], low=0.78, share=0.35),
    "drift": replace(ENVELOPE["drift"], share=0.08),
}


def configured_by_rates(constants: Constants) -> Hyperparameters:
    """A frame with a thrust-to-weight ratio under 2 is linearized more often. Stronger ones learn worse that way.

    Its rate loop often saturates its rotors, and a Jacobian from such a moment misleads the steps that share it.
    """
    thrust_to_weight = 4 * MAX_THRUST / (airframe(constants).mass * GRAVITY)  # the mass is scaled to stock rotors
    return {"bptt": {"jacobian_every": 8}} if thrust_to_weight < 2 else {}


def _recurrent_config(terms: tuple[str, ...], longest_delay: float, own: TaskConfig) -> TaskConfig:
    """The task for `bptt`. The cost on velocity stands in for the error that lies beyond the end of its window.

    Args:
        terms: Its own observation terms, such as the last command and the recent ones.
        longest_delay: The most latency to train for, in seconds.
        own: What else differs between the two ways to command it.
    """
    errors = [f"{scale}{error}_error" for scale in ("", "near_") for error in ("position", "velocity")]
    errors += ["far_velocity_error", "rate_error", "roll_error", "pitch_error", "heading_error"]
    reference = [f"reference_{part}" for part in ("lift", "jerk", "snap", "yaw_rate")]
    shared = TaskConfig(
        observations=(*errors, *reference, "projected_gravity", "command_collective", "rotors_collective", *terms),
        terminations={"tracking_error_m": 4.0},
        randomization={
            **_HARDER,
            "latency": replace(ENVELOPE["latency"], high=longest_delay),
            # Independent draws seldom give both at once, and that is where a policy begins to oscillate.
            "slow and late": Scenario({"motor_lag": (2.5, 4.4), "latency": (longest_delay / 2, longest_delay)}, 0.15),
        },
    )
    return own.over(shared)


RECURRENT_BY_MOTORS = _recurrent_config(
    ("command_roll", "command_pitch", "command_yaw", "rotors_roll", "rotors_pitch", "far_position_error"),
    0.033,
    TaskConfig(rewards={"velocity_error": 4.5, "rate_error": 0.3}),
)
RECURRENT_BY_RATES = _recurrent_config(
    ("rate_command", "recent_rate_command"),
    0.075,
    TaskConfig(
        rewards={"velocity_error": 5.5, "rate_error": 0.7, "overturn": 400.0},
        start={"thrown_share": 0.2},
        # A policy that knows only one rate loop relies on its damping, and oscillates behind another.
        randomization={
            "rate_kp_change": Variation(-0.4, 1.2, share=0.3),
            "rate_kd_change": Variation(-1, 0, share=0.3),
            "undamped": Scenario({"rate_kp_change": (0, 1.3), "rate_kd_change": (-0.8, -1)}, 0.1),
        },
    ),
)
