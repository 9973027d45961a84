"""The page for a bag."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import Phase
from entropy_policies.bags.moments import CLOCK, FAILURES, MAX_EVENTS, events_of, steady_time
from entropy_policies.bags.writer import METADATA_FILE
from entropy_policies.logs.reading import read_log
from entropy_training.json_file import Json
from entropy_training.reports.page import Page, Section
from entropy_training.reports.poses import COLOURS, Poses, frames_around
from entropy_training.reports.timeline import MAX_LINES, panels_of, timeline

# Every line of the timeline has a point for each frame of the playback.
_FRAME_POINTS, _MOST_FRAMES = 170_000, 10_000


def bag_page(path: Path, namespace: str | None = None, columns: str | Path | None = None) -> Page:
    name = (path.absolute().parent if path.name == METADATA_FILE else path.resolve()).name
    flight = read_log(path, columns, namespace=namespace)
    if "reference" in flight.channels:  # drawn as our own is
        axes = zip("xyz", flight.channels["reference"].T, strict=True)
        flight = replace(flight, signals={f"reference_{axis}": values for axis, values in axes if np.nansum(values)})
    return flight_page(flight, f"{'Log' if flight.mapped else 'Bag'} {name}")


def flight_page(flight: Recording, title: str) -> Page:
    time, poses = steady_time(flight), Poses(flight)
    events, events_left_out = events_of(flight)
    played = [event for event in events if event.kind not in (Phase.ARMED, Phase.DISARMED, CLOCK)]
    played.sort(key=lambda event: event.kind not in FAILURES)  # the page opens on the first
    panels = panels_of(flight, poses)
    drawn = [name for panel in panels for name in panel.lines]
    frames, stride = frames_around(time, played, min(_MOST_FRAMES, _FRAME_POINTS // len(drawn)))

    undrawn = [name for name in (*flight.signals, *flight.actuators) if name not in (*drawn, "mode")]
    notes = _notes(flight)
    unwatched = notes.get("monitor") is False or notes.get("policy") == "classical"
    warnings = {
        f"part of the bag is lost: {flight.loss}": flight.loss,
        "the bag does not hold the signals' thresholds": flight.signals and not (flight.limits or flight.mapped),
        "no monitor was watching a policy, so a signal past its threshold raised no alarm": unwatched,
        "the clock jumps, and the time axis leaves the jumps out": any(event.kind == CLOCK for event in events),
        f"{events_left_out} events past the first {MAX_EVENTS} are left out": events_left_out,
        f"{len(undrawn)} signals or actuators past the first {MAX_LINES} are left out": undrawn,
        f"there are so many events that the playback shows one state in {stride}": stride > 1,
    }
    shares = np.bincount(poses.modes, minlength=len(COLOURS)) / len(time)
    facts = {
        "duration": f"{time[-1]:.2f} s, {len(time):,} states, from the stamp {flight.time[0]:.3f}",
        "alarms": len(flight.alarms),
        "modes": ", ".join(f"{name} {share:.1%}" for name, share in zip(COLOURS, shares, strict=True) if share),
    }
    if dropped := flight.dropped_s():
        facts["unusable for fitting"] = ", ".join(f"{cause} {seconds:.2f} s" for cause, seconds in dropped.items())
    rows = [(f"{time[event.row]:.2f}", event.kind, event.reason) for event in events]
    return Page(
        title,
        facts | {key: value for key, value in notes.items() if key not in facts and value != ""},
        [Section("Events", header=("Time (s)", "Event", "Reason"), rows=rows)],
        [warning for warning, applies in warnings.items() if applies],
        "bag.html",
        {
            "path": poses.path() if poses.located else None,
            "timeline": timeline(flight, time, poses, panels, events, frames),
            "playback": poses.playback(time, frames, played),
            "clips": [f"{time[event.row]:.2f} s, {event.kind}: {event.reason}" for event in played],
        },
    )


def _notes(flight: Recording) -> Json:
    """The bag's notes, with the stack's options expanded. A recorder started by hand may have any text there."""
    try:
        options = TypeAdapter(Json).validate_json(flight.about.get("stack", ""))
    except ValidationError:
        return flight.about
    return options | {key: value for key, value in flight.about.items() if key != "stack"}
