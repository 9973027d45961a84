"""Failure bags in, better policy out: fit the robot, train further around it, and run the gate."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from entropy_policies.policy import Policy, load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.files import is_taken, require_writable, write_atomically
from entropy_sim.results import Result
from entropy_training.calibration.calibrate import calibrate
from entropy_training.calibration.compose import with_metadata
from entropy_training.export import export_policy
from entropy_training.improvement import imitate
from entropy_training.improvement.cases import ONSET, REPAIRS, WIND, distinct, repair_of, repairs_of, under_way
from entropy_training.improvement.compare import EPISODES, UNSEEN, Gate, load_course, require_gate, run_gate
from entropy_training.improvement.evidence import read_evidence
from entropy_training.improvement.findings import Finding, describe, nearest_faults
from entropy_training.improvement.fit import Fit, fit_robot
from entropy_training.improvement.predictor import robot_task
from entropy_training.improvement.rehearsal import Rehearsal, around, upsets
from entropy_training.improvement.rescue import METHODS
from entropy_training.improvement.retrain import RetrainSettings, learn, lost_share, settings_for
from entropy_training.improvement.robots import Robot, robot_of
from entropy_training.runs import POLICY
from entropy_training.train import torch_set_up

logger = logging.getLogger(__name__)

MAX_BAGS = 20
FINDINGS, COMPARISON = "findings.json", "comparison.json"
UNSURVIVABLE = "unsurvivable"
_WORDS = {
    "anchor": "PPO copied the old policy's actions, and trained on",
    "rescue": "The old policy's actions are kept in its usual states. For the others, PPO trained a second actor",
}
_FEW_FAILURES = 0.05


@dataclass(frozen=True)
class Improved(Result):
    policy: Path | None
    fitted: dict[str, float]  # each parameter's change: the median of the bags that show one, or else its sound value
    faults: list[str]  # the nearest that `--fault` has to it
    verdict: str  # the gate's, or UNSURVIVABLE
    passed: bool
    findings: list[Finding]
    method: str
    comparison: dict[str, Any] | None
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
    reference: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    progress: bool = True,
    **options: object,
) -> Improved:
    """`out` is a new folder. The gate runs `episodes` on `reference`, and `settings` change those of the training."""
    old, folder = load_policy(policy), Path(out)
    bags = list(dict.fromkeys([bags] if isinstance(bags, str | Path) else bags))
    robot, task = robot_of(old), old.metadata.task
    settings_for(task, robot, settings or {})
    course = load_course(old, reference, **options)
    require_gate(episodes, seed)
    if not 1 <= len(bags) <= MAX_BAGS:
        raise InputError(f"give from 1 to {MAX_BAGS} bags, not {len(bags)}")
    _require_new(folder)
    earlier = repairs_of(old, robot)
    old.check_compatible(spec := robot_task(task, 1, 0, robot.constants).spec)
    evidence = [read_evidence(bag, spec, robot) for bag in bags]
    imitate.require_replayable(old, bags, spec)

    fits = [fit_robot(task, robot, one) for one in evidence]
    findings = [describe(robot, one, fit, course) for one, fit in zip(evidence, fits, strict=True)]
    doubts = [
        f"{one.bag}: the fit misses it by {one.misfit:.1f} times the sensors' noise, so its fault was not tested"
        for one in findings
        if not one.explains_well
    ]
    for doubt in doubts:
        logger.warning("%s", doubt)
    fitted = {
        one.name: median([found.changed[one.name] for found in findings if one.name in found.changed] or [one.healthy])
        for one in robot.parameters
    }
    faults = nearest_faults(robot, fitted)
    files = {FINDINGS: json.dumps([asdict(finding) for finding in findings], indent=2).encode()}
    hopeful = [index for index, finding in enumerate(findings) if not finding.beyond_help]
    if not hopeful:
        _write(folder, files)
        verdict = "unclear" if doubts else UNSURVIVABLE
        method = f"No policy was trained. Verdict: {verdict}."
        return Improved(None, fitted, faults, verdict, False, findings, method, None, 0.0)

    fits = [fits[index] for index in hopeful]
    repairs = distinct(robot, [repair_of(findings[index]) for index in hopeful])
    chosen = settings_for(task, robot, settings or {}, [_largest(robot, fit) for fit in fits if fit.change.any()])
    starts = np.concatenate([upsets(evidence[index]) for index in hopeful])
    rehearsal = Rehearsal(task, robot, course, chosen.num_envs, seed, around(robot, fits, course, seed), starts)
    origin: dict[str, object] = {"improved_from": Path(old.name).name, "fitted": fitted}
    origin[REPAIRS] = [repair.model_dump() for repair in distinct(robot, [*earlier, *repairs])]
    with TemporaryDirectory() as scratch:
        began, path = time.perf_counter(), Path(scratch, POLICY)
        train_further(old, rehearsal, chosen, seed, path, {}, progress)
        method = f"{_WORDS[chosen.method]} for {chosen.steps:,} steps."
        if imitate.takes_failures(old):
            path = imitate.relearn(old, path, rehearsal, bags, seed, progress)
            method += f" From that and from the bags as failures, {old.metadata.training['algo']} learned anew."
        elif chosen.method == "rescue":
            doubts += _side_effects(old, load_policy(path), seed)
        learn_s = time.perf_counter() - began
        _calibrate(path, seed, faults)
        files[POLICY] = _with_origin(path, origin)
    new = Policy(str(folder / POLICY), files[POLICY])
    # Nothing was trained for a bag beyond help, but the new policy must not fare worse there.
    others = under_way(robot, distinct(robot, [repair_of(one) for one in findings if one.beyond_help]))
    gate = run_gate(old, new, course, under_way(robot, repairs), episodes, UNSEEN + seed, others=others, doubts=doubts)
    _write(folder, files | {COMPARISON: gate.model_dump_json(indent=2).encode()})
    method += _shortfall(gate)
    judged = gate.verdict, gate.passed
    return Improved(folder / POLICY, fitted, faults, *judged, findings, method, gate.model_dump(), learn_s)


def train_further(
    old: Policy,
    task: Rehearsal,
    settings: RetrainSettings,
    seed: int,
    path: Path,
    origin: dict[str, Any],
    progress: bool,
) -> None:
    with torch_set_up(1):
        learner = METHODS[settings.method](old, task, settings, seed)
        learn(learner, task, progress)
        training = {"algo": "ppo", "seed": seed, "settings": settings.model_dump(mode="json"), "steps": learner.steps}
        export_policy(learner, path, training | origin)


def _largest(robot: Robot, fit: Fit) -> str:
    """In tolerances. A real robot differs a little in everything."""
    return robot.parameters[np.argmax(np.abs(fit.change) / [one.tolerance for one in robot.parameters])].name


def _calibrate(path: Path, seed: int, faults: Sequence[str]) -> None:
    """What the policy has just learned to bear is no cause for alarm, up to the robot's fixed limits."""
    timed = [fault + f"@{ONSET:g}" * fault.startswith(WIND) for fault in faults]
    try:
        calibrate(path, out=path, seed=seed, faults=timed, best_effort=True, loosen=False)
    except CheckFailed as error:
        logger.warning("%s; the monitor keeps the robot's fixed limits", str(error).removeprefix(f"{path}: "))


def _with_origin(path: Path, origin: Mapping[str, object]) -> bytes:
    policy = load_policy(path)
    return with_metadata(path.read_bytes(), policy.changed(training={**policy.metadata.training, **origin}).metadata)


def _side_effects(old: Policy, new: Policy, seed: int) -> list[str]:
    """The gate sees one reference. A second actor is also in charge on harder ones, and may do worse there."""
    before, after = lost_share(old, seed), lost_share(new, seed)
    if after <= before + _FEW_FAILURES:
        return []
    return [f"on the task's random references, nominal robots now lose {after:.0%} of episodes, against {before:.0%}"]


def _shortfall(gate: Gate) -> str:
    """A policy can be better and still not safe."""
    if (failures := max(one.measures[0].new or 0.0 for one in gate.conditions if one.target)) <= _FEW_FAILURES:
        return ""
    return f" That was not enough: it still fails {failures:.0%} of episodes. Repair the robot, or ask less of it."


def _require_new(folder: Path) -> None:
    if is_taken(folder):
        raise InputError(f"{folder}: already exists and is not an empty folder; nothing is ever overwritten")
    require_writable(folder)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """All at the end, so that a run that was stopped can simply be started again."""
    _require_new(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
