"""The driver against the emulated firmware, on a clock that the tests drive."""

import math
from collections import deque

import numpy as np
import pytest
from transforms3d.euler import euler2quat

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.checks import board_findings
from entropy_ctrl.drivers.opencat.emulator.biboard import BiBoard
from entropy_ctrl.drivers.opencat.emulator.machine import Setup
from entropy_ctrl.drivers.opencat.emulator.nyboard import NyBoard
from entropy_ctrl.drivers.opencat.session import FROZEN_IMU, STALE_IMU, Session
from entropy_sim.opencat.constants import HIGHEST, LOWEST, REST, STAND
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, IMU_PERIOD, LARGEST_STEP, PERIOD, TARGETS

BOARDS = pytest.mark.parametrize("kind", [BiBoard, NyBoard])
TICK = 0.002


class HeldBody:
    def __init__(self):
        self.attitude, self.servos, self.history = (0, 0, 0), None, []
        self.frozen, self._tremor = False, 0

    def write(self, angles):
        self.servos = angles
        self.history.append(angles)
        if not self.frozen:
            self._tremor = 0 if angles is None else (self._tremor + 1) % 7

    def advance(self, seconds):
        pass

    def imu(self):
        """The servos shake it by the last digit that each board prints."""
        roll, pitch, yaw = self.attitude
        return *map(math.radians, (roll + 1e-5 * self._tremor, pitch, yaw)), (0.01 * self._tremor, 0.0, 9.81)


class Bench:
    def __init__(self, kind=BiBoard, signs=(1, 1), attitude=(0, 0, 0), **setup):
        self.body = HeldBody()
        self.body.attitude = attitude
        self.board = kind(self.body, Setup(**{"muted": True, "boot_scale": 0.05} | setup))
        self.now, self.session, self.written = 0.0, Session(0.0, *signs), []
        self.hearing = lambda data: data
        self.cuts = lambda data: [data]
        self._pieces = deque()

    def run(self, seconds, until=lambda: False):
        end, uart = self.now + seconds, self.board.uart
        while not until():
            if data := self.session.advance(self.hearing(uart.host_reads(self.now)), self.now):
                self.written.append(data)
                for count, piece in enumerate(self.cuts(data)):
                    self._pieces.append((self.now + 0.015 * count, piece))
            while self._pieces and self._pieces[0][0] <= self.now:
                uart.host_writes(self._pieces.popleft()[1], self.now)
            if self.now >= end:
                break
            self.now = min(self.now + TICK, uart.next_output, self.board.now + uart.latency / 2, end)
            self.board.run_until(self.now)
        return self

    def open(self):
        self.run(40, lambda: self.session.greeting or self.session.over)
        return self

    def step(self, command, periods=1):
        for _ in range(periods):
            self.session.command(None if command is None else np.array(command))
            self.run(PERIOD)
        return self

    def stand(self):
        return self.open().step(None, 5).step(STAND, 20)

    def shake(self, periods):
        """Every frame is of the largest step."""
        for count in range(periods):
            self.step(np.add(STAND, LARGEST_STEP * (count % 2)))

    def close(self):
        self.session.close()
        self.run(10, lambda: self.session.over)
        assert self.session.over
        return self.run(0.1)

    def frames(self):
        return np.radians([list(map(int, data[1:].split()[1::2])) for data in self.written if data[:1] == b"i"])

    def findings(self):
        return {row.check: row for row in board_findings(self.session.greeting, self.session.status, 5)}


@BOARDS
def test_opening_and_closing_move_nothing(kind):
    bench = Bench(kind)
    bench.run(5, lambda: bench.written)
    assert bench.written == [b"?\n"] and bench.body.servos is None and not bench.board.tasks  # only after its boot
    writes = len(bench.body.history)
    bench.open().run(6)
    assert bench.session.refusal() is None and bench.board.balance == (kind is NyBoard)
    assert np.degrees(bench.session.sensed()[TARGETS:][:2]) == pytest.approx(bench.board.angles[8:13:4])
    assert all(row.passed is not False for row in bench.findings().values())
    bench.close()
    assert len(bench.body.history) == writes and not bench.board.stored and not bench.board.balance


@BOARDS
def test_a_board_that_a_dead_driver_left_standing_is_found_and_let_go(kind):
    bench = Bench(kind).stand()
    bench.session = Session(bench.now)
    assert bench.open().session.sensed()[TARGETS:] == pytest.approx(STAND) == bench.body.servos
    assert bench.step(None, 5).body.servos is None and bench.session.refusal() is None


