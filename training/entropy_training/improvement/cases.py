"""The conditions that the gate tries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.episodes import Episodes
from entropy_policies.policy import Policy
from entropy_policies.spec import RobotSpec
from entropy_sim.alterations import Alterations
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.parameters import PUSH
from entropy_training.improvement.findings import nearest_faults
from entropy_training.improvement.repairs import WIND, Repair
from entropy_training.rollout import Alter

ONSET = 4.0  # seconds into an episode
_WEATHER = WIND, "gust"  # never there from the start: a gale would sweep a robot along the floor before it takes off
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
    damaged = [repair for repair in repairs if not all(name.startswith(_WEATHER) for name in repair.changed)]
    return [_fitted_case(robot, repair, 0.0) for repair in damaged]


def _fitted_case(robot: RobotSpec, repair: Repair, start: float) -> Case:
    parameters = repair.rows(robot)
    change = repair.deviations(parameters)
    onsets = [ONSET if name.startswith(_WEATHER) else start for name in repair.changed]
    # At the nearest step, since the period need not divide an onset.
    firsts, every = np.rint(np.array(onsets) / robot.period), round(repair.every_s / robot.period)

    def holds(step: int) -> np.ndarray:
        return (step >= firsts) & ((step - firsts) // every % 2 == 0 if every else True)

    def alter(robots: np.ndarray, seconds: float) -> None:
        step = round(seconds / robot.period)
        if (signs := holds(step).astype(float) - holds(step - 1)).any():
            rows = np.tile(change * signs, (len(robots), 1))
            Alterations(parameters, robots.dtype, rows).apply(robots, np.arange(len(robots)))

    name = fault_case(*map(Fault, repair.changed, repair.changed.values(), onsets)).name
    return Case(name + f", on and off every {repair.every_s:g} s" * bool(every), (), alter)
