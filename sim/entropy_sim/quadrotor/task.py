"""The `quadrotor` task: start in the air near a random reference, and follow it."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.world import hold_rotors, renew, sense
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.references import reference
from entropy_sim.references.curves import random_laps
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import axes_of, quaternion, to_body, turned
from entropy_sim.terms import TaskConfig
from entropy_sim.vectors import Vector, dot, minus, norm, plus, store, vector
from entropy_sim.worlds.task import Batch, Cost, Outcome, RobotTask

WORLDS = {
    "pybullet": "entropy_sim.quadrotor.bullet_world:BulletWorld",
    "batched": "entropy_sim.quadrotor.batched_world:BatchedWorld",
}
DEFAULT = TaskConfig(
    # Costs for each m, m/s, rad and (rad/s)^2 of error.
    rewards={"position_error": 80.0, "velocity_error": 1.0, "heading_error": 2.0, "rate_error": 0.2},
    terminations={"tracking_error_m": 0.8, "tilt_rad": math.pi / 2, "time_limit_s": 4.0},
    # Standard deviations about the reference, in the hardest episodes. The heading's is the largest offset.
    start={"position_m": 0.12, "velocity_mps": 0.6, "attitude_rad": 0.2, "rates_radps": 1.0, "heading_rad": 1.0},
)
SCORING = DEFAULT.as_record()  # `eval` scores every policy alike, whatever it was trained on
_LAPS, _LAPS_SEED = 128, 0
_EPISODE = np.dtype(
    [("lap", np.int64), ("row", np.int64), ("steps", np.int64), ("setpoint", float, reference.SETPOINT_SIZE)]
)


class QuadrotorTask(RobotTask):
    spec, worlds, default, episode, memory = interface.SPEC, WORLDS, DEFAULT, _EPISODE, interface.MEMORY
    dynamic: tuple[str | tuple[str, int], ...] = ("position", "attitude", "velocity", "rates", "rotors")
    costs = Cost("position_error", 3), Cost("velocity_error", 3), Cost("heading_error"), Cost("rate_error", 3, True)

    def _prepare(self, constants: Constants) -> None:
        self.frame = airframe(constants)
        self._laps = random_laps(_LAPS, _LAPS_SEED, self.frame)

    def _start(self, which: np.ndarray) -> None:
        _start_all(self.frame, self._ranges, self._config, self._laps, self._batch, which)

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.frame, actions, self._memories, self._commands)

    def _score(self, outcome: Outcome) -> None:
        _score_all(self.frame, self._config, self._laps, self._batch, outcome, self.errors)


@kernel
def _errors(frame: Airframe, robot: Record, setpoint: np.ndarray) -> tuple[Vector, Vector, float, Vector]:
    """Of the position, the velocity, the heading and the rates."""
    axes = axes_of(quaternion(robot.attitude))
    return (
        minus(vector(setpoint, reference.POSITION), vector(robot.position)),
        minus(vector(setpoint, reference.VELOCITY), vector(robot.velocity)),
        interface.heading_error(axes, setpoint),
        minus(interface.needed_rates(frame, axes, setpoint), vector(robot.rates)),
    )


@kernel
def reward(frame: Airframe, weights: Record, robot: Record, setpoint: np.ndarray) -> float:
    """1 on the reference, falling towards 0 away from it. One half rewards millimetres, the other decimetres."""
    position, velocity, heading, rates = _errors(frame, robot, setpoint)
    cost = weights.position_error * norm(position) + weights.velocity_error * norm(velocity)
    cost += weights.heading_error * abs(heading) + weights.rate_error * dot(rates, rates)
    return 0.5 / (1 + cost) + 0.5 / (1 + cost / 8)


@kernel
def _start(frame: Airframe, ranges: Record, start: Record, robot: Record, memory: Record, setpoint: np.ndarray) -> None:
    renew(frame, ranges, robot)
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
            episode.lap = int(uniform(robot, 0.0, laps.shape[0]))
            episode.row = int(uniform(robot, 0.0, laps.shape[1]))
            episode.steps = 0
            setpoint = laps[episode.lap, episode.row]
            _start(frame, ranges[0], config[0].start, robot, memories[index], setpoint)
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
        episode.row = episode.row + 1 if episode.row + 1 < laps.shape[1] else 0
        episode.steps += 1
        for column in range(reference.SETPOINT_SIZE):
            episode.setpoint[column] = laps[episode.lap, episode.row, column]
    for index in range(len(robots)):
        robot, episode = robots[index], episodes[index]
        setpoint = episode.setpoint
        interface.observe(frame, memories[index], states[index], setpoint, terms[index])
        rewards[index] = reward(frame, config[0].rewards, robot, setpoint)
        position, velocity, heading, rates = _errors(frame, robot, setpoint)
        store(errors[index], 0, position + velocity + (heading,) + rates)
        lost = norm(position) > limits.tracking_error_m
        terminated[index] = robot.crashed or lost or axes_of(quaternion(robot.attitude))[2][2] < least_up
        truncated[index] = episode.steps >= most_steps and not terminated[index]
