import json
import os
import select

import pytest

from entropy_ctrl.cli import main
from entropy_ctrl.doctor import doctor


def failed(checkup):
    return {row["check"]: row["detail"] for row in checkup.findings if row["passed"] is False}


def test_a_sound_install_passes(capsys):
    assert main(["doctor"]) == 0 and capsys.readouterr().out.startswith("ok    install")


def test_a_missing_package_says_how_to_get_it(monkeypatch, capsys):
    monkeypatch.setattr("entropy_ctrl.doctor.find_spec", lambda name: name != "rclpy")
    assert main(["doctor"]) == 1 and "rclpy is missing\n      -> source ROS 2" in capsys.readouterr().out


def test_another_robots_policy_fails_before_any_link_is_opened():
    checkup = doctor("opencat", policy="quadrotor-ppo", driver="serial", port="/absent")
    assert list(failed(checkup)) == ["policy"] and "trained for 'quadrotor'" in failed(checkup)["policy"]


def test_a_missing_port_is_named(tmp_path):
    assert "absent" in str(failed(doctor("opencat", driver="serial", port=tmp_path / "absent")))


def test_it_warns_and_leaves_a_serial_port_alone_until_told(capsys, monkeypatch):
    monkeypatch.setattr("entropy_ctrl.scheduling.MAX_LATE_SHARE", 1.0)  # a busy machine is no fault of the port
    board, port = os.openpty()
    name = os.ttyname(port)
    os.close(port)
    assert main(["doctor", "opencat", "--driver", "serial", "--port", name, "--json"]) == 0
    printed, said = capsys.readouterr()
    assert (
        "Opening the port may reset the board" in said
        and json.loads(printed)["findings"][-1]["detail"] == "not checked"
    )
    assert select.select([board], [], [], 0)[0]
    with pytest.raises(OSError):  # hung up, with nothing written
        os.read(board, 1)
    os.close(board)


def test_it_names_the_constants_and_refuses_one_that_the_robot_lacks(probe):
    checkup = doctor("vehicle", policy="classical", constants="mass=5", namespace=probe.namespace)
    assert checkup.passed and "fits vehicle with mass=5," in checkup.as_text()
    assert "has no constant 'arm'" in failed(doctor("opencat", policy="classical", constants="arm=5"))["policy"]
