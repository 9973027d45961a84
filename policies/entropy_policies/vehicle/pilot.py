"""One car's control step in time: a stamped state in; a command, signals and a mode out."""

import math

import numpy as np

from entropy_policies.pilot import PacedPilot
from entropy_policies.policy import Policy
from entropy_policies.vehicle.control import Control
from entropy_policies.vehicle.teleop import Arc
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.tracks.approach import TURNING_RADIUS, Approach, approach
from entropy_sim.tracks.speeds import SLOWEST
from entropy_sim.tracks.track import (
    COS,
    CURVATURE,
    LEFT,
    RIGHT,
    SIN,
    SPEED,
    Track,
    X,
    Y,
    advanced,
    goal_track,
    offset,
    value_at,
)
from entropy_sim.vehicle.chassis import curvature_limits, require_steerable
from entropy_sim.vehicle.constants import REST_HEIGHT
from entropy_sim.vehicle.world import ORIGIN, Pose

_LONGEST_CATCH_UP = 50  # periods


class Pilot(PacedPilot[Control]):
    """Without a track, the car stands still until it is told what to do. Without a policy, pure pursuit drives."""

    def __init__(
        self, policy: Policy | None, track: Track | None, monitored: bool = True, constants: Constants = STOCK
    ) -> None:
        super().__init__(Control(policy, 1, monitored, constants=constants), ("x", "y", "yaw", "speed"))
        self._memory = self.control.memories[0]
        if track:
            require_steerable(track, self.control.car)
        self._curvatures = right, left = curvature_limits(self.control.car)
        self._radius = max(TURNING_RADIUS, 1 / min(-right, left))
        self._default_track = self._first_track = track
        self._next_track: Track | None = None
        # Steps along an approach and an arc too, so that neither is slow the first time.
        self.step([0, 0, REST_HEIGHT, 1, *[0] * 9], 0)
        self.follow(goal_track("goal", (1, 0, 0)))
        self.drive(0, 0)
        self.step([0, 0, REST_HEIGHT, 1, *[0] * 9], round(self.control.period * 1e9))
        advanced(self._rows, 0.0, 0.0, 0.0)
        self.signals()
        self.is_off_track()
        self.restart()
        self.refusal = None
        x, y, yaw = track.start if track else ORIGIN
        at_rest = [x, y, REST_HEIGHT, math.cos(yaw / 2), 0, 0, math.sin(yaw / 2), *[0] * 6]
        self._warm_up(policy.name if policy else "pure pursuit", at_rest)

    def reset(self) -> None:
        super().reset()
        self._begun = self._at_pace = False
        self._track = goal_track("start", ORIGIN)
        self._rows, self._approach = self._track.rows, Approach(None, 0, 0)
        self._arc: Arc | None = None
        self._lap_end = math.inf  # the progress a lap after the scoring began

    def restart(self) -> None:
        super().restart()
        self._default_track = self._first_track

    def follow(self, track: Track) -> None:
        """Drive on to this track from where the car is, or drive it first if no episode has begun."""
        require_steerable(track, self.control.car)
        if self._begun:
            self._join(track)
        else:
            self._next_track = track
        self._default_track = None  # arming again must not send it back to a track that it was told to leave

    def drive(self, speed: float, yaw_rate: float) -> None:
        """Leave the track, and hold these for half a second. Before an episode has begun, they are dropped."""
        if not (math.isfinite(speed) and math.isfinite(yaw_rate)):
            raise InputError("cmd_vel: its speed or yaw rate is not finite")
        if not self._begun:
            return
        if self._arc is None:
            curvature = value_at(self._rows, self._memory["progress"], CURVATURE)
            self._arc, self._approach = Arc(self._pose(), curvature, self._curvatures), Approach(None, 0, 0)
        scale = min(1.0, self.top_speed / abs(speed)) if speed else 1.0  # on both, to keep the curvature
        self._arc.set(scale * speed, scale * yaw_rate)
        self._default_track = None

    def target(self) -> np.ndarray:
        """x, y and yaw of the line, abreast of the car."""
        x, y, cosine, sine = (value_at(self._rows, self._memory["progress"], column) for column in (X, Y, COS, SIN))
        return np.array([x, y, math.atan2(sine, cosine)])

    def is_off_track(self) -> bool:
        """Beyond an edge of its track, or of the approach to it."""
        progress = self._memory["progress"]
        _, left = offset(self._rows, progress, *self._states[0, state.POSITION : state.POSITION + 2])
        inside = -value_at(self._rows, progress, RIGHT) < left < value_at(self._rows, progress, LEFT)
        return self._begun and self._arc is None and not inside

    def _advance(self, periods: int) -> None:
        memory, forward = self._memory, self._states[0, state.VELOCITY]
        if not self._begun:
            self._begin()
        if self._arc is not None:
            self._rows, memory["progress"] = self._arc.rows(self._pose(), forward, periods), 0.0
        else:
            self._move_on(periods)
        self.control.step(self._states, self._rows, self.pacer.interval, self._invalid_states)
        if self._arc is not None and self._arc.speed < 0 and forward < SLOWEST and not self.control.monitor.stopping[0]:
            # Policies drive forwards only. At this pace the tyres hardly slip, and geometry is enough.
            self.command[:] = math.atan(self.control.car.wheelbase * self._arc.curvature), self._arc.speed
            self.control.overruled()
        on_track = self._approach.track is None and value_at(self._rows, memory["progress"], SPEED) > 0
        self._at_pace = on_track and (self._at_pace or bool(memory["at_pace"]))
        self.scored = self._at_pace
        if self.control.monitor.stopping[0]:
            self.finished = bool(memory["speed"] == 0)
        elif self._arc is None and self._approach.track is None:
            self.finished = self._has_passed_the_end()

    def _has_passed_the_end(self) -> bool:
        """Stopped at the end of an open track, or a whole scored lap round a closed one."""
        progress, end = self._memory["progress"], self._track.end
        if not self._track.closed:
            return bool(progress >= end - 1 and self._memory["speed"] == 0)
        if self.scored:
            self._lap_end = min(self._lap_end, progress + end)
        return bool(progress >= self._lap_end)

    def _reference_signals(self) -> list[float]:
        return [*self.target().tolist(), float(self._memory["speed"])]

    def _pose(self) -> Pose:
        x, y = self._states[0, state.POSITION : state.POSITION + 2].tolist()
        return x, y, state.yaw(self._states[0])

    def _begin(self) -> None:
        self._begun = True
        self.control.reset(max(0.0, self._states[0, state.VELOCITY]))
        track, self._next_track = self._next_track or self._default_track, None
        try:
            self._join(track) if track else self.drive(0, 0)
        except InputError as error:
            self.refusal = str(error)
            self.drive(0, 0)

    def _join(self, track: Track) -> None:
        track = self._within_top_speed(track)
        way = approach(track, self._pose(), self._states[0, state.VELOCITY], self._radius)
        self._approach = way = way._replace(track=way.track and self._within_top_speed(way.track))
        self._track, self._arc, self._at_pace, self._lap_end = track, None, False, math.inf
        self._rows, self._memory["progress"] = (way.track.rows, 0) if way.track else (track.rows, way.entry)

    def _within_top_speed(self, track: Track) -> Track:
        if self.top_speed == math.inf:
            return track
        rows = track.rows.copy()
        np.minimum(rows[:, SPEED], self.top_speed, out=rows[:, SPEED])
        return Track(track.name, rows, track.closed)

    def _move_on(self, periods: int) -> None:
        """Catch up with the car over any states that were lost, and leave an approach that has ended."""
        memory, way = self._memory, self._approach
        for _ in range(min(periods - 1, _LONGEST_CATCH_UP)):
            memory["progress"] = advanced(self._rows, memory["progress"], *self._pose()[:2])
        if way.track and memory["progress"] >= way.rows:
            memory["progress"] += way.entry - way.rows
            self._rows, self._approach = self._track.rows, Approach(None, 0, 0)
