"""The list of benchmarks. Each is a function of a `Run`, and its other parameters are its command line."""

import argparse
import ast
import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

_FUNCTIONS = {
    "performance.demo": "demo",
    "performance.training": "training",
    "performance.latency": "latency",
    "performance.commands": "commands",
    "performance.functions": "functions",
    "performance.topics": "topics",
    "performance.stopping": "stopping",
    "performance.changes": "jumps periods",
    "performance.soak": "soak",
    "performance.sweep": "sweep",
    "performance.logs": "logs",
    "tracking.envelope": "envelope learners rotorpy gains",
    "tracking.f1tenth": "f1tenth_track f1tenth_race",
    "tracking.racing": "racing",
    "tracking.raptor": "raptor",
    "tracking.opencat": "opencat stock_trot",
    "tracking.robot_configs": "robot_configs airframes",
    "identify": "identify_real identify_hidden identify_policy identify_time",
    "monitor": "monitor monitor_cost monitor_real",
    "improve": "repair repair_rotorpy",
    "models": "models",
    "walker": "walker",
    "learning.adaent": "adaent",
    "learning.misleading": "misleading",
    "learning.reproduction": "reproduction",
    "learning.mebac": "mebac_cartpole mebac_gradient",
    "learning.few_episodes": "few_episodes few_episodes_tuning",
    "learning.efp": "efp_pusht efp_robots efp_estimator efp_latency",
    "learning.paper_tables": "efp_reproduction mebac_reproduction",
    "learning.devices": "devices",
    "learning.task_file": "task_file",
    "peers.ppo": "ppo_search ppo_race",
    "peers.ppo_envelope": "envelope_search envelope_race",
    "peers.sac": "sac_search sac_race",
    "tune_geometric": "tune_geometric",
    "tune_pursuit": "tune_pursuit",
    "tune_trot": "tune_trot",
}
MODULES = {name.replace("_", "-"): module for module, names in _FUNCTIONS.items() for name in names.split()}


def load(name: str) -> Callable[..., None]:
    return getattr(import_module(f"benchmarks.{MODULES[name]}"), name.replace("-", "_"))


def summary(name: str) -> str:
    """The first line of its docstring. It is read from the source, since an import may need an absent package."""
    tree = ast.parse(Path(__file__).parent.joinpath(*MODULES[name].split(".")).with_suffix(".py").read_bytes())
    (function,) = (it for it in tree.body if isinstance(it, ast.FunctionDef) and it.name == name.replace("-", "_"))
    return str(ast.get_docstring(function)).splitlines()[0]


def parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(load(name)).parameters.values())[1:]


def parser_of(name: str) -> argparse.ArgumentParser:
    """Keyword-only parameters become options, and the others positional arguments."""
    parser = argparse.ArgumentParser(
        f"python -m benchmarks {name}",
        description=inspect.getdoc(load(name)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for each in parameters(name):
        settings: dict[str, Any] = _settings(each.annotation) | {
            "default": each.default,
            "help": "default: %(default)s",
        }
        if each.kind is each.KEYWORD_ONLY:
            parser.add_argument(f"--{each.name.replace('_', '-')}", **settings)
        else:
            parser.add_argument(each.name, nargs="?", **settings)
    return parser


def _settings(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:  # with None
        return _settings(arguments[0])
    if origin is Sequence:
        return _settings(arguments[0]) | {"nargs": "+"}
    if origin is Literal:
        return {"choices": arguments}
    return {"action": "store_true"} if kind is bool else {"type": kind}
