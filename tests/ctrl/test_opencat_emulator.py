"""The emulator against what the makers' source does. None of the driver takes part."""

import math
from unittest.mock import Mock

import pytest

from entropy_ctrl.drivers.opencat.emulator.biboard import BiBoard
from entropy_ctrl.drivers.opencat.emulator.machine import Setup
from entropy_ctrl.drivers.opencat.emulator.nyboard import NyBoard
from entropy_sim.opencat.constants import JOINTS

BOARDS = pytest.mark.parametrize("kind", [BiBoard, NyBoard])
STANDING = b"L" + bytes([0] * 8 + [30] * 8) + b"~"


def lying(roll=0.0, pitch=0.0, yaw=0.0):
    return lambda: (*map(math.radians, (roll, pitch, yaw)), (0.0, 0.0, 9.81))


def switched_on(kind, imu=None, **setup):
    return kind(Mock(imu=imu or lying(), advance=lambda seconds: None), Setup(latency=0.0, boot_scale=0.05, **setup))


def tell(board, data=b"", seconds=1.0):
    end = board.now + seconds
    board.uart.host_writes(data, board.now)
    board.run_until(end)
    return board.uart.host_reads(end).decode("latin-1")


def standing(kind, **setup):
    """With its balance off."""
    board = switched_on(kind, **setup)
    tell(board, seconds=2)
    tell(board, STANDING)
    tell(board, b"gb\n" if kind is BiBoard else b"G~")
    return board


def milliseconds_to_ack(board, data):
    began = board.now
    board.uart.host_writes(data, began)
    board.run_until(began + 0.5)
    return 1e3 * (board.uart.next_output - began)


@pytest.mark.parametrize(
    ("kind", "ending", "identity"),
    [
        (BiBoard, "g\r\nrest\r\nd\r\n", "Bittle X\r\nB10_260717"),
        (NyBoard, "Ready!\r\ng\r\nd\r\n", "Bittle\r\nN_250224"),
    ],
)
def test_it_boots_to_rest_and_the_next_command_turns_its_balance_on(kind, ending, identity):
    board = switched_on(kind)
    said = tell(board, seconds=2)
    assert "\n* Start *\r\n" in said and said.endswith(ending)
    assert board.body.write.call_args.args == (None,) and not board.balance
    assert tell(board, b"?\n") == f"G\r\n{identity}\r\n?\r\n" and board.balance


@pytest.mark.parametrize(
    ("kind", "step", "milliseconds"),
    [
        *((BiBoard, *row) for row in [(0, 11), (1, 19), (2, 19), (4, 27), (6, 35), (7, 43), (12, 59)]),
        *((NyBoard, *row) for row in [(1, 15), (2, 28), (5, 28), (6, 41), (10, 54)]),
    ],
)
def test_a_frame_blocks_for_its_ramp(kind, step, milliseconds):
    frame = b"I" + b"".join(bytes([joint, 30 + step]) for joint in range(8, 16)) + b"~"
    assert milliseconds_to_ack(standing(kind), frame) == pytest.approx(milliseconds, abs=0.5)


def test_a_text_frame_costs_its_bytes_and_a_beep_unless_muted():
    frame = b"i8 36" + b" " * 44 + b"\n"
    assert milliseconds_to_ack(standing(BiBoard, muted=True), frame) == pytest.approx(33 + 53 / 11.52, abs=0.1)
    assert milliseconds_to_ack(standing(BiBoard), frame) == pytest.approx(38 + 53 / 11.52, abs=0.1)


def test_the_ramp_is_a_cosine_in_whole_degrees_on_the_right_joint():
    board = standing(BiBoard)
    board.body.write.reset_mock()
    tell(board, b"i14 40\n")
    knee = JOINTS.index("right_back_knee")
    assert [round(math.degrees(call.args[0][knee])) for call in board.body.write.mock_calls] == [30, 30, 33, 36, 39, 40]


@BOARDS
def test_piled_up_frames_fuse_and_the_oldest_list_wins(kind):
    board = standing(kind)
    assert tell(board, b"".join(b"L" + bytes([0] * 8 + [angle] * 8) + b"~" for angle in (40, 50))) == "L\r\n"
    assert board.angles[8:] == [40] * 8
    assert tell(board, b"I\x08\x14~I\x08\x0a~") == "I\r\n" and board.angles[8] == 10


@BOARDS
@pytest.mark.parametrize("angle", [75, 97, 99, 115])
def test_a_cut_binary_frame_throws_its_joint_and_makes_a_token_of_an_angle(kind, angle):
    board = standing(kind)
    tell(board, b"I\x08\x1e\x0c")
    assert board.angles[12] == 126
    tell(board, bytes([angle]) + b"~")
    assert board.stored == [chr(angle)]


def test_a_cut_gb_is_stored():
    board = standing(BiBoard)
    assert tell(board, b"g") + tell(board, b"b\n") == "G\r\nMuted\r\nb\r\n" and board.stored == ["b"]


@BOARDS
def test_pause_is_a_toggle(kind):
    board = standing(kind)
    assert tell(board, b"p\n") == "P\r\n" and board.body.write.call_args.args == (None,)
    assert tell(board, b"p\n") == "k\r\n" and board.body.write.call_args.args != (None,)


