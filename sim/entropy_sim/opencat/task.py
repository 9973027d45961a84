"""The `opencat` task: start from a stand, and walk at a speed and yaw rate that change every few seconds."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat import interface
from entropy_sim.opencat.body import JOINT_COUNT, renew, tilt
from entropy_sim.opencat.interface import TOP_REVERSE, TOP_SPEED, TOP_YAW_RATE
from entropy_sim.opencat.legs import paw_place
from entropy_sim.opencat.state import LARGEST_STEP, PERIOD
from entropy_sim.opencat.world import hold
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Variation
from entropy_sim.vectors import clamp, store, vector
from entropy_sim.worlds.task import Batch, Cost, Outcome, RobotTask

WORLDS = {
    "pybullet": "entropy_sim.opencat.bullet_world:BulletWorld",
    "batched": "entropy_sim.opencat.batched_world:BatchedWorld",
    "stiff": "entropy_sim.opencat.stiff_world:StiffWorld",
    "mujoco": "entropy_sim.opencat.mujoco_world:MujocoWorld",
}
DEFAULT = TaskConfig(
    rewards={
        "speed_error": 70.0,  # a cost for each m/s
        "lateral_speed": 3.0,
        "yaw_rate_error": 10.0,  # rad/s
        "heading_error": 1.5,  # rad
        "tilt": 20.0,  # rad^2
        "rocking": 0.03,  # (rad/s)^2 of roll and pitch
        "joint_excursion": 5.0,  # rad^2 beyond _FREE_SWING; without it, leaning leaves joints stuck at their limits
        "paw_dragging": 0.3,
        "joint_speed": 2.0,  # the commands' first difference. It fades towards the top speed, which takes all there is
        "roughness": 2.0,  # their second difference
        "giving_way": 100.0,  # rad; falls themselves are too rare to learn from
        "fall": 10.0,  # taken from the last reward
    },
    terminations={"time_limit_s": 10.0},
    start={
        "heading_rad": math.pi,  # the largest
        "command_interval_s": 4.0,  # the mean life of a command
        "top_speed_mps": TOP_SPEED,  # of commands, in training and ever after
    },
    randomization={
        "friction": Variation(0.3, 1.2, every_s=20),
        "payload": Variation(0.0, 0.3, every_s=20),
        "any_servo": Variation(0.2, 0.5, share=0.75, every_s=5),  # a stronger one hardly differs from a healthy one
        "backlash": (0.0, math.radians(2)),
        "slope": (-math.radians(5), math.radians(5)),  # in any direction, since the heading is random
        "friction_anisotropy": (0.0, 0.2),
    },
)
SCORING = DEFAULT.as_record()  # `eval` scores every policy alike, whatever it was trained on
# True speeds, smoothed over the jolts of a stride.
PACE = [("ahead", float), ("aside", float), ("turning", float)]
_EPISODE = np.dtype([*PACE, ("speed", float), ("yaw_rate", float)])
_SMOOTHING = PERIOD / 0.2
_CLEARANCE = 0.008  # m, of a paw in the middle of its swing
_FREE_SWING = 0.35  # rad from the stand
_STAND_HEIGHT = 0.08
_USUAL_LAG = 0.12  # rad, of a healthy servo behind a swing at full speed
_COST_SCALE = 6.0  # the cost that halves the reward
_PRIVILEGED = 17 + JOINT_COUNT


class OpenCatTask(RobotTask):
    spec, worlds, default, episode, memory = interface.SPEC, WORLDS, DEFAULT, _EPISODE, interface.MEMORY
    costs = tuple(Cost(name, squared=name == "tilt") for name in DEFAULT.rewards if name != "fall")
    cost_scales, urdf, joints = (_COST_SCALE,), c.URDF, c.JOINTS
    privileged: np.ndarray

    def reward_terms(self) -> dict[str, np.ndarray]:
        return super().reward_terms() | {"fall": -self.spec.config.rewards["fall"] * self.world.robots["crashed"]}

    def _default_world(self, faults: Sequence[str]) -> str:
        return "batched" if faults else "stiff"

    def _prepare(self, constants: Constants) -> None:
        self.privileged = np.zeros((self.count, _PRIVILEGED), np.float32)

    def _start(self, which: np.ndarray) -> None:
        _start_all(self._ranges, self._config, self._batch, which, self.privileged)

    def _command(self, actions: np.ndarray) -> None:
        _command_all(actions, self._memories, self.world.states, self._commands)

    def _score(self, outcome: Outcome) -> None:
        _score_all(self._config, self._batch, outcome, self.privileged, self.errors)

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        _reveal_all(self._batch, self.privileged)

    def _records(self) -> dict[str, np.ndarray]:
        return super()._records() | {"states": self.world.states}  # they hold the last IMU record and the targets


@kernel
def _dragging(robot: Record, memory: Record) -> float:
    """From 0 to 1: how far the diagonal pair whose turn it is to swing falls short of clearing the floor."""
    axes, wave = axes_of(quaternion(robot.attitude)), memory.stride * math.sin(math.tau * memory.tick / interface.CYCLE)
    short = 0.0
    for leg in range(0 if wave > 0 else 1, len(c.STAND) // 2, 2):
        paw = to_world(axes, paw_place(leg, robot.angles[2 * leg], robot.angles[2 * leg + 1]))
        short += clamp(abs(wave) - (robot.position[2] + paw[2] - c.PAW_RADIUS) / _CLEARANCE, 0.0, 1.0)
    return short / 2


@kernel
def _differences(robot: Record) -> tuple[float, float]:
    """The mean squares of the commands' first and second differences, in largest steps."""
    sent, mask, first, second = robot.commands, robot.slot_mask, 0.0, 0.0
    for joint in range(JOINT_COUNT):
        middle = sent[(robot.steps - 2) & mask, joint]
        step = sent[(robot.steps - 1) & mask, joint] - middle
        first += step**2
        second += (step - middle + sent[(robot.steps - 3) & mask, joint]) ** 2
    return first / (JOINT_COUNT * LARGEST_STEP**2), second / (JOINT_COUNT * LARGEST_STEP**2)


