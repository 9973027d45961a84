import math
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from transforms3d.euler import euler2quat

from entropy_ctrl.drivers.crazyflie import radio
from entropy_ctrl.drivers.crazyflie.link import CrazyflieLink
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_sim.errors import InputError

HOVER = np.array([0.31, 0, 0, 0])


def open_link(port):
    parameters = DriverParameters(robot="quadrotor-rates", driver="crazyflie", port=port)
    return CrazyflieLink(Robot("quadrotor-rates"), parameters)


def sensed(bench, **motion):
    """What the link makes of this motion, which lasts for no time."""
    bench.body["noise"], bench.board.body._integrate = 0, lambda _: None
    for name, value in motion.items():
        bench.body[name] = value
    bench.run(2)
    return bench.link.state


def test_frames_signs_and_units_of_the_state(bench):
    bench.open(settle=False)
    attitude = euler2quat(*np.radians([20, -10, 90]))
    for sign in (1, -1):
        row = sensed(bench, position=(1, -2, 1.5), attitude=sign * attitude, rates=(0.1, 0.2, 0.3))
        assert row == pytest.approx([1, -2, 1.5, *attitude, 0, 0, 0, 0.1, 0.2, 0.3], abs=0.003)
    row = sensed(bench, attitude=euler2quat(0, 0, math.pi / 2), velocity=(1, 0, 0), rates=(0, -1, 0))
    assert row[7:] == pytest.approx([0, -1, 0, 0, -1, 0], abs=0.003)


def test_signs_and_units_of_the_command(bench):
    link = bench.open()
    while bench.body["position"][2] < 0.03:
        link.step(np.array([0.36, 0, 0, 0]))
        bench.pass_time()
    for step in range(90):
        link.step(np.array([0.36, 0.2, -0.3, 0.5]))
        bench.pass_time()
        if step == 0:
            assert bench.board.body.setpoint == pytest.approx((11.46, 17.19, 28.65, 49151, True), rel=1e-3)
    assert bench.body["rates"] == pytest.approx((0.2, -0.3, 0.5), abs=0.1)


def test_it_is_not_armed_until_all_is_well(bench):
    link, board = bench.open(settle=False), bench.board
    board.deck_sees = False
    bench.run(300)
    assert "not converged" in link.refusal()
    for _ in range(5):
        link.step(HOVER)
        bench.pass_time()
    assert "not converged" in link.trouble() and not bench.body["rotors"].any()
    board.deck_sees = True
    assert bench.until(lambda: not link.refusal()) > 190
    for owner, name, value, words in [
        (board, "charging", True, "unplug"),
        (board, "volts", 3.6, "3.60 V"),
        (board, "estimate_error", np.array([0, 0, 0.7]), "level floor"),
        (board.supervisor, "state", "locked", "off and on"),
        (bench.air, "delay", 6, "round trip of 60 ms"),
        (bench.air, "passes", lambda _: board.now % 20 == 0, "Hz"),
    ]:
        before = getattr(owner, name)
        setattr(owner, name, value)
        bench.until(lambda words=words: words in (link.refusal() or ""), 150)
        setattr(owner, name, before)
        bench.until(lambda: not link.refusal())


def test_a_frozen_stamp_and_a_backlog_are_stale_and_a_wrapping_stamp_is_not(bench):
    bench.board.now = 2**24 // 200 * 200 - 3000
    link = bench.open()
    while bench.board.now < 2**24 + 200:
        bench.step()
        assert not link.trouble()
    bench.air.delay = 20
    bench.run(50)
    assert link.trouble() == "its logs are stale"
    bench.air.delay, states = 0, []
    bench.air.passes = lambda packet: states.append(packet) or True
    bench.until(lambda: not link.trouble())
    frozen = next(packet for packet in reversed(states) if packet[:2] == b"\x52\x01")
    bench.air.passes = lambda packet: packet[:2] != frozen[:2]
    bench.each_step = lambda: bench.air.outbox.append(frozen)
    assert bench.until(link.trouble) <= 10


def test_a_radio_that_blocks_delays_no_step_and_builds_no_backlog(bench):
    link = bench.open()
    cable, blocked, free = link.radio.crazyflie.link, threading.Event(), threading.Event()
    send = cable.send_packet
    cable.send_packet = lambda packet: (blocked.set(), free.wait(30), send(packet))
    link.step(HOVER)
    assert blocked.wait(30)
    for _ in range(20):
        link.step(HOVER)
    link.step(None)
    bench.air.sent.clear()
    free.set()
    bench.pass_time()
    assert [packet[1] for packet in bench.air.sent if packet[0] == 0x7C] == [11, 0] and link.missed == 19


def test_poses_come_from_a_topic_and_only_with_new_stamps(bench, probe):
    bench.board.parameters["deck.bcLighthouse4"] = 0
    link, message = bench.open(settle=False), PoseStamped()
    link.connect(probe.node)
    publisher = probe.node.create_publisher(PoseStamped, "external_pose", 1)
    message.pose.position.y, message.pose.orientation.z, message.pose.orientation.w = 2.0, 0.6, 0.8
    bench.each_step = lambda: publisher.publish(message)
    probe.until(lambda: bench.board.pose, bench.step)
    assert bench.board.pose == pytest.approx((0, 2, 0, 0, 0, 0.6, 0.8)) and not link.trouble()
    bench.run(40)
    assert link.trouble() == "no new pose on external_pose"


def test_a_lost_link_is_reported(bench):
    link, lost = bench.open(), threading.Event()
    link.radio.crazyflie.connection_lost.add_callback(lambda *_: lost.set())
    bench.server.socket.close()
    link.step(HOVER)
    assert lost.wait(30) and link.trouble().startswith("the link is lost") and "Traceback" not in link.trouble()
    link.step(HOVER)


def test_doctor_finds_other_gains_and_commands_no_motion(bench, monkeypatch):
    monkeypatch.setattr("entropy_ctrl.drivers.crazyflie.link._CONVERGING_TIME", 0)
    bench.board.parameters |= {"pid_rate.roll_kp": 200, "deck.bcLighthouse4": 0, "deck.bcFlow2": 1}
    link = bench.open(settle=False)
    bench.run(250)
    found = {finding.check: finding for finding in link.findings()}
    assert [check for check, finding in found.items() if finding.passed is False] == ["board"]
    assert found["board"].detail == "pid_rate.roll_kp is 200, not 250" and found["sensor signs"].passed is None
    assert {packet for packet in bench.air.sent if packet[0] >> 4 in (3, 7, 8, 9)} == {b"\x7c\x00"}
    with pytest.raises(InputError, match="busy"):
        open_link(bench.server.uri)


@pytest.mark.slow
def test_old_firmware_is_refused(bench):
    bench.board.protocol = 9
    with pytest.raises(InputError, match="too old"):
        bench.open()
    assert not bench.body["rotors"].any()


def test_a_wrong_uri_and_a_silent_board_are_refused(monkeypatch):
    monkeypatch.setattr(radio, "_FIRST_ANSWER", 0.1)
    with pytest.raises(InputError, match="malformed URI"):
        open_link("/dev/crazyflie")
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"no Crazyflie answers \(timed out\)"):
            open_link(f"udp://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.slow
def test_the_stand_in_runs_by_itself():
    command = [sys.executable, "-m", "entropy_ctrl.drivers.crazyflie.standin", "--volts=3.9"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = open_link(process.stdout.readline().strip())
            link.close()
        finally:
            process.terminate()
    assert link.volts == pytest.approx(3.9) and process.returncode == 0
