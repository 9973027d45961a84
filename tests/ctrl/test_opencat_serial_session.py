"""The driver against the emulated firmware, on a clock that the tests drive."""

import math
from collections import deque

import numpy as np
import pytest
from transforms3d.euler import euler2quat

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.checks import board_findings
from entropy_ctrl.drivers.opencat.emulator.biboard import STORING, BiBoard, Task
from entropy_ctrl.drivers.opencat.emulator.machine import Setup
from entropy_ctrl.drivers.opencat.session import FROZEN_IMU, LONGEST_STALL, STALE_IMU, Session
from entropy_sim.opencat.constants import HIGHEST, LOWEST, REST, STAND
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, IMU_PERIOD, LARGEST_STEP, PERIOD, TARGETS

FIRMWARES = pytest.mark.parametrize("version", ["B10_260717", "B10_251121"])  # robots ship with the second
TICK = 0.002


class HeldBody:
    def __init__(self):
        self.attitude, self.servos, self.history = (0, 0, 0), None, []
        self.frozen, self._tremor, self._time = False, 0, 0.0
        self.inverted = 0  # how many of the IMU's four samples have a negative z acceleration
        self.felt_pitch = None  # by default, its true one

    def write(self, angles):
        self.servos = angles
        self.history.append(angles)
        if not self.frozen:
            self._tremor = 0 if angles is None else (self._tremor + 1) % 31

    def advance(self, seconds):
        self._time += seconds

    def imu(self):
        """The servos shake it by the last digit that the board prints."""
        pitch = math.radians(self.attitude[1] if self.felt_pitch is None else self.felt_pitch)
        up = -1.0 if round(self._time / 0.006) % 4 < self.inverted else 9.81 * math.cos(pitch)
        return *map(math.radians, self.attitude), (0.01 * self._tremor - 9.81 * math.sin(pitch), 0.0, up)


class NyBoard(BiBoard):
    """Only as far as it is refused: what it prints as it starts, and its name."""

    def boot(self):
        self.setup.model, self.setup.version = self.setup.model.removesuffix(" X"), "N_250224"
        self._printed_at = self._checked_at = self._last_volts = -math.inf
        yield 0.2
        self.print("k", "\n* Start *", self.setup.model, self.setup.version, "IMU", "Servo:25.00", "Skill", "Ready!")
        self.tasks.append(Task("c" if max(map(abs, self.read_imu()[1:3])) > 30 else "d"))


class Bench:
    def __init__(self, kind=BiBoard, signs=(1, 1, 1), attitude=(0, 0, 0), **setup):
        self.body = HeldBody()
        self.body.attitude = attitude
        self.board = kind(self.body, Setup(**{"muted": True, "boot_scale": 0.05} | setup))
        self.now, self.session, self.written = 0.0, Session(0.0, signs), []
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
        self.run(40, lambda: self.session.info or self.session.over)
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
        self.run(2 * LONGEST_STALL, lambda: self.session.over)
        assert self.session.over
        return self.run(0.1)

    def frames(self):
        return np.radians([list(map(int, data[1:].split()[1::2])) for data in self.written if data[:1] == b"i"])

    def findings(self):
        return {row.check: row for row in board_findings(self.session.info, self.session.status, 5)}


@FIRMWARES
def test_opening_and_closing_move_nothing(version):
    bench = Bench(version=version)
    bench.run(5, lambda: bench.written)
    assert bench.written == [b"?\n"] and bench.body.servos is None and not bench.board.tasks  # only after its boot
    writes = len(bench.body.history)
    bench.open().run(6)
    assert bench.session.refusal() is None and not bench.board.balance
    assert np.degrees(bench.session.sensed()[TARGETS:][:2]) == pytest.approx(bench.board.angles[8:13:4])
    assert all(row.passed is not False for row in bench.findings().values())
    bench.close()
    assert len(bench.body.history) == writes and not bench.board.stored and not bench.board.balance
    assert not bench.board.streaming and bench.board.obeys_voice


