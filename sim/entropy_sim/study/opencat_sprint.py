"""`opencat-sprint`: a Bittle runs along x as fast as it can (Appendix C.3 of the paper, after opencat-gym)."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pybullet
import pybullet_data

from entropy_sim.errors import InputError
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.description import urdf
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import SLOWER, off_policy
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.vectors import Vector

PHYSICS_STEP = 1 / 240  # s, PyBullet's default
START_HEIGHT = 0.08  # m
START_ANGLES = (math.radians(50), 0.0) * len(c.LEGS)

_TORQUES = (c.SERVO_TORQUE,) * len(c.JOINTS)
EPISODE_STEPS = 250
MAX_INCREMENT, MAX_ANGLE = 11.0, 110.0  # degrees
FALLEN = 1.3  # rad of roll or pitch
HISTORY = 30  # commands, one from every second step
RAMP_STEPS = 2e6  # of a copy's finished episodes, at which the penalties weigh 1
MAX_COPIES = 64  # each is a PyBullet world
_FIRST_COMMAND = np.degrees(START_ANGLES) / MAX_ANGLE


class Body:
    """One Bittle, in a PyBullet world of its own. As in the paper, PyBullet's defaults apply, its damping included."""

    def __init__(self) -> None:
        self.client = pybullet.connect(pybullet.DIRECT)
        self.reset()

    def reset(self) -> None:
        """Build the world anew: after `restoreState`, an episode would still depend on the contacts of the last."""
        client = self.client
        pybullet.resetSimulation(physicsClientId=client)
        pybullet.setGravity(0, 0, -c.GRAVITY, client)
        pybullet.loadURDF(str(Path(pybullet_data.getDataPath(), "plane.urdf")), physicsClientId=client)
        with TemporaryDirectory() as folder:
            path = Path(folder, "bittle.urdf")
            path.write_text(urdf(as_in_gym=True))
            self.id = pybullet.loadURDF(
                str(path), (0, 0, START_HEIGHT), flags=pybullet.URDF_USE_SELF_COLLISION, physicsClientId=client
            )
        count = pybullet.getNumJoints(self.id, client)
        self.links = {pybullet.getJointInfo(self.id, index, client)[1].decode(): index for index in range(count)}
        self._joints = [self.links[name] for name in c.JOINTS]
        self._front_legs = set(self._joints[:4])
        for joint, angle in zip(self._joints, START_ANGLES, strict=True):
            pybullet.changeDynamics(self.id, joint, maxJointVelocity=c.SERVO_SPEED, physicsClientId=client)
            pybullet.resetJointState(self.id, joint, angle, physicsClientId=client)

    def command(self, angles: Sequence[float]) -> None:
        pybullet.setJointMotorControlArray(
            self.id, self._joints, pybullet.POSITION_CONTROL, angles, forces=_TORQUES, physicsClientId=self.client
        )

    def simulate(self) -> None:
        pybullet.stepSimulation(self.client)

    def angles(self) -> list[float]:
        return [state[0] for state in pybullet.getJointStates(self.id, self._joints, self.client)]

    def pose(self) -> tuple[Vector, tuple[float, float, float, float]]:
        """The position, and a quaternion with w last."""
        return pybullet.getBasePositionAndOrientation(self.id, self.client)

    def rates(self) -> Vector:
        """The angular velocity in rad/s, in the world frame."""
        return pybullet.getBaseVelocity(self.id, self.client)[1]

    def front_leg_contacts(self) -> int:
        """How many of the four front leg links touch anything. Paws do not count."""
        contacts = pybullet.getContactPoints(self.id, physicsClientId=self.client)
        touching = {link for contact in contacts for body, link in (contact[1:4:2], contact[2:5:2]) if body == self.id}
        return len(touching & self._front_legs)

    def close(self) -> None:
        if pybullet.isConnected(self.client):
            pybullet.disconnect(self.client)


class OpenCatSprint(StudyTask):
    """The paper's sprint. PyBullet's contact state cannot be saved, so `restore` replays each episode's actions."""

    spec = TaskSpec(
        "opencat-sprint",
        (
            *(Channel(f"attitude_{part}") for part in "xyzw"),
            *(Channel(f"scaled_rate_{axis}") for axis in "xy"),
            *(Channel(f"{joint}_{age}") for age in reversed(range(HISTORY)) for joint in c.JOINTS),
        ),
        tuple(Channel(f"{joint}_increment") for joint in c.JOINTS),
        box([-1] * len(c.JOINTS), [1] * len(c.JOINTS)),
        3 * PHYSICS_STEP,
    )
    restores_by_replay = True
    hyperparameters = off_policy() | {"ddpg": SLOWER}
    layout = record(
        ("lifetime", np.int64),
        ("contacts", np.int64),
        ("moves", np.int64),  # the steps of this episode that were simulated: none after its end
        ("fallen", np.int64),
        ("commands", np.float64, (2, len(c.JOINTS))),  # the last two, newest last
        ("actions", np.float32, (EPISODE_STEPS, len(c.JOINTS))),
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
        observation[6:] = np.concatenate([observation[6 + len(c.JOINTS) :], command])
    copy["actions"][copy["moves"]] = action
    copy["moves"] += 1

    position, attitude = body.pose()
    copy["fallen"] = max(map(abs, pybullet.getEulerFromQuaternion(attitude)[:2])) > FALLEN
    reward = 0.0 if copy["fallen"] else 1000 * (position[0] - x_before) - copy["lifetime"] / RAMP_STEPS * penalty
    if _is_over(copy):
        copy["lifetime"] += copy["moves"]
    return reward
