"""The emulator against what the makers' source does. None of the driver takes part."""

import math
from unittest.mock import Mock

import pytest

from entropy_ctrl.drivers.opencat.emulator.biboard import BiBoard
from entropy_ctrl.drivers.opencat.emulator.machine import Setup
from entropy_sim.opencat.constants import JOINTS

STANDING = b"L" + bytes([0] * 8 + [30] * 8) + b"~"


def lying(roll=0.0, pitch=0.0, yaw=0.0):
    return lambda: (*map(math.radians, (roll, pitch, yaw)), (0.0, 0.0, 9.81))


def switched_on(imu=None, **setup):
    return BiBoard(Mock(imu=imu or lying(), advance=lambda seconds: None), Setup(latency=0.0, boot_scale=0.05, **setup))


def tell(board, data=b"", seconds=1.0):
    end = board.now + seconds
    board.uart.host_writes(data, board.now)
    board.run_until(end)
    return board.uart.host_reads(end).decode("latin-1")


def standing(**setup):
    """With its balance off."""
    board = switched_on(**setup)
    tell(board, seconds=2)
    tell(board, STANDING)
    tell(board, b"gb\n")
    return board


def milliseconds_to_ack(board, data):
    began = board.now
    board.uart.host_writes(data, began)
    board.run_until(began + 0.5)
    return 1e3 * (board.uart.next_output - began)


def test_it_boots_to_rest_and_the_next_command_turns_its_balance_on():
    board = switched_on()
    said = tell(board, seconds=2)
    assert "\n* Start *\r\n" in said and said.endswith("g\r\nrest\r\nd\r\n")
    assert board.body.write.call_args.args == (None,) and not board.balance
    assert tell(board, b"?\n") == "G\r\nBittle X\r\nB10_260717\r\n?\r\n" and board.balance


@pytest.mark.parametrize(("step", "milliseconds"), [(0, 11), (1, 19), (2, 19), (4, 27), (6, 35), (7, 43), (12, 59)])
def test_a_frame_blocks_for_its_ramp(step, milliseconds):
    frame = b"I" + b"".join(bytes([joint, 30 + step]) for joint in range(8, 16)) + b"~"
    assert milliseconds_to_ack(standing(), frame) == pytest.approx(milliseconds, abs=0.5)


def test_a_text_frame_costs_its_bytes_and_a_beep_unless_muted():
    frame = b"i8 36" + b" " * 44 + b"\n"
    assert milliseconds_to_ack(standing(muted=True), frame) == pytest.approx(33 + 53 / 11.52, abs=0.1)
    assert milliseconds_to_ack(standing(), frame) == pytest.approx(38 + 53 / 11.52, abs=0.1)


def test_the_ramp_is_a_cosine_in_whole_degrees_on_the_right_joint():
    board = standing()
    board.body.write.reset_mock()
    tell(board, b"i14 40\n")
    knee = JOINTS.index("right_back_knee")
    assert [round(math.degrees(call.args[0][knee])) for call in board.body.write.mock_calls] == [30, 30, 33, 36, 39, 40]


def test_piled_up_frames_fuse_and_the_oldest_list_wins():
    board = standing()
    assert tell(board, b"".join(b"L" + bytes([0] * 8 + [angle] * 8) + b"~" for angle in (40, 50))) == "L\r\n"
    assert board.angles[8:] == [40] * 8
    assert tell(board, b"I\x08\x14~I\x08\x0a~") == "I\r\n" and board.angles[8] == 10


@pytest.mark.parametrize("angle", [75, 97, 99, 115])
def test_a_cut_binary_frame_throws_its_joint_and_makes_a_token_of_an_angle(angle):
    board = standing()
    tell(board, b"I\x08\x1e\x0c")
    assert board.angles[12] == 126
    tell(board, bytes([angle]) + b"~")
    assert board.stored == [chr(angle)]


def test_a_cut_gb_is_stored():
    board = standing()
    assert tell(board, b"g") + tell(board, b"b\n") == "G\r\nMuted\r\nb\r\n" and board.stored == ["b"]


