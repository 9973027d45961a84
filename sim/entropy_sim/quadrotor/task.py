"""The `quadrotor` task: follow a random reference, on a robot drawn from the envelope."""

import math
from functools import lru_cache

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.parameters import ENVELOPE
from entropy_sim.quadrotor.world import hold_rotors, renew, sense
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.references import reference
from entropy_sim.references.course import from_the_floor
from entropy_sim.references.curves import hover, random_laps
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import axes_of, product, quaternion, to_body, turned
from entropy_sim.terms import TaskConfig
from entropy_sim.vectors import Vector, dot, minus, norm, plus, store, vector
from entropy_sim.worlds.task import Batch, Cost, Outcome, RobotTask

WORLDS = {
    "pybullet": "entropy_sim.quadrotor.bullet_world:BulletWorld",
    "batched": "entropy_sim.quadrotor.batched_world:BatchedWorld",
    "rotorpy": "entropy_sim.quadrotor.rotorpy_world:RotorPyWorld",
}
DEFAULT = TaskConfig(
    # Costs for each m, m/s, rad and (rad/s)^2 of error, and for a tilt beyond 60 degrees: 1 when upside down.
    rewards={"position_error": 80.0, "velocity_error": 1.0, "heading_error": 2.0, "rate_error": 0.2, "overturn": 100.0},
    terminations={"tracking_error_m": 2.5, "tilt_rad": math.pi, "time_limit_s": 6.0},
    start={
        # Standard deviations about the reference, in the hardest episodes. The heading's is the largest offset.
        **{"position_m": 0.12, "velocity_mps": 0.6, "attitude_rad": 0.2, "rates_radps": 1.0, "heading_rad": 1.0},
        "floor_share": 0.08,  # these take off
        "thrown_share": 0.08,  # and these are thrown upwards, at any attitude
    },
    randomization=ENVELOPE,
)
SCORING = DEFAULT.as_record()  # `eval` scores every policy alike, whatever it was trained on
_LAPS, _TAKE_OFFS, _LAPS_SEED = 128, 8, 0
_THROW, _THROW_HEIGHT = 4.0, 4.0  # m/s at most, and m: room to fall while it turns upright
_EPISODE = np.dtype(
    [("lap", np.int64), ("row", np.int64), ("steps", np.int64), ("setpoint", float, reference.SETPOINT_SIZE)]
)


class QuadrotorTask(RobotTask):
    spec, worlds, default, episode, memory = interface.SPEC, WORLDS, DEFAULT, _EPISODE, interface.MEMORY
    dynamic: tuple[str | tuple[str, int], ...] = ("position", "attitude", "velocity", "rates", "rotors")
    costs = (
        Cost("position_error", 3),
        Cost("velocity_error", 3),
        Cost("heading_error"),
        Cost("rate_error", 3, True),
        Cost("overturn"),
    )
    cost_scales, urdf = (1.0, 8.0), c.URDF
    estimated = "motor_lag", "delay", "thrust_scale"
    _lift_limits = staticmethod(interface.collective_limits)

    @property
    def known(self) -> tuple[np.ndarray, object, np.ndarray]:
        return self.world.states, self._episodes["setpoint"], self._commands

    def effective_actions(self) -> Box:
        low, high = np.clip(self._lift_limits(self.frame), -1, 1)
        return Box(np.array([low, -1, -1, -1], np.float32), np.array([high, 1, 1, 1], np.float32))

    def _prepare(self, constants: Constants) -> None:
        self.frame = airframe(constants)
        self._laps = _references(self.frame)

    def _start(self, which: np.ndarray) -> None:
        _start_all(self.frame, self._ranges, self._config, self._laps, self._batch, which)

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.frame, actions, self._memories, self._commands)

    def _score(self, outcome: Outcome) -> None:
        _score_all(self.frame, self._config, self._laps, self._batch, outcome, self.errors)


@lru_cache(4)
def _references(frame: Airframe) -> np.ndarray:
    """Setpoints [lap, row, column]: random laps, then take-offs to a hover, and last a hover for throws."""
    laps = random_laps(_LAPS, _LAPS_SEED, frame)
    goals = np.random.default_rng(_LAPS_SEED).uniform((-1, -1, 0.3, -1), (1, 1, 1.5, 1), (_TAKE_OFFS, 4))
    courses = [from_the_floor(hover((x, y, z), yaw), frame) for x, y, z, yaw in goals]
    take_offs = [[course.at(row) for row in range(laps.shape[1])] for course in courses]
    return np.concatenate([laps, take_offs, np.tile(hover((0.0, 0.0, _THROW_HEIGHT)).at(0), (1, laps.shape[1], 1))])


@kernel
def _errors(frame: Airframe, robot: Record, setpoint: np.ndarray) -> tuple[Vector, Vector, float, Vector, float]:
    """Those of the task's `costs`."""
    axes = axes_of(quaternion(robot.attitude))
    return (
        minus(vector(setpoint, reference.POSITION), vector(robot.position)),
        minus(vector(setpoint, reference.VELOCITY), vector(robot.velocity)),
        interface.heading_error(axes, setpoint),
        minus(interface.needed_rates(frame, axes, setpoint), vector(robot.rates)),
        math.sqrt(max(1.0, 2 - 2 * axes[2][2])) - 1,
    )


