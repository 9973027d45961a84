"""Changing robots' parameters during their episodes: faults, and the randomization that a reset does not draw.

A robot's draws and their times are a hash of its `schedule` field. So its record alone decides its future, and an
earlier draw can be made again in order to undo it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.parameters import Parameter, Parameters, Spread
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.variation import Range, Scenario, Variation

_NEVER = 2**62  # a step
_LEAST_FACTOR = 2.0**-100  # stands for 0, which could not be undone
_ONE, _DIRECTION = Spread.ONE.value, Spread.DIRECTION.value
_UNDO, _APPLY = 0, 1
_LOT = 2**20  # the key of an episode's lot. Those of scenarios follow it.
_PRESENT = 0.75  # the chance that a scenario's draw has its fault
_BESIDES = 0.25  # the factor on the share of any other variation, in a scenario's episodes


class Change(NamedTuple):
    """A parameter's course through an episode. A level is a factor or an offset, or with `sets` the value itself."""

    parameter: Parameter
    levels: Range  # drawn from `start` on
    usual: Range  # the levels before `start`, after `end`, and for a draw that misses the `share`
    start: int = 0  # steps
    end: int = _NEVER
    every: int = 0
    share: float = 1.0
    sets: bool = False
    lots: Range = (0.0, 1.0)  # each episode draws a lot from 0 to 1, and has the change if it falls in this range
    key: int = 0  # if not 0, changes with the same key draw the same random numbers


_CHANGE = np.dtype(
    [
        *((name, float, 2) for name in ("levels", "usual", "lots")),
        ("share", float),
        *((name, np.int64) for name in ("start", "end", "every", "spread", "key")),
        *((name, np.int64) for name in ("first", "last")),  # its range of effects
        *((name, np.int64) for name in ("saved", "injected")),  # its first column of each array, or -1
        *((name, bool) for name in ("is_factor", "is_impulse")),
    ],
    align=True,
)
# The records as numbers; [effect, (column, amount)]; what faults have replaced; and the levels to pass to `inject`.
_Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def numbers_of(robots: np.ndarray) -> np.ndarray:
    """View records as an array [robot, column]. Only the columns of float fields mean anything."""
    return robots.view(float).reshape(len(robots), -1)


def mark_edited(robots: np.ndarray, which: np.ndarray) -> None:
    """Flag jointed robots as changed, since PyBullet is told of their parameters only then."""
    if "edited" in (robots.dtype.names or ()):
        robots["edited"][which] = True


class Changes:
    """Applies changes to a batch of robots.

    Args:
        robots: Their records, which are changed in place.
        changes: Those due in the same step are applied in this order.

    Attributes:
        steps: Those at which a change starts or ends.
        saved: [robot, column]: what the faults that will end have replaced.
    """

    def __init__(self, robots: np.ndarray, changes: Sequence[Change]) -> None:
        self._robots, self._table = robots, np.zeros(len(changes), _CHANGE)
        self.steps = {step for change in changes for step in (change.start, change.end)} - {_NEVER}
        self._injected = [change.parameter for change in changes if change.parameter.inject]
        effects: list[tuple[float, float]] = []
        saved = injected = 0
        for index, (row, change) in enumerate(zip(self._table, changes, strict=True)):
            parameter, row["first"], row["key"] = change.parameter, len(effects), change.key or index
            effects += [] if parameter.inject else _effects_of(parameter, robots.dtype)
            for name in ("levels", "usual", "lots", "share", "start", "end", "every"):
                row[name] = getattr(change, name)
            row["last"], row["spread"] = len(effects), parameter.spread.value
            row["is_factor"], row["is_impulse"] = parameter.is_factor, parameter.is_impulse
            row["saved"], row["injected"] = saved if change.sets else -1, injected if parameter.inject else -1
            saved, injected = saved + change.sets * (row["last"] - row["first"]), injected + bool(parameter.inject)
        self.saved, self._changed = np.zeros((len(robots), saved)), np.zeros(len(robots), bool)
        self._pending = np.full((len(robots), injected, 2), np.nan)
        self._arrays = numbers_of(robots), np.reshape(effects, (-1, 2)).astype(float), self.saved, self._pending
        self._is_jointed = "edited" in (robots.dtype.names or ())

    def continued(self, changes: Sequence[Change]) -> "Changes":
        """Go on with other changes. Those that have begun must keep their order, and differ only in their ends."""
        later = Changes(self._robots, changes)
        width = min(self.saved.shape[1], later.saved.shape[1])
        later.saved[:, :width] = self.saved[:, :width]
        self._robots["next_change"] = np.minimum(self._robots["next_change"], self._robots["steps"])
        return later

    def load_kernel(self) -> None:
        """Without any change it is never run, and would first be loaded when one is added."""
        _change_all(self._robots, self._table[:0], self._arrays, 0, self._changed)

    def apply_due(self) -> None:
        """Bring each robot up to its own step. A second call in that step does nothing."""
        self.apply_at(-1)

    def apply_at(self, step: int) -> None:
        """Apply what happens in this step to every robot, for a caller that keeps its own time."""
        if len(self._table) and _change_all(self._robots, self._table, self._arrays, step, self._changed):
            for place, parameter in enumerate(self._injected):
                for side, act in ((_UNDO, parameter.undo), (_APPLY, parameter.inject)):
                    levels = self._pending[:, place, side]
                    if act and (which := ~np.isnan(levels)).any():
                        act(self._robots, which, levels[which] + (parameter.healthy - parameter.is_factor))
                        levels[:] = np.nan
            if self._is_jointed:
                mark_edited(self._robots, self._changed)


