"""The conditions that the gate tries, and the faults that a policy file remembers being repaired for."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from entropy_policies.policy import Policy
from entropy_sim.alterations import Alterations
from entropy_sim.errors import InputError
from entropy_sim.faults import KINDS, Fault, parse_faults
from entropy_training.improvement.findings import Finding
from entropy_training.improvement.robots import Robot
from entropy_training.rollout import Alter

ONSET = 4.0  # seconds into an episode
WIND = "wind"  # never there from the start: a gale sweeps a quadrotor along the floor before its rotors spin up
REPAIRS = "repairs"  # a key of the policy file's `training`
_SAME = 0.1  # of a parameter's tolerance, within which two fitted changes are one fault


class Case(NamedTuple):
    name: str
    faults: Sequence[Fault] = ()
    alter: Alter | None = None


class Repair(BaseModel, frozen=True, allow_inf_nan=False):
    """The fault that one bag showed."""

    changed: dict[str, float] = {}  # by the robot's parameter, in the units of `--fault`
    push: float = Field(default=0.0, ge=0, le=KINDS["push"].highest)  # m/s


def repair_of(finding: Finding) -> Repair:
    changed = {name: float(f"{value:.3g}") for name, value in finding.changed.items()}
    return Repair(changed=changed, push=min(round(finding.knock_mps or 0.0, 1), KINDS["push"].highest))


def repairs_of(policy: Policy, robot: Robot) -> list[Repair]:
    """Every fault that `improve` has trained this policy or its ancestors for."""
    training, known = policy.metadata.training, {one.name: one for one in robot.parameters}
    try:
        repairs = TypeAdapter(list[Repair]).validate_python(
            training.get(REPAIRS, [{"changed": training.get("fitted", {})}])
        )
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


def distinct(robot: Robot, repairs: Iterable[Repair]) -> list[Repair]:
    """Without those that show no fault, or the same fault as an earlier one."""
    margins, kept = _SAME * np.array([one.tolerance for one in robot.parameters]), [Repair()]
    for repair in repairs:
        if not any(
            other.push == repair.push and (np.abs(_change(robot, other) - _change(robot, repair)) <= margins).all()
            for other in kept
        ):
            kept.append(repair)
    return kept[1:]


def fault_case(faults: Sequence[Fault]) -> Case:
    name = " ".join(f"{fault.name}={fault.size:g}" + f"@{fault.start:g}" * (fault.start > 0) for fault in faults)
    return Case(name, faults)


def standard_cases(robot: Robot) -> list[Case]:
    return [fault_case([fault._replace(start=ONSET)]) for fault in parse_faults(robot.standard_faults)]


def under_way(robot: Robot, repairs: Sequence[Repair]) -> list[Case]:
    """Each fault strikes a nominal robot at `ONSET`."""
    changes = [_fitted_case(robot, repair, ONSET) for repair in repairs if repair.changed]
    return changes + [fault_case([Fault("push", repair.push, ONSET)]) for repair in repairs if repair.push]


def from_the_start(robot: Robot, repairs: Sequence[Repair]) -> list[Case]:
    """As a robot that is already damaged would have each fault."""
    damaged = [repair for repair in repairs if not all(name.startswith(WIND) for name in repair.changed)]
    return [_fitted_case(robot, repair, 0.0) for repair in damaged]


def _change(robot: Robot, repair: Repair) -> np.ndarray:
    return np.array([one.deviation(repair.changed.get(one.name, one.healthy)) for one in robot.parameters])


def _fitted_case(robot: Robot, repair: Repair, start: float) -> Case:
    change = _change(robot, repair)
    onsets = {one.name: ONSET if one.name.startswith(WIND) else start for one in robot.parameters}
    moments = set(onsets.values())

    def alter(robots: np.ndarray, seconds: float) -> None:
        for moment in moments:
            if math.isclose(seconds, moment):
                due = np.tile(change * [onset == moment for onset in onsets.values()], (len(robots), 1))
                Alterations(robot.parameters, robots.dtype, due).apply(robots, np.arange(len(robots)))

    name = fault_case([Fault(name, value, onsets[name]) for name, value in repair.changed.items()]).name
    # A push of nothing makes an episode on a short reference last until the change has shown.
    return Case(name, [Fault("push", 0.0, ONSET)], alter)
