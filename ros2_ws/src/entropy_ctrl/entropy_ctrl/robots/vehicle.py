"""The car, commanded by steering angle and speed."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from entropy_ctrl.fence import Fence
from entropy_ctrl.robots import ROBOTS
from entropy_ctrl.robots.robot import Robot
from entropy_policies.policy import Policy
from entropy_policies.vehicle.braking import Braking, EmergencyStop
from entropy_policies.vehicle.pilot import Pilot
from entropy_sim.faults import Fault, require_known
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_sim.tracks.paths import path_track
from entropy_sim.tracks.track import Track
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis, chassis, require_steerable
from entropy_sim.vehicle.interface import SPEC
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.vehicle.world import FAULTS
from entropy_sim.worlds.world import World, open_world

_RUN_UP = _AFTER_FAULT = 3.0  # seconds
GEOFENCE = 10.0  # m


class Vehicle(Robot):
    spec, actuators, by_position, urdf, takes_cmd_vel = SPEC, c.ACTUATORS, ("steering",), c.URDF, True
    response = 1.0  # its commands are targets that do not overshoot, so the last one is safe to hold
    crash, knows_progress = "it spun out", True

    def duration(self, faults: Sequence[Fault]) -> float:
        require_known(faults, self.name, FAULTS)
        return max([_RUN_UP + self._track.duration, *(fault.start + _AFTER_FAULT for fault in faults)])

    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> World:
        return open_world(WORLDS, "pybullet", 1, seed, faults, gui, self._track.start, constants=self.constants)

    def controlled_stop(self) -> Braking:
        return Braking(self.car)

    def emergency_stop(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        return EmergencyStop(self.car).command

    def reachable(self, command: Sequence[float]) -> np.ndarray:
        return np.clip(command, (-self.car.max_steering_right, c.MIN_SPEED), (self.car.max_steering, c.MAX_SPEED))

    def pilot(self, policy: Policy | None, monitored: bool) -> Pilot:
        return Pilot(policy, None if self._still else self._track, monitored, self.constants)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Track:
        poses[np.isnan(poses[:, 3]), 3] = target[2]
        track = path_track(topic, poses[:, [0, 1, 3]], self._speed_scale)
        self._require_inside(topic, _line(track))
        return track

    def fence(self, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence:
        """Around the car, and around the track that it was started with."""
        points = sensed[None, :2] if self._still else np.vstack([sensed[:2], _line(self._track)])
        return Fence.around(points, geofence or GEOFENCE)

    def out_of_bounds(self, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        if self._still or not sensed.any():  # all zeros until the base has first spoken
            return None
        entries = _line(self._track)[: None if self._track.closed else 1]
        distance, allowed = np.hypot(*(entries - sensed[:2]).T).min(), geofence or GEOFENCE
        if distance > allowed:
            return f"{self._source} begins {distance:.0f} m away, beyond the geofence of {allowed:g} m; check its frame"
        return None

    def straying(self, pilot: Pilot) -> str | None:
        if not pilot.is_off_track():
            return None
        pilot.drive(0, 0)
        return "it left the track"

    @cached_property
    def car(self) -> Chassis:
        return chassis(self.constants)

    @cached_property
    def _track(self) -> Track:
        track = load_track(DEFAULT_TRACK if self._still else self._source or DEFAULT_TRACK, self._speed_scale)
        require_steerable(track, self.car)
        return track

    @property
    def _still(self) -> bool:
        return self._source == ROBOTS[self.name].still


def _line(track: Track) -> np.ndarray:
    return track.rows[: track.end + 1, :2]