def fault_changes(parameters: Parameters, faults: Sequence[Fault], period: float) -> list[Change]:
    """Turn faults into changes, in the order of their steps. `period` is in seconds."""
    parameters.require_faults(faults)
    changes = []
    for name, parameter in parameters.faults.items():
        spans = [(*_steps_of(fault, period), fault.size) for fault in faults if fault.name == name]
        # A latency replaces an earlier one, but adds to the robot's own delay.
        replaces = parameter.fault_sets or name == "latency"
        for start, end, size in _latest(spans) if replaces else spans:
            level = size if parameter.fault_sets else _level(parameter, size)
            usual = (float(parameter.is_factor),) * 2
            changes.append(Change(parameter, (level, level), usual, start, end, sets=parameter.fault_sets))
    return sorted(changes, key=lambda change: change.start)


def random_changes(
    parameters: Parameters, values: Mapping[str, float], variations: Mapping[str, Variation], period: float
) -> list[Change]:
    """Turn variations into changes, to robots whose reset gives them these `values`, in the parameters' units."""
    changes = []
    for name, one in variations.items():
        row, value = parameters[name], values[name]
        ends = one.low, one.high, *row.widened(row.range_about(value), value, one.margin)
        if row.randomization:
            low, high, least, most = (end / value if row.is_factor else end - value for end in ends)
        else:
            low, high, least, most = (_level(row, end) for end in ends)
        if {low, high, least, most} != {float(row.is_factor)}:
            start, every = (min(math.ceil(time / period - 1e-9), 2**40) for time in (one.start_s, one.every_s))
            changes.append(Change(row, (low, high), (least, most), start, every=every, share=one.share))
    return changes


def with_scenarios(
    parameters: Parameters, changes: Sequence[Change], scenarios: Sequence[Scenario], period: float
) -> list[Change]:
    """Give each scenario its share of the episodes, and the `changes` of the variations the rest."""
    added, lowest = list[Change](), 0.0
    for key, scenario in enumerate(scenarios, _LOT + 1):
        lots, rows = (lowest, lowest := lowest + scenario.share), [parameters[name] for name in scenario.ranges]
        for change in changes:
            is_same = any(row.fields == change.parameter.fields for row in rows)
            added.append(change._replace(lots=lots, share=0.0 if is_same else _BESIDES * change.share))
        every = min(math.ceil(scenario.every_s / period), 2**40)
        for row, (mildest, worst) in zip(rows, scenario.ranges.values(), strict=True):
            levels, usual = (_level(row, mildest), _level(row, worst)), (float(row.is_factor),) * 2
            added.append(Change(row, levels, usual, every=every, share=_PRESENT if every else 1, lots=lots, key=key))
    return [change._replace(lots=(lowest, 1.0)) for change in changes] + added


def _level(parameter: Parameter, size: float) -> float:
    return size + (parameter.is_factor - parameter.healthy)


def _steps_of(fault: Fault, period: float) -> tuple[int, int]:
    """Its start and its end. It lasts a step at least."""
    start = round(fault.start / period)
    return start, _NEVER if fault.end == math.inf else max(start + 1, round(fault.end / period))


def _latest(spans: list[tuple[int, int, float]]) -> Iterator[tuple[int, int, float]]:
    """Cut spans of (start, end, size) into pieces that do not overlap. In each, the span that began last holds."""
    spans = sorted(spans, key=lambda span: span[0])
    for start, end in pairwise(sorted({step for span in spans for step in span[:2]})):
        if sizes := [size for first, last, size in spans if first <= start < last]:
            yield start, end, sizes[-1]


def _effects_of(parameter: Parameter, record: np.dtype) -> list[tuple[float, float]]:
    marked = np.zeros(1, record)
    for values, amount in parameter.targets(marked):
        values[:] = amount
    return [(column, amount) for column, amount in enumerate(numbers_of(marked)[0].tolist()) if amount]


