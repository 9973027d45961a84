"""The `vehicle` task: start on or near a random line, and follow it at its speed."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.track import COS, CURVATURE, SIN, SPEED, X, Y, advanced, offset, value_at
from entropy_sim.variation import Variation
from entropy_sim.vectors import norm, store, vector
from entropy_sim.vehicle import interface
from entropy_sim.vehicle.chassis import Chassis, chassis, curvature_limits
from entropy_sim.vehicle.constants import PERIOD, URDF
from entropy_sim.vehicle.world import hold, renew, sense
from entropy_sim.worlds.task import Batch, Cost, Outcome, RobotTask

WORLDS = {
    "pybullet": "entropy_sim.vehicle.bullet_world:BulletWorld",
    "batched": "entropy_sim.vehicle.batched_world:BatchedWorld",
}
# The cars that a default policy is trained for. Steering takes from 25 to 230 ms in all, with the period of delay.
ENVELOPE = {
    "steering_lag": Variation(0.1, 1.5, relative=True),
    "latency": Variation(0.0, 0.09, share=0.6, every_s=8.0, relative=True),
    "steering": Variation(0.65, 1.2, share=0.8, every_s=8.0, relative=True),
    "trim": Variation(-0.04, 0.04, share=0.7, relative=True),
    "friction": Variation(0.6, 1.15, share=0.7, every_s=8.0, relative=True),
    "payload": Variation(0.0, 0.3, share=0.2),
    "speed_lag": Variation(0.6, 1.6, relative=True),
    "speed_gain": Variation(0.95, 1.05, share=0.5, relative=True),
    "braking": Variation(0.8, 4.0, share=0.5, relative=True),
    "noise": Variation(0.0, 3.0, share=0.3, relative=True),
    "drift": Variation(0.0, 0.05, share=0.15, relative=True),
    "estimator_delay": Variation(0.0, 0.06, share=0.4, relative=True),
    "jump": Variation(0.0, 0.1, share=0.1, relative=True),
    "command_loss": Variation(0.0, 0.5, share=0.2, relative=True),
    "push": Variation(-1.0, 1.0, share=0.15, every_s=4.0),
}
DEFAULT = TaskConfig(
    # Costs for each m, m/s, m/s and (rad/s)^2 of error, for each rad that the servo is behind its command,
    # and for each (m/s)^2 by which the speed command changes in a step.
    rewards={
        "lateral_error": 25.0,
        "lateral_error_rate": 0.0,
        "speed_error": 3.0,
        "yaw_rate_error": 0.5,
        "steering_gap": 5.0,
        "speed_change": 0.0,
    },
    terminations={"tracking_error_m": 0.8, "time_limit_s": 5.0},
    # Standard deviations about the line, in the hardest episodes, and the share that start at a standstill.
    start={"lateral_m": 0.15, "heading_rad": 0.3, "curvature_radpm": 0.1, "standing_share": 0.15},
    randomization=ENVELOPE,
)
SCORING = DEFAULT.as_record()  # `eval` scores every policy alike, whatever it was trained on
# The state in the plane, and the part of the next command that follows from it.
DYNAMIC: tuple[str | tuple[str, int], ...] = (
    *((name, axis) for name in ("position", "velocity") for axis in (0, 1)),
    *(("attitude", 0), ("attitude", 3), ("rates", 2), "steering", "steady_steering"),
)
ESTIMATED = "friction", "linkage", "steering_lag", "delay"
_LINES, _LINES_SEED = 128, 1000
_LAST_START = 1000.0  # rows; from there, the line lasts the default time limit at top speed
_LAST_ROWS = 40  # of a line, which only the observation's preview reaches
_EPISODE = np.dtype([("line", np.int64)])


def _steerable(lines: np.ndarray, car: Chassis) -> np.ndarray:
    """The lines whose bends are within the car's steering limits."""
    right, left = curvature_limits(car)
    curvatures = lines[:, :, CURVATURE]
    return lines[((curvatures >= right) & (curvatures <= left)).all(axis=1)]


class VehicleTask(RobotTask):
    spec, worlds, default, episode, memory = interface.SPEC, WORLDS, DEFAULT, _EPISODE, interface.MEMORY
    dynamic, estimated = DYNAMIC, ESTIMATED
    costs = (
        Cost("lateral_error"),
        Cost("lateral_error_rate"),
        Cost("speed_error"),
        Cost("yaw_rate_error", squared=True),
        Cost("steering_gap"),
        Cost("speed_change", squared=True),
    )
    cost_scales, urdf = (1.0, 8.0), URDF
    full_speed_grip = 0.9  # a car with less grip is asked for less speed, or it could only fail

    def _prepare(self, constants: Constants) -> None:
        self.car = chassis(constants)
        self._lines = _steerable(random_lines(_LINES, _LINES_SEED), self.car)

    def _start(self, which: np.ndarray) -> None:
        _start_all(self.car, self._ranges, self._config, self._lines, self._batch, which)

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.car, actions, self._memories, self._commands)

    def _score(self, outcome: Outcome) -> None:
        _score_all(self.car, self._config, self._lines, self.full_speed_grip, self._batch, outcome, self.errors)


