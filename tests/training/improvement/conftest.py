import runpy
from functools import cache
from pathlib import Path

import pytest

_BAGS = runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "simulated_bags.py")
_record = cache(_BAGS["record"])


@pytest.fixture
def bag(tmp_path):
    """Writes the failure bag of a policy in PyBullet, by default the shipped one. `edit` changes its messages first."""

    def write(task, *faults, seconds=6.0, seed=7, meddle=None, edit=list, policy=None, **about):
        messages = edit(_record(policy or f"{task}-ppo", faults, seed, seconds, meddle))
        return _BAGS["write_bag"](tmp_path / f"bag-{len(list(tmp_path.glob('bag-*')))}", messages, **about)

    return write
