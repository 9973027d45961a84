"""A robot that a plugin describes by its model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from entropy_ctrl.robots import CLASSICAL
from entropy_ctrl.robots.robot import Robot
from entropy_policies.plugins.pilot import Pilot
from entropy_policies.plugins.stop import TimedStop
from entropy_policies.policy import Policy
from entropy_sim.catalogue import robot_model
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, require_known
from entropy_sim.plugins.route import Route, duration, load_route, requested_route
from entropy_sim.plugins.situation import States
from entropy_sim.plugins.world import ModelWorld, faults_of
from entropy_sim.robot_constants import Constants, require_names


class Modelled(Robot):
    response = 1.0  # the last command is held while the next is late

    def __init__(self, name: str, reference: str, absolute: bool, speed_scale: float, constants: Constants) -> None:
        require_names(constants, name, ())
        self._model = model = robot_model(name)
        self.spec, self.urdf, self.crash = model.spec, Path(model.urdf), model.crash
        self.actuators = tuple(actuator.name for actuator in model.actuators)
        self.by_position = tuple(actuator.name for actuator in model.actuators if actuator.by_position)
        self._route = load_route(model, reference, absolute, speed_scale)
        super().__init__(name, reference, absolute, speed_scale, constants)

    def load_policy(self, source: str) -> Policy | None:
        if not source:
            raise InputError(f"no policy is shipped for the {self.name}; name one that you trained, or {CLASSICAL}")
        return super().load_policy(source)

    def duration(self, faults: Sequence[Fault]) -> float:
        require_known(faults, self.name, faults_of(self._model))
        return duration(self._route, faults)

    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> ModelWorld:
        if gui:
            raise InputError(f"the {self.name} is simulated by its own dynamics, without a window; watch it in RViz")
        return ModelWorld(self._model, 1, seed, faults)

    def controlled_stop(self) -> TimedStop:
        return TimedStop(self._model)

    def reachable(self, command: Sequence[float]) -> np.ndarray:
        return self._model.reachable(command)

    def pilot(self, policy: Policy | None, monitored: bool) -> Pilot:
        return Pilot(self._model, policy, self._route, monitored)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Route:
        return requested_route(self._model, topic, poses[:, :3])

    def straying(self, pilot: Pilot) -> str | None:
        return "it is too far from its target" if pilot.halt_if_lost() else None

    def hazard(self, sensed: np.ndarray) -> str | None:
        return self.crash if self._model.crashed(States(sensed[None]))[0] else None