@BOARDS
def test_an_overflow_makes_it_stand_up(kind):
    board = switched_on(kind)
    tell(board, seconds=2)
    assert "OVF" in tell(board, b"i" + b"8 " * 1300, 2) and abs(board.angles[12] - 30) <= 5


def test_a_busy_nyboard_keeps_64_bytes():
    board = standing(NyBoard)
    tell(board, b"i8 70\n", 0.02)
    tell(board, b"?" + b" " * 100)
    assert board.commands[-1] == ("?", b" " * 63)


@pytest.mark.parametrize(("chip", "tail"), [("ICM", "\t"), ("MCU", "")])
def test_a_biboard_reports_five_times_a_second(chip, tail):
    board = standing(BiBoard)
    board.body.imu, board.setup.imu = lying(20, -10, 90), chip
    records = [line for line in tell(board, b"gP\n", 1.9).split("\r\n") if len(line) > 1]
    assert records == [f"{chip}: -0.00 -0.00 10.00   90.0  -10.0  -20.0{tail}"] * 10


def test_a_nyboard_reports_only_with_its_balance_on():
    board = standing(NyBoard)
    board.body.imu = lying(20, -10)
    assert tell(board, b"V~") == "V\r\n"
    assert 90 < tell(board, b"G~").count("-10.00000\t-20.00000\r\n") <= 100


def test_a_nyboard_gives_no_record_between_moving_frames():
    board = standing(NyBoard)
    tell(board, b"V~"), tell(board, b"G~")
    said = ""
    for count in range(20):
        pairs = " ".join(f"{joint} {35 - 5 * (count % 2)}" for joint in range(8, 16))
        said += tell(board, f"i{pairs}\n".encode(), 0)
        while said.count("i\r\n") <= count:
            board.run_until(due := min(board.now, board.uart.next_output))
            said += board.uart.host_reads(due).decode()
    assert "\t" not in said.partition("i\r\n")[2] and "\t" in tell(board, seconds=0.05)


def test_older_firmware_fills_the_line_with_records_and_holds_up_its_replies():
    board = standing(BiBoard, version="B10_251121", muted=True)
    assert 235 < tell(board, b"gP\n").count("ICM:") < 255
    assert "?" not in tell(board, b"?\n", 0.01) and "?" in tell(board, seconds=0.02)


@pytest.mark.parametrize(("chip", "pitch"), [("ICM", "46.0"), ("MCU", "2.0")])
def test_one_sample_with_a_negative_z_acceleration_folds_the_icms_pitch(chip, pitch):
    board = standing(BiBoard, muted=True)
    board.setup.imu, body_time = chip, [board._body_time]
    board.body.imu = lambda: (0.0, math.radians(2), 0.0, (0.0, 0.0, 9.81 if round(body_time[0] / 0.006) % 4 else -1.0))
    board.body.advance = lambda seconds: body_time.append(body_time.pop() + seconds)
    tell(board)
    assert tell(board, b"gp\n").split()[5] == pitch


def test_a_v0_1_prints_its_yaw_reversed():
    board = standing(BiBoard, version="B01_260717")
    board.body.imu = lying(yaw=90)
    assert tell(board, b"gp\n").split()[4] == "-90.0"


def test_a_voice_command_holds_the_port_and_its_skill_outlasts_a_pause():
    board = standing(BiBoard)
    board.say("kup")
    assert tell(board, seconds=0.1).endswith("up\r\nk\r\n")
    assert tell(board, b"p\n", 2.3) == "" and tell(board, seconds=0.2) == "P\r\n"
    assert board.body.write.call_args.args != (None,)


@pytest.mark.parametrize(("modules", "request_", "left"), [("AB", "Ad", "AB"), ("ABC", "Ad", "AB"), ("AB", "", "")])
def test_turning_voice_off_turns_other_modules_off_for_good(modules, request_, left):
    board = standing(BiBoard, modules=modules)
    tell(board, f"X{request_}~".encode())
    board.say("kup")
    assert "k" not in tell(board).split() and set(board.setup.modules) == set(left)
    assert bool(board.stored) == (left != modules)


def test_the_battery_sags_while_the_legs_move():
    board = standing(BiBoard)
    tell(board, b"i8 36\n", 0.05)
    assert 7.45 <= float(tell(board, b"P~").split()[1]) <= 7.6 and "7.90 V" in tell(board, b"P~")


@BOARDS
def test_it_rights_itself_only_with_its_balance_on(kind):
    board = standing(kind)
    board.body.imu = lying(170)
    assert tell(board) == ""
    assert "k\r\n" in tell(board, b"g\n" if kind is BiBoard else b"G~", 3)


def test_a_biboard_with_no_battery_acks_but_drives_nothing():
    board = standing(BiBoard, muted=True)
    board.setup.volts = 4.5
    assert "Low power: 4.50V. The robot won't move." in tell(board, seconds=2)
    assert tell(board, STANDING) == "L\r\n" and board.body.write.call_args.args == (None,)


def test_any_byte_answers_a_new_board():
    board = switched_on(BiBoard, new=True)
    assert tell(board, seconds=5).endswith("(Y/n): \r\n")
    assert "Ready!" in tell(board, b"?") and board.stored