@kernel
def true_errors(robot: Record, memory: Record, rows: np.ndarray) -> tuple[float, ...]:
    """Those of the task's costs, in their order."""
    x, y = robot.position[0], robot.position[1]
    progress = advanced(rows, memory.progress, x, y)
    cosine, sine = value_at(rows, progress, COS), value_at(rows, progress, SIN)
    lateral = offset(rows, progress, x, y)[1], cosine * robot.velocity[1] - sine * robot.velocity[0]
    speed_error, steering_gap = norm(vector(robot.velocity)) - memory.speed, robot.targets[0] - robot.steering
    return *lateral, speed_error, memory.yaw_rate_error, steering_gap, memory.speed_change


@kernel
def reward(weights: Record, errors: tuple[float, ...]) -> float:
    """1 on the line at its speed, falling towards 0. One half rewards centimetres, the other decimetres."""
    lateral, lateral_rate, speed, yaw_rate, steering_gap, speed_change = errors
    cost = weights.lateral_error * abs(lateral) + weights.lateral_error_rate * abs(lateral_rate)
    cost += weights.speed_error * abs(speed) + weights.yaw_rate_error * yaw_rate**2
    cost += weights.steering_gap * abs(steering_gap) + weights.speed_change * speed_change**2
    return 0.5 / (1 + cost) + 0.5 / (1 + cost / 8)


@kernel
def _start(car: Chassis, ranges: Record, start: Record, robot: Record, memory: Record, rows: np.ndarray) -> None:
    index = int(uniform(robot, 0.0, _LAST_START))
    row = rows[index]
    speed = 0.0 if uniform(robot, 0.0, 1.0) < start.standing_share else row[SPEED]
    scale = uniform(robot, 0.0, 1.0) ** 2  # mostly small, which is where precision is learned
    aside, astray, spin = normal_vector(robot, scale)
    course = math.atan2(row[SIN], row[COS]) + start.heading_rad * astray / (1 + speed / 2)
    x, y = row[X] - start.lateral_m * aside * row[SIN], row[Y] + start.lateral_m * aside * row[COS]
    renew(ranges, robot, x, y, course - interface.steady_slip(car, speed, row[CURVATURE]))
    store(robot.velocity, 0, (speed * math.cos(course), speed * math.sin(course), 0.0))
    robot.rates[2] = speed * (row[CURVATURE] + start.curvature_radpm * spin)
    memory.progress, memory.integral, memory.speed = index, 0.0, speed
    memory.steering = interface.steady_steering(car, speed, row[CURVATURE]) if speed else 0.0
    store(memory.command, 0, (memory.steering, speed))
    hold(robot, memory.steering, speed)


@kernel
def _start_all(
    car: Chassis, ranges: np.ndarray, config: np.ndarray, lines: np.ndarray, batch: Batch, which: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    for index in range(len(robots)):
        if which[index]:
            robot, episode = robots[index], episodes[index]
            episode.line = int(uniform(robot, 0.0, len(lines)))
            _start(car, ranges[0], config[0].start, robot, memories[index], lines[episode.line])
            sense(robot, states[index])
            interface.observe(car, memories[index], states[index], lines[episode.line], 1.0, terms[index])


@kernel
def _command_all(car: Chassis, actions: np.ndarray, memories: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        interface.apply_action(car, memories[index], actions[index], commands[index])
        interface.remember_command(memories[index], commands[index])


@kernel
def _score_all(
    car: Chassis, config: np.ndarray, lines: np.ndarray, grip: float, batch: Batch, outcome: Outcome, errors: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    rewards, terminated, truncated = outcome
    most_steps = np.rint(config[0].terminations.time_limit_s / PERIOD)
    for index in range(len(robots)):
        robot, memory, rows = robots[index], memories[index], lines[episodes[index].line]
        share = math.sqrt(robot.friction / max(robot.friction, grip))
        interface.observe(car, memory, states[index], rows, share, terms[index])
        found = true_errors(robot, memory, rows)
        store(errors[index], 0, found)
        rewards[index] = reward(config[0].rewards, found)
        terminated[index] = robot.crashed or abs(found[0]) > config[0].terminations.tracking_error_m
        # A long episode may run out of line, which is no failure.
        out_of_line = memory.progress > len(rows) - _LAST_ROWS
        truncated[index] = (robot.steps >= most_steps or out_of_line) and not terminated[index]