@pytest.mark.parametrize(
    ("bench", "words", "silent"),
    [
        (lambda: Bench(new=True), "the board is new", True),
        (lambda: Bench(attitude=(100, 0, 0)), "calibration pose", True),
        (lambda: Bench(NyBoard, attitude=(0, 35, 0)), "calibration pose", True),
        (lambda: Bench(boot_scale=5), "not finished starting", True),
        (lambda: Bench(model="Nybble Q"), "'Nybble Q', which a plain Bittle's policies do not fit", False),
        (lambda: Bench(NyBoard, model="Nybble"), "do not fit", False),
        (lambda: Bench(model="Bittle X+Arm"), "do not fit", False),
        (lambda: Bench(version="B02_240907"), "update it to 250915", False),
        (lambda: Bench(imu=""), "no IMU records", False),
        (lambda: Bench(NyBoard, imu=""), "no IMU records", False),
        (lambda: Bench(latency=0.04), "too slow: a round trip takes 44.", False),
        (lambda: Bench(NyBoard, latency=0.04), "too slow", False),
    ],
)
def test_a_board_that_cannot_be_driven_is_refused(bench, words, silent):
    bench = bench().open().step(STAND, 3).close()
    assert words in bench.session.failure and not bench.board.stored and not bench.board.framed
    assert silent == (not bench.written)


@pytest.mark.parametrize(
    ("heard", "words", "written"),
    [(b"", "no OpenCat answers", [b"?\n"] * 2), (b"$GPGGA,123519\r\n", "not as an OpenCat", [])],
)
def test_another_device_is_refused(heard, words, written):
    session = Session(0.0)
    assert [data for now in range(300) if (data := session.advance(heard, now / 10))] == written
    assert words in session.failure


@BOARDS
def test_every_frame_keeps_to_the_limits_and_the_joints_arrive_in_order(kind):
    bench, rng = Bench(kind).stand(), np.random.default_rng(0)
    before = len(bench.frames())
    for _ in range(8):
        bench.step(rng.choice([-1e9, -3.0, 0.5, 3.0], 8), 12)
    pose = np.radians([10, -20, 20, -10, 30, 5, 40, 15])
    frames = bench.step(pose, 25).frames()[before - 1 :]
    assert np.abs(np.diff(frames, axis=0)).max() <= LARGEST_STEP + 1e-9
    assert (frames >= np.add(LOWEST, -1e-9)).all() and (frames <= np.add(HIGHEST, 1e-9)).all()
    assert bench.board.angles[8:] == [10, 20, 30, 40, -20, -10, 5, 15]
    assert bench.body.servos == pytest.approx(pose) == bench.session.sensed()[TARGETS:]


@pytest.mark.parametrize(("kind", "muted", "most"), [(BiBoard, True, 0), (BiBoard, False, 0.1), (NyBoard, False, 0.15)])
def test_the_largest_steps_are_kept_up_with_as_the_round_trip_foretells(kind, muted, most):
    bench = Bench(kind, muted=muted).stand()
    before = bench.session.missed
    for count in range(300):
        bench.step(HIGHEST if count // 10 % 2 else LOWEST)
        assert bench.session.trouble() is None
    dropped = (bench.session.missed - before) / 300
    assert dropped <= most and bench.findings()["link rate"].passed is (None if most else True)
    assert dropped <= max(0, 1.02 - PERIOD / bench.session.greeting.frame_time)


def test_a_link_that_slows_builds_no_backlog_and_is_reported():
    bench = Bench().stand()
    bench.board.uart.latency = 0.04
    bench.shake(50)
    assert bench.session.trouble() == "the link has become too slow"
    assert all(len(payload.split()) == 16 for token, payload in bench.board.commands if token == "i")
    assert bench.step(np.add(STAND, math.radians(3))).run(0.16).body.servos == pytest.approx(
        np.add(STAND, math.radians(3))
    )


@pytest.mark.parametrize(("kind", "chip", "yaw"), [(BiBoard, "ICM", 90), (BiBoard, "MCU", 90), (NyBoard, "MCU", 0)])
@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1)])
def test_the_attitude_is_that_of_rep_103_even_when_lines_come_a_byte_at_a_time(kind, chip, yaw, signs):
    bench = Bench(kind, signs, (20, -10, 90), imu=chip)

    def bytewise(data):
        for byte in data[:-1]:
            bench.session._exchange.hear(bytes([byte]), bench.now)
        return data[-1:]

    bench.hearing = bytewise
    ages = [bench.open().step(None).session.sensed()[IMU_AGE] for _ in range(10)]
    expected = euler2quat(*np.radians([20 * signs[0], -10 * signs[1], yaw]))
    assert bench.session.sensed()[ATTITUDE : ATTITUDE + 4] == pytest.approx(expected)
    assert IMU_PERIOD / 2 < max(ages) < IMU_PERIOD + 0.01