@kernel
def reward(frame: Airframe, weights: Record, robot: Record, setpoint: np.ndarray) -> float:
    """1 on the reference, falling towards 0 away from it. One half rewards millimetres, the other decimetres."""
    position, velocity, heading, rates, overturn = _errors(frame, robot, setpoint)
    cost = weights.position_error * norm(position) + weights.velocity_error * norm(velocity)
    cost += weights.heading_error * abs(heading) + weights.rate_error * dot(rates, rates) + weights.overturn * overturn
    return 0.5 / (1 + cost) + 0.5 / (1 + cost / 8)


@kernel
def _launch(frame: Airframe, start: Record, robot: Record, memory: Record, setpoint: np.ndarray, thrown: bool) -> None:
    """Put a robot in flight, near a setpoint."""
    scale = uniform(robot, 0.0, 1.0) ** 2  # mostly small, which is where precision is learned
    half_yaw = 0.5 * (setpoint[reference.YAW] + scale * uniform(robot, -start.heading_rad, start.heading_rad))
    level = (math.cos(half_yaw), 0.0, 0.0, math.sin(half_yaw))
    lift = to_body(axes_of(level), interface.needed_lift(frame, setpoint))
    tilt = (-lift[1] / c.GRAVITY, lift[0] / c.GRAVITY, 0.0)
    position, velocity = vector(setpoint, reference.POSITION), vector(setpoint, reference.VELOCITY)
    store(robot.attitude, 0, turned(level, plus(tilt, normal_vector(robot, start.attitude_rad * scale))))
    store(robot.position, 0, plus(position, normal_vector(robot, start.position_m * scale)))
    store(robot.velocity, 0, plus(velocity, normal_vector(robot, start.velocity_mps * scale)))
    rates = interface.needed_rates(frame, axes_of(level), setpoint)
    store(robot.rates, 0, plus(rates, normal_vector(robot, start.rates_radps * scale)))
    speed = speed_for(robot.mass * norm(lift) / 4) * (1 + scale * uniform(robot, -0.2, 0.1))
    if thrown:
        half, axis = math.pi / 2 * math.sqrt(uniform(robot, 0.0, 1.0)), uniform(robot, 0.0, math.tau)
        flip = math.cos(half), math.sin(half) * math.cos(axis), math.sin(half) * math.sin(axis), 0.0
        store(robot.attitude, 0, product(level, flip))
        robot.velocity[2] += uniform(robot, 0.0, _THROW)
        speed *= uniform(robot, 0.0, 1.0)
    hold_rotors(robot, speed)
    interface.forget(memory, speed)


@kernel
def _start_all(
    frame: Airframe, ranges: np.ndarray, config: np.ndarray, laps: np.ndarray, batch: Batch, which: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            renew(frame, ranges[0], robot)
            episode.row = episode.steps = 0
            if uniform(robot, 0.0, 1.0) < config[0].start.floor_share:
                episode.lap = _LAPS + int(uniform(robot, 0.0, _TAKE_OFFS))
                interface.forget(memories[index], 0.0)
            else:
                thrown = uniform(robot, 0.0, 1.0) < config[0].start.thrown_share
                episode.lap = len(laps) - 1 if thrown else int(uniform(robot, 0.0, _LAPS))
                episode.row = int(uniform(robot, 0.0, laps.shape[1]))
                _launch(frame, config[0].start, robot, memories[index], laps[episode.lap, episode.row], thrown)
            setpoint = laps[episode.lap, episode.row]
            for column in range(reference.SETPOINT_SIZE):
                episode.setpoint[column] = setpoint[column]
            sense(robot, states[index])
            interface.observe(frame, memories[index], states[index], setpoint, terms[index])


@kernel
def _command_all(frame: Airframe, actions: np.ndarray, memories: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        interface.mix_action(frame, actions[index], commands[index])
        interface.remember_command(memories[index], commands[index])


@kernel
def _score_all(
    frame: Airframe, config: np.ndarray, laps: np.ndarray, batch: Batch, outcome: Outcome, errors: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    rewards, terminated, truncated = outcome
    limits = config[0].terminations
    least_up, most_steps = math.cos(min(limits.tilt_rad, math.pi)), np.rint(limits.time_limit_s / c.PERIOD)
    # Setpoints come from far apart in memory. In a loop of their own, the processor fetches many at once.
    for index in range(len(episodes)):
        episode = episodes[index]
        if episode.row + 1 < laps.shape[1]:
            episode.row += 1
        elif episode.lap < _LAPS:  # a hover stays at its end
            episode.row = 0
        episode.steps += 1
        for column in range(reference.SETPOINT_SIZE):
            episode.setpoint[column] = laps[episode.lap, episode.row, column]
    for index in range(len(robots)):
        robot, episode = robots[index], episodes[index]
        setpoint = episode.setpoint
        interface.observe(frame, memories[index], states[index], setpoint, terms[index])
        rewards[index] = reward(frame, config[0].rewards, robot, setpoint)
        position, velocity, heading, rates, overturn = _errors(frame, robot, setpoint)
        store(errors[index], 0, position + velocity + (heading,) + rates + (overturn,))
        lost = norm(position) > limits.tracking_error_m
        terminated[index] = robot.crashed or lost or axes_of(quaternion(robot.attitude))[2][2] < least_up
        truncated[index] = episode.steps >= most_steps and not terminated[index]
