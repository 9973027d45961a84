"""Robots moved by a model's own dynamics, with the delay, noise and faults that every world has."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.plugins.model import Arrays, RobotModel
from entropy_sim.plugins.situation import at_origin
from entropy_sim.state import ATTITUDE, POSITION, RATES, VELOCITY
from entropy_sim.vectors import axes_of, plus, quaternion, scaled, store, to_world, turned, vector
from entropy_sim.worlds.world import BODY, World, bookkeeping, delayed, estimate

MOST_ACTUATORS = 16
GIVEN_FAULTS = ("latency", "noise")
_ROBOT = np.dtype([*BODY, *bookkeeping(MOST_ACTUATORS)], align=True)  # one layout, so that kernels compile once
_Sigmas = tuple[float, float, float, float]


def faults_of(model: RobotModel) -> tuple[str, ...]:
    return (*GIVEN_FAULTS, *model.faults)


class ModelWorld(World):
    """The model moves `true` and `own`. The records in `robots` follow them."""

    def __init__(self, model: RobotModel, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self._kinds = faults_of(model)
        super().__init__(np.zeros(count, _ROBOT), seed, model.period, faults, model.spec.name, self._kinds)
        self.model, self.true = model, at_origin(count)
        self.own: Arrays = {}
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
            if name not in self.own:
                self.own[name] = np.zeros((len(robots), *np.shape(values)[1:]))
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

    def _inject(self, name: str, size: float, which: np.ndarray) -> None:
        if name == "latency":
            self.robots["delay"][which] = 1 + size / self.model.period
        else:
            (self.robots["noise"] if name == "noise" else self.own[name])[which] = size

    def _move(self) -> None:
        self.model.move(self.true, self.own, self._due)
        _carry_all(self.true.rows, float(self.model.period))


@kernel
def _delay_all(robots: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(robots)):
        for actuator in range(commands.shape[1]):
            commands[index, actuator] = delayed(robots[index], actuator, commands[index, actuator])
        robots[index].steps += 1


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
