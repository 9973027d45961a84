"""The OpenCat, commanded by the angle of each joint."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_ctrl.robots.robot import Robot
from entropy_policies.opencat.pilot import Pilot
from entropy_policies.opencat.poses import LyingDown
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, require_known
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import FAULTS
from entropy_sim.opencat.interface import SPEC
from entropy_sim.opencat.references import DEFAULT_WALK, duration, load_walk
from entropy_sim.robot_constants import Constants, require_names
from entropy_sim.worlds.world import World


class OpenCat(Robot):
    spec, actuators, by_position, urdf, takes_cmd_vel = SPEC, c.JOINTS, c.JOINTS, c.URDF, True
    response = 1.0  # its commands are targets that do not overshoot, so the last one is safe to hold
    rest_value = math.nan  # limp
    crash = "it fell"

    def __init__(self, name: str, reference: str, absolute: bool, speed_scale: float, constants: Constants) -> None:
        require_names(constants, name, ())
        super().__init__(name, reference, absolute, speed_scale, constants)

    def duration(self, faults: Sequence[Fault]) -> float:
        require_known(faults, self.name, FAULTS)
        self._walk()
        return duration(faults)

    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> World:
        from entropy_sim.opencat.bullet_world import BulletWorld

        return BulletWorld(1, seed, faults, gui)

    def controlled_stop(self) -> LyingDown:
        return LyingDown()

    def reachable(self, command: Sequence[float]) -> np.ndarray:
        return np.clip(command, c.LOWEST, c.HIGHEST)

    def pilot(self, policy: Policy | None, monitored: bool) -> Pilot:
        return Pilot(policy, self._walk(), monitored)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> object:
        raise InputError(f"{topic}: the OpenCat knows no position, and follows only cmd_vel")

    def _walk(self) -> tuple[float, float]:
        return load_walk(self._source or DEFAULT_WALK)