@FIRMWARES
def test_a_board_that_a_dead_driver_left_standing_is_found_and_let_go(version):
    bench = Bench(version=version).stand()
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
        (lambda: Bench(model="Nybble Q"), "'Nybble Q', which a plain Bittle's policies do not fit", True),
        (lambda: Bench(NyBoard, model="Nybble"), "do not fit", True),
        (lambda: Bench(model="Bittle X+Arm"), "do not fit", True),
        (lambda: Bench(version="B02_240907"), "update it to 250915", True),
        (lambda: Bench(imu=""), "no IMU records", False),
        (lambda: Bench(NyBoard), "a NyBoard, which cannot read its IMU while", True),
        (lambda: Bench(latency=0.04), "too slow: a round trip takes 4", False),
        (lambda: Bench(version="B10_251121", latency=0.04), "too slow: a round trip takes 4", False),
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


@FIRMWARES
def test_every_frame_keeps_to_the_limits_and_the_joints_arrive_in_order(version):
    bench, rng = Bench(version=version).stand(), np.random.default_rng(0)
    before = len(bench.frames())
    for _ in range(8):
        bench.step(rng.choice([-1e9, -3.0, 0.5, 3.0], 8), 12)
    pose = np.radians([10, -20, 20, -10, 30, 5, 40, 15])
    frames = bench.step(pose, 25).frames()[before - 1 :]
    assert np.abs(np.diff(frames, axis=0)).max() <= LARGEST_STEP + 1e-9
    assert (frames >= np.add(LOWEST, -1e-9)).all() and (frames <= np.add(HIGHEST, 1e-9)).all()
    assert bench.board.angles[8:] == [10, 20, 30, 40, -20, -10, 5, 15]
    assert bench.body.servos == pytest.approx(pose) == bench.session.sensed()[TARGETS:]


