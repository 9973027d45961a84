"""The benchmarks take too long to run here, but a rename must not leave them behind."""

import ast
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
PEERS = {"gym_pybullet_drones", "jax", "rltools", "rsl_rl", "sbx", "stable_baselines3"}


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.py")), ids=lambda path: str(path.relative_to(FOLDER)))
def test_a_benchmark_imports(path, monkeypatch):
    # Our names come first, so that those inside a function, or beside an absent peer, are checked too.
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("entropy_"):
            exec(ast.unparse(node), {})
    monkeypatch.syspath_prepend(FOLDER)
    try:
        runpy.run_path(str(path))
    except ModuleNotFoundError as error:
        if error.name not in PEERS:
            raise
        pytest.skip(f"needs {error.name}")