@BOARDS
def test_every_command_is_harmless_when_cut_at_any_byte(kind):
    """With the angles that are the worst tokens, and the longest. A cut joint stays between zero and its angle."""
    board = protocol.BIBOARD if kind is BiBoard else protocol.NYBOARD
    fixed = [protocol.IDENTIFY, protocol.READ_TARGETS, protocol.PAUSE, board.stream, board.toggle_balance]
    poses = [[33, 75, 66, 88, 97, 99, 115, 126], [75, -55] * 4]
    used = Bench(kind).stand().close().written
    assert {data for data in used if data[:1] != b"i"} <= {it.data for it in [*fixed, protocol.READ_VOLTS]}
    bench = Bench(kind).open()
    firmware = bench.board

    def deliver(data):
        firmware.uart.host_writes(data, firmware.now)
        firmware.run_until(firmware.now + 0.03)

    for pose in poses:
        whole = protocol.frame(pose).data
        for data in [whole, protocol.READ_VOLTS.data, *(command.data for command in fixed)]:
            for cut in range(1, len(data)):
                deliver(whole)
                firmware.run_until(firmware.now + 0.8)
                bench.body.history.clear()
                deliver(data[:cut])
                assert data[cut:][:1].decode() not in firmware.STORING
                deliver(data[cut:])
                firmware.run_until(firmware.now + 0.8)
                reached = np.degrees([angles for angles in bench.body.history if angles] or [np.radians(pose)])
                assert (np.minimum(pose, 0) - 1e-9 <= reached).all() and (reached <= np.maximum(pose, 0) + 1e-9).all()
    assert not firmware.stored and firmware.commands


@BOARDS
def test_a_handshake_whose_commands_are_each_cut_once_ends_with_the_right_balance(kind):
    bench = Bench(kind)
    bench.cuts = lambda data: [data] if bench.written.count(data) > 1 else [data[:1], data[1:]]
    assert bench.open().run(1).session.refusal() is None
    assert bench.board.balance == (kind is NyBoard) and not bench.board.stored


@BOARDS
def test_a_cut_frame_is_reported_and_the_joints_come_back_step_by_step(kind):
    bench = Bench(kind).stand()
    bench.cuts = lambda data: [data[:4], data[4:]]
    bench.step(STAND).cuts = lambda data: [data]
    bench.step(STAND, 25)
    assert bench.session.trouble() == "a frame reached the board in pieces"
    assert bench.body.servos == pytest.approx(STAND) and not bench.board.stored


@BOARDS
@pytest.mark.parametrize("delay", [0.001, 0.02, 0.039])
def test_the_emergency_stop_waits_only_for_the_frame_in_flight(kind, delay):
    bench = Bench(kind).stand()
    bench.shake(1)
    bench.session.command(np.add(STAND, LARGEST_STEP))
    bench.run(delay).session.command(None)
    began, sent = bench.now, len(bench.written)
    bench.run(1, lambda: bench.body.servos is None)
    assert bench.written[sent:] == [b"p\n"]
    assert bench.now - began < (0.044 - delay if kind is BiBoard else 0.065)
    writes = len(bench.body.history)
    bench.step(None, 150).close()
    assert len(bench.body.history) == writes


@BOARDS
def test_it_goes_limp_even_if_no_reply_gets_back(kind):
    bench = Bench(kind).stand()
    bench.hearing = lambda data: b""
    bench.step(STAND, 14)
    assert bench.session.trouble() == "the board does not answer"
    assert bench.step(None, 2).body.servos is None
    writes = len(bench.body.history)
    bench.step(None, 75).close()
    assert set(bench.body.history[writes:]) <= {None}


@BOARDS
def test_closing_in_motion_lies_down_gently_and_goes_limp(kind):
    bench = Bench(kind).stand()
    before = len(bench.frames())
    frames = bench.close().frames()[before - 1 :]
    assert frames[-1] == pytest.approx(REST) and np.abs(np.diff(frames, axis=0)).max() < LARGEST_STEP
    assert bench.body.servos is None and not bench.board.balance


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_nothing_that_is_not_finite_is_sent(bad):
    bench = Bench().stand()
    before = len(bench.frames())
    bench.step([bad, *REST[1:]])
    assert len(bench.frames()) == before and bench.session.trouble() and bench.session.missed == 1
    assert bench.step(REST, 20).body.servos == pytest.approx(REST) and np.isfinite(bench.session.sensed()).all()


