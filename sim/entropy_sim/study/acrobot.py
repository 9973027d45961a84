"""`acrobot`: balance two links by a torque at the elbow (Appendix C.4 of the paper)."""

import math

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.randomness import uniform
from entropy_sim.rotations import wrapped
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import off_policy
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import clamp, store

# Both links are alike.
LENGTH, CENTRE = 1.0, 0.5  # m
MASS = 1.0  # kg
INERTIA = 1.0  # kg m^2
GRAVITY = 9.8  # m/s^2
MAX_TORQUE = 20.0  # N m
SHOULDER_CAP, ELBOW_CAP = 4 * math.pi, 9 * math.pi  # rad/s
UPRIGHT = math.pi / 2  # the shoulder's angle counts from the horizontal
PERIOD = 0.2  # s
EPISODE_STEPS = 400

Motion = tuple[float, float, float, float]  # the angles of shoulder and elbow, then their rates


@kernel
def _derivative(motion: Motion, torque: float) -> Motion:
    """The manipulator equation (Spong, 1995), solved for the accelerations."""
    shoulder, elbow, shoulder_rate, elbow_rate = motion
    coupling, coriolis = MASS * LENGTH * CENTRE * math.cos(elbow), MASS * LENGTH * CENTRE * math.sin(elbow)
    outer = INERTIA + MASS * CENTRE**2
    mixed, whole = outer + coupling, 2 * outer + MASS * LENGTH**2 + 2 * coupling
    outer_weight = MASS * GRAVITY * CENTRE * math.cos(shoulder + elbow)
    inner_weight = MASS * GRAVITY * (CENTRE + LENGTH) * math.cos(shoulder)
    on_shoulder = coriolis * elbow_rate * (2 * shoulder_rate + elbow_rate) - inner_weight - outer_weight
    on_elbow = torque - coriolis * shoulder_rate**2 - outer_weight
    determinant = whole * outer - mixed**2
    return (
        shoulder_rate,
        elbow_rate,
        (outer * on_shoulder - mixed * on_elbow) / determinant,
        (whole * on_elbow - mixed * on_shoulder) / determinant,
    )


@kernel
def _along(a: Motion, b: Motion, weight: float) -> Motion:
    return a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2], a[3] + weight * b[3]


@kernel
def _runge_kutta(motion: Motion, torque: float) -> Motion:
    result, derivative = motion, (0.0, 0.0, 0.0, 0.0)
    for ahead, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        derivative = _derivative(_along(motion, derivative, ahead * PERIOD), torque)
        result = _along(result, derivative, weight * PERIOD)
    return result


@kernel
def _observe(motion: np.ndarray, observation: np.ndarray) -> None:
    for joint in range(2):
        store(observation, 2 * joint, (math.cos(motion[joint]), math.sin(motion[joint])))
        observation[4 + joint] = motion[2 + joint]


@kernel
def _reset(indices: np.ndarray, copies: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        copy = copies[index]
        copy.motion[0] = UPRIGHT + uniform(copy, -math.pi / 4, math.pi / 4)
        for other in range(1, 4):
            copy.motion[other] = uniform(copy, -0.1, 0.1)
        _observe(copy.motion, observations[index])


@kernel
def _step(actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, _, truncated = step
    for index in range(len(copies)):
        motion, torque = copies[index].motion, clamp(actions[index, 0], -MAX_TORQUE, MAX_TORQUE)
        shoulder, elbow, shoulder_rate, elbow_rate = _runge_kutta((motion[0], motion[1], motion[2], motion[3]), torque)
        store(motion, 0, (wrapped(shoulder), wrapped(elbow)))
        store(motion, 2, (clamp(shoulder_rate, -SHOULDER_CAP, SHOULDER_CAP), clamp(elbow_rate, -ELBOW_CAP, ELBOW_CAP)))
        _observe(motion, observations[index])
        rewards[index] = -(wrapped(shoulder - UPRIGHT) ** 2 + motion[1] ** 2 + 0.1 * (motion[2] ** 2 + motion[3] ** 2))
        truncated[index] = copies[index].steps >= EPISODE_STEPS


class Acrobot(StudyTask):
    spec = TaskSpec(
        "acrobot",
        (
            *(Channel(f"{joint}_{part}") for joint in ("shoulder", "elbow") for part in ("cos", "sin")),
            *(Channel(f"{joint}_rate", "rad/s") for joint in ("shoulder", "elbow")),
        ),
        (Channel("elbow_torque", "N m"),),
        box([-MAX_TORQUE], [MAX_TORQUE]),
        PERIOD,
    )
    hyperparameters = off_policy(steps=1_000_000, warm_up=25_000, threshold=0.7)
    layout = record(("motion", np.float64, 4))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)
