"""docs/tutorials/own-task.md, with shorter training and calibration."""

import json
from pathlib import Path

import numpy as np
import pytest

import entropy_ctrl as ec
from entropy_sim.custom.including import VARIABLE

ROOT = Path(__file__).parents[2]
FILES = ROOT / "examples/task/carrier.yaml", ROOT / "examples/task/carrier_terms.py"


def test_the_page_shows_the_files_and_they_are_short():
    page, texts = (ROOT / "docs/tutorials/own-task.md").read_text(), [file.read_text() for file in FILES]
    assert all(text in page for text in texts) and sum(text.count("\n") for text in texts) <= 25


@pytest.mark.slow
def test_the_variant_learns_its_reward_and_flies_over_ros_under_its_monitor(command, monkeypatch):
    trained = ec.train(FILES[0], steps=600_000, out="carrier", monitor=False)
    policy = ec.calibrate(trained.policy, rate=30, effort=0.1, best_effort=True).policy
    monkeypatch.delenv(VARIABLE)
    flight = command("run", FILES[0], "--policy", policy, "--lockstep", "--duration", 8, "--record", "bag", "--json")
    printed, logged = flight.communicate(timeout=600)
    summary = json.loads(printed or "{}")
    assert flight.returncode == 0 and not summary["failed"] and summary["fallback_share"] == 0, logged
    recording = ec.read_bag("bag")
    monitored = np.isfinite(recording.signals["regret"])
    assert monitored.sum() > 700 and np.ptp(recording.signals["regret"][monitored]) > 0
    above = (recording.states[:, 2] - recording.signals["reference_z"])[monitored][-300:]
    assert 0.012 < np.median(above) < 0.04  # the base task's policy is within 0.003 m
    ec.include(FILES[1])
    assert ec.replay(policy, ["bag"]).alarms == 0
