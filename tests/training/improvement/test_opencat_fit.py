import pytest

import entropy_ctrl as ec
from entropy_policies.opencat.spec import OPENCAT
from entropy_sim.opencat.state import IMU_AGE, TARGETS
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement.findings import describe
from entropy_training.opencat.replay import Replay
from entropy_training.robot_config import read_robot_config


@pytest.mark.slow
def test_finds_the_weak_hip_that_tipped_an_opencat(bag):
    """The fit samples, and finds it in about four bags of five. So one of three must name that hip alone, on time."""

    def finds(seed):
        data = read_dataset(bag("opencat", "servo=0.01@4", seconds=7.0, seed=seed), OPENCAT)
        found = describe(data, identify(data), None)
        weak = list(found.changed) == [hip] and found.changed[hip] < 0.2
        return weak and found.onset_s == pytest.approx(4, abs=1) and found.explains_well and found.unseen

    hip = "servo_left_front_hip"
    assert any(map(finds, (104, 102, 101)))


def test_a_robot_that_stands_still_is_scored_once(bag):
    data = read_dataset(bag("opencat", seconds=4.0), OPENCAT)
    still = data.states.copy()
    still[:, :IMU_AGE], still[:, TARGETS:] = still[0, :IMU_AGE], still[0, TARGETS:]
    walking, standing = (len(list(Replay(each, 1, 0).run())) for each in (data, data._replace(states=still)))
    assert walking > 10 and standing == 1


def test_identify_fits_a_config_to_a_walk(bag, tmp_path):
    found = ec.identify("opencat", bag("opencat", seconds=8.0), out=tmp_path / "robot.yaml")
    assert found.validation.attitude_error_deg < found.validation.stock_attitude_error_deg
    assert found.validation.error_m is None and "mass" in found.undetermined
    assert read_robot_config(found.config, "opencat").items() >= found.parameters.items()
