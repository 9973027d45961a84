"""A car's episodes: start from rest, reach a track's speed and drive it."""

from collections.abc import Sequence

import numpy as np

from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes, Metrics, Rollout
from entropy_policies.vehicle.control import FALLBACK_SHARE
from entropy_policies.vehicle.references import AFTER_FAULT
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.tracks.curves import random_lines
from entropy_sim.tracks.speeds import SLOWEST
from entropy_sim.tracks.track import DEFAULT_WIDTH, LEFT, RIGHT, SPACING, SPEED, Track, rows_along, value_at
from entropy_sim.vectors import norm, vector
from entropy_sim.vehicle.constants import PERIOD
from entropy_sim.vehicle.task import SCORING, reward, true_errors

# `finish` is the progress at which the timed lap ends.
_LAP = np.dtype([("steps", np.int64), ("finish", float), ("time", float), ("lost", bool), ("done", bool)], align=True)
_PATIENCE, _RUN_UP = 3.0, 10.0  # a lap is lost after this many times its own duration, and these seconds
_ARRIVED = 1.0  # rows short of an open track's end
_BEHIND = 5  # rows before each random start, where noise may place a car


class TrackEpisodes(Episodes):
    """One lap, with errors across the track. On a closed track it goes on until every fault has shown."""

    def __init__(self, control: ControlStep, reference: Track | None, faults: Sequence[Fault] = ()) -> None:
        if reference is None:
            raise InputError("still: a car that stands has no lap to score")
        self._track, self._laps = reference, np.zeros(len(control.commands), _LAP)
        ends = [round((fault.last_change + AFTER_FAULT) / PERIOD) for fault in faults if reference.closed]
        self._fewest_steps = max(ends, default=0)
        most_steps = round((_PATIENCE * reference.duration + _RUN_UP) / PERIOD)
        super().__init__(control, max(self._fewest_steps + 1, most_steps), faults)
        self.world_options = {"start": reference.start}

    def reference(self, step: int) -> np.ndarray:
        return self._track.rows

    def before_motion(self, step: int) -> None:
        track, cars = self._track, (self.world.robots, self.control.memories)
        self.over = _measure(
            self.now, self._laps, *cars, track.rows, track.end, track.closed, step >= self._fewest_steps
        )
        # The fallback takes longer over a lap, and a stopped car for ever. Neither may earn more by that.
        monitor = self.control.monitor
        self.now["reward"] *= np.where(monitor.stopping, 0.0, np.where(monitor.fallback, FALLBACK_SHARE, 1.0))

    def failed(self) -> np.ndarray:
        return self._laps["lost"]

    def finish(self, rollout: Rollout) -> None:
        lapped = self._laps["done"] & ~self._laps["lost"]
        rollout.failed |= ~(lapped | rollout.stopped)
        rollout.extra["lap_time_s"] = np.where(lapped, self._laps["time"], np.nan)

    def metrics(self, rollout: Rollout) -> Metrics:
        times = rollout.extra["lap_time_s"]
        return super().metrics(rollout) | {"lap_time_s": float(np.nanmean(times)) if np.isfinite(times).any() else None}


class RandomTracks(Episodes):
    """Each car drives a random line of its own."""

    pace = 0.95  # of the speeds at the limits of grip. At those, healthy cars slide now and then, and an alarm is due.

    def __init__(self, control: ControlStep, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, steps)
        # The control step takes one track, so the lines are stretches of one. Each starts at the origin.
        count = len(self.now)
        lines = random_lines.__wrapped__(count, int(random.integers(2**62)))  # not to be cached
        lines[:, :, SPEED] *= self.pace
        behind = rows_along((-_BEHIND * SPACING, 0, 0), np.zeros(_BEHIND), SLOWEST)
        self._rows = np.concatenate([part for line in lines for part in (behind, line)])
        control.memories["progress"] = _BEHIND + (_BEHIND + lines.shape[1]) * np.arange(count)
        self._lost = np.zeros(count, bool)

    def reference(self, step: int) -> np.ndarray:
        return self._rows

    def before_motion(self, step: int) -> None:
        _find_lost(self.world.robots, self.control.memories, self._rows, self._lost)

    def failed(self) -> np.ndarray:
        return self._lost


@kernel
def _find_lost(robots: np.ndarray, memories: np.ndarray, rows: np.ndarray, lost: np.ndarray) -> None:
    for index in range(len(robots)):
        lost[index] |= (
            robots[index].crashed or abs(true_errors(robots[index], memories[index], rows)[0]) > DEFAULT_WIDTH
        )


@kernel
def _measure(
    steps: np.ndarray,
    laps: np.ndarray,
    robots: np.ndarray,
    memories: np.ndarray,
    rows: np.ndarray,
    end: int,
    closed: bool,
    may_end: bool,
) -> bool:
    """Returns whether every episode is over."""
    all_done = True
    for index in range(len(robots)):
        now, lap, robot, memory = steps[index], laps[index], robots[index], memories[index]
        now.reward, now.scored = 0.0, False
        if lap.done:
            continue
        errors = true_errors(robot, memory, rows)
        error, progress = errors[0], memory.progress
        now.error, now.speed = error, norm(vector(robot.velocity))
        now.reward = reward(SCORING.rewards, errors)
        lap.lost = robot.crashed or not -value_at(rows, progress, RIGHT) < error < value_at(rows, progress, LEFT)
        if not lap.steps:
            lap.finish = progress + end if closed else end - _ARRIVED
        if lap.steps or memory.at_pace or lap.lost:
            if not lap.time and (progress >= lap.finish or value_at(rows, progress, SPEED) == 0):
                lap.time = max(1, lap.steps) * PERIOD
            lap.steps += 1
            now.scored = True
        lap.done = lap.lost or (lap.time > 0 and may_end)
        all_done &= lap.done
    return all_done
