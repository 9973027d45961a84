"""Robots moved by a model's own dynamics, with the delay, noise and faults that every world has."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.parameters import OWN
from entropy_sim.plugins.situation import at_origin
from entropy_sim.state import ATTITUDE, POSITION, RATES, VELOCITY
from entropy_sim.vectors import axes_of, minus, norm, plus, quaternion, scaled, store, to_body, to_world, turned, vector
from entropy_sim.worlds.world import BODY, World, bookkeeping, delayed, estimate

MOST_ACTUATORS = 16
GIVEN_FAULTS = ("latency", "noise")
_Sigmas = tuple[float, float, float, float]


def faults_of(model: RobotModel) -> tuple[str, ...]:
    return (*GIVEN_FAULTS, *model.faults)


class ModelWorld(World):
    """The model moves `true`, which is kept in step with the records, and `own`, which are views of them."""

    def __init__(self, model: RobotModel, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self._kinds = faults_of(model)
        own = [(OWN + name, float, shape) for name, shape in model.own_shapes.items()]
        record = np.dtype([*BODY, *bookkeeping(MOST_ACTUATORS), *own], align=True)
        super().__init__(np.zeros(count, record), seed, model.period, faults, model.spec.name, self._kinds)
        self.model, self.true = model, at_origin(count)
        self.own = {name: self.robots[OWN + name] for name in model.own_shapes}
        self._due = np.zeros((count, len(model.actuators)))
        self._sigmas = cast(_Sigmas, tuple(map(float, model.noise)))

    def reset(self) -> np.ndarray:
        self.restart(np.ones(len(self.robots), bool))
        return self.states

    def restart(self, which: np.ndarray) -> None:
        """As `reset`, for the robots of this mask."""
        robots, drawn = self.robots, at_origin(int(which.sum()))
        # Sensing moves the streams on, so each episode draws afresh, and a snapshot needs no more than the records.
        for name, values in self.model.start(drawn, np.random.default_rng(robots["stream"][which])).items():
            self.own[name][which] = values
        self.true.rows[which] = drawn.rows
        for field, value in (("noise", 1), ("delay", 1), ("steps", 0), ("crashed", False), ("commands", 0)):
            robots[field][which] = value
        _sense_all(robots, self.true.rows, which, self._sigmas, self.states)

    def step(self, commands: np.ndarray) -> np.ndarray:
        robots = self.robots
        for kind, size, start in self._faults.tolist():
            self._inject(self._kinds[int(kind)], size, robots["steps"] == start)
        self._due[:] = self.model.reachable(commands)
        _delay_all(robots, self._due)
        self._move()
        robots["crashed"] |= self.model.crashed(self.true)
        _sense_all(robots, self.true.rows, np.ones(len(robots), bool), self._sigmas, self.states)
        return self.states

    def migrate(self, snapshot: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return a snapshot in today's layout. Older checkpoints hold `own` apart from the records."""
        parts = [snapshot[key] for key in ("robots", *(OWN + name for name in self.own)) if key in snapshot]
        return snapshot | {"robots": np.hstack([part.reshape(len(self.robots), -1) for part in parts]).ravel()}

    def _inject(self, name: str, size: float, which: np.ndarray) -> None:
        if name == "latency":
            self.robots["delay"][which] = 1 + size / self.model.period
        else:
            (self.robots["noise"] if name == "noise" else self.own[name])[which] = size

    def _move(self) -> None:
        _adopt_edits(self.robots, self.true.rows)
        own = dict(self.own)
        self.model.move(self.true, own, self._due)
        for name, view in self.own.items():
            if own[name] is not view:  # the model has replaced the array, and not written into it
                view[:] = own[name]
        _carry_all(self.true.rows, float(self.model.period))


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
    """Along a constant twist, by the midpoint rule."""
    for index in range(len(rows)):
        row = rows[index]
        half_turn = scaled(vector(row, RATES), period / 2)
        midway = turned(quaternion(row, ATTITUDE), half_turn)
        store(row, POSITION, plus(vector(row, POSITION), to_world(axes_of(midway), vector(row, VELOCITY)), period))
        store(row, ATTITUDE, turned(midway, half_turn))


@kernel
def _sense_all(robots: np.ndarray, rows: np.ndarray, which: np.ndarray, sigmas: _Sigmas, states: np.ndarray) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, row = robots[index], rows[index]
            store(robot.position, 0, vector(row, POSITION))
            store(robot.attitude, 0, quaternion(row, ATTITUDE))
            store(robot.velocity, 0, to_world(axes_of(quaternion(row, ATTITUDE)), vector(row, VELOCITY)))
            store(robot.rates, 0, vector(row, RATES))
            estimate(robot, sigmas, states[index])