@kernel
def _giving_way(robot: Record) -> float:
    """How far the joints are forced from their targets, in rad. Nearly every fall begins so."""
    total = 0.0
    for joint in range(JOINT_COUNT):
        total += max(0.0, abs(robot.angles[joint] - robot.engaged[joint] - robot.trims[joint]) - _USUAL_LAG)
    return total


@kernel
def _errors(robot: Record, memory: Record, pace: Record, speed: float, yaw_rate: float) -> tuple[float, ...]:
    """Those of the task's costs, in their order. It updates `pace`."""
    attitude = quaternion(robot.attitude)
    ahead, aside, _ = to_body(axes_of(attitude), vector(robot.velocity))
    pace.ahead += _SMOOTHING * (ahead - pace.ahead)
    pace.aside += _SMOOTHING * (aside - pace.aside)
    pace.turning += _SMOOTHING * (robot.rates[2] - pace.turning)
    excursion = 0.0
    for joint in range(JOINT_COUNT):
        excursion += max(0.0, abs(robot.angles[joint] - c.STAND[joint]) - _FREE_SWING) ** 2
    first, second = _differences(robot)
    course = pace.ahead - speed, pace.aside, pace.turning - yaw_rate, memory.heading_error
    posture = tilt(attitude), robot.rates[0] ** 2 + robot.rates[1] ** 2, excursion, _dragging(robot, memory)
    return *course, *posture, max(0.0, 1 - abs(speed) / TOP_SPEED) * first, second, _giving_way(robot)


@kernel
def _reward(weights: Record, robot: Record, errors: tuple[float, ...]) -> float:
    speed, aside, yaw_rate, heading, lean, rocking, excursion, dragging, joint_speed, roughness, giving_way = errors
    cost = weights.speed_error * abs(speed) + weights.lateral_speed * abs(aside)
    cost += weights.yaw_rate_error * abs(yaw_rate) + weights.heading_error * abs(heading)
    cost += weights.tilt * lean**2 + weights.rocking * rocking + weights.joint_excursion * excursion
    cost += weights.paw_dragging * dragging + weights.giving_way * giving_way
    cost += weights.joint_speed * joint_speed + weights.roughness * roughness
    return -weights.fall if robot.crashed else 1 / (1 + cost / _COST_SCALE)


@kernel
def reward(weights: Record, robot: Record, memory: Record, pace: Record, speed: float, yaw_rate: float) -> float:
    """1 for a level trot at these speeds, falling towards 0. Call it once a period: it updates `pace`."""
    return _reward(weights, robot, _errors(robot, memory, pace, speed, yaw_rate))


