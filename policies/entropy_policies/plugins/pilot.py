"""One of a model's robots in time: a stamped state in; a command, signals and a mode out."""

import numpy as np

from entropy_policies.pilot import PacedPilot
from entropy_policies.plugins.control import Control
from entropy_policies.policy import Policy
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.route import Route
from entropy_sim.plugins.situation import TARGET_SIZE, planar_state


class Pilot(PacedPilot[Control]):
    """Without a route, it stays where it was armed until it is told what to do."""

    def __init__(self, model: RobotModel, policy: Policy | None, route: Route | None, monitored: bool = True) -> None:
        self._axes = "xyz" if model.corners[0, 2] < model.corners[1, 2] else "xy"
        super().__init__(Control(model, policy, 1, monitored), self._axes)
        self._default_route = self._first_route = route
        self._next_route: Route | None = None
        self._warm_up(policy.name if policy else "the fallback", planar_state())

    def reset(self) -> None:
        super().reset()
        self.control.reset()
        self._targets, self.scored = np.zeros((1, TARGET_SIZE)), False

    def restart(self) -> None:
        super().restart()
        self._default_route = self._first_route

    def follow(self, route: Route) -> None:
        """Send the target on along this route, or take it first if no episode has begun."""
        if self.scored:
            self._join(route, self._targets[:, :3])
        else:
            self._next_route = route
        self._default_route = None  # arming again must not send it back to a route that it was told to leave

    def target(self) -> np.ndarray:
        return self._targets[0, :3].copy()

    def halt_if_lost(self) -> bool:
        """Give up the route of a robot that is too far from its target, and so must not rush after it."""
        lost = bool(self.control.distances[0] > self.control.model.lost_m)
        if lost:
            self._join(None, self._states[:, :3])
            self._default_route = None
        return lost

    def _advance(self, periods: int) -> None:
        if self.scored:
            self._seconds += periods * self.control.period
        else:
            self._join(self._next_route or self._default_route, self._states[:, :3])
            self._next_route, self.scored = None, True
        self._targets = self._route.at(self._start, self._seconds)
        self.control.step(self._states, self._targets, self.pacer.interval, self._invalid_states)

    def _join(self, route: Route | None, start: np.ndarray) -> None:
        self._route, self._start = route or Route(start, self.control.model.speed), start.copy()
        self._seconds: float = 0.0

    def _reference_signals(self) -> list[float]:
        return self._targets[0, : len(self._axes)].tolist()
