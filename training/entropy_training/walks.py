"""Scoring an OpenCat's walk: stand up from rest and keep a speed and yaw rate, with the node's control step."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from entropy_policies.opencat.control import Control
from entropy_policies.policy import Policy
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat.body import euler_angles
from entropy_sim.opencat.constants import JOINTS, URDF
from entropy_sim.opencat.references import DEFAULT_WALK, duration, load_walk
from entropy_sim.opencat.state import PERIOD
from entropy_sim.opencat.task import PACE, make_world, reward
from entropy_sim.vectors import quaternion
from entropy_training.scores import AlarmTally, Alter, Conditions, Outcomes, periods
from entropy_training.video import Film

_TALLY = np.dtype([*PACE, *((name, float) for name in ("returns", "distance", "turn", "x", "y", "yaw"))])
_RUN_UP = 2.5  # s, to stand up and reach the speed
_LEVER = 0.1  # m, which turns an error in yaw rate into a speed of the paws


@dataclass(frozen=True)
class WalkScores:
    """Means over episodes, after the run-up. Speeds are along the robot's heading, and a fallen robot has none."""

    speed_mps: float
    slowest_mps: float
    fastest_mps: float
    fallback_share: float
    yaw_rate_radps: float
    yaw_rate_std_radps: float
    return_mean: float
    failure_rate: float
    alarm_rate: float
    stop_rate: float
    alarm_causes: dict[str, int]


def score(policy: Policy, given: Conditions) -> dict[str, Any]:
    name = given.reference or DEFAULT_WALK
    asked = load_walk(name)
    scores, classical = (
        asdict(
            walk(Control(actor, given.episodes, given.monitor), given.world, asked, given.faults, given.seed, film=film)
        )
        for actor, film in ((policy, given.film), (None, None))
    )
    return {"reference": name, **scores, "classical": classical}


def walk(
    control: Control,
    world: str,
    asked: tuple[float, float],
    faults: Sequence[Fault],
    seed: int,
    seconds: float | None = None,
    film: Film | None = None,
) -> WalkScores:
    return walk_each(control, world, asked, faults, seed, seconds, film)[0]


def walk_each(
    control: Control,
    world: str,
    asked: tuple[float, float],
    faults: Sequence[Fault],
    seed: int,
    seconds: float | None = None,
    film: Film | None = None,
    alter: Alter | None = None,
) -> tuple[WalkScores, Outcomes]:
    """One episode for each robot of the control step, at the speed and yaw rate that are asked for."""
    count, steps, run_up = len(control.commands), round((seconds or duration(faults)) / PERIOD), round(_RUN_UP / PERIOD)
    tallies, alarms = np.zeros(count, _TALLY), AlarmTally(control.monitor)
    control.reset()
    with closing(make_world(world, count, seed, faults)) as robots:
        for step in periods(robots, steps, PERIOD, alter):
            robots.step(control.step(robots.states, *asked))
            alarms.note(step >= run_up, ~control.up)  # after a hand-back, it has yet to stand up
            if film:
                film.note(URDF, robots.robots, control, joints=JOINTS)
            _tally_all(tallies, robots.robots, control.memories, *asked, step >= run_up)
    speeds, yaw_rates = (tallies[name] / ((steps - run_up) * PERIOD) for name in ("distance", "turn"))
    causes = alarms.causes()
    scores = WalkScores(
        speed_mps=float(speeds.mean()),
        slowest_mps=float(speeds.min()),
        fastest_mps=float(speeds.max()),
        fallback_share=alarms.fallback_share(),
        yaw_rate_radps=float(yaw_rates.mean()),
        yaw_rate_std_radps=float(yaw_rates.std()),
        return_mean=float(tallies["returns"].mean()),
        failure_rate=float(robots.robots["crashed"].mean()),
        alarm_rate=sum(causes.values()) / count,
        stop_rate=float(alarms.stopped.mean()),
        alarm_causes=causes,
    )
    errors = np.hypot(speeds - asked[0], _LEVER * (yaw_rates - asked[1]))
    return scores, Outcomes(robots.robots["crashed"], errors, tallies["returns"])


@kernel
def _tally_all(
    tallies: np.ndarray, robots: np.ndarray, memories: np.ndarray, speed: float, yaw_rate: float, scored: bool
) -> None:
    for index in range(len(robots)):
        tally, robot = tallies[index], robots[index]
        x, y, yaw = robot.position[0], robot.position[1], euler_angles(quaternion(robot.attitude))[2]
        # Against what was asked for, and not the ramp: a fallback that stands has not done it.
        earned = reward(robot, memories[index], tally, speed, yaw_rate)
        if scored and not robot.crashed:
            tally.returns += earned
            tally.distance += (x - tally.x) * np.cos(yaw) + (y - tally.y) * np.sin(yaw)
            tally.turn += (yaw - tally.yaw + np.pi) % (2 * np.pi) - np.pi
        tally.x, tally.y, tally.yaw = x, y, yaw
