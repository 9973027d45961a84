"""Listing the names that the commands accept."""

from entropy_policies.registry import ROBOTS
from entropy_policies.shipped import shipped_policies
from entropy_sim.catalogue import TASKS
from entropy_sim.faults import KINDS
from entropy_sim.plugins.table import installed
from entropy_sim.results import Result
from entropy_training.algorithms import ALGORITHMS


class Listing(Result):
    """The result of `tasks`."""

    tasks: list[str]
    robots: list[str]  # the tasks that `run` takes
    algos: list[str]
    faults: list[str]
    policies: list[str]  # the shipped ones
    plugins: dict[str, list[str]]  # what each installed package adds
    meanings: dict[str, str]  # a line on each built-in task and fault


def listing() -> Listing:
    """List the tasks, robots, learners, faults, shipped policies and plugins. No plugin is imported."""
    meanings = {name: entry.summary for name, entry in TASKS.own.items()}
    meanings |= {name: kind.meaning for name, kind in KINDS.items()}
    plugins: dict[str, list[str]] = {}
    for plugin in installed():
        plugins.setdefault(plugin.package, []).append(f"{plugin.kind} {plugin.name}")
    names = {"tasks": list(TASKS), "robots": list(ROBOTS), "algos": list(ALGORITHMS), "faults": list(KINDS)}
    return Listing(names, policies=shipped_policies(), plugins=plugins, meanings=meanings)
