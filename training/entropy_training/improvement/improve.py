"""Failure bags in, better policy out: identify the robot, fine-tune around its fault, and run the gate."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, require_writable, write_atomically
from entropy_sim.results import Result
from entropy_training.calibration.compose import with_metadata
from entropy_training.export import export_policy
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement import imitate
from entropy_training.improvement.cases import ONSET, REPAIRS, WIND, distinct, repair_of, repairs_of, under_way
from entropy_training.improvement.compare import EPISODES, UNSEEN, Gate, load_reference, require_gate, run_gate
from entropy_training.improvement.findings import Finding, describe, nearest_faults
from entropy_training.improvement.fine_tuning import (
    FIRST_SHARE,
    AnchoredPpo,
    FineTuneSettings,
    settings_for,
    task_failure_rate,
)
from entropy_training.improvement.randomization import RandomizedTask, failure_states, sample_faults, with_known_faults
from entropy_training.improvement.recovery import RecoveryPpo
from entropy_training.json_file import Json
from entropy_training.runs import POLICY
from entropy_training.train import calibrate_in_place, torch_set_up

logger = logging.getLogger(__name__)

MAX_BAGS = 20
FINDINGS, COMPARISON = "findings.json", "comparison.json"
UNSURVIVABLE = "unsurvivable"
_WORDS = {
    "anchor": "PPO fine-tuned a copy of the old policy",
    "rescue": "The old policy's actions are kept in its usual states. For the others, PPO trained a recovery policy",
}
_FEW_FAILURES = 0.05
_RAMP = 0.5  # the share of the run over which a fault grows by its full size


@dataclass(frozen=True)
class Improved(Result):
    """The result of `improve`."""

    policy: Path | None
    fitted: dict[str, float]  # each parameter's change: the median of the bags that show one, or else its healthy value
    faults: list[str]  # the nearest that `--fault` has to it
    verdict: str  # the gate's, or UNSURVIVABLE
    passed: bool
    findings: list[Finding]
    method: str
    comparison: Json | None
    learn_s: float

    def as_text(self) -> str:
        lines = [line for one in self.findings for line in (one.bag, *(f"  {words}" for words in one.words))]
        gate = [Gate(**self.comparison).as_text(), f"The new policy is {self.policy}"] if self.comparison else []
        return "\n".join([*lines, self.method, *gate])


def improve(
    policy: str | Path,
    bags: Sequence[str | Path],
    *,
    out: str | Path,
    columns: str | Path | None = None,
    reference: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    progress: bool = True,
    **options: object,
) -> Improved:
    """Identify the fault in each bag, fine-tune the policy for it, calibrate its monitor, and run the gate.

    Args:
        policy: A name, a policy file or a run folder.
        bags: From 1 to 20 recordings of the policy's robot.
        out: A new folder, for the policy, the findings and the comparison.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        reference: What the robot follows in the gate; by default, the robot's usual one.
        settings: Changes to the settings of fine-tuning, by name.
        episodes: For each of the gate's target conditions.
        seed: Of the fine-tuning. The gate's robots come from another.
        progress: Whether to show a progress bar.
        options: The robot's own options, such as `speed_scale`.
    """
    old, folder = load_policy(policy), Path(out)
    bags = list(dict.fromkeys([bags] if isinstance(bags, str | Path) else bags))
    robot, constants = robot_of(old), old.metadata.constants
    settings_for(robot, settings or {})
    loaded = load_reference(old, reference, **options)
    require_gate(episodes, seed)
    if not 1 <= len(bags) <= MAX_BAGS:
        raise InputError(f"give from 1 to {MAX_BAGS} bags, not {len(bags)}")
    _require_new(folder)
    earlier = repairs_of(robot, old)
    datasets = [read_dataset(bag, robot, constants, columns) for bag in bags]
    imitate.require_replayable(old, bags, robot.task._replace(constants=constants), columns)

    estimates = [identify(data) for data in datasets]
    findings = [describe(data, estimate, loaded) for data, estimate in zip(datasets, estimates, strict=True)]
    doubts = [
        f"{one.bag}: the fit misses it by {one.misfit:.1f} times the sensors' noise, so its fault was not tested"
        for one in findings
        if not one.explains_well
    ]
    for doubt in doubts:
        logger.warning("%s", doubt)
    fitted = {
        one.name: median([found.changed[one.name] for found in findings if one.name in found.changed] or [one.healthy])
        for one in robot.parameters.identifiable
    }
    faults = nearest_faults(robot, fitted, constants)
    files = {FINDINGS: json.dumps([asdict(finding) for finding in findings], indent=2).encode()}
    if not (feasible := [index for index, finding in enumerate(findings) if not finding.beyond_help]):
        _write(folder, files)
        verdict = "unclear" if doubts else UNSURVIVABLE
        method = f"No policy was trained. Verdict: {verdict}."
        return Improved(None, fitted, faults, verdict, False, findings, method, None, 0.0)

    estimates = [estimates[index] for index in feasible]
    repairs = distinct(robot, [repair_of(robot, findings[index]) for index in feasible])
    chosen = settings_for(robot, settings or {}, [_largest(robot, one.change) for one in estimates if one.change.any()])
    starts = np.concatenate([failure_states(datasets[index]) for index in feasible])
    drawn = with_known_faults(robot, sample_faults(old, estimates, loaded, seed), earlier, chosen.known_faults, seed)
    task = RandomizedTask(old, loaded, chosen.num_envs, seed, drawn, starts)
    origin: dict[str, object] = {"improved_from": Path(old.name).name, "fitted": fitted}
    origin[REPAIRS] = [repair.model_dump() for repair in distinct(robot, [*earlier, *repairs])]
    with TemporaryDirectory() as scratch:
        began, path = time.perf_counter(), Path(scratch, POLICY)
        fine_tune(old, task, chosen, seed, path, progress)
        method = f"{_WORDS[chosen.method]} for {chosen.steps:,} steps."
        if imitate.takes_failures(old):
            path = imitate.relearn(old, path, task, bags, seed, progress, columns)
            method += f" From that and from the bags as failures, {old.metadata.training['algo']} learned anew."
        elif chosen.method == "rescue":
            doubts += _side_effects(old, load_policy(path), seed)
        learn_s = time.perf_counter() - began
        _calibrate(path, seed, faults)
        files[POLICY] = _with_origin(path, origin)
    new = Policy(str(folder / POLICY), files[POLICY])
    # Nothing was trained for an infeasible fault, but the new policy must not fare worse under it.
    others = under_way(robot, distinct(robot, [repair_of(robot, one) for one in findings if one.beyond_help]))
    gate = run_gate(old, new, loaded, under_way(robot, repairs), episodes, UNSEEN + seed, others=others, doubts=doubts)
    _write(folder, files | {COMPARISON: gate.model_dump_json(indent=2).encode()})
    method += _shortfall(gate)
    judged = gate.verdict, gate.passed
    return Improved(folder / POLICY, fitted, faults, *judged, findings, method, gate.model_dump(), learn_s)


def fine_tune(
    old: Policy, task: RandomizedTask, settings: FineTuneSettings, seed: int, path: Path, progress: bool
) -> None:
    """Train from the old policy, and write the new one to `path`."""
    with torch_set_up(1), tqdm(total=settings.steps, unit="step", unit_scale=True, disable=not progress) as bar:
        learner = (RecoveryPpo if settings.method == "rescue" else AnchoredPpo)(old, task, settings, seed)
        while learner.steps < settings.steps:
            # A curriculum, since a fault that ends every episode at once gives no gradient.
            task.ramp(min(1.0, FIRST_SHARE + learner.steps / (_RAMP * settings.steps)))
            learner.train_step()
            bar.update(min(learner.steps, settings.steps) - bar.n)
        training = {"algo": "ppo", "seed": seed, "settings": settings.model_dump(mode="json"), "steps": learner.steps}
        export_policy(learner, path, training)


def _largest(robot: RobotSpec, change: np.ndarray) -> str:
    """Name the parameter that changed by the most tolerances. A real robot differs a little in everything."""
    parameters = robot.parameters.identifiable
    return parameters[np.argmax(np.abs(change) / [one.tolerance for one in parameters])].name


def _calibrate(path: Path, seed: int, faults: Sequence[str]) -> None:
    """Calibrate the monitor with the repaired faults taken as normal, up to the robot's fixed limits."""
    timed = [fault + f"@{ONSET:g}" * fault.startswith(WIND) for fault in faults]
    calibrate_in_place(path, seed, timed, loosen=False)


def _with_origin(path: Path, origin: Mapping[str, object]) -> bytes:
    policy = load_policy(path)
    return with_metadata(path.read_bytes(), policy.changed(training={**policy.metadata.training, **origin}).metadata)


def _side_effects(old: Policy, new: Policy, seed: int) -> list[str]:
    """Look for harm on harder references than the gate's, where a recovery policy also controls a healthy robot."""
    before, after = task_failure_rate(old, seed), task_failure_rate(new, seed)
    if after <= before + _FEW_FAILURES:
        return []
    return [f"on the task's random references, nominal robots now lose {after:.0%} of episodes, against {before:.0%}"]


def _shortfall(gate: Gate) -> str:
    """Warn of a policy that still fails, since it can be better and yet unsafe."""
    if (failures := max(one.measures[0].new or 0.0 for one in gate.conditions if one.target)) <= _FEW_FAILURES:
        return ""
    return f" That was not enough: it still fails {failures:.0%} of episodes. Repair the robot, or ask less of it."


def _require_new(folder: Path) -> None:
    if is_taken(folder):
        raise InputError(f"{folder}: already exists and is not an empty folder; nothing is ever overwritten")
    require_writable(folder)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Write everything at the end, so that a run that was stopped can simply be started again."""
    _require_new(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
