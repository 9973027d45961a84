"""Our tasks by name. A task's code is imported when it is first used."""

from pkgutil import resolve_name
from typing import NamedTuple

from entropy_sim.task import Task


class Entry(NamedTuple):
    summary: str
    target: str  # a Task, called with (count, seed, **options)


TASKS = {
    "quadrotor": Entry(
        "a Crazyflie 2 follows a reference, commanded per motor at 100 Hz", "entropy_sim.quadrotor.task:QuadrotorTask"
    ),
}


def make_task(name: str, count: int, seed: int, **options: object) -> Task:
    return resolve_name(TASKS[name].target)(count, seed, **options)
