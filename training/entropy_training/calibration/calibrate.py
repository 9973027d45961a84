"""Calibrating a policy's monitor, for a stated rate of false alarms."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from entropy_policies.metadata import PREDICTION, REACHABILITY
from entropy_policies.policy import Policy, find_policy, load_policy
from entropy_policies.registry import robot_of
from entropy_policies.shipped import SHIPPED
from entropy_sim.errors import InputError
from entropy_sim.faults import fault_list, parse_faults
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.progress import shows_progress
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_training.calibration.compose import with_metadata, without_heads
from entropy_training.calibration.logs import adapt, adapted_like, read_good_logs
from entropy_training.calibration.thresholds import Simulation, scores_of
from entropy_training.train import torch_set_up

LOWEST_RATE, HIGHEST_RATE = 0.01, 3600.0  # an hour. The lowest takes some 400 simulated hours.


@dataclass(frozen=True)
class Calibrated(Result):
    """The result of `calibrate`."""

    policy: Path
    false_alarms_per_hour: float  # expected, those of the last guards included
    rate: float  # which the others do not exceed, at `confidence`
    confidence: float
    source: str
    episodes: int
    hours: float
    coverage: float  # the share of the simulated robots that do not fail. The rates are for those.
    thresholds: dict[str, dict[str, float | None]]
    monitor_s: float


@shows_progress("calibrate")
def calibrate(
    policy: str | Path,
    bags: Sequence[str | Path] = (),
    *,
    columns: str | Path | None = None,
    rate: float = 1.0,
    out: str | Path | None = None,
    signals: Sequence[str] = (),
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    seed: int = 0,
    best_effort: bool = False,
    effort: float = 1.0,
    previous: str | Path | Policy | None = None,
    progress: bool = True,
) -> Calibrated:
    """Learn the monitor's risks, set its thresholds for a rate of false alarms, and write a new policy file.

    Args:
        policy: A policy file, a run folder or a shipped name.
        bags: Logs of good runs, under any controller. They adapt the monitor to that robot. Without any, it is learned
            afresh from simulated robots in and beyond the policy's envelope.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        rate: False alarms an hour that the learned signals are not to exceed, at 90% confidence.
        out: The `.onnx` file to write; by default NAME-calibrated.onnx, beside the policy.
        signals: The signals that get thresholds; by default `regret`, and with logs `surprise` too.
        fault: Faults that the policy tolerates, such as `motor=0.8`. Half of the simulated robots have them.
        faults: The same as `fault`.
        seed: Draws the simulated robots.
        best_effort: If `rate` would leave the monitor blind, settle for a higher one.
        effort: A factor, from 0.01 to 100, on the number of simulated faults that the risks are learned from.
        previous: The policy that this one was fine-tuned from. Its monitor is fine-tuned in turn, which takes less
            effort, and stays adapted to any logs.
        progress: Show progress on stderr.
    """
    faults = fault_list(fault, faults)
    began, bags = time.perf_counter(), [bags] if isinstance(bags, str | Path) else bags
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(
            f"the rate must be from {LOWEST_RATE:g} to {HIGHEST_RATE:g} false alarms an hour, not {rate:g}"
        )
    if bags and faults:
        raise InputError("a fault does not apply to bags")
    if columns is not None and not bags:
        raise InputError(f"{columns}: maps logs, and none are given")
    if not 0.01 <= effort <= 100:
        raise InputError(f"the effort must be from 0.01 to 100, not {effort:g}")
    require_seed(seed)
    source = find_policy(policy)
    loaded = Policy(str(policy), content := source.read_bytes())
    robot, path = robot_of(loaded), _destination(source, out)
    before = load_policy(previous) if isinstance(previous, str | Path) else previous
    if before and before.metadata.task != robot.name:
        raise InputError(f"{before.name}: is for '{before.metadata.task}', so its monitor does not suit '{robot.name}'")
    robot.parameters.require_faults(tolerated := parse_faults(faults))
    scores_of(loaded, robot, signals)
    logs = read_good_logs(bags, columns, loaded, robot, rate) if bags else []
    if loaded.metadata.heads:
        samples = {
            name: rows for name, rows in loaded.metadata.samples.items() if name not in (PREDICTION, REACHABILITY)
        }
        content = with_metadata(without_heads(content), loaded.changed(heads=None, samples=samples).metadata)
        loaded = Policy(str(policy), content)
    if not (logs and loaded.metadata.risk):
        simulation = Simulation(robot, loaded, loaded.metadata.task_config.randomization, tolerated, seed, effort)
        own_signals = () if logs else signals
        with simulation.reading_ahead(rate, own_signals), torch_set_up(1):
            model = simulation.learning(before.metadata.risk if before else None).fit()
        fitted = simulation.calibrated(model, rate, own_signals, best_effort or bool(logs))
        if before:
            fitted = fitted._replace(policy=adapted_like(fitted.policy, before))
        loaded = fitted.policy
    if logs:
        fitted = adapt(loaded, robot, logs, rate, signals)
    metadata = fitted.policy.metadata
    write_atomically(path, with_metadata(content, metadata))
    bounds = {name: {"low": limits.low, "high": limits.high} for name, limits in metadata.thresholds.items()}
    note = fitted.note
    figures = note.rate_per_hour, note.confidence, note.source, fitted.episodes, note.hours, note.coverage
    return Calibrated(path, fitted.expected, *figures, bounds, time.perf_counter() - began)


def _destination(source: Path, out: str | Path | None) -> Path:
    if out is None:
        path = (Path() if source.parent == SHIPPED else source.parent) / f"{source.stem}-calibrated.onnx"
        if path.exists():
            raise InputError(f"{path}: exists; to replace it, name it with --out")
    elif (path := Path(out)).is_dir() or path.suffix != ".onnx":
        raise InputError(f"{path}: --out takes a file whose name ends in .onnx")
    require_writable(path.parent)
    return path
