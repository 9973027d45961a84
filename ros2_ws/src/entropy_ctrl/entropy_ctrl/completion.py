"""Shell completion. The shell runs the command at each Tab, so only the names that are asked for are imported."""

import argparse
from pkgutil import resolve_name

import argcomplete
from argcomplete.completers import BaseCompleter, FilesCompleter

from entropy_policies.shipped import shipped_policies

# The names that an argument takes, by its `dest`.
_TABLES = {
    "task": "entropy_sim.catalogue:TASKS",
    "tasks": "entropy_sim.catalogue:TASKS",
    "algo": "entropy_training.algorithms:ALGORITHMS",
    "robot": "entropy_policies.registry:ROBOTS",
    "driver": "entropy_ctrl.drivers:DRIVERS",
    "request": "entropy_ctrl.client:REQUESTS",
}
_POLICIES = ("policy", "old", "new")


def complete(parser: argparse.ArgumentParser) -> None:
    """Print the completions that the shell asked for, and exit."""
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_Values())


class _Values(BaseCompleter):
    def __call__(
        self,
        *,
        prefix: str,
        action: argparse.Action,
        parser: argparse.ArgumentParser,
        parsed_args: argparse.Namespace,
        **_: object,
    ) -> list[str]:
        if action.dest in _TABLES:
            return list(resolve_name(_TABLES[action.dest]))
        request = getattr(parsed_args, "request", None) if action.dest == "value" else None  # of `call`
        if action.dest == "faults" or request == "fault":
            return [f"{name}=" for name in resolve_name("entropy_sim.faults:KINDS")]
        if action.dest == "world":  # a robot's own list is too slow to import
            return ["pybullet", "batched", "rotorpy"]
        values = FilesCompleter()(prefix)
        if action.dest in _POLICIES or request == "policy" or parser.prog.endswith(" inspect"):
            values += shipped_policies()
        if "--policy" in action.option_strings:
            values.append(resolve_name("entropy_policies.registry:CLASSICAL"))
        return values
