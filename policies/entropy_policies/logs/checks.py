"""Refusing a mapping whose channels contradict each other, with the change that makes them agree."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import Damage
from entropy_policies.logs.agreement import Finding, findings
from entropy_policies.logs.assembly import Plan, assemble
from entropy_policies.logs.clocks import Timeline
from entropy_policies.logs.mapping import COMMANDS, ESTIMATE, Entry, Keys, MappingFile, Motion
from entropy_policies.logs.sources import Log
from entropy_policies.logs.spec import LogSpec
from entropy_sim.errors import InputError
from entropy_sim.state import ODOMETRY

logger = logging.getLogger(__name__)

_TRIAL_S = 20.0  # of the log, on which changes are tried
_MOST_CHANGES = 4
# What a trial costs besides its scores: for each changed channel, more for a rare mistake such as a sign, and for
# each comparison that it silences, since shrinking every channel to nothing would end any disagreement.
_CHANGE_COST, _RARE_COST, _SILENT_COST = 0.06, 0.1, 0.9

Change = Mapping[Keys, Mapping[str, object]]  # new values of some entries' fields


class Contradiction(InputError):
    """A log's channels disagree. `change` makes them agree, if it is not empty."""

    def __init__(self, message: str, change: Change) -> None:
        super().__init__(message)
        self.change = change


class _Trial(NamedTuple):
    cost: float
    failed: list[Finding]
    change: Change


def require_consistent(mapping: MappingFile, log: Log, plan: Plan, recording: Recording) -> None:
    """Refuse what cannot be, or what one of the usual mistakes explains. Only warn of what an odd robot could do."""
    for keys, entry in log.entries.items():
        if keys[0] != COMMANDS and keys[-1] == "quaternion":
            lengths = np.linalg.norm(log.values[keys] * entry.channel.scale, axis=1)
            if not 0.9 < (length := np.median(lengths[lengths > 0])) < 1.1:
                raise mapping.error(keys, f"{plan.path}: {entry.name} has a length of {length:.3g}; check its columns")
    aloft = recording.unusable != Damage.GROUND.value
    if not (failed := _trial(recording, aloft, log, plan, {}).failed):
        return
    if change := _find_change(log, plan, recording, aloft):
        first = next((each for each in failed if change.keys() & set(each.suspects)), failed[0])
        error = mapping.error(next(iter(change)), f"{plan.path}: {first.words}; the likely fix is {_in_words(change)}")
        raise Contradiction(str(error), change)
    for finding in sorted(failed, key=lambda finding: not finding.certain):
        names = ", ".join(".".join(keys) for keys in finding.suspects)
        cause = f"{plan.path}: {finding.words}; check the columns, units and frames of {names}"
        if finding.certain:
            raise Contradiction(str(mapping.error(next(iter(finding.suspects), ()), cause)), {})
        logger.warning("%s", cause)


def _trial(recording: Recording, aloft: np.ndarray, log: Log, plan: Plan, change: Change) -> _Trial:
    with np.errstate(all="ignore"):
        found = findings(recording, aloft, log.entries, plan.robot.logs if plan.robot else LogSpec())
    failed = [finding for finding in found if finding.score > 1]
    rare = sum(bool(fields.keys() & {"scale", "columns"}) for fields in change.values())
    scores = np.nan_to_num([finding.score for finding in found], nan=_SILENT_COST).sum()
    return _Trial(scores + len(failed) + _CHANGE_COST * len(change) + _RARE_COST * rare, failed, change)


def _find_change(log: Log, plan: Plan, recording: Recording, aloft: np.ndarray) -> Change:
    """Take the best of the usual corrections, and again, until nothing disagrees. Empty if that is not reached."""
    steps = np.nan_to_num(np.linalg.norm(np.diff(recording.states[:, ODOMETRY.position], axis=0), axis=1))
    travel, rows = np.minimum(steps, np.percentile(steps, 99)).cumsum(), round(_TRIAL_S / plan.period)
    start = recording.time[(travel[rows:] - travel[:-rows]).argmax() if len(travel) > rows else 0]
    plan = plan._replace(timelines={source: _cut(each, start) for source, each in plan.timelines.items()})

    def tried(change: Change) -> _Trial:
        entries, values = dict(log.entries), dict(log.values)
        for keys, fields in change.items():
            entries[keys], columns = entries[keys].changed(**fields), entries[keys].channel.columns
            if "columns" in fields:
                values[keys] = values[keys][:, [columns.index(name) for name in entries[keys].channel.columns]]
        changed = log._replace(entries=entries, values=values)
        part = assemble(changed, plan)
        return _trial(part, np.interp(part.time, recording.time, aloft) > 0.5, changed, plan, change)

    try:
        best = tried({})
    except InputError:  # a channel has no value in this part
        return {}
    for _ in range(_MOST_CHANGES):
        suspects = {keys for finding in best.failed for keys in finding.suspects}
        changes = [
            each
            for each in _corrections(log.entries)
            if each.keys() & suspects and not each.keys() & best.change.keys()
        ]
        better = min((tried({**best.change, **each}) for each in changes), key=lambda trial: trial.cost, default=best)
        if better.cost >= best.cost:
            break
        best = better
    return {} if best.failed else best.change


