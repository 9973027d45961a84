"""The episodes of a model's robot."""

from collections.abc import Sequence

import numpy as np

from entropy_policies.episodes import Episodes
from entropy_policies.model.control import Control
from entropy_sim.faults import Fault
from entropy_sim.plugins.route import Route, duration
from entropy_sim.plugins.situation import Situation, standing
from entropy_sim.plugins.task import WANDERING, wander
from entropy_sim.plugins.world import ModelWorld


class RouteEpisodes(Episodes):
    """One pass of a route. A robot that crashes or is lost is scored up to then."""

    world: ModelWorld

    def __init__(self, control: Control, reference: Route | None, faults: Sequence[Fault] = ()) -> None:
        super().__init__(control, round(duration(reference, faults) / control.period), faults)
        self._model, self._route, self._lost = control.model, reference, np.zeros(len(control.commands), bool)

    def reference(self, step: int) -> np.ndarray:
        if not step:
            self._starts = self.world.states[:, :3].copy()
        targets, now = self._targets(step), self.now
        truth = Situation(self.world.true.rows, targets, self.control.commands)
        now["scored"] = ~self.failed()
        now["error"], now["speed"] = truth.distance, np.linalg.norm(truth.velocity, axis=1)
        now["reward"] = np.where(now["scored"], self._model.reward(truth), 0.0)
        self._lost |= truth.distance > self._model.lost_m
        return targets

    def failed(self) -> np.ndarray:
        return self._lost | super().failed()

    def _targets(self, step: int) -> np.ndarray:
        return self._route.at(self._starts, step * self._model.period) if self._route else standing(self._starts)


class RandomRoutes(RouteEpisodes):
    """Each target wanders as in training."""

    def __init__(self, control: Control, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, None)
        self.steps, self._wandering = steps, np.zeros(len(self.now), WANDERING)

    def _targets(self, step: int) -> np.ndarray:
        if step:
            wander(self._model, self.world.robots, self._wandering)
        else:
            self._wandering["target"] = standing(self._starts)
        return self._wandering["target"]
