"""Robots moved by a model's own dynamics, with the delay, noise and faults that every world has."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.parameters import OWN
from entropy_sim.plugins.situation import at_origin
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world, turned
from entropy_sim.state import ATTITUDE, POSITION, RATES, VELOCITY
from entropy_sim.vectors import minus, norm, plus, scaled, store, vector
from entropy_sim.worlds.world import BODY, Sigmas, World, begin_episode, bookkeeping, delayed, estimate

MOST_ACTUATORS = 16


class ModelWorld(World):
    """The model moves `true`, which is kept in step with the records, and `own`, which are views of them."""

    def __init__(self, model: RobotModel, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self.model, self.parameters, self.period = model, model.parameter_table, float(model.period)
        own = [(OWN + name, float, shape) for name, shape in model.own_shapes.items()]
        self.record = np.dtype([*BODY, *bookkeeping(len(model.actuators)), *own], align=True)
        self.sigmas = cast(Sigmas, tuple(map(float, model.noise)))
        super().__init__(count, seed, faults)
        self.true, self._due = at_origin(count), np.zeros((count, len(model.actuators)))
        self._views = {name: self.robots[OWN + name] for name in model.own_shapes}
        self.own = dict(self._views)

    def reset(self) -> np.ndarray:
        self.restart(np.ones(len(self.robots), bool))
        return self.states

    def restart(self, which: np.ndarray) -> None:
        """Reset the robots of this mask."""
        robots, drawn = self.robots, at_origin(int(which.sum()))
        # Sensing moves the streams on, so each episode draws afresh, and a snapshot needs no more than the records.
        random = np.random.default_rng(robots["stream"][which])
        for name, values in self.model.start(drawn, random).items():
            self.own[name][which] = values
        for name in self.ranges.dtype.names:
            low, high = self.ranges[name][0]
            self.own[name][which] = random.uniform(low, high, self.own[name][which].shape)
        self.true.rows[which] = drawn.rows
        _begin_all(robots, which)
        _sense_all(robots, self.true.rows, which, self.sigmas, self.states)

    def _take(self, commands: np.ndarray) -> None:
        self._due[:] = self.model.reachable(commands)
        _delay_all(self.robots, self._due)

    def _move(self) -> None:
        _adopt_edits(self.robots, self.true.rows)
        self.model.move(self.true, self.own, self._due)
        for name, view in self._views.items():
            if self.own[name] is not view:  # the model has replaced the array, and not written into it
                view[:], self.own[name] = self.own[name], view
        _carry_all(self.true.rows, self.period)

    def _sense(self) -> None:
        self.robots["crashed"] |= self.model.crashed(self.true)
        _sense_all(self.robots, self.true.rows, np.ones(len(self.robots), bool), self.sigmas, self.states)


@kernel
def _begin_all(robots: np.ndarray, which: np.ndarray) -> None:
    for index in range(len(robots)):
        if which[index]:
            begin_episode(robots[index])
            robots[index].delay = 1.0
            robots[index].commands[:] = 0.0


@kernel
def _delay_all(robots: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(robots)):
        for actuator in range(commands.shape[1]):
            commands[index, actuator] = delayed(robots[index], actuator, commands[index, actuator])
        robots[index].steps += 1


@kernel
def _adopt_edits(robots: np.ndarray, rows: np.ndarray) -> None:
    """Copy the records' motion, which a caller may have changed, into the rows that the model moves."""
    for index in range(len(robots)):
        robot, row = robots[index], rows[index]
        store(row, POSITION, vector(robot.position))
        store(row, ATTITUDE, quaternion(robot.attitude))
        store(row, RATES, vector(robot.rates))
        velocity = to_body(axes_of(quaternion(robot.attitude)), vector(robot.velocity))
        if norm(minus(velocity, vector(row, VELOCITY))) > 1e-9:  # or else rounding would pile up
            store(row, VELOCITY, velocity)


@kernel
def _carry_all(rows: np.ndarray, period: float) -> None:
    """Advance each pose along its constant twist, by the midpoint rule."""
    for index in range(len(rows)):
        row = rows[index]
        half_turn = scaled(vector(row, RATES), period / 2)
        midway = turned(quaternion(row, ATTITUDE), half_turn)
        store(row, POSITION, plus(vector(row, POSITION), to_world(axes_of(midway), vector(row, VELOCITY)), period))
        store(row, ATTITUDE, turned(midway, half_turn))


@kernel
def _sense_all(robots: np.ndarray, rows: np.ndarray, which: np.ndarray, sigmas: Sigmas, states: np.ndarray) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, row = robots[index], rows[index]
            store(robot.position, 0, vector(row, POSITION))
            store(robot.attitude, 0, quaternion(row, ATTITUDE))
            store(robot.velocity, 0, to_world(axes_of(quaternion(row, ATTITUDE)), vector(row, VELOCITY)))
            store(robot.rates, 0, vector(row, RATES))
            estimate(robot, sigmas, states[index])
