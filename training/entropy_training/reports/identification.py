"""The page for a robot config that `identify` wrote: measured against predicted motion."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from entropy_policies.registry import robot_spec
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import Constants
from entropy_training.identification.dataset import Dataset, centred
from entropy_training.identification.forecast import Forecast, Paths, rms
from entropy_training.identification.logs import read_logs
from entropy_training.identification.validation import Validation, validate
from entropy_training.reports import plots
from entropy_training.reports.page import Headline, Page, Section
from entropy_training.robot_config import read_constants, read_sections

_MOST_DRAWN = 6  # logs
_MOST_STROKES = 150  # predictions drawn on a log's path
_ABOVE = "Predictions from above (m)"
_STYLES = {"measured": "black", "fitted": plots.colour(0), "stock": plots.colour(1)}


def identification_page(path: Path) -> Page:
    """Predict the config's held-out logs again, or without any, those that it was fitted to."""
    sections = read_sections(path)
    if (source := sections.identification) is None:
        raise InputError(f"{path}: has no section `identification`, which names its logs")
    robot = robot_spec(source.robot)
    constants = {name: value for name, value in read_constants(path).items() if name in robot.parameters}
    datasets = read_logs(source.held_out or source.logs, robot, source.given, source.columns or None).datasets
    fitted = constants | source.of_the_logs
    scores = validate(datasets, fitted, source.origin, bool(source.held_out))
    errors = [
        ("Position, m", scores.error_m, scores.stock_error_m, scores.constant_velocity_error_m),
        (
            "Attitude, deg",
            scores.attitude_error_deg,
            scores.stock_attitude_error_deg,
            scores.constant_attitude_error_deg,
        ),
    ]
    if scores.joint_error is not None:
        errors = [("Joints, rad or m", scores.joint_error, scores.stock_joint_error, scores.constant_joint_error)]
    given = " Position is predicted with the logged attitude, and attitude from the commands alone."
    note = f"RMS after {scores.horizon_s:g} s, open loop, over {scores.predictions} predictions. Lower is better."
    stock = robot.parameters.configured(source.given)
    rows = [
        (name, value, sections.uncertainty.get(name), stock[name], robot.parameters[name].unit)
        for name, value in constants.items()
    ]
    measured = [(kind, *item) for kind, part in sections.sensors.items() for item in part.items()]
    parts = [
        Section(
            "Errors", note + given * scores.given_attitude, header=("", "Fitted", "Stock", "No model"), rows=errors
        ),
        *(_motion(datasets, fitted, source.origin) if robot.state is state.ODOMETRY else ()),
        Section("Parameters", header=("Name", "Value", "Standard error", "Stock", "Unit"), rows=rows),
        Section("Not determined", header=("Name", "What would determine it"), rows=list(source.undetermined.items())),
        Section("Sensors' errors", header=("Measure", "Part", "Size"), rows=measured),
    ]
    facts = {"config": str(path), "fitted logs": len(source.logs), "held-out logs": len(source.held_out)}
    warnings = [] if source.held_out else ["no log was held out, so this shows the fitted ones; use --validate"]
    return Page(f"Identification: {robot.name}", _headline(scores, list(source.undetermined)), facts, parts, warnings)


def _headline(scores: Validation, undetermined: Sequence[str]) -> Headline:
    errors = [
        (scores.error_m, scores.stock_error_m, " m"),
        (scores.joint_error, scores.stock_joint_error, " rad or m"),
        (scores.attitude_error_deg, scores.stock_attitude_error_deg, "°"),
    ]
    own, stock, unit = next((own, stock, unit) for own, stock, unit in errors if own is not None and stock is not None)
    logs = "held-out logs" if scores.held_out else "its own logs"
    text = f"The fitted model predicts {logs} {'better' if own < stock else 'no better'} than the stock one"
    details = [f"After {scores.horizon_s:g} s it is off by {own:.3g}{unit}, against {stock:.3g}{unit}"]
    details += [f"The logs do not determine {', '.join(undetermined)}"] * bool(undetermined)
    return Headline(text, "bad" if own >= stock else "good" if scores.held_out else "doubtful", details)


def _motion(datasets: Sequence[Dataset], fitted: Constants, origin: str) -> list[Section]:
    """A section for each of the longest logs."""
    robot, sections = datasets[0].robot, []
    for data in sorted(datasets, key=lambda data: -len(data.states))[:_MOST_DRAWN]:
        try:
            forecasts = {"fitted": Forecast(centred([data], origin), fitted), "stock": Forecast([data], data.constants)}
        except InputError:  # no stretch of it is long enough
            continue
        paths = {name: one.predict(robot.identification.given_attitude) for name, one in forecasts.items()}
        forecast = forecasts["stock"]
        # The fitted model moves the centre of mass, and the logs may give another point.
        shift = forecast.measured.positions - forecasts["fitted"].measured.positions
        paths["fitted"] = paths["fitted"]._replace(positions=paths["fitted"].positions + shift)
        note = ", ".join(f"{name} {100 * rms(forecast.misses(own)):.1f} cm" for name, own in paths.items())
        sections.append(Section(Path(data.name).name, f"RMS error: {note}.", charts=_charts(data, forecast, paths)))
    return sections


def _charts(data: Dataset, forecast: Forecast, predicted: dict[str, Paths]) -> list[plots.Chart]:
    """The path from above with some predictions on it; then, by its start, each prediction's displacement and error."""
    positions, starts = data.states[:, state.ODOMETRY.position], forecast.starts
    seconds = data.recording.time[data.rows[starts]] - data.recording.time[0]
    breaks = np.flatnonzero(np.diff(starts) > forecast.steps) + 1
    stride = max(round(len(starts) * forecast.steps / len(data.states)), len(starts) // _MOST_STROKES, 1)
    axes = [axis for axis in range(3) if axis < 2 or np.ptp(positions[:, axis]) > 0.2]
    ahead = f"{forecast.steps * data.robot.period:g} s"
    moves = [f"Move along {'xyz'[axis]} in the next {ahead} (m)" for axis in axes]
    panels: dict[str, list[plots.Trace]] = {title: [] for title in (_ABOVE, *moves, f"Error after {ahead} (m)")}
    for name, paths in {"measured": forecast.measured, **predicted}.items():
        strokes = (paths.positions + positions[starts])[:, ::stride]
        points = np.pad(strokes, ((0, 1), (0, 0), (0, 0)), constant_values=np.nan).swapaxes(0, 1).reshape(-1, 3)
        lines = [(points[:, 0], points[:, 1])]
        series = [*paths.positions[-1].T[axes], np.linalg.norm(forecast.misses(paths), axis=1)]
        lines += [(np.insert(seconds, breaks, np.nan), np.insert(values, breaks, np.nan)) for values in series]
        for traces, (x, y) in zip(panels.values(), lines[: -1 if name == "measured" else None], strict=False):
            traces.append(plots.listed(plots.line(name, x, y, _STYLES[name]), name))
    above = plots.Chart(_ABOVE, plots.figure(panels.pop(_ABOVE), 240, y={"scaleanchor": "x"}))
    by_time = (plots.Chart(title, plots.figure(own, 240, {"ticksuffix": " s"})) for title, own in panels.items())
    return [above, *by_time]
