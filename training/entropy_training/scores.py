"""What is reported of any robot's episodes."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from entropy_policies.monitor import Monitor
from entropy_sim.faults import Fault
from entropy_sim.worlds.world import COMMAND_HISTORY, World
from entropy_training.video import Film

TALLY = [(name, float) for name in ("returns", "squared_errors", "largest_error", "speeds")]

Alter = Callable[[np.ndarray, float], None]  # called before each step with the robots, and the time


@dataclass(frozen=True)
class Conditions:
    world: str
    reference: str  # empty for the robot's own
    absolute: bool
    speed_scale: float
    faults: tuple[Fault, ...]
    episodes: int
    seed: int
    monitor: bool
    film: Film | None = None  # of the policy's episodes


@dataclass(frozen=True)
class Scores:
    """Means over episodes."""

    rmse_m: float
    rmse_std_m: float
    max_error_m: float
    fallback_share: float  # of all scored steps, in which the policy had lost control
    speed_mps: float
    return_mean: float
    failure_rate: float
    alarm_rate: float
    stop_rate: float  # of episodes that the monitor ended
    alarm_causes: dict[str, int]


class Outcomes(NamedTuple):
    """One of each for every episode."""

    failed: np.ndarray
    errors: np.ndarray
    returns: np.ndarray


def periods(world: World, steps: int, period: float, alter: Alter | None) -> Iterator[int]:
    """Stand the robots at the start, and count the steps of their episode."""
    if alter:
        world.robots["slot_mask"] = COMMAND_HISTORY - 1  # room for any delay
    world.reset()
    for step in range(steps):
        if alter:
            alter(world.robots, step * period)
        yield step


class AlarmTally:
    """Which robots have had an alarm, the cause of the first, and how long the fallback was in control."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self.stopped = monitor, monitor.stopping
        self._alarmed, self._causes = np.zeros(len(monitor.watches), bool), np.zeros(len(monitor.watches), int)
        self._scored_steps = self._fallback_steps = 0

    def note(self, scored: np.ndarray | bool, overridden: np.ndarray | bool = False) -> None:
        """Call it after each control step. `overridden` robots also count as under the fallback."""
        scored = np.broadcast_to(scored, self._alarmed.shape)
        self._scored_steps += int(np.count_nonzero(scored))
        self._fallback_steps += int(np.count_nonzero(scored & (self._monitor.fallback | overridden)))
        np.copyto(self._causes, self._monitor.watches["cause"], where=~self._alarmed)
        self._alarmed |= self._monitor.alarms > 0

    def causes(self) -> dict[str, int]:
        return dict(Counter(self._monitor.names[cause] for cause in self._causes[self._alarmed]))

    def fallback_share(self) -> float:
        return self._fallback_steps / max(1, self._scored_steps)


def summarise(
    tallies: np.ndarray, scored_steps: np.ndarray | int, failed: np.ndarray, alarms: AlarmTally
) -> tuple[Scores, Outcomes]:
    """`tallies` have the fields of TALLY."""
    rmse, causes = np.sqrt(tallies["squared_errors"] / scored_steps), alarms.causes()
    scores = Scores(
        rmse_m=float(rmse.mean()),
        rmse_std_m=float(rmse.std()),
        max_error_m=float(tallies["largest_error"].max()),
        fallback_share=alarms.fallback_share(),
        speed_mps=float((tallies["speeds"] / scored_steps).mean()),
        return_mean=float(tallies["returns"].mean()),
        failure_rate=float(failed.mean()),
        alarm_rate=sum(causes.values()) / len(tallies),
        stop_rate=float(alarms.stopped.mean()),
        alarm_causes=causes,
    )
    return scores, Outcomes(failed, rmse, tallies["returns"])
