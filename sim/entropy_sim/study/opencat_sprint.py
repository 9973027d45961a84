"""`opencat-sprint`: a Bittle runs along x as fast as it can (Appendix C.3 of the paper, after opencat-gym)."""

import math

import numpy as np
import pybullet

from entropy_sim.errors import InputError
from entropy_sim.opencat.constants import JOINTS
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import SLOWER, off_policy
from entropy_sim.study.opencat_body import PHYSICS_STEP, START_ANGLES, Body
from entropy_sim.task import Channel, TaskSpec

EPISODE_STEPS = 250
MAX_INCREMENT, MAX_ANGLE = 11.0, 110.0  # degrees
FALLEN = 1.3  # rad of roll or pitch
HISTORY = 30  # commands, one from every second step
RAMP_STEPS = 2e6  # of a copy's finished episodes, at which the penalties weigh 1
MAX_COPIES = 64  # each is a PyBullet world
_FIRST_COMMAND = np.degrees(START_ANGLES) / MAX_ANGLE


class OpenCatSprint(StudyTask):
    """The paper's sprint. PyBullet's contact state cannot be saved, so `restore` replays each episode's actions."""

    spec = TaskSpec(
        "opencat-sprint",
        (
            *(Channel(f"attitude_{part}") for part in "xyzw"),
            *(Channel(f"scaled_rate_{axis}") for axis in "xy"),
            *(Channel(f"{joint}_{age}") for age in reversed(range(HISTORY)) for joint in JOINTS),
        ),
        tuple(Channel(f"{joint}_increment") for joint in JOINTS),
        box([-1] * len(JOINTS), [1] * len(JOINTS)),
        3 * PHYSICS_STEP,
    )
    restores_by_replay = True
    hyperparameters = off_policy() | {"ddpg": SLOWER}
    layout = record(
        ("lifetime", np.int64),
        ("contacts", np.int64),
        ("moves", np.int64),  # the steps of this episode that were simulated: none after its end
        ("fallen", np.int64),
        ("commands", np.float64, (2, len(JOINTS))),  # the last two, newest last
        ("actions", np.float32, (EPISODE_STEPS, len(JOINTS))),
    )

    def __init__(self, count: int, seed: int) -> None:
        if count > MAX_COPIES:
            raise InputError(f"task '{self.spec.name}' runs at most {MAX_COPIES} copies, not {count}")
        super().__init__(count, seed)
        self.bodies = [Body() for _ in range(count)]

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self.copies["lifetime"] = 0

    def reset_envs(self, indices: np.ndarray, copies: np.ndarray, observations: np.ndarray) -> None:
        for index in indices:
            _begin(self.bodies[index], copies[index], observations[index])

    def step_envs(self, actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
        observations, rewards, terminated, truncated = step
        for index, (body, copy) in enumerate(zip(self.bodies, copies, strict=True)):
            rewards[index] = 0 if _is_over(copy) else _move(body, copy, actions[index], observations[index])
            terminated[index], truncated[index] = copy["fallen"], _is_over(copy) and not copy["fallen"]

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        scratch, observation = self.copies[:1].copy()[0], self._step.observations[0].copy()
        for body, copy in zip(self.bodies, self.copies, strict=True):
            _begin(body, scratch, observation)
            for action in copy["actions"][: copy["moves"]]:
                _move(body, scratch, action, observation)

    def close(self) -> None:
        while self.bodies:
            self.bodies.pop().close()


def _is_over(copy: np.void) -> bool:
    return bool(copy["fallen"] or copy["moves"] >= EPISODE_STEPS)


def _begin(body: Body, copy: np.void, observation: np.ndarray) -> None:
    body.reset()
    copy["contacts"] = copy["moves"] = copy["fallen"] = 0
    copy["commands"] = _FIRST_COMMAND
    observation[:6] = (0, 0, 0, 1, 0, 0)
    observation[6:] = np.tile(_FIRST_COMMAND, HISTORY)


def _move(body: Body, copy: np.void, action: np.ndarray, observation: np.ndarray) -> float:
    """Apply one action, and return the reward."""
    x_before = body.pose()[0][0]
    degrees = (np.degrees(body.angles()) + MAX_INCREMENT * action.clip(-1, 1)).clip(-MAX_ANGLE, MAX_ANGLE).round()
    # The serial link's delay: the command arrives one physics step late, and the attitude is one step old.
    body.simulate()
    copy["contacts"] += body.front_leg_contacts()
    body.command(np.radians(degrees).tolist())
    body.simulate()
    observation[:4] = body.pose()[1]
    body.simulate()
    observation[4:6] = rates = [min(max(0.1 * rate, -1), 1) for rate in body.rates()[:2]]

    command, (older, last) = degrees / MAX_ANGLE, copy["commands"]
    change, bend = command - last, command - 2 * last + older
    penalty = change @ change + bend @ bend + 0.1 * math.hypot(*rates) ** 2 + 0.01 * copy["contacts"]
    older[:], last[:] = last, command
    if copy["moves"] % 2 == 0:
        observation[6:] = np.concatenate([observation[6 + len(JOINTS) :], command])
    copy["actions"][copy["moves"]] = action
    copy["moves"] += 1

    position, attitude = body.pose()
    copy["fallen"] = max(map(abs, pybullet.getEulerFromQuaternion(attitude)[:2])) > FALLEN
    reward = 0.0 if copy["fallen"] else 1000 * (position[0] - x_before) - copy["lifetime"] / RAMP_STEPS * penalty
    if _is_over(copy):
        copy["lifetime"] += copy["moves"]
    return reward
