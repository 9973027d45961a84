import numpy as np
import pytest

from entropy_sim.opencat.interface import SPEC
from entropy_training.improvement.evidence import read_evidence
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fit import fit_robot
from entropy_training.improvement.opencat.robot import WaryTask
from entropy_training.improvement.robots import ROBOTS


def test_finds_the_weak_hip_that_tipped_an_opencat(bag):
    robot = ROBOTS["opencat"]
    evidence = read_evidence(bag("opencat", "servo=0.01@4", seconds=7.0, seed=100), SPEC, robot)
    found = describe(robot, evidence, fit_robot("opencat", robot, evidence), None)
    assert found.changed["servo_left_front_hip"] < 0.2 and found.onset_s == pytest.approx(4, abs=1)
    assert any(name.endswith("_knee") and name.startswith("servo_") for name in found.unseen) and found.explains_well


def test_a_fall_costs_more_than_a_second_of_walking_earns():
    task = WaryTask(2, 0, (0.15, 0.0), {})
    task.reset()
    task.world.robots["attitude"][0] = (0.7, 0.7, 0, 0)
    step = task.step(np.zeros((2, 8)))
    assert step.terminated.tolist() == [True, False] and step.rewards[0] < -15 and step.rewards[1] > 0
