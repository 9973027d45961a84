"""The Crazyflie, commanded per motor, or by thrust and rates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from entropy_ctrl.fence import Fence
from entropy_ctrl.robots import ROBOTS
from entropy_ctrl.robots.robot import Robot
from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import Control
from entropy_policies.quadrotor.descent import Descent
from entropy_policies.quadrotor.pilot import Pilot
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, require_known
from entropy_sim.quadrotor import rates_world
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.constants import ROTORS, URDF
from entropy_sim.quadrotor.firmware import COMMANDS
from entropy_sim.quadrotor.forces import reachable
from entropy_sim.quadrotor.interface import ROTOR_RESPONSE, SPEC
from entropy_sim.quadrotor.world import FAULTS
from entropy_sim.references.course import DEFAULT_REFERENCE, from_the_floor, load_reference
from entropy_sim.references.paths import path_reference
from entropy_sim.references.reference import POSITION, VELOCITY, YAW, Reference
from entropy_sim.worlds.world import World, open_world

GEOFENCE = 1.5  # m
_BRAKING_TIME = 0.4  # seconds that the driver looks ahead for the geofence


class Quadrotor(Robot):
    spec, actuators, response, urdf = SPEC, ROTORS, ROTOR_RESPONSE, URDF
    crash = "it hit the floor or left the flight volume"
    control, knows_progress = Control, True

    @cached_property
    def frame(self) -> Airframe:
        return airframe(self.constants)

    def duration(self, faults: Sequence[Fault]) -> float:
        require_known(faults, self.name, FAULTS)
        return from_the_floor(self._reference()).steps_with(faults) * self.period

    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> World:
        return open_world(self.control.worlds, "pybullet", 1, seed, faults, gui=gui, constants=self.constants)

    def controlled_stop(self) -> Descent:
        return Descent(self.control, self.constants)

    def reachable(self, command: Sequence[float]) -> np.ndarray:
        return np.array([reachable(speed) for speed in command])

    def pilot(self, policy: Policy | None, monitored: bool) -> Pilot:
        return Pilot(policy, self._reference(), monitored, self.control, self.constants)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Reference:
        poses[poses[:, 2] <= 0, 2] = target[POSITION + 2]  # RViz draws its goals on the floor
        poses[np.isnan(poses[:, 3]), 3] = target[YAW]
        self._require_inside(topic, poses[:, :3])
        reference = path_reference(topic, poses)
        self._require_inside(topic, _swept(reference))
        return reference

    def fence(self, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence:
        return Fence.around(sensed, geofence or GEOFENCE, ceiling)

    def out_of_bounds(self, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        if self._source != ROBOTS[self.name].still and (
            bound := self.fence(sensed, geofence, ceiling).breach(self._span)
        ):
            return f"{self._source} goes beyond {bound}; move the robot, or set a larger geofence or ceiling"
        return None

    @cached_property
    def _span(self) -> np.ndarray:
        points = _swept(self._reference())
        return np.array([points.min(axis=0), points.max(axis=0)])

    def _reference(self) -> Reference:
        if self._speed_scale != 1:
            raise InputError(f"a speed scale does not apply to the {self.name}")
        return load_reference(self._source or DEFAULT_REFERENCE, self._absolute)


def _swept(reference: Reference) -> np.ndarray:
    """The reference's points, and those that the driver will judge against the geofence."""
    positions, velocities = (reference.setpoints[:, first : first + 3] for first in (POSITION, VELOCITY))
    return np.vstack([positions, positions + _BRAKING_TIME * velocities])


class QuadrotorRates(Quadrotor):
    spec, actuators, control = RatesControl.spec, COMMANDS, RatesControl

    def reachable(self, command: Sequence[float]) -> np.ndarray:
        (thrust, *rates), power = command, self.frame.power
        rates = [rates_world.reachable(part, rate) for part, rate in enumerate(rates, 1)]
        return np.array([power * rates_world.reachable(0, thrust / power), *rates])