def _cut(timeline: Timeline, start: float) -> Timeline:
    first, last = np.searchsorted(timeline.time, (start, start + _TRIAL_S))
    part = slice(max(first - 1, 0), last + 1)
    return Timeline(timeline.rows[part], timeline.time[part], timeline.disordered[part], 0.0)


def _corrections(entries: Mapping[Keys, Entry]) -> Iterator[Change]:
    """The usual mistakes undone: in one channel, or in all of the ground truth, of the estimate, or of the log."""
    for keys, entry in entries.items():
        yield from ({keys: fields} for fields in _own_corrections(entry))
    motion = [keys for keys in entries if keys[0] != COMMANDS and keys[-1] in Motion.model_fields]
    parts = [keys for keys in motion if keys[0] != ESTIMATE], [keys for keys in motion if keys[0] == ESTIMATE]
    for group in (
        *parts,
        [keys for keys in entries if keys != ("voltage",) and (keys[0] != COMMANDS or entries[keys].mirrored)],
    ):
        for axes in ("ned", "enu"):
            yield {keys: {"axes": axes} for keys in group if entries[keys].channel.axes != axes}
        for lengths in (("m", "m/s"), ("cm", "cm/s"), ("mm", "mm/s"), ("ft", "ft/s")):
            yield _with_units([entries[keys] for keys in group if keys[0] != COMMANDS], lengths)
        yield _with_units([entries[keys] for keys in group if keys[0] != COMMANDS], ("deg", "deg/s"))


def _with_units(entries: Sequence[Entry], units: Sequence[str]) -> Change:
    return {each.keys: {"unit": unit} for each in entries for unit in units if _is_other_unit(each, unit)}


def _is_other_unit(entry: Entry, unit: str) -> bool:
    return unit in entry.units and entry.units[unit] != entry.units.get(entry.channel.unit, 1.0)


def _own_corrections(entry: Entry) -> Iterator[Mapping[str, object]]:
    name, channel = entry.keys[-1], entry.channel
    for unit in {size: unit for unit, size in reversed(list(entry.units.items()))}.values():
        if _is_other_unit(entry, unit):
            yield {"unit": unit}
    signs: list[tuple[int, ...]] = [(-1,)]
    if entry.keys[0] != COMMANDS and (width := len(channel.columns)) > 1:
        yield {"axes": "enu" if channel.axes in ("ned", "frd") else "ned"}
        if name in ("velocity", "rates"):
            yield {"frame": "world" if channel.frame == "body" else "body"}
        if name == "quaternion":
            yield {"order": "wxyz" if channel.order == "xyzw" else "xyzw"}
            signs = [tuple(1 if part == "w" else -1 for part in channel.order)]  # the inverse rotation
        else:
            signs += [tuple(-1 if axis == flipped else 1 for axis in range(width)) for flipped in range(width)]
            signs += [(1, -1, -1)] * (width == 3)
            yield {"columns": [*channel.columns[1::-1], *channel.columns[2:]]}
    for each in signs:
        yield {"scale": np.multiply(channel.scale, each).tolist()}


def _in_words(change: Change) -> str:
    places: dict[str, list[str]] = {}
    for keys, fields in change.items():
        for field, value in fields.items():
            parts = (
                [f"{part:g}" if isinstance(part, float) else str(part) for part in value]
                if isinstance(value, list)
                else None
            )
            text = f"[{', '.join(parts)}]" if parts else value
            places.setdefault(f"`{field}: {text}`", []).append(".".join(keys))
    return ", and ".join(f"{setting} for {', '.join(names)}" for setting, names in places.items())