@kernel
def _draw_command(robot: Record, episode: Record, top_speed: float) -> None:
    """Draw a speed and yaw rate: mostly fast, which is hardest, but also stops, straights and turns on the spot."""
    kind = uniform(robot, 0.0, 1.0)
    slowest = -TOP_REVERSE if kind < 0.55 else top_speed / 2 if kind < 0.82 else top_speed
    episode.speed = 0.0 if kind < 0.15 else uniform(robot, slowest, top_speed)
    episode.yaw_rate = 0.0 if kind < 0.03 or kind > 0.75 else uniform(robot, -TOP_YAW_RATE, TOP_YAW_RATE)


@kernel
def _reveal(robot: Record, episode: Record, memory: Record, row: np.ndarray) -> None:
    """What a critic may know and the robot cannot sense, mirrored as the observation is."""
    side, axes = interface.side(memory), axes_of(quaternion(robot.attitude))
    speed_error, turn_error = episode.ahead - memory.speed, side * (episode.turning - memory.yaw_rate)
    ahead, aside, _ = to_body(axes, vector(robot.velocity))
    uphill = to_body(axes, (robot.slope[0], robot.slope[1], 0.0))
    store(row, 0, (speed_error, abs(speed_error), turn_error, abs(turn_error), ahead - memory.speed, side * aside))
    store(row, 6, (side * robot.rates[0], robot.rates[1], side * robot.rates[2], axes[0][2], side * axes[1][2]))
    store(row, 11, (uphill[0], side * uphill[1], robot.friction, robot.mass, robot.lag, robot.backlash))
    for joint in range(JOINT_COUNT):
        row[_PRIVILEGED - JOINT_COUNT + interface.channel(memory, joint)] = robot.mass / max(robot.torques[joint], 0.02)


@kernel
def _reveal_all(batch: Batch, privileged: np.ndarray) -> None:
    robots, _, episodes, memories, _ = batch
    for index in range(len(robots)):
        _reveal(robots[index], episodes[index], memories[index], privileged[index])


@kernel
def _observe(batch: Batch, index: int, top_speed: float, privileged: np.ndarray) -> None:
    robots, states, episodes, memories, terms = batch
    speed, yaw_rate = interface.feasible(episodes[index].speed, episodes[index].yaw_rate, top_speed)
    interface.observe(memories[index], states[index], speed, yaw_rate, terms[index])
    _reveal(robots[index], episodes[index], memories[index], privileged[index])


@kernel
def _start_all(ranges: np.ndarray, config: np.ndarray, batch: Batch, which: np.ndarray, privileged: np.ndarray) -> None:
    robots, states, episodes, memories, _ = batch
    top_speed = config[0].start.top_speed_mps
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            renew(ranges[0], robot)
            store(robot.angles, 0, c.STAND)
            robot.position[2] = _STAND_HEIGHT
            half_yaw = uniform(robot, -config[0].start.heading_rad / 2, config[0].start.heading_rad / 2)
            store(robot.attitude, 0, (math.cos(half_yaw), 0.0, 0.0, math.sin(half_yaw)))
            hold(robot, c.STAND, states[index])
            interface.halt(memories[index])
            episode.ahead = episode.aside = episode.turning = memories[index].heading = 0.0
            _draw_command(robot, episode, top_speed)
            _observe(batch, index, top_speed, privileged)


@kernel
def _command_all(actions: np.ndarray, memories: np.ndarray, states: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        interface.apply_action(memories[index], states[index], actions[index], commands[index])


@kernel
def _score_all(config: np.ndarray, batch: Batch, outcome: Outcome, privileged: np.ndarray, errors: np.ndarray) -> None:
    robots, _, episodes, memories, _ = batch
    top_speed = config[0].start.top_speed_mps
    rewards, terminated, truncated = outcome
    most_steps = np.rint(config[0].terminations.time_limit_s / PERIOD)
    for index in range(len(robots)):
        robot, episode, memory = robots[index], episodes[index], memories[index]
        found = _errors(robot, memory, episode, memory.speed, memory.yaw_rate)
        store(errors[index], 0, found)
        rewards[index] = _reward(config[0].rewards, robot, found)
        if uniform(robot, 0.0, 1.0) < PERIOD / config[0].start.command_interval_s:
            _draw_command(robot, episode, top_speed)
        _observe(batch, index, top_speed, privileged)
        terminated[index] = robot.crashed
        truncated[index] = robot.steps >= most_steps and not terminated[index]
