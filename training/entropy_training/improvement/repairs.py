"""The faults that a policy has been repaired for: their record in its file, and the envelope that they widen."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from entropy_policies.policy import Policy, load_policy
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.faults import KINDS
from entropy_sim.parameters import PUSH, Parameter
from entropy_sim.robot_constants import Constants
from entropy_sim.variation import Range, Scenario
from entropy_training.calibration.compose import with_metadata
from entropy_training.improvement.findings import Finding

WIND = "wind"  # the first word of its parameters' names
REPAIRS = "repairs"  # a key of the policy file's `training`
_TOGETHER, _MOST = 1.8, 0.7  # the share of the episodes for all repairs: over that for one, and at most
_WITH_MARGINAL = 2.25  # in place of `_TOGETHER`, so that a marginal repair does not take a new one's episodes
_KEPT = 0.5  # an earlier repair's share over a new one's, since keeping a skill takes less than learning it
EVERY = 3.0  # seconds between draws of a lasting fault, so that training often meets its onset
_BRIEFEST = 0.2  # seconds
_SAME = 0.1  # of a parameter's tolerance, within which two fitted changes are one fault
_MILDEST = 0.7  # of a fault's size
_MARGINS = 1.12, 1.06, 1.03  # the worst that is trained for is the first of these sizes that the robot could survive


class Repair(BaseModel, frozen=True, allow_inf_nan=False):
    """The fault that one bag showed."""

    changed: dict[str, float] = {}  # by the robot's parameter, in the units of `--fault`
    push: float = Field(default=0.0, ge=0, le=KINDS["push"].highest)  # m/s
    every_s: float = Field(default=0.0, ge=0, le=EVERY)  # if it comes and goes, the mean time between switches

    def rows(self, robot: RobotSpec) -> list[Parameter]:
        return [robot.parameters[name] for name in self.changed]

    def deviations(self, parameters: Iterable[Parameter]) -> np.ndarray:
        return np.array([one.deviation(self.changed.get(one.name, one.healthy)) for one in parameters])


def repair_of(robot: RobotSpec, finding: Finding) -> Repair:
    """Round a finding. Its impact becomes a push, if the robot has that fault."""
    changed = {name: float(f"{value:.3g}") for name, value in (finding.changed | finding.disturbances).items()}
    push = min(round(finding.knock_mps or 0.0, 1), KINDS["push"].highest)
    spans = [end - start for start, end in pairwise([finding.onset_s or 0.0, *finding.switches_s])]
    every_s = min(max(round(fmean(spans), 1), _BRIEFEST), EVERY) if spans else 0.0
    return Repair(changed=changed, push=push * (PUSH.fault in robot.parameters.faults), every_s=every_s)


def repairs_of(robot: RobotSpec, policy: Policy) -> list[Repair]:
    """Read every fault that `improve` has trained this policy or its ancestors for."""
    training, known = policy.metadata.training, {name: one for name, one in robot.parameters.items() if one.effects}
    stored = training.get(REPAIRS, [{"changed": training.get("fitted", {})}])
    try:
        repairs = TypeAdapter(list[Repair]).validate_python(stored)
    except ValidationError as error:
        raise InputError(f"{policy.name}: damaged metadata: {REPAIRS}: {error.errors()[0]['msg']}") from None
    for name, value in (item for repair in repairs for item in repair.changed.items()):
        if name not in known or (known[name].is_factor and value <= known[name].healthy - 1):
            raise InputError(f"{policy.name}: damaged metadata: {REPAIRS}: its robot cannot have {name}={value:g}")
    if REPAIRS not in training:
        # Older files hold each parameter's median over their bags. These may have come together or apart.
        changed = {name: value for name, value in repairs[0].changed.items() if value != known[name].healthy}
        wind = {name: value for name, value in changed.items() if name.startswith(WIND)}
        parts = [changed, wind, *({name: value} for name, value in changed.items() if name not in wind)]
        repairs = [Repair(changed=part) for part in parts]
    return distinct(robot, repairs)


def with_repairs(path: Path, repairs: Sequence[Repair], **origin: object) -> bytes:
    """A policy file's content, with these repairs and any further keys in its `training`."""
    policy = load_policy(path)
    training = {**policy.metadata.training, **origin, REPAIRS: [repair.model_dump() for repair in repairs]}
    return with_metadata(path.read_bytes(), policy.changed(training=training).metadata)


def distinct(robot: RobotSpec, repairs: Iterable[Repair]) -> list[Repair]:
    """Drop the repairs that show no fault, or the same fault as an earlier one."""
    parameters, kept = list(robot.parameters.values()), [Repair()]
    margins = _SAME * np.array([one.tolerance for one in parameters])
    for repair in repairs:
        others = (other for other in kept if (other.push, other.every_s) == (repair.push, repair.every_s))
        gaps = (np.abs(other.deviations(parameters) - repair.deviations(parameters)) for other in others)
        if not any((gap <= margins).all() for gap in gaps):
            kept.append(repair)
    return kept[1:]


def repair_scenarios(
    robot: RobotSpec,
    repairs: Sequence[Repair],
    reference: object,
    constants: Constants,
    earlier: Sequence[Repair] = (),
    marginal: Sequence[Repair] = (),
) -> dict[str, Scenario]:
    """A scenario for each repair, from a milder fault to a somewhat worse one. It comes and goes in an episode.

    Those that are among the `earlier` ones get fewer episodes, unless they are `marginal` or nothing is new.
    """
    any_new = any(repair not in earlier for repair in repairs)
    weights = [_KEPT if any_new and repair in earlier and repair not in marginal else 1.0 for repair in repairs]
    together = min((_WITH_MARGINAL if marginal else _TOGETHER) * robot.repair.share, _MOST)
    share = min(robot.repair.share, together / max(sum(weights), 1))
    return {
        f"repair {number}": Scenario(
            _ranges(robot, repair, reference, constants), weight * share, repair.every_s or EVERY
        )
        for number, (repair, weight) in enumerate(zip(repairs, weights, strict=True), 1)
    }


def at_worst(robot: RobotSpec, repair: Repair, reference: object, constants: Constants) -> Repair:
    """The repair's fault at the largest size that is trained for."""
    healthy = {one.name: one.healthy for one in robot.parameters.identifiable}
    faults = (_scaled(robot, repair, size) for size in _MARGINS)
    feasible = (changed for changed in faults if not robot.repair.infeasible(healthy | changed, reference, constants))
    push = min(_MARGINS[0] * repair.push, KINDS["push"].highest)
    return Repair(changed=next(feasible, _scaled(robot, repair, 1.0)), push=push, every_s=repair.every_s)


def _scaled(robot: RobotSpec, repair: Repair, size: float) -> dict[str, float]:
    rows = repair.rows(robot)
    values = (one.value(size * deviation) for one, deviation in zip(rows, repair.deviations(rows), strict=True))
    return {one.name: float(np.clip(value, *one.relative_limits)) for one, value in zip(rows, values, strict=True)}


def _ranges(robot: RobotSpec, repair: Repair, reference: object, constants: Constants) -> dict[str, Range]:
    mildest, worst = _scaled(robot, repair, _MILDEST), at_worst(robot, repair, reference, constants)
    ranges = {name: (mildest[name], worst.changed[name]) for name in repair.changed}
    if repair.push:  # from either side
        ranges[robot.parameters.faults[PUSH.fault].name] = -worst.push, worst.push
    return ranges
