"""What was changed while a recording ran: the policy, the reference, who is in control, and the faults."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from entropy_policies.bags.columns import Event
from entropy_policies.bags.layout import ChangeKind

_NOTED = (ChangeKind.POLICY, ChangeKind.REFERENCE, ChangeKind.FAULT)  # those that a bag's notes have too
Limits = dict[str, tuple[float, float]]


class Change(NamedTuple):
    """One change. The `value` of a fault is the episode's whole list, as `--fault` takes it, timed from arming."""

    time: float
    row: int  # the first state after it; the number of states if there is none
    kind: str  # a layout.ChangeKind
    value: str  # the new policy or reference, or the faults
    text: str  # in words


class Span(NamedTuple):
    """Rows over which the policy node's settings stayed the same."""

    rows: slice
    policy: str
    fingerprint: str  # see `Policy.fingerprint`
    taken_over: bool  # the fallback was in control on request
    limits: Limits  # of that policy's monitor


def changes_of(events: Sequence[Event], rows: Sequence[int]) -> list[Change]:
    """The changes on `settings` or on `faults`. The first message only says how the recording began."""
    return [
        Change(event.stamp_ns / 1e9, row, event.message, event.values.get(event.message, ""), event.reason)
        for event, row in zip(events[1:], rows[1:], strict=True)
        if event.message in list(ChangeKind) and event.message != ChangeKind.START
    ]


def spans_of(settings: Sequence[Event], rows: Sequence[int], count: int, limits: Mapping[int, Limits]) -> list[Span]:
    """Divide `count` rows at each message on `settings`. `limits` are by their stamp, which is that of their swap."""
    spans, edges = list[Span](), [0, *rows[1:], count]
    held: Limits = next(iter(limits.values()), {})
    for event, start, end in zip(settings, edges, edges[1:], strict=False):
        values, held = event.values, limits.get(event.stamp_ns, held)
        policy, fingerprint = values.get(ChangeKind.POLICY, ""), values.get("fingerprint", "")
        spans.append(Span(slice(start, end), policy, fingerprint, values.get("taken_over") == str(True), held))
    return spans


def notes_at_start(about: dict[str, str], *topics: Sequence[Event]) -> dict[str, str]:
    """A bag's notes give the options that the stack was started with. Give them as they were when the bag began."""
    firsts = [events[0].values for events in topics if events]
    changed = {str(name): first[name] for first in firsts for name in _NOTED if name in first}
    try:
        options = TypeAdapter(dict[str, object]).validate_json(about["stack"]) if changed else None
    except (KeyError, ValidationError):  # a recorder that was started by hand may have any text there
        return about
    return about if options is None else about | {"stack": json.dumps(options | changed)}
