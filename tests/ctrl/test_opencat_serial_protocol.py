import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.replies import LONGEST_LINE, Parser, Record
from entropy_ctrl.drivers.opencat.status import Status

SEEDED = settings(deadline=None, derandomize=True, max_examples=60)


def in_degrees(data):
    return [
        it if isinstance(it, str) else [round(math.degrees(angle), 5) for angle in it.angles]
        for it in Parser().feed(data)
    ]


@pytest.mark.parametrize(
    ("data", "replies"),
    [
        (b"ICM:  0.12-10.35  9.98  181.5   -0.3    2.0\t\r\n", [[-2.0, -0.3, -178.5]]),
        (b"MCU:-10.12-10.35100.00-1791.8   10.0  -20.0\r\ni\r\n", [[20.0, 10.0, 8.2], "i"]),
        (b"ICM:  0.00  0.00 10.0012345.6    1.0    2.0\ti\r\n", [[-2.0, 1.0, 105.6], "i"]),  # as over Bluetooth
        (b"ICM:  0.00  0.00-10.00    0.0  170.0  175.0\t\r\n", [[-175.0, 10.0, 0.0]]),
        (b"ICM:  0.00  0.00 10.00    0.0  900.0    0.0\t\r\n", []),
        (b"nan\tinf\r\n\xff\xfe\r\n", ["nan\tinf", "\ufffd\ufffd"]),
    ],
)
def test_records_as_the_boards_print_them(data, replies):
    assert in_degrees(data) == replies


def tenths(largest):
    return st.integers(-10 * largest, 10 * largest).map(lambda number: number / 10)


@SEEDED
@given(st.lists(tenths(160), min_size=3, max_size=3), tenths(20_000), tenths(90), tenths(180), st.binary(max_size=20))
def test_a_record_is_read_whatever_its_widths_and_whatever_came_before(acceleration, yaw, pitch, roll, junk):
    record = "ICM:" + "".join(f"{value:6.2f}" for value in acceleration) + f"{yaw:7.1f}{pitch:7.1f}{roll:7.1f}\t\r\n"
    assert in_degrees(junk + record.encode())[-1] == pytest.approx([-roll, pitch, math.remainder(yaw, 360)])


PIECES = [
    b"\r\n",
    b"\t",
    b"i",
    b"ICM:",
    b"  0.12-10.35  9.98",
    b"  181.5",
    b"    nan",
    b"1.00000",
    b"Low power:",
    b"6V",
]
PIECES += [b"ICM:  0.12-10.35  9.98  181.5   -0.3    2.0", b"-1.23456\t0.50000\r\n", b"Voltage: 7.85 V"]
STREAMS = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=20).map(b"".join)


@SEEDED
@given(STREAMS, st.integers(1, 10))
def test_any_bytes_in_any_pieces_give_the_same_finite_replies(data, size):
    parser, status = Parser(), Status()
    replies = [reply for start in range(0, len(data), size) for reply in parser.feed(data[start : start + size])]
    assert replies == Parser().feed(data)
    for now, reply in enumerate(replies):
        status.hear(reply, now)
        assert not isinstance(reply, Record) or max(map(abs, reply.angles)) <= math.pi


@SEEDED
@given(STREAMS, st.lists(st.integers(0, 400), max_size=12))
def test_cuts_at_any_places_change_nothing(data, cuts):
    parser, edges = Parser(), [0, *sorted(cuts), 10_000]
    assert [reply for start, end in pairwise(edges) for reply in parser.feed(data[start:end])] == Parser().feed(data)


@SEEDED
@given(st.lists(st.integers(-200, 200), min_size=8, max_size=8))
def test_a_frame_is_allowed_and_its_angles_come_back_from_the_boards_table(degrees):
    numbers = list(map(int, protocol.allowed(protocol.frame(degrees).data)[1:].split()))
    joints = dict(zip(numbers[::2], numbers[1::2], strict=True))
    table = "".join(f"{joints.get(joint, 0)},\t" for joint in range(16))
    assert protocol.stored_targets(Parser().feed(f"=\r\n{table}\r\nj\r\n".encode())) == degrees


def test_an_endless_line_takes_no_memory():
    parser = Parser()
    for _ in range(50):
        assert parser.feed(b"x" * 4096) == []
    assert parser.feed(b"\r\ni\r\n") == ["x" * LONGEST_LINE, "i"]


@pytest.mark.parametrize(
    "data", [b"c\n", b"s\n", b"!\n", b"gc\n", b"gb\n", b"d\n", b"kup\n", b"I\x08c~", b"X~", b"Xa~", b"?\ns\n"]
)
def test_the_allow_list_refuses(data):
    with pytest.raises(ValueError, match="allow-list"):
        protocol.allowed(data)
