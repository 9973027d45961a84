"""The car's references: a track, reached by an approach, or an arc that follows `cmd_vel`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from entropy_policies.fence import Fence
from entropy_policies.references import References, Tracker
from entropy_policies.vehicle.control import Control
from entropy_policies.vehicle.teleop import Arc
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.tracks.approach import TURNING_RADIUS, Approach, approach
from entropy_sim.tracks.files import (
    BUILT_IN,
    DEFAULT_TRACK,
    describe_track,
    is_ambiguous,
    is_track,
    load_track,
    require_named,
)
from entropy_sim.tracks.paths import goal_track, path_track
from entropy_sim.tracks.speeds import MOST_BRAKING, SLOWEST
from entropy_sim.tracks.track import COS, CURVATURE, LEFT, RIGHT, SIN, SPEED, Track, X, Y, advanced, offset, value_at
from entropy_sim.vehicle.chassis import chassis, curvature_limits, require_steerable
from entropy_sim.vehicle.constants import REST_HEIGHT, SPEED_LAG
from entropy_sim.vehicle.world import ORIGIN, Pose

GEOFENCE = 10.0  # m
AFTER_FAULT = 3.0  # seconds for a fault to show
NO_APPROACH = Approach(None, 0, 0)
_RUN_UP = 3.0  # s
_LONGEST_CATCH_UP = 50  # periods


@dataclass(frozen=True)
class Tracks(References[Track | None]):
    """None stands for standing still."""

    default, still, takes_cmd_vel, knows_progress = DEFAULT_TRACK, "still", True, True
    kind = Track

    speed_scale: float = 1.0  # a factor on a track's speeds

    def load(self, name: str) -> Track | None:
        if name == self.still:
            return None
        track = load_track(name, self.speed_scale)
        require_steerable(track, chassis(self.constants))
        return track

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Track:
        poses[np.isnan(poses[:, 3]), 3] = target[2]
        return path_track(topic, poses[:, [0, 1, 3]], self.speed_scale)

    def duration(self, reference: Track | None, faults: Sequence[Fault]) -> float:
        track = reference or load_track(self.default)
        return max([_RUN_UP + track.duration, *(fault.last_change + AFTER_FAULT for fault in faults)])

    def describe(self, name: str) -> Mapping[str, object] | None:
        ours = name in BUILT_IN or is_track(Path(name)) or is_ambiguous(Path(name))
        described = describe_track(name) if ours else None
        if described and self.constants:
            try:
                self.load(name)
            except InputError as error:
                described |= {"feasible": False, "reason": str(error)}
        return described

    def check_for_hardware(self, name: str) -> None:
        if name != self.still:
            require_named(name)

    def points(self, reference: Track | None) -> np.ndarray:
        return reference.rows[: reference.end + 1, X : Y + 1] if reference else np.empty((0, 2))

    def world_options(self, reference: Track | None) -> dict[str, object]:
        return {"start": (reference or load_track(self.default)).start}

    def fence(self, reference: Track | None, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence:
        """Round the car and its track."""
        return Fence.around(np.vstack([sensed[:2], self.points(reference)]), geofence or GEOFENCE)

    def braking_time(self, speed: float) -> float:
        return SPEED_LAG + speed / (2 * MOST_BRAKING)

    def out_of_bounds(self, reference: Track | None, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        if reference is None or not sensed.any():  # all zeros until the base has first reported
            return None
        entries = self.points(reference)[: None if reference.closed else 1]
        distance, allowed = np.hypot(*(entries - sensed[:2]).T).min(), geofence or GEOFENCE
        if distance > allowed:
            beyond = f"beyond the geofence of {allowed:g} m"
            return f"{reference.name} begins {distance:.0f} m away, {beyond}; check its frame"
        return None


class TrackTracker(Tracker[Track | None]):
    parts = ("x", "y", "yaw", "speed")
    easing = 8  # an approach begins with its own curvature, and by braking

    def __init__(self, control: Control, reference: Track | None) -> None:
        super().__init__(reference)
        if reference:
            require_steerable(reference, control.car)
        self.attach(control)
        self._sensed = np.zeros(state.STATE_SIZE)
        self.take_limits({})
        x, y, yaw = reference.start if reference else ORIGIN
        self.at_rest = (x, y, REST_HEIGHT, math.cos(yaw / 2), 0, 0, math.sin(yaw / 2), *[0] * 6)

    def attach(self, control: Control) -> None:
        self._control, self.memory = control, control.memories[0]
        self._progress = control.memories["progress"]  # far quicker to read each step than a field of `memory`

    def take_limits(self, status: Mapping[str, str]) -> None:
        self.top_speed = float(status.get("top_speed", math.inf))  # m/s
        steering = {name: float(status[name]) for name in ("max_steering", "max_steering_right") if name in status}
        self._car = self._control.car._replace(**steering)
        self._curvatures = right, left = curvature_limits(self._car)
        self._radius = max(TURNING_RADIUS, 1 / min(-right, left))

    def reset(self) -> None:
        super().reset()
        self._track = goal_track("start", ORIGIN)
        self.rows, self.approach = self._track.rows, NO_APPROACH
        self.arc: Arc | None = None
        self._lap_end = math.inf  # the progress a lap after the scoring began

    def advance(self, states: np.ndarray, periods: int) -> np.ndarray:
        self._sensed = states[0]
        if not self.begun:
            self._begin()
        if self.arc is None:
            self._move_on(periods)
        else:
            self.rows, self.memory["progress"] = self.arc.rows(self._pose(), self._sensed[state.VELOCITY], periods), 0.0
        return self.rows

    def after_step(self) -> None:
        control, memory, arc = self._control, self.memory, self.arc
        stopping, progress = control.monitor.stopping.item(0), self._progress.item(0)
        if arc is not None and arc.speed < 0 and self._sensed[state.VELOCITY] < SLOWEST and not stopping:
            # Policies drive forwards only. At this speed the tyres hardly slip, and geometry is enough.
            control.commands[0] = math.atan(control.car.wheelbase * arc.curvature), arc.speed
            control.overruled()
        on_track = self.approach.track is None and value_at(self.rows, progress, SPEED) > 0
        self.scored = on_track and (self.scored or bool(memory["at_pace"]))
        if stopping:
            self.finished = bool(memory["speed"] == 0)
        elif arc is None and self.approach.track is None:
            self.finished = self._has_passed_the_end(progress)

    def signals(self) -> list[float]:
        """x, y and yaw of the line abreast of the car, and the speed that it should have."""
        x, y, cosine, sine = (value_at(self.rows, self.memory["progress"], column) for column in (X, Y, COS, SIN))
        return [x, y, math.atan2(sine, cosine), float(self.memory["speed"])]

    def follow(self, reference: Track | None) -> None:
        if reference:
            require_steerable(reference, self._car)
        super().follow(reference)
        self.default = None  # arming again must not send it back to a track that it was told to leave

    def join(self, reference: Track | None) -> None:
        if reference is None:
            return self.drive(0, 0)
        track = self._within_top_speed(reference)
        way = approach(track, self._pose(), self._sensed[state.VELOCITY], self._radius)
        self.approach = way = way._replace(track=way.track and self._within_top_speed(way.track))
        self._track, self.arc, self.scored, self._lap_end = track, None, False, math.inf
        self.rows, self.memory["progress"] = (way.track.rows, 0) if way.track else (track.rows, way.entry)

    def approach_time(self) -> float:
        return self.approach.track.duration if self.approach.track else 0.0

    def drive(self, speed: float, yaw_rate: float) -> None:
        if not self.begun:
            return
        if self.arc is None:
            curvature = value_at(self.rows, self.memory["progress"], CURVATURE)
            self.arc, self.approach = Arc(self._pose(), curvature, self._curvatures), NO_APPROACH
        scale = min(1.0, self.top_speed / abs(speed)) if speed else 1.0  # on both, to keep the curvature
        self.arc.set(scale * speed, scale * yaw_rate)
        self.default = self.current = None

    def halt_if_lost(self) -> str | None:
        """The car is lost beyond an edge of its track, or of the approach to it."""
        progress = self.memory["progress"]
        _, left = offset(self.rows, progress, *self._sensed[state.POSITION : state.POSITION + 2])
        inside = -value_at(self.rows, progress, RIGHT) < left < value_at(self.rows, progress, LEFT)
        if inside or self.arc is not None or not self.begun:
            return None
        self.drive(0, 0)
        return "it left the track"

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        if self.first is not None:
            x, y, yaw, self.memory["speed"] = recorded[0].tolist()
            self.rows, self.arc, self.approach = self.first.rows, None, NO_APPROACH
            self.memory["progress"] = approach(self.first, (x, y, yaw), 0.0).entry

    def align(self, recorded: np.ndarray) -> None:
        """A bag tells when `cmd_vel` arrived only to within a period, so the arc would drift."""
        if self.arc is not None:
            self.arc.pose = tuple(recorded[:3].tolist())

    def warm_up(self, step: Callable[[], object]) -> None:
        x, y, *_ = self.at_rest
        self.follow(goal_track("goal", (x + 1, y, 0)))
        self.drive(0, 0)
        step()
        advanced(self.rows, 0.0, 0.0, 0.0)
        self.halt_if_lost()

    def _pose(self) -> Pose:
        x, y = self._sensed[state.POSITION : state.POSITION + 2].tolist()
        return x, y, state.yaw(self._sensed)

    def _begin(self) -> None:
        self.begun = True
        self._control.reset(max(0.0, self._sensed[state.VELOCITY]))
        try:
            self.join(self.take_next())
        except InputError as error:
            self.refusal = str(error)
            self.drive(0, 0)

    def _within_top_speed(self, track: Track) -> Track:
        if self.top_speed == math.inf:
            return track
        rows = track.rows.copy()
        np.minimum(rows[:, SPEED], self.top_speed, out=rows[:, SPEED])
        return replace(track, rows=rows)

    def _move_on(self, periods: int) -> None:
        """Catch up with the car over any states that were lost, and leave an approach that has ended."""
        memory, way = self.memory, self.approach
        for _ in range(min(periods - 1, _LONGEST_CATCH_UP)):
            memory["progress"] = advanced(self.rows, memory["progress"], *self._pose()[:2])
        if way.track and memory["progress"] >= way.rows:
            memory["progress"] += way.entry - way.rows
            self.rows, self.approach = self._track.rows, NO_APPROACH

    def _has_passed_the_end(self, progress: float) -> bool:
        """Stopped at the end of an open track, or a whole scored lap round a closed one."""
        end = self._track.end
        if not self._track.closed:
            return bool(progress >= end - 1 and self.memory["speed"] == 0)
        if self.scored:
            self._lap_end = min(self._lap_end, progress + end)
        return progress >= self._lap_end