@FIRMWARES
@pytest.mark.parametrize(("muted", "latency", "most"), [(True, 0.001, 0), (True, 0.003, 0.07), (False, 0.001, 0.12)])
def test_the_largest_steps_are_kept_up_with_as_the_round_trip_foretells(version, muted, latency, most):
    bench = Bench(version=version, muted=muted, latency=latency).stand()
    before = bench.session.missed
    for count in range(300):
        bench.step(HIGHEST if count // 10 % 2 else LOWEST)
        assert bench.session.trouble() is None
    dropped = (bench.session.missed - before) / 300
    assert dropped <= most and bench.findings()["link rate"].passed is (None if most else True)
    slack = 0.02 if version == "B10_260717" else 0.04  # the older firmware's records were off for the timing
    assert dropped <= bench.session.info.dropped_share + slack
    assert ("mute the buzzer" in bench.findings()["link rate"].fix) is not muted


@FIRMWARES
def test_the_link_is_timed_with_the_imu_off_even_if_a_dead_driver_left_it_on(version):
    bench = Bench(version=version).stand()
    first, bench.session = bench.session.info, Session(bench.now)
    assert first.frame_time < PERIOD and bench.board.streaming
    assert bench.open().session.info.frame_time == pytest.approx(first.frame_time, abs=0.001)


def test_a_link_that_slows_builds_no_backlog_and_is_reported():
    bench = Bench().stand()
    bench.board.uart.latency = 0.04
    bench.shake(50)
    assert bench.session.trouble() == "the link has become too slow"
    assert all(len(payload.split()) == 16 for token, payload in bench.board.commands if token == "i")
    assert bench.step(np.add(STAND, math.radians(3))).run(0.16).body.servos == pytest.approx(
        np.add(STAND, math.radians(3))
    )


@pytest.mark.parametrize(("version", "chip"), [("B10_260717", "ICM"), ("B02_260717", "MCU"), ("B01_260717", "MCU")])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_the_attitude_is_that_of_rep_103_even_when_lines_come_a_byte_at_a_time(version, chip, signs):
    bench = Bench(signs=signs, attitude=(20, -10, 90), version=version, imu=chip)

    def bytewise(data):
        for byte in data[:-1]:
            bench.session._exchange.hear(bytes([byte]), bench.now)
        return data[-1:]

    bench.hearing = bytewise
    ages = [bench.open().step(None).session.sensed()[IMU_AGE] for _ in range(10)]
    expected = euler2quat(*np.radians([20 * signs[0], -10 * signs[1], 90 * signs[2]]))
    assert bench.session.sensed()[ATTITUDE : ATTITUDE + 4] == pytest.approx(expected)
    assert IMU_PERIOD / 2 < max(ages) < IMU_PERIOD + 0.01


def test_every_command_is_harmless_when_cut_at_any_byte():
    """With the angles that are the worst tokens, and the longest. A cut joint stays between zero and its angle."""
    fixed = [protocol.IDENTIFY, protocol.READ_TARGETS, protocol.PAUSE, protocol.TOGGLE_BALANCE]
    fixed += [protocol.START_IMU, protocol.STOP_IMU]
    exceptions = [protocol.READ_MODULES, protocol.VOICE_OFF, protocol.VOICE_ON]
    poses = [[33, 75, 66, 88, 97, 99, 115, 126], [75, -55] * 4]
    used = Bench().stand().close().written
    assert {data for data in used if data[:1] != b"i"} <= {it.data for it in [*fixed, protocol.READ_VOLTS, *exceptions]}
    bench = Bench().open()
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
                assert data[cut:][:1].decode() not in STORING
                deliver(data[cut:])
                firmware.run_until(firmware.now + 0.8)
                reached = np.degrees([angles for angles in bench.body.history if angles] or [np.radians(pose)])
                assert (np.minimum(pose, 0) - 1e-9 <= reached).all() and (reached <= np.maximum(pose, 0) + 1e-9).all()
    assert not firmware.stored and firmware.commands


@FIRMWARES
def test_a_handshake_whose_commands_are_each_cut_once_ends_with_the_reflexes_off(version):
    bench = Bench(version=version)
    bench.cuts = lambda data: [data] if bench.written.count(data) > 1 or data[:1] == b"X" else [data[:1], data[1:]]
    assert bench.open().run(1).session.refusal() is None
    assert not bench.board.balance and not bench.board.stored


@pytest.mark.parametrize(
    ("version", "modules", "obeyed"),
    [
        ("B10_251121", "AB", False),
        ("B10_260717", "SAB", False),
        ("B10_260717", "B", False),
        ("B10_251121", "SAB", True),
        ("B10_260717", "ABU", True),
    ],
)
def test_voice_is_off_for_the_run_unless_that_would_change_a_stored_setting(version, modules, obeyed):
    bench = Bench(version=version, modules=modules).stand()
    bench.board.say("kup")
    assert bool(bench.step(STAND, 20).session.trouble()) is obeyed
    assert bench.findings()["voice"].passed is (None if obeyed else True)
    assert bench.close().board.obeys_voice and not bench.board.stored


def test_a_board_that_is_not_reset_by_opening_is_refused_by_its_answer():
    bench = Bench(NyBoard).open()
    bench.session = Session(bench.now + 1)
    bench.board.run_until(bench.now + 1), bench.board.uart.host_reads(bench.now + 1)
    assert "a NyBoard" in bench.open().session.failure and bench.written == [b"?\n"]


def test_a_voice_command_as_the_driver_starts_is_waited_out():
    bench = Bench().open().close()
    bench.session = Session(bench.now)
    bench.run(2.99).board.tasks.append(Task("k", b"up", hold=2.5))
    assert bench.open().step(None, 10).session.refusal() is None and bench.body.servos is None


def interrupted(version, what, delay):
    """In motion, `delay` seconds after a voice command or a touch."""
    bench = Bench(version=version).stand()
    bench.board.obeys_voice = True  # as after "play sound"
    bench.shake(3)
    (bench.board.say if what.startswith("k") else bench.board.touch)(what)
    bench.shake(int(delay / PERIOD))
    return bench.run(delay % PERIOD)


@pytest.mark.parametrize("what", ["kup", "kwkF", "Front Left", "Center", "Back"])
@pytest.mark.parametrize("delay", [0.0, 0.1, 0.37, 0.7, 1.4, 2.47])
def test_the_emergency_stop_outlasts_a_voice_command_or_a_touch(what, delay):
    bench = interrupted("B10_260717", what, delay)
    assert bench.step(None).run(4 - delay).body.servos is None and not bench.session.may_be_powered
    writes = len(bench.body.history)
    assert len(bench.step(None, 25).body.history) == writes and bench.session.refusal() is None


@FIRMWARES
@pytest.mark.parametrize("what", ["kup", "Center"])
@pytest.mark.parametrize("delay", [0.03, 0.7])
def test_closing_outlasts_a_voice_command_or_a_touch(version, what, delay):
    bench = interrupted(version, what, delay).close().run(3)
    assert bench.body.servos is None and not bench.session.may_be_powered


def test_the_late_ack_of_a_voltage_is_not_taken_for_that_of_a_pause():
    bench = Bench().stand()
    bench.run(2, lambda: bench.written[-1] == protocol.READ_VOLTS.data)
    bench.board.now += 0.15  # it is busy, so the pause fuses with the question
    assert bench.step(None, 25).body.servos is None


@FIRMWARES
def test_a_cut_frame_is_reported_and_the_joints_come_back_step_by_step(version):
    bench = Bench(version=version).stand()
    bench.cuts = lambda data: [data[:4], data[4:]]
    bench.step(STAND).cuts = lambda data: [data]
    bench.step(STAND, 25)
    assert bench.session.trouble() == "a frame reached the board in pieces"
    assert bench.body.servos == pytest.approx(STAND) and not bench.board.stored


@FIRMWARES
@pytest.mark.parametrize("delay", [0.001, 0.02, 0.039])
def test_the_emergency_stop_waits_only_for_the_frame_in_flight(version, delay):
    bench = Bench(version=version).stand()
    bench.shake(1)
    bench.session.command(np.add(STAND, LARGEST_STEP))
    bench.run(delay).session.command(None)
    began, sent = bench.now, len(bench.written)
    bench.run(1, lambda: bench.body.servos is None)
    assert bench.written[sent:] == [b"p\n"]
    assert bench.now - began < (0.046 if version == "B10_260717" else 0.052) - delay
    writes = len(bench.body.history)
    bench.step(None, 150).close()
    assert len(bench.body.history) == writes


@FIRMWARES
def test_it_goes_limp_even_if_no_reply_gets_back(version):
    bench = Bench(version=version).stand()
    bench.hearing = lambda data: b""
    bench.step(STAND, 14)
    assert bench.session.trouble() == "the board does not answer"
    assert bench.step(None, 2).body.servos is None
    writes = len(bench.body.history)
    bench.step(None, 75).close()
    assert set(bench.body.history[writes:]) <= {None} and bench.session.may_be_powered


@FIRMWARES
def test_closing_in_motion_lies_down_gently_and_goes_limp(version):
    bench = Bench(version=version).stand()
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


@FIRMWARES
def test_a_reboot_is_reported_and_moving_again_needs_a_rest_first(version):
    bench = Bench(version=version, boot_scale=0.3).stand()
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


@pytest.mark.parametrize("volts", [7.05, 6.9, 6.5])
def test_a_low_battery_is_trouble_until_it_is_changed(volts):
    bench = Bench().stand()
    bench.board.setup.volts = volts
    assert "battery" in bench.step(STAND, 260).session.trouble() and bench.findings()["battery"].passed is False
    bench.step(None, 5).board.setup.volts = 8.2
    bench.session.reset()
    assert bench.step(None, 150).session.refusal() is None and bench.body.servos is None


def test_a_battery_that_sags_walks_on_until_just_before_the_firmware_would_drop_it():
    bench = Bench(volts=7.52).stand()
    for _ in range(20):
        bench.shake(24)
        assert bench.session.trouble() is None
    assert bench.session.status.volts < 7.2 and bench.step(None, 2).session.refusal() is None
    bench.step(STAND, 5)
    while not bench.session.trouble() and bench.board.setup.volts > 7:
        bench.board.setup.volts -= 0.003
        bench.shake(24)
    assert "battery" in bench.session.trouble() and not bench.board.starved


def test_a_battery_that_a_walk_would_pull_too_low_is_not_armed():
    bench = Bench(volts=7.3).open()
    assert "would sag" in bench.session.refusal() and bench.findings()["battery"].passed is False


@pytest.mark.parametrize(("drift", "passed"), [(0.3, True), (31, False), (-31, False)])
def test_a_yaw_that_drifts_fails_doctor_and_is_not_armed(drift, passed):
    bench = Bench(yaw_drift=drift, attitude=(0, 0, 140)).open()
    for _ in range(60):
        assert bench.findings()["yaw drift"].passed is passed is (bench.session.refusal() is None)
        assert math.degrees(bench.step(None).session.status.drift) == pytest.approx(drift, rel=0.05, abs=0.3)


def test_turning_it_once_by_hand_or_in_a_walk_is_no_drift():
    bench = Bench().open()
    bench.body.attitude = (0, 0, 90)
    assert not any(bench.step(None).session.refusal() for _ in range(60))
    bench.board.setup.yaw_drift = 30
    bench.step(STAND, 75).board.setup.yaw_drift = 0
    assert not any(bench.step(None).session.refusal() for _ in range(60))


@FIRMWARES
@pytest.mark.parametrize(
    ("inverted", "periods", "felt_pitch"), [(1, 3, None), (1, 3, 46), (1, 8, None), (2, 3, None), (3, 8, None)]
)
def test_a_folded_pitch_reaches_neither_the_state_nor_the_fall_detector(version, inverted, periods, felt_pitch):
    """For one record, even if the accelerometer agrees by chance, or for two."""
    bench = Bench(version=version, attitude=(0, 2, 0)).stand()
    bench.run(1, lambda records=bench.session.status.records: bench.session.status.records > records).run(0.1)
    bench.body.inverted, bench.body.felt_pitch, withheld = inverted, felt_pitch, False
    for count in range(20):
        if count == periods:
            bench.body.inverted, bench.body.felt_pitch = 0, None
        sensed = bench.step(STAND).session.sensed()
        assert sensed[ATTITUDE : ATTITUDE + 4] == pytest.approx(euler2quat(0, math.radians(2), 0))
        assert not bench.session.fell and not bench.session.trouble()
        withheld |= bench.session.status.steep_since is not None
    assert withheld


@FIRMWARES
@pytest.mark.parametrize(
    ("attitude", "felt_pitch", "records"), [((60, 0, 0), None, 1), ((0, 60, 0), None, 2), ((0, -60, 0), 0, 3)]
)
def test_a_true_fall_is_found_in_time(version, attitude, felt_pitch, records):
    bench = Bench(version=version).stand()
    bench.body.attitude, bench.body.felt_pitch = attitude, felt_pitch
    assert bench.step(STAND, round(records * IMU_PERIOD / PERIOD) + 1).session.fell


def test_a_board_on_usb_alone_opens_but_is_not_armed():
    assert "battery" in Bench(volts=4.4, muted=False).open().session.refusal()


def test_a_board_that_cannot_measure_its_battery_is_driven():
    bench = Bench(volts=None).stand()
    assert bench.session.trouble() is None and bench.findings()["battery"].passed is None


@FIRMWARES
def test_an_imu_that_repeats_itself_is_trouble_only_while_the_legs_move(version):
    bench = Bench(version=version).stand()
    bench.shake(2 * FROZEN_IMU)
    assert bench.session.trouble() is None
    bench.body.frozen = True
    assert bench.step(STAND, 2 * FROZEN_IMU).session.trouble() is None
    bench.shake(2 * FROZEN_IMU)
    assert "the IMU is frozen" in bench.session.trouble()
    assert "the IMU is frozen" in bench.step(None, 10).session.refusal()
    bench.body.attitude = (1, 0, 0)
    assert bench.step(None, 10).session.refusal() is None


@FIRMWARES
def test_a_silent_imu_is_trouble(version):
    bench = Bench(version=version).stand()
    bench.board.setup.imu = ""
    assert bench.step(STAND, round(STALE_IMU / PERIOD) + 1).session.trouble() == "the IMU has stopped reporting"


@FIRMWARES
def test_a_fall_is_a_crash_and_the_firmware_does_not_right_it(version):
    bench = Bench(version=version).stand()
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


@FIRMWARES
@pytest.mark.parametrize("task", [Task("k", b"up"), Task("d")])
def test_a_command_from_elsewhere_is_trouble_and_is_undone(version, task):
    bench = Bench(version=version).stand()
    bench.board.tasks.append(task)
    assert "something else" in bench.step(STAND, 40).session.trouble()
    assert bench.body.servos == pytest.approx(STAND) and not bench.board.balance
    bench.step(None, 5).board.tasks.append(task)
    assert bench.step(None, 30).body.servos is None and bench.session.refusal() is None
