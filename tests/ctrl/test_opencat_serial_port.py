"""The driver on real pseudo-terminals, in real time."""

import math
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import serial

from entropy_ctrl.drivers.opencat import handshake
from entropy_ctrl.drivers.opencat.checks import port_findings, yaw_sign_finding
from entropy_ctrl.drivers.opencat.emulated import EmulatedLink
from entropy_ctrl.drivers.opencat.link import SerialLink
from entropy_ctrl.drivers.opencat.replies import Angles
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_sim.errors import InputError
from entropy_sim.opencat.constants import REST, STAND
from entropy_sim.opencat.state import PERIOD, TARGETS
from entropy_sim.state import POSITION

HEIGHT = POSITION + 2


def serial_link(port):
    return SerialLink(None, DriverParameters(robot="opencat", driver="serial", port=str(port)))


def emulated_link(**parameters):
    return EmulatedLink(Robot("opencat"), DriverParameters(robot="opencat", driver="emulator", **parameters))


def step_until(link, command, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, link.refusal()
        link.step(None if command is None else np.array(command))
        time.sleep(PERIOD)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine is not a slow link."""
    monkeypatch.setattr(handshake, "SLOWEST_FRAME", 1.0)


@pytest.fixture
def bare_port():
    master, slave = os.openpty()
    port = os.ttyname(slave)
    os.close(slave)
    yield master, port
    os.close(master)


@pytest.mark.slow
def test_the_emulated_robot_stands_falls_is_reset_and_loses_its_cable():
    with closing(emulated_link(fault="push=3@2")) as link:
        lying = link.truth[HEIGHT]
        assert link.volts == 7.9 and link._port.dtr == link._port.rts
        step_until(link, STAND, lambda: link.truth[HEIGHT] > lying + 0.025)
        step_until(link, STAND, link.crash)
        link.step(None)
        link.reset()
        assert link.refusal() and not link.crash()
        step_until(link, None, lambda: not link.refusal())
        assert link.truth[HEIGHT] == pytest.approx(lying, abs=0.01)
        link._process.kill()
        step_until(link, STAND, lambda: "link is lost" in (link.trouble() or ""))
        assert np.isfinite(link.state).all()


@pytest.mark.slow
def test_the_emulator_runs_by_itself_and_the_driver_leaves_it_lying():
    line = [sys.executable, "-m", "entropy_ctrl.drivers.opencat.emulator", "--firmware=B10_251121", "--quick-boot"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as emulator:
        try:
            port = emulator.stdout.readline().strip()
            assert [row.passed for row in port_findings(port)] == [True] * 3
            with closing(serial_link(port)) as link:
                findings = {row.check: row for row in link.findings()}
                assert findings["board"].detail == "Bittle X on a BiBoard, firmware B10_251121"
                assert findings["IMU"].passed and findings["yaw sign"].passed is None
                step_until(link, STAND, lambda: np.allclose(link.state[TARGETS:], STAND))
            assert link._session.sensed()[TARGETS:] == pytest.approx(REST) and not link._session.may_be_powered
        finally:
            emulator.send_signal(signal.SIGINT)
    assert emulator.returncode == 0


@pytest.mark.slow
def test_the_emulator_ends_with_a_driver_that_is_killed():
    code = (
        "from entropy_ctrl.drivers.opencat.emulated import *; from entropy_ctrl.drivers.opencat import handshake;"
        "handshake.SLOWEST_FRAME = 1;"
        "link = EmulatedLink(Robot('opencat'), DriverParameters(robot='opencat', driver='emulator'));"
        "print(link._process.pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        ended = os.pidfd_open(int(driver.stdout.readline()))
        driver.kill()
    assert select.select([ended], [], [], 60)[0]
    os.close(ended)


def test_a_fault_that_it_cannot_have_is_refused():
    with pytest.raises(InputError, match="no such fault"):
        emulated_link(fault="wind=3")


def test_a_wrong_port_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for port in (tmp_path / "missing", tmp_path / "file", tmp_path):
        with pytest.raises(InputError, match=f"{port} is not a serial port"):
            serial_link(port)


def test_a_missing_port_names_the_usb_ports_that_there_are(tmp_path, monkeypatch):
    ports = [Mock(device="/dev/ttyS0", vid=None), Mock(device="/dev/ttyACM0", vid=0x1A86)]
    monkeypatch.setattr("entropy_ctrl.drivers.opencat.checks.comports", lambda: ports)
    assert next(port_findings(str(tmp_path / "ttyUSB0"))).fix == "try /dev/ttyACM0"


@pytest.mark.parametrize(("degrees", "passed"), [(90, True), (-90, False)])
def test_doctor_asks_for_a_turn_and_judges_its_sign(degrees, passed, monkeypatch, capsys):
    link = Mock(_session=Mock(status=Mock(angles=Angles(0, 0, 3.0))))
    turned = Angles(0, 0, math.remainder(3.0 + math.radians(degrees), math.tau))
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(link._session.status, "angles", turned))
    assert yaw_sign_finding(SerialLink._ask_for_a_turn(link)).passed is passed
    assert "to its left" in capsys.readouterr().err


def test_a_silent_port_is_asked_its_name_and_no_more(bare_port, monkeypatch):
    master, port = bare_port
    monkeypatch.setattr(handshake, "QUIET", 0.05)
    monkeypatch.setattr(handshake, "_TIMEOUT", 0.05)
    with pytest.raises(InputError, match=f"{port}: no OpenCat answers"):
        serial_link(port)
    assert os.read(master, 100) == b"?\n?\n" and all(row.passed for row in port_findings(port))


def test_a_busy_port_is_refused_by_its_holder_and_its_lock(bare_port, tmp_path, monkeypatch):
    (alias := tmp_path / "by-id").symlink_to(bare_port[1])
    with serial.Serial(bare_port[1], exclusive=True):
        with pytest.raises(InputError, match=rf"in use by .* \(process {os.getpid()}\)"):
            serial_link(alias)
        monkeypatch.setattr("entropy_ctrl.drivers.opencat.checks._holders", lambda device: [])  # another user's
        with pytest.raises(InputError, match="is busy"):
            serial_link(alias)


def test_a_port_without_permission_names_the_fix(bare_port, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK)
    with pytest.raises(InputError, match=r"may not read and write .* dialout"):
        serial_link(bare_port[1])
