"""The conditions that the gate tries, and the record in a policy file of the faults that it was repaired for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from entropy_policies.episodes import Episodes
from entropy_policies.policy import Policy
from entropy_policies.spec import RobotSpec
from entropy_sim.alterations import Alterations
from entropy_sim.errors import InputError
from entropy_sim.faults import KINDS, Fault, parse_faults
from entropy_sim.parameters import PUSH
from entropy_training.improvement.findings import Finding, nearest_faults
from entropy_training.rollout import Alter

ONSET = 4.0  # seconds into an episode
WIND = "wind"  # never there from the start: a gale would sweep a flying robot along the floor before it takes off
REPAIRS = "repairs"  # a key of the policy file's `training`
_SAME = 0.1  # of a parameter's tolerance, within which two fitted changes are one fault
_STANDARD = 3  # tolerances: the default size of a standard fault


class Case(NamedTuple):
    """Faults for the world to inject, or a fitted change that `alter` applies."""

    name: str
    faults: Sequence[Fault] = ()
    alter: Alter | None = None

    def episodes(
        self, robot: RobotSpec, policy: Policy, reference: object, count: int, monitor: bool, hardware: bool = False
    ) -> Episodes:
        """Set up a policy's episodes. They last until a fitted change has shown, as they would for a fault."""
        timing = [Fault(self.name, 0.0, ONSET)] if self.alter else self.faults
        control = robot.open_control(policy.on_hardware() if hardware else policy, count, monitor)
        control.monitor.hands_back = not hardware
        episodes = robot.episodes(control, reference, timing)
        episodes.faults = self.faults
        return episodes


class Repair(BaseModel, frozen=True, allow_inf_nan=False):
    """The fault that one bag showed."""

    changed: dict[str, float] = {}  # by the robot's parameter, in the units of `--fault`
    push: float = Field(default=0.0, ge=0, le=KINDS["push"].highest)  # m/s

    def deviations(self, robot: RobotSpec) -> np.ndarray:
        parameters = robot.parameters.identifiable
        return np.array([one.deviation(self.changed.get(one.name, one.healthy)) for one in parameters])


def repair_of(robot: RobotSpec, finding: Finding) -> Repair:
    """Round a finding. Its impact becomes a push, if the robot has that fault."""
    changed = {name: float(f"{value:.3g}") for name, value in finding.changed.items()}
    push = min(round(finding.knock_mps or 0.0, 1), KINDS["push"].highest)
    return Repair(changed=changed, push=push * (PUSH.fault in robot.parameters.faults))


def repairs_of(robot: RobotSpec, policy: Policy) -> list[Repair]:
    """Read every fault that `improve` has trained this policy or its ancestors for."""
    training, known = policy.metadata.training, {one.name: one for one in robot.parameters.identifiable}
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


def distinct(robot: RobotSpec, repairs: Iterable[Repair]) -> list[Repair]:
    """Drop the repairs that show no fault, or the same fault as an earlier one."""
    margins, kept = _SAME * np.array([one.tolerance for one in robot.parameters.identifiable]), [Repair()]
    for repair in repairs:
        others = (other.deviations(robot) for other in kept if other.push == repair.push)
        if not any((np.abs(other - repair.deviations(robot)) <= margins).all() for other in others):
            kept.append(repair)
    return kept[1:]


def standard_faults(robot: RobotSpec) -> tuple[Fault, ...]:
    """The robot's own list, or else each identifiable fault in its harmful direction: weaker, heavier or later."""
    weaker = {one.name for one in robot.parameters.identifiable if one.healthy and one.search[0] < one.healthy}
    sizes = {
        one.name: one.value(_STANDARD * one.tolerance * (-1 if one.name in weaker else 1) * bool(one.fault))
        for one in robot.parameters.identifiable
    }
    return parse_faults(robot.repair.standard_faults or nearest_faults(robot, sizes))


def fault_case(*faults: Fault) -> Case:
    name = " ".join(map(str, faults))
    return Case(name, faults)


def under_way(robot: RobotSpec, repairs: Sequence[Repair]) -> list[Case]:
    """The cases in which each fault strikes a nominal robot at `ONSET`."""
    changes = [_fitted_case(robot, repair, ONSET) for repair in repairs if repair.changed]
    return changes + [fault_case(Fault(PUSH.fault, repair.push, ONSET)) for repair in repairs if repair.push]


def from_the_start(robot: RobotSpec, repairs: Sequence[Repair]) -> list[Case]:
    """The cases in which a robot is already damaged."""
    damaged = [repair for repair in repairs if not all(name.startswith(WIND) for name in repair.changed)]
    return [_fitted_case(robot, repair, 0.0) for repair in damaged]


def _fitted_case(robot: RobotSpec, repair: Repair, start: float) -> Case:
    parameters, change = robot.parameters.identifiable, repair.deviations(robot)
    onsets = {one.name: ONSET if one.name.startswith(WIND) else start for one in parameters}

    def alter(robots: np.ndarray, seconds: float) -> None:
        # At the nearest step, since the period need not divide an onset.
        due = [round(onset / robot.period) == round(seconds / robot.period) for onset in onsets.values()]
        if any(due):
            rows = np.tile(change * due, (len(robots), 1))
            Alterations(parameters, robots.dtype, rows).apply(robots, np.arange(len(robots)))

    return Case(fault_case(*(Fault(name, size, onsets[name]) for name, size in repair.changed.items())).name, (), alter)