def test_pause_is_a_toggle():
    board = standing()
    assert tell(board, b"p\n") == "P\r\n" and board.body.write.call_args.args == (None,)
    assert tell(board, b"p\n") == "k\r\n" and board.body.write.call_args.args != (None,)


def test_an_overflow_makes_it_stand_up():
    board = switched_on()
    tell(board, seconds=2)
    assert "OVF" in tell(board, b"i" + b"8 " * 1300, 2) and abs(board.angles[12] - 30) <= 5


def test_a_busy_board_keeps_256_bytes():
    board = standing()
    tell(board, b"i8 70\n", 0.02)
    tell(board, b"?" + b"x" * 300)
    assert board.commands[-1] == ("?", b"x" * 255)


@pytest.mark.parametrize(("chip", "tail"), [("ICM", "\t"), ("MCU", "")])
def test_a_biboard_reports_five_times_a_second(chip, tail):
    board = standing()
    board.body.imu, board.setup.imu = lying(20, -10, 90), chip
    records = [line for line in tell(board, b"gP\n", 1.9).split("\r\n") if len(line) > 1]
    assert records == [f"{chip}: -0.00 -0.00 10.00   90.0  -10.0  -20.0{tail}"] * 10


def test_older_firmware_fills_the_line_with_records_and_holds_up_its_replies():
    board = standing(version="B10_251121", muted=True)
    assert 235 < tell(board, b"gP\n").count("ICM:") < 255
    assert "?" not in tell(board, b"?\n", 0.01) and "?" in tell(board, seconds=0.02)


@pytest.mark.parametrize(("chip", "pitch"), [("ICM", "46.0"), ("MCU", "2.0")])
def test_one_sample_with_a_negative_z_acceleration_folds_the_icms_pitch(chip, pitch):
    board = standing(muted=True)
    board.setup.imu, body_time = chip, [board._body_time]
    board.body.imu = lambda: (0.0, math.radians(2), 0.0, (0.0, 0.0, 9.81 if round(body_time[0] / 0.006) % 4 else -1.0))
    board.body.advance = lambda seconds: body_time.append(body_time.pop() + seconds)
    tell(board)
    assert tell(board, b"gp\n").split()[5] == pitch


def test_a_v0_1_prints_its_yaw_reversed():
    board = standing(version="B01_260717")
    board.body.imu = lying(yaw=90)
    assert tell(board, b"gp\n").split()[4] == "-90.0"


def test_a_voice_command_holds_the_port_and_its_skill_outlasts_a_pause():
    board = standing()
    board.say("kup")
    assert tell(board, seconds=0.1).endswith("up\r\nk\r\n")
    assert tell(board, b"p\n", 2.3) == "" and tell(board, seconds=0.2) == "P\r\n"
    assert board.body.write.call_args.args != (None,)


@pytest.mark.parametrize(("modules", "request_", "left"), [("AB", "Ad", "AB"), ("ABC", "Ad", "AB"), ("AB", "", "")])
def test_turning_voice_off_turns_other_modules_off_for_good(modules, request_, left):
    board = standing(modules=modules)
    tell(board, f"X{request_}~".encode())
    board.say("kup")
    assert "k" not in tell(board).split() and set(board.setup.modules) == set(left)
    assert bool(board.stored) == (left != modules)


def test_the_battery_sags_while_the_legs_move():
    board = standing()
    tell(board, b"i8 36\n", 0.05)
    assert 7.45 <= float(tell(board, b"P~").split()[1]) <= 7.6 and "7.90 V" in tell(board, b"P~")


def test_it_rights_itself_only_with_its_balance_on():
    board = standing()
    board.body.imu = lying(170)
    assert tell(board) == ""
    assert "k\r\n" in tell(board, b"g\n", 3)


def test_a_biboard_with_no_battery_acks_but_drives_nothing():
    board = standing(muted=True)
    board.setup.volts = 4.5
    assert "Low power: 4.50V. The robot won't move." in tell(board, seconds=2)
    assert tell(board, STANDING) == "L\r\n" and board.body.write.call_args.args == (None,)


def test_any_byte_answers_a_new_board():
    board = switched_on(new=True)
    assert tell(board, seconds=5).endswith("(Y/n): \r\n")
    assert "Ready!" in tell(board, b"?") and board.stored
