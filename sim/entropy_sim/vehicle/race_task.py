"""The `vehicle-race` task: get as far along a random track as possible, between its edges."""

import math
from dataclasses import replace

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.terms import TaskConfig
from entropy_sim.tracks.circuits import random_circuit
from entropy_sim.tracks.speeds import TOP_SPEED
from entropy_sim.tracks.track import COS, CURVATURE, LEFT, RIGHT, SIN, SPEED, X, Y, offset, projected, value_at
from entropy_sim.vectors import store
from entropy_sim.vehicle import race_interface
from entropy_sim.vehicle.chassis import Chassis, chassis
from entropy_sim.vehicle.constants import PERIOD, URDF, WIDTH
from entropy_sim.vehicle.forces import heading, rotated
from entropy_sim.vehicle.interface import steady_slip, steady_steering
from entropy_sim.vehicle.task import DYNAMIC, ENVELOPE, ESTIMATED, WORLDS
from entropy_sim.vehicle.world import hold, renew, sense
from entropy_sim.worlds.task import Batch, Cost, Outcome, RobotTask

DEFAULT = TaskConfig(
    # Costs for each m/s of progress that is missing, each m^2 inside the margin of an edge, and each rad^2 of a slide.
    rewards={"progress": 1.0, "edge": 2000.0, "slide": 30.0},
    # An episode goes on a little way beyond an edge, so that leaving the track has a cost to learn from.
    terminations={"off_track_m": 0.4, "time_limit_s": 10.0},
    # The shares of episodes that start at a standstill, and that have a lower top speed, as hardware does.
    start={"heading_rad": 0.2, "standing_share": 0.4, "limited_share": 0.15},
    # At the limit of grip, a sudden change for the worse is a crash whatever the policy does. So nothing changes.
    randomization={name: replace(one, every_s=0.0) for name, one in ENVELOPE.items() if name != "push"}
    | {"latency": replace(ENVELOPE["latency"], high=0.11, share=0.45, every_s=0.0)},
)
SCORING = DEFAULT.as_record()
EDGE_MARGIN = 0.25  # m
_SLIDE = 0.3  # rad of slip at the rear axle, where its tyres give 93% of their grip
_ROWS, _SEED = 60_000, 1000
_FIRST_START, _LAST_ROWS = 50.0, 300  # rows that are kept clear of the track's ends
_EPISODE = np.dtype([("top_speed", float)])


class RaceTask(RobotTask):
    spec, worlds, default, episode, memory = race_interface.SPEC, WORLDS, DEFAULT, _EPISODE, race_interface.MEMORY
    dynamic, estimated = (*DYNAMIC, "speed"), ESTIMATED
    costs = Cost("progress"), Cost("edge", squared=True), Cost("slide", squared=True)
    reward_per_cost, urdf = 1 / TOP_SPEED, URDF  # as for its progress

    def _prepare(self, constants: Constants) -> None:
        self.car, self._frame = chassis(constants), random_circuit(_ROWS, _SEED)[0].frame

    def _start(self, which: np.ndarray) -> None:
        _start_all(self.car, self._ranges, self._config, self._frame, self._batch, which)

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.car, actions, self._memories, self._commands)

    def _score(self, outcome: Outcome) -> None:
        _score_all(self.car, self._config, self._frame, self._batch, outcome, self.errors)


@kernel
def true_motion(car: Chassis, robot: Record, memory: Record, frame: np.ndarray) -> tuple[float, float, float]:
    """The car's rate of progress (m/s), its clearance from the nearer edge (m), and its rear axle's slip (rad)."""
    x, y = robot.position[0], robot.position[1]
    progress, (cosine, sine) = projected(frame, memory.progress, x, y), heading(robot.attitude)
    along = robot.velocity[0] * value_at(frame, progress, COS) + robot.velocity[1] * value_at(frame, progress, SIN)
    shrunk = max(0.5, 1 - value_at(frame, progress, CURVATURE) * offset(frame, progress, x, y)[1])
    to_left, to_right = race_interface.clearances(car, frame, progress, x, y, cosine, sine)
    forward, left = rotated(robot.velocity[0], robot.velocity[1], cosine, -sine)
    return along / shrunk, min(to_left, to_right), abs(left - car.rear * robot.rates[2]) / max(forward, 2.0)


