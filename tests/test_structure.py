"""Rules of the source's layout that import-linter cannot state."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = [
    path
    for package in ("sim", "policies", "training", "ros2_ws/src/entropy_ctrl/entropy_ctrl")
    for path in (ROOT / package).rglob("*.py")
]
ROBOT = re.compile(r"quadrotor|vehicle|opencat|crazyflie|bittle|f1tenth|entropy_sim\.(references|tracks)", re.I)
# `references` is the quadrotor's, and `tracks` and the driver `base` are the car's.
ROBOTS_FOLDERS = {"quadrotor", "vehicle", "opencat", "crazyflie", "references", "tracks", "base"}
PAPERS_FOLDERS = {"study", "reproduction", "theory"}
# Where a built-in robot's spec, task and driver are registered, and where the drivers' parameters are joined.
REGISTRIES = {"entropy_policies/registry.py", "entropy_sim/catalogue.py", "drivers/__init__.py", "drivers/options.py"}


def words_of(tree):
    """Every name, import and string of a module, but its docstrings."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and id(node) in docstrings):
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_no_shared_module_names_a_robot():
    shared = [
        path
        for path in SOURCES
        if (ROBOTS_FOLDERS | PAPERS_FOLDERS).isdisjoint(path.relative_to(ROOT).parts)
        and "/".join(path.parts[-2:]) not in REGISTRIES
    ]
    named = {
        str(path.relative_to(ROOT)): words
        for path in shared
        if (words := sorted(filter(ROBOT.search, words_of(ast.parse(path.read_text())))))
    }
    assert len(shared) > 100 and not named, named
