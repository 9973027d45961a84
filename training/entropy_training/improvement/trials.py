"""The episodes of `eval` in PyBullet, one figure for each, with a chance to alter the robots between steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, ClassVar, NamedTuple

import numpy as np

from entropy_policies.opencat.control import Control as CatControl
from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import Control as QuadrotorControl
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_policies.vehicle.control import Control as CarControl
from entropy_sim.faults import Fault
from entropy_sim.opencat import references as cat_references
from entropy_sim.opencat import task as cat_task
from entropy_sim.references.course import DEFAULT_REFERENCE, from_the_floor, load_reference
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_sim.vehicle import task as car_task
from entropy_sim.worlds.world import COMMAND_HISTORY, World, open_world
from entropy_training import flights, laps, walks
from entropy_training.scores import TALLY

Alter = Callable[[np.ndarray, float], None]  # called before each step with the robots, and the time


class Outcomes(NamedTuple):
    failed: np.ndarray
    errors: np.ndarray
    returns: np.ndarray


class Trial(ABC):
    """One policy's episodes, with the monitor off: a fallback would hide what the policy does."""

    error: ClassVar[str] = "rmse_m"
    control: Any
    world: World
    steps: int

    @staticmethod
    @abstractmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any: ...

    @abstractmethod
    def __init__(self, policy: Policy, reference: Any, faults: Sequence[Fault], count: int, seed: int) -> None: ...

    def run(self, alter: Alter | None = None) -> Outcomes:
        with closing(self.world) as world:
            world.robots["slot_mask"] = COMMAND_HISTORY - 1
            world.reset()
            self.control.reset()
            for step in range(self.steps):
                if alter:
                    alter(world.robots, step * self.control.period)
                if self._advance(step):
                    break
            return self._outcomes()

    @abstractmethod
    def _advance(self, step: int) -> bool:
        """Whether every episode is over."""

    @abstractmethod
    def _outcomes(self) -> Outcomes: ...


class Flight(Trial):
    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        return from_the_floor(load_reference(reference or DEFAULT_REFERENCE, absolute))

    def __init__(self, policy: Policy, reference: Any, faults: Sequence[Fault], count: int, seed: int) -> None:
        kind = RatesControl if policy.metadata.task == RatesControl.spec.name else QuadrotorControl
        self.control, self.steps = kind(policy, count, False), reference.steps_with(faults)
        self.world = open_world(kind.worlds, "pybullet", count, seed, faults, constants=self.control.constants)
        self._course, self._tallies = reference, np.zeros(count, TALLY)

    def _advance(self, step: int) -> bool:
        setpoints = np.tile(self._course.at(step), (len(self._tallies), 1))
        flights._tally_all(self._tallies, self.world.robots, setpoints, step >= self._course.approach_steps)
        self.world.step(self.control.step(self.world.states, setpoints))
        return False

    def _outcomes(self) -> Outcomes:
        errors = np.sqrt(self._tallies["squared_errors"] / (self.steps - self._course.approach_steps))
        return Outcomes(self.world.robots["crashed"], errors, self._tallies["returns"])


class Lap(Trial):
    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        return load_track(reference or DEFAULT_TRACK, speed_scale)

    def __init__(self, policy: Policy, reference: Any, faults: Sequence[Fault], count: int, seed: int) -> None:
        self.control, self._track, self._tallies = (
            CarControl(policy, count, False),
            reference,
            np.zeros(count, laps._TALLY),
        )
        self.world = car_task.make_world("pybullet", count, seed, faults, reference.start, self.control.constants)
        period = self.control.period
        self._least = reference.closed * max([0, *(round((one.start + laps._AFTER_FAULT) / period) for one in faults)])
        self.steps = max(self._least + 1, round((laps._PATIENCE * reference.duration + laps._RUN_UP) / period))

    def _advance(self, step: int) -> bool:
        track, world = self._track, self.world
        commands = self.control.step(world.states, track.rows)
        lap = track.rows, track.end, track.closed, step >= self._least
        over = laps._tally_all(self._tallies, world.robots, self.control.memories, *lap)
        world.step(commands)
        return over

    def _outcomes(self) -> Outcomes:
        tallies = self._tallies
        errors = np.sqrt(tallies["squared_errors"] / np.maximum(1, tallies["scored_steps"]))
        return Outcomes(tallies["lost"] | ~tallies["done"], errors, tallies["returns"])


class Walk(Trial):
    """Its error is how far its mean speed and turn are from those asked for, as speeds of its paws."""

    error = "pace_error_mps"
    _LEVER = 0.1  # m

    @staticmethod
    def load(reference: str, absolute: bool, speed_scale: float) -> Any:
        return cat_references.load_walk(reference or cat_references.DEFAULT_WALK)

    def __init__(self, policy: Policy, reference: Any, faults: Sequence[Fault], count: int, seed: int) -> None:
        self.control, self._asked, self._tallies = (
            CatControl(policy, count, False),
            reference,
            np.zeros(count, walks._TALLY),
        )
        self.world, period = cat_task.make_world("pybullet", count, seed, faults), self.control.period
        self.steps, self._run_up = round(cat_references.duration(faults) / period), round(walks._RUN_UP / period)

    def _advance(self, step: int) -> bool:
        speed, yaw_rate = self._asked
        self.world.step(self.control.step(self.world.states, speed, yaw_rate))
        walks._tally_all(self._tallies, self.world.robots, self.control.memories, speed, yaw_rate, step >= self._run_up)
        return False

    def _outcomes(self) -> Outcomes:
        tallies, seconds, (speed, yaw_rate) = (
            self._tallies,
            (self.steps - self._run_up) * self.control.period,
            self._asked,
        )
        errors = np.hypot(tallies["distance"] / seconds - speed, self._LEVER * (tallies["turn"] / seconds - yaw_rate))
        return Outcomes(self.world.robots["crashed"], errors, tallies["returns"])