@kernel
def _seek(robot: Record, key: int, draw: int) -> None:
    """Point the robot's stream at the random numbers of one draw of one change."""
    place = np.uint64(key) * np.uint64(0xD1342543DE82EF95) + np.uint64(draw) * np.uint64(0xDA942042E4DD58B5)
    robot.stream = robot.schedule + place + np.uint64(0x2545F4914F6CDD1D)


@kernel
def _time_of(robot: Record, change: Record, draw: int) -> int:
    """The step of a draw after the first. Each falls at random within its own window of `every` steps."""
    _seek(robot, change.key, -draw)
    return change.start + 1 + (draw - 2) * change.every + int(uniform(robot, 0.0, change.every))


@kernel
def _draw_at(robot: Record, change: Record, step: int) -> tuple[int, int]:
    """The number of the draw that holds in a step, and the step of the next. Draw 0 is the usual one."""
    if step < change.start:
        return 0, change.start
    if step >= change.end:
        return 0, _NEVER
    if not change.every:
        return 1, change.end
    draw = (step - change.start) // change.every + 2
    time = _time_of(robot, change, draw)
    return (draw - 1, time) if step < time else (draw, _time_of(robot, change, draw + 1))


@kernel
def _act(robot: Record, change: Record, draw: int, side: int, arrays: _Arrays, row: int) -> None:
    """Apply or undo a draw."""
    numbers, effects, saved, pending = arrays
    _seek(robot, change.key, draw)
    span = change.levels if draw and uniform(robot, 0.0, 1.0) < change.share else change.usual
    level, count = uniform(robot, span[0], span[1]), change.last - change.first
    if not draw if change.saved >= 0 else level == change.is_factor:
        return
    if change.injected >= 0:
        pending[row, change.injected, side] = level
        return
    chosen, direction, length = int(uniform(robot, 0.0, count)), normal_vector(robot, 1.0), 0.0
    for place in range(min(count, 3)):
        length += direction[place] ** 2
    for place in range(count):
        if change.spread == _ONE and place != chosen:
            continue
        column, amount = int(effects[change.first + place, 0]), effects[change.first + place, 1]
        value = max(numbers[row, column], _LEAST_FACTOR) if change.is_factor else numbers[row, column]
        if change.saved >= 0 and side == _APPLY:  # kept as a change, so that others may come and go meanwhile
            numbers[row, column] = level
            saved[row, change.saved + place] = max(level, _LEAST_FACTOR) / value if change.is_factor else level - value
            continue
        if change.saved >= 0:
            effect = saved[row, change.saved + place]
        elif change.is_factor:
            effect = max(level, _LEAST_FACTOR) if amount == 1 else max(level, _LEAST_FACTOR) ** amount
        else:
            effect = level * amount * (direction[place] / math.sqrt(length) if change.spread == _DIRECTION else 1.0)
        if change.is_factor:
            numbers[row, column] = value * effect if side == _APPLY else value / effect
        else:
            numbers[row, column] = value + effect if side == _APPLY else value - effect


@kernel
def _change(robot: Record, changes: np.ndarray, step: int, arrays: _Arrays, row: int) -> int:
    """Apply what happens to a robot in a step, and return the next step in which anything does."""
    stream, soonest = robot.stream, _NEVER
    _seek(robot, _LOT, 0)
    lot = uniform(robot, 0.0, 1.0)
    for index in range(len(changes)):
        change = changes[index]
        if not change.lots[0] <= lot < change.lots[1]:
            continue
        before, due = _draw_at(robot, change, step - 1) if step else (-1, 0)
        if due == step:
            now, due = _draw_at(robot, change, step)
            for side, draw in enumerate((before, now)):
                # An impulse is never undone, and one that repeats comes only at its random times.
                if draw >= 0 and not (change.is_impulse and (side == _UNDO or (draw == 1 and change.every))):
                    _act(robot, change, draw, side, arrays, row)
        soonest = min(soonest, due)
    robot.stream = stream
    return soonest


@kernel
def _change_all(robots: np.ndarray, changes: np.ndarray, arrays: _Arrays, step: int, changed: np.ndarray) -> bool:
    """Change the robots in this step, or if it is negative each up to its own. Return whether any has changed."""
    found = False
    for row in range(len(robots)):
        robot = robots[row]
        now, last = (robot.next_change, robot.steps) if step < 0 else (step, step)
        changed[row] = now <= last
        found |= now <= last
        while now <= last:
            now = _change(robot, changes, now, arrays, row)
        if step < 0:
            robot.next_change = now
    return found