@BOARDS
def test_a_reboot_is_reported_and_moving_again_needs_a_rest_first(kind):
    bench = Bench(kind, boot_scale=0.3).stand()
    bench.board.restart()
    bench.step(STAND, 20)
    assert bench.session.trouble() == "the board is restarting"
    bench.step(STAND, 150)
    assert bench.session.trouble() == "the board has restarted" and bench.body.servos is None
    assert bench.step(None, 5).session.refusal() is None
    assert bench.step(STAND, 20).body.servos == pytest.approx(STAND)


def test_a_reboot_into_a_prompt_is_not_answered():
    bench = Bench().stand()
    bench.board.setup.new = True
    bench.board.restart()
    assert "the board is new" in bench.step(STAND, 50).close().session.trouble() and not bench.board.stored


@pytest.mark.parametrize(("kind", "volts"), [(BiBoard, 7.05), (BiBoard, 6.9), (BiBoard, 6.5), (NyBoard, 6.4)])
def test_a_low_battery_is_trouble_until_it_is_changed(kind, volts):
    bench = Bench(kind).stand()
    bench.board.setup.volts = volts
    assert "battery" in bench.step(STAND, 260).session.trouble() and bench.findings()["battery"].passed is False
    bench.step(None, 5).board.setup.volts = 8.2
    bench.session.reset()
    assert bench.step(None, 150).session.refusal() is None and bench.body.servos is None


def test_a_board_on_usb_alone_opens_but_is_not_armed():
    assert "battery" in Bench(volts=4.4, muted=False).open().session.refusal()


def test_a_board_that_cannot_measure_its_battery_is_driven():
    bench = Bench(volts=None).stand()
    assert bench.session.trouble() is None and bench.findings()["battery"].passed is None


@BOARDS
def test_an_imu_that_repeats_itself_is_trouble_only_while_the_legs_move(kind):
    bench = Bench(kind).stand()
    bench.shake(2 * FROZEN_IMU)
    assert bench.session.trouble() is None
    bench.body.frozen = True
    assert bench.step(STAND, 2 * FROZEN_IMU).session.trouble() is None
    bench.shake(2 * FROZEN_IMU)
    assert "the IMU is frozen" in bench.session.trouble()
    assert "the IMU is frozen" in bench.step(None, 10).session.refusal()
    bench.body.attitude = (1, 0, 0)
    assert bench.step(None, 10).session.refusal() is None


@BOARDS
def test_a_silent_imu_is_trouble(kind):
    bench = Bench(kind).stand()
    bench.board.setup.imu = ""
    assert bench.step(STAND, round(STALE_IMU / PERIOD) + 1).session.trouble() == "the IMU has stopped reporting"


@BOARDS
def test_a_fall_is_a_crash_and_the_firmware_does_not_right_it(kind):
    bench = Bench(kind).stand()
    bench.body.attitude = (60, 0, 0)
    while not bench.session.fell and bench.now < 10:
        bench.step(STAND)
    assert bench.session.fell
    bench.step(None, 4).body.attitude = (175, 0, 0)
    assert bench.step(None, 50).session.refusal() and "k" not in dict(bench.board.commands)
    assert bench.body.servos is None
    bench.body.attitude = (0, 0, 0)
    bench.step(None, 10).session.reset()
    assert bench.step(None, 10).session.refusal() is None and not bench.step(STAND, 10).session.fell


def test_carrying_a_limp_robot_is_no_crash():
    bench = Bench().open()
    bench.body.attitude = (0, 70, 0)
    assert bench.step(None, 10).session.refusal() == "it is not upright"
    bench.body.attitude = (0, 0, 0)
    assert not bench.step(None, 10).step(STAND, 10).session.fell


@BOARDS
@pytest.mark.parametrize("task", [("k", b"up"), ("d", b"")])
def test_a_command_from_elsewhere_is_trouble_and_is_undone(kind, task):
    bench = Bench(kind).stand()
    bench.board.tasks.append(task)
    assert "something else" in bench.step(STAND, 40).session.trouble()
    assert bench.body.servos == pytest.approx(STAND) and bench.board.balance == (kind is NyBoard)
    bench.step(None, 5).board.tasks.append(task)
    assert bench.step(None, 30).body.servos is None and bench.session.refusal() is None
