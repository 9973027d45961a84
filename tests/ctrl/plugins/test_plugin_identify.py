import runpy
from pathlib import Path

import pytest

import entropy_ctrl as ec
from entropy_training.robot_config import read_robot_config

_LOGS = runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "simulated_logs.py")


def test_a_plugin_s_own_parameters_are_identified(rover, tmp_path):
    build = {"lag": 0.16, "right_motor": 0.8}
    log, columns = _LOGS["write_log"](tmp_path / "log.csv", "rover", _LOGS["record"]("rover", build, 15))
    found = ec.identify("rover", log, columns=columns, out=tmp_path / "rover.yaml")
    assert {name: read_robot_config(found.config, "rover")[name] for name in build} == pytest.approx(build, rel=0.1)
    assert found.validation.error_m < found.validation.stock_error_m / 2
