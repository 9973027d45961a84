"""Failure bags in, better policy out: identify the fault, fine-tune on an envelope widened by it, and run the gate."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, require_writable, write_atomically
from entropy_sim.progress import counted, shows_progress
from entropy_sim.results import Result
from entropy_training.calibration.compose import with_metadata
from entropy_training.calibration.logs import adapted_like
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement import imitate
from entropy_training.improvement.cases import under_way
from entropy_training.improvement.compare import EPISODES, UNSEEN, Gate, load_reference, open_gate, require_gate
from entropy_training.improvement.findings import Finding, describe, nearest_faults
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.improvement.marginal import marginal_repairs
from entropy_training.improvement.repairs import distinct, repair_of, repair_scenarios, repairs_of, with_repairs
from entropy_training.improvement.summary import (
    COMPARISON,
    FINDINGS,
    NOTHING_FOUND,
    SUMMARY,
    UNSURVIVABLE,
    Summary,
    logged_warnings,
)
from entropy_training.json_file import Json
from entropy_training.runs import POLICY
from entropy_training.train import calibrate_in_place

logger = logging.getLogger(__name__)

MAX_BAGS = 20


@dataclass(frozen=True)
class Improved(Result):
    """The result of `improve`."""

    policy: Path | None
    fitted: dict[str, float]  # each parameter's change: the median of the bags that show one, or else its healthy value
    faults: list[str]  # the nearest that `--fault` has to it
    verdict: str  # the gate's, or if nothing was trained UNSURVIVABLE, NOTHING_FOUND or `unclear`
    passed: bool
    findings: list[Finding]
    method: str
    comparison: Json | None
    learn_s: float

    def as_text(self) -> str:
        lines = [line for one in self.findings for line in (one.bag, *(f"  {words}" for words in one.words))]
        gate = [Gate(**self.comparison).as_text(), f"The new policy is {self.policy}"] if self.comparison else []
        return "\n".join([*lines, self.method, *gate])


@shows_progress("improve")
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
        progress: Show progress on stderr.
        options: The robot's own options, such as `speed_scale`.
    """
    bags = list(dict.fromkeys([bags] if isinstance(bags, str | Path) else bags))
    with logged_warnings() as warnings:
        result, files = _improve(
            policy, bags, Path(out), columns, reference, settings, episodes, seed, progress, options
        )
    summary = Summary(old=str(policy), verdict=result.verdict, method=result.method, warnings=warnings)
    _write(Path(out), files | {SUMMARY: summary.model_dump_json(indent=2).encode()})
    return result


def _improve(
    policy: str | Path,
    bags: Sequence[str | Path],
    folder: Path,
    columns: str | Path | None,
    reference: str | Path | None,
    settings: Mapping[str, object] | None,
    episodes: int,
    seed: int,
    progress: bool,
    options: Mapping[str, object],
) -> tuple[Improved, dict[str, bytes]]:
    """The result, and the content of each file for `folder`, by name."""
    old = load_policy(policy)
    robot, constants = robot_of(old), old.metadata.constants
    tuning = FineTuning(policy, settings or {})
    loaded = load_reference(old, reference, **options)
    require_gate(episodes, seed)
    if not 1 <= len(bags) <= MAX_BAGS:
        raise InputError(f"give from 1 to {MAX_BAGS} bags, not {len(bags)}")
    _require_new(folder)
    earlier = repairs_of(robot, old)
    datasets = [read_dataset(bag, robot, constants, columns, old.fingerprint) for bag in bags]
    imitate.require_replayable(old, bags, robot.task._replace(constants=constants), columns)

    findings = [describe(data, identify(data), loaded) for data in counted(datasets, "identifying", "bags")]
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
    for name in dict.fromkeys(name for found in findings for name in found.disturbances):
        fitted[name] = median(found.disturbances[name] for found in findings if name in found.disturbances)
    faults = nearest_faults(robot, fitted, constants)
    files = {FINDINGS: json.dumps([asdict(finding) for finding in findings], indent=2).encode()}
    if not (repairs := distinct(robot, [repair_of(robot, one) for one in findings if not one.beyond_help])):
        verdict, method = _untrained(findings)
        return Improved(None, fitted, faults, verdict, False, findings, method, None, 0.0), files

    every = distinct(robot, [*earlier, *repairs])
    # Nothing is trained for an infeasible fault, but the new policy must not fare worse under it.
    others = under_way(robot, distinct(robot, [repair_of(robot, one) for one in findings if one.beyond_help]))
    plan = every[len(earlier) :], constants, loaded, under_way(robot, repairs), episodes, UNSEEN + seed
    with open_gate(old, *plan, others=others, doubts=doubts) as run_gate, TemporaryDirectory() as scratch:
        began, path = time.perf_counter(), Path(scratch, POLICY)
        scenarios = repair_scenarios(robot, every, loaded, constants, earlier, marginal_repairs(old, loaded, seed))
        method = tuning.run(scenarios, seed, path)
        if imitate.takes_failures(old):
            terms = old.metadata.task_config.observations
            with closing(tuning.open_task(scenarios, imitate.ROBOTS, seed, terms)) as task:
                path = imitate.relearn(old, path, task, bags, seed, columns)
            method += f" From that and from the bags as failures, {old.metadata.training['algo']} learned anew."
        learn_s = time.perf_counter() - began
        recalibrate(path, seed, tuning)
        files[POLICY] = with_repairs(path, every, improved_from=Path(old.name).name, fitted=fitted)
        gate = run_gate(Policy(str(folder / POLICY), files[POLICY]))
    files[COMPARISON] = gate.model_dump_json(indent=2).encode()
    method += _shortfall(gate)
    judged = gate.verdict, gate.passed
    return Improved(folder / POLICY, fitted, faults, *judged, findings, method, gate.model_dump(), learn_s), files


def recalibrate(path: Path, seed: int, tuning: FineTuning) -> None:
    """Calibrate a new policy for the envelope in its file, and keep what real logs taught the old one's monitor."""
    old = tuning.old
    calibrate_in_place(path, seed, old if tuning.kept_weights else None)
    if not (old.metadata.risk and old.metadata.risk.logged_dynamics):
        return
    # The logs describe the robot, and so hold for any policy.
    adapted = adapted_like(load_policy(path), old).metadata
    path.write_bytes(with_metadata(path.read_bytes(), adapted))
    if not adapted.risk:
        logger.warning("the new policy has no learned monitor, so it lacks what logs taught that of %s", old.name)


def _untrained(findings: Sequence[Finding]) -> tuple[str, str]:
    """The verdict when there is nothing to train for, and its words."""
    if not all(one.explains_well for one in findings):
        verdict, why = "unclear", "A bag is not explained, and there is no fault to train for"
    elif any(one.beyond_help for one in findings):
        verdict, why = UNSURVIVABLE, "The robot needs repair, or an easier reference"
    else:
        verdict, why = NOTHING_FOUND, "No fault was found that training could mend. If the alarm was false, calibrate"
    return verdict, f"{why}. No policy was trained. Verdict: {verdict}."


def _shortfall(gate: Gate) -> str:
    """Warn of a policy that still fails, since it can be better and yet unsafe."""
    if not (failures := gate.still_failing()):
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
