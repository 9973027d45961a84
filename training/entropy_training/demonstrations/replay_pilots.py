"""Each robot's pilot, made to follow a record: its memory takes the applied command in place of its own.

`recorded` is a row of the reference signals. `seek` finds the place on the reference of a record that begins under way.
"""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.controller import Controller
from entropy_policies.quadrotor.control import Control as QuadrotorControl
from entropy_policies.quadrotor.references import TrajectoryTracker
from entropy_policies.registry import CLASSICAL
from entropy_policies.vehicle.control import Control as VehicleControl
from entropy_policies.vehicle.gains import FALLBACK, PRECISE
from entropy_policies.vehicle.references import TrackTracker
from entropy_sim.quadrotor.constants import PERIOD, ROTORS
from entropy_sim.quadrotor.interface import ROTOR_RESPONSE
from entropy_sim.references.course import DEFAULT_REFERENCE, from_the_floor
from entropy_sim.references.reference import POSITION
from entropy_sim.robot_constants import Constants
from entropy_sim.tracks.approach import Approach, approach
from entropy_sim.tracks.files import DEFAULT_TRACK
from entropy_sim.vehicle.constants import ACTUATORS
from entropy_sim.vehicle.interface import remember_command
from entropy_training.demonstrations.actions import quadrotor_actions, vehicle_actions

_MATCHED_ROWS = slice(0, 300, 30)  # a reference may cross itself, so one point does not tell the place


class VehicleReplay(Controller):
    control: VehicleControl
    tracker: TrackTracker
    actuators = ACTUATORS

    def __init__(self, reference: str, absolute: bool, speed_scale: float, constants: Constants) -> None:
        super().__init__(
            CLASSICAL, reference or DEFAULT_TRACK, robot="vehicle", constants=constants, speed_scale=speed_scale
        )

    def replay(self, sensed: Sequence[float], stamp_ns: int, applied: np.ndarray, fallback: bool) -> bool:
        self.tracker.halt_if_lost()  # as the node did after the last step
        memory, steering = self.tracker.memory, self.tracker.memory["steering"]
        self.control._gains[0] = FALLBACK if fallback else PRECISE  # the fallback eases the ramp of speed in a slide
        if self.step(sensed, stamp_ns) is None:
            return False
        if np.isfinite(applied).all():
            memory["steering"] = steering
            remember_command(memory, applied)
        self.control.monitor.fallback[0] = fallback  # it slows the reference
        if fallback:
            memory["integral"] = 0.0
        return True

    def action_of(self, applied: np.ndarray) -> np.ndarray:
        """NaN in reverse, where no policy drives."""
        action = vehicle_actions(self.control.car, self.control.memories, applied[None])[0]
        return action + (0 if applied[1] >= 0 else np.nan)

    def distance_to(self, recorded: np.ndarray) -> float:
        return math.dist(self.tracker.signals()[:2], recorded[:2])

    def keep_to(self, recorded: np.ndarray) -> None:
        """When teleop was heard is known only to a period, and its arc would drift from the recorded one."""
        if self.tracker.arc is not None:
            self.tracker.arc.pose = tuple(recorded[:3].tolist())

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        if self.tracker.first is None or not np.isfinite(recorded[0]).all():
            return
        x, y, yaw, self.tracker.memory["speed"] = recorded[0].tolist()
        self.tracker.rows, self.tracker.arc, self.tracker.approach = self.tracker.first.rows, None, Approach(None, 0, 0)
        self.tracker.memory["progress"] = approach(self.tracker.first, (x, y, yaw), 0.0).entry


class QuadrotorReplay(Controller):
    control: QuadrotorControl
    tracker: TrajectoryTracker
    actuators = ROTORS

    def __init__(self, reference: str, absolute: bool, speed_scale: float, constants: Constants) -> None:
        super().__init__(
            CLASSICAL, reference or DEFAULT_REFERENCE, robot="quadrotor", constants=constants, absolute=absolute
        )

    def replay(self, sensed: Sequence[float], stamp_ns: int, applied: np.ndarray, fallback: bool) -> bool:
        if self.step(sensed, stamp_ns) is None:
            return False
        if np.isfinite(applied).all():
            self.control.memories["rotors"] += ROTOR_RESPONSE * (applied - self.command)
        return True

    def action_of(self, applied: np.ndarray) -> np.ndarray:
        return quadrotor_actions(self.control.frame, applied)

    def distance_to(self, recorded: np.ndarray) -> float:
        return math.dist(self.tracker.signals()[:3], recorded[:3])

    def keep_to(self, recorded: np.ndarray) -> None:
        """Its course depends on time alone."""

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        known = np.isfinite(recorded[_MATCHED_ROWS]).all(axis=1)
        points, ahead = recorded[_MATCHED_ROWS][known, :3], np.rint(times[_MATCHED_ROWS][known] / PERIOD).astype(int)
        course, reach = from_the_floor(self.tracker.first), _MATCHED_ROWS.stop
        line = np.array([course.at(step)[POSITION : POSITION + 3] for step in range(course.steps + 2 * reach)])
        steps = np.arange(len(line) - reach)[:, None] + ahead.clip(0, reach)
        self.tracker.course, self.tracker.row = course, int(np.square(line[steps] - points).sum(axis=(1, 2)).argmin())


PILOTS: dict[str, type[VehicleReplay | QuadrotorReplay]] = {"vehicle": VehicleReplay, "quadrotor": QuadrotorReplay}