@kernel
def reward(weights: Record, rate: float, clearance: float, slip: float) -> float:
    """The rate of progress over the top speed. It falls towards 0 near an edge and in a slide."""
    cost = weights.edge * max(0.0, EDGE_MARGIN - clearance) ** 2 + weights.slide * max(0.0, slip - _SLIDE) ** 2
    return weights.progress * rate / (TOP_SPEED + cost * TOP_SPEED / 4)


@kernel
def _start(car: Chassis, ranges: Record, start: Record, robot: Record, memory: Record, frame: np.ndarray) -> None:
    """Standing anywhere across the track, or rolling near the frame at a speed that the bends allow."""
    index = int(uniform(robot, _FIRST_START, len(frame) - 4 * _LAST_ROWS))
    row, standing = frame[index], uniform(robot, 0.0, 1.0) < start.standing_share
    limited = uniform(robot, 0.0, 1.0) < start.limited_share
    memory.top_speed = uniform(robot, 0.4, TOP_SPEED) if limited else TOP_SPEED
    speed = 0.0 if standing else min(uniform(robot, 0.3, 0.8) * row[SPEED], memory.top_speed)
    aside = uniform(robot, WIDTH - row[RIGHT], row[LEFT] - WIDTH) / (1 + speed / 2)
    course = math.atan2(row[SIN], row[COS]) + normal_vector(robot, start.heading_rad)[0] / (1 + speed)
    x, y = row[X] - aside * row[SIN], row[Y] + aside * row[COS]
    renew(ranges, robot, x, y, course - steady_slip(car, speed, row[CURVATURE]))
    store(robot.velocity, 0, (speed * math.cos(course), speed * math.sin(course), 0.0))
    robot.rates[2], memory.progress, memory.grip.evidence = speed * row[CURVATURE], index, 0.0
    store(memory.command, 0, (steady_steering(car, speed, row[CURVATURE]) if speed else 0.0, speed))
    hold(robot, memory.command[0], speed)


@kernel
def _start_all(
    car: Chassis, ranges: np.ndarray, config: np.ndarray, frame: np.ndarray, batch: Batch, which: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    for index in range(len(robots)):
        if which[index]:
            _start(car, ranges[0], config[0].start, robots[index], memories[index], frame)
            episodes[index].top_speed = memories[index].top_speed
            sense(robots[index], states[index])
            race_interface.observe(car, memories[index], states[index], frame, terms[index])


@kernel
def _command_all(car: Chassis, actions: np.ndarray, memories: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(actions)):
        race_interface.apply_action(car, memories[index], actions[index], commands[index])
        race_interface.remember_command(memories[index], commands[index])


@kernel
def _score_all(
    car: Chassis, config: np.ndarray, frame: np.ndarray, batch: Batch, outcome: Outcome, errors: np.ndarray
) -> None:
    robots, states, episodes, memories, terms = batch
    rewards, terminated, truncated = outcome
    limits = config[0].terminations
    for index in range(len(robots)):
        robot, memory = robots[index], memories[index]
        race_interface.observe(car, memory, states[index], frame, terms[index])
        rate, clearance, slip = true_motion(car, robot, memory, frame)
        missing = 1.5 * episodes[index].top_speed - rate  # always positive, even on the inside of a bend
        store(errors[index], 0, (missing, max(0.0, EDGE_MARGIN - clearance), max(0.0, slip - _SLIDE)))
        rewards[index] = reward(config[0].rewards, rate, clearance, slip)
        terminated[index] = robot.crashed or clearance < -limits.off_track_m
        over = robot.steps >= np.rint(limits.time_limit_s / PERIOD) or memory.progress > len(frame) - _LAST_ROWS
        truncated[index] = over and not terminated[index]
