"""The page for a bag."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import DESCRIPTION, NOMINAL_KEY
from entropy_policies.bags.moments import CLOCK, MAX_EVENTS, events_of, notes_of, steady_time
from entropy_policies.bags.writer import METADATA_FILE
from entropy_policies.logs.reading import read_log
from entropy_training.reports.outcome import Outcome, describe
from entropy_training.reports.page import Headline, Page, Section
from entropy_training.reports.panels import MAX_LINES, panels_of
from entropy_training.reports.playback import frames_around, geometry_of, playback
from entropy_training.reports.poses import COLOURS, Poses
from entropy_training.reports.timeline import MARGIN, Timeline

# Every line of the timeline has a point for each frame near an event.
_FRAME_POINTS, _MOST_FRAMES = 170_000, 10_000


def bag_page(path: Path, namespace: str | None = None, columns: str | Path | None = None) -> Page:
    name = (path.absolute().parent if path.name == METADATA_FILE else path.resolve()).name
    flight = read_log(path, columns, namespace=namespace)
    if "reference" in flight.channels:  # drawn as our own is
        axes = zip("xyz", flight.channels["reference"].T, strict=True)
        flight = replace(flight, signals={f"reference_{axis}": values for axis, values in axes if np.nansum(values)})
    return flight_page(flight, f"{'Log' if flight.mapped else 'Bag'} {name}")


def flight_page(flight: Recording, title: str) -> Page:
    time, poses, notes = steady_time(flight), Poses(flight), _notes(flight)
    events, events_left_out = events_of(flight)
    outcome = Outcome(events, flight.signals)
    panels = panels_of(flight, poses, outcome.trips)
    drawn = [name for panel in panels for name in panel.lines]
    played = [*outcome.notable, events[-1]]
    near, stride = frames_around(time, played, min(_MOST_FRAMES, _FRAME_POINTS // len(drawn)))
    geometry = geometry_of(str(notes.get("robot")))

    undrawn = [name for name in (*flight.signals, *flight.actuators) if name not in (*drawn, "mode")]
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
    headline = outcome.headline(time)
    if flight.mapped and not outcome.failure:
        headline = Headline(f"A log of {time[-1]:.2f} s", "neutral", ["It records no alarms; `replay` finds them"])
    facts = {key: notes[key] for key in ("robot", "policy", "driver") if key in notes} | _swapped(flight, outcome)
    rows = [(f"{time[event.row]:.2f}", event.kind, event.reason) for event in events]
    return Page(
        title,
        headline,
        facts | {"duration": f"{time[-1]:.2f} s", "alarms": len(flight.alarms)},
        [
            Section("Path", charts=poses.path()),
            Section("Recording", header=("Name", "Value"), rows=[*(_totals(flight, poses) | notes).items()]),
        ],
        [warning for warning, applies in warnings.items() if applies],
        "bag.html",
        {
            "event_rows": rows,
            "timeline": Timeline(flight, time, poses, outcome, near).charts(panels),
            "margin": MARGIN,
            "playback": playback(time, poses, geometry, near),
            "playback_note": _playback_note(poses, geometry is not None),
            "events": [(time[event.row], describe(event, time)) for event in played],
            "chosen": played.index(outcome.failure or played[0]),
        },
    )


def _notes(flight: Recording) -> dict[str, object]:
    notes = {key: note for key, note in notes_of(flight).items() if key != DESCRIPTION}
    if notes.get("policy") == "":  # 0.1.0 did not name its default. Its bags have no NOMINAL_KEY.
        notes["policy"] = "the default" if NOMINAL_KEY in notes else f"{notes.get('robot')}-ppo, the default of 0.1.0"
    return {key: value for key, value in notes.items() if value != ""}


def _swapped(flight: Recording, outcome: Outcome) -> dict[str, object]:
    """If the policy was swapped, the facts that name the one at the failure, or else every one."""
    if len(names := dict.fromkeys(span.policy for span in flight.spans)) < 2:
        return {}
    if (failure := outcome.failure) is None:
        return {"policy": ", ".join(names)}
    return {"policy": next(f"{span.policy}, at the failure" for span in flight.spans if failure.row < span.rows.stop)}


def _totals(flight: Recording, poses: Poses) -> dict[str, object]:
    shares = np.bincount(poses.modes, minlength=len(COLOURS)) / len(flight.time)
    totals: dict[str, object] = {
        "states": f"{len(flight.time):,}, from the stamp {flight.time[0]:.3f}",
        "in control": ", ".join(f"{name} {share:.1%}" for name, share in zip(COLOURS, shares, strict=True) if share),
    }
    if dropped := flight.dropped_s():
        totals["unusable for fitting"] = ", ".join(f"{cause} {seconds:.2f} s" for cause, seconds in dropped.items())
    return totals


def _playback_note(poses: Poses, known: bool) -> str:
    notes = {
        "The ring is where it should be.": np.isfinite(poses.reference).any(),
        "It senses no position, so it stays in place.": not poses.located,
        "Its shape is not known, so a box stands in.": not known,
    }
    return " ".join(note for note, applies in notes.items() if applies)
