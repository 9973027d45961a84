"""What we send to a board, and how long it takes over it.

The firmware has no length field or checksum. A pause in a command ends it, and the next byte is taken for a token. So
every byte that we send must be harmless as a token, wherever it stands. That rules out the binary frames, in which an
angle of 33, 99 or 115 is the token that resets, recalibrates or saves, and a cut sends a joint to 126°. It also rules
out `gb`, whose `b` is stored. In a text frame, all but the first byte are tokens that no board knows.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from entropy_sim.errors import InputError
from entropy_sim.opencat.constants import LEGS
from entropy_sim.opencat.state import LARGEST_STEP, PERIOD

BAUD = 115200
_BYTE_TIME = 10 / BAUD
_TOKEN_WAIT = 0.001  # the firmware's, after a command's first byte
SLOWEST_FRAME = 1.25 * PERIOD  # beyond this, more than a fifth of the commands would be dropped

# Hips are 8 to 11 and knees 12 to 15. The firmware's signs and zeros are ours.
INDICES = tuple(first + leg for leg in range(len(LEGS)) for first in (8, 12))


class Command(NamedTuple):
    data: bytes
    acks: tuple[str, ...]  # whole lines, one of which ends its reply


IDENTIFY = Command(b"?\n", ("?",))  # it also ends a built-in skill, and a pause
READ_TARGETS = Command(b"j\n", ("j",))
PAUSE = Command(b"p\n", ("P", "k"))  # a toggle: limp at once, or back to the last skill
READ_VOLTS = Command(b"P~", ("P",))
_BIBOARD_BALANCE, _NYBOARD_BALANCE = Command(b"g\n", ("G", "g")), Command(b"G~", ("G", "g"))
_BIBOARD_STREAM, _NYBOARD_STREAM = Command(b"gP\n", ("g",)), Command(b"V~", ("V", "v"))

_ALLOWED = re.compile(rb"[?jpg]\n|gP\n|[PGV]~|i(-?\d{1,3} ){15}-?\d{1,3}\n")


def allowed(data: bytes) -> bytes:
    if not _ALLOWED.fullmatch(data):
        raise ValueError(f"{data!r} is not on the allow-list")
    return data


def frame(degrees: Sequence[int]) -> Command:
    """Move the eight joints together. `degrees` is in the order of JOINTS."""
    pairs = " ".join(f"{index} {angle:d}" for index, angle in zip(INDICES, degrees, strict=True))
    return Command(f"i{pairs}\n".encode(), ("i",))


class Board(NamedTuple):
    name: str
    oldest: int  # firmware, as YYMMDD, whose IMU records we can read
    toggle_balance: Command  # its ack is G if the firmware's own reflexes are now on
    stream: Command  # its first ack means that IMU records now flow
    imu_needs_balance: bool
    largest_step: int  # degrees in one frame
    ramp_step: int  # degrees in one pass of the firmware's ramp
    pass_time: float
    least_frame_time: float

    def frame_time(self, round_trip: float, reply: Sequence[str]) -> float:
        """Of the longest frame, from the time that IDENTIFY takes to give `reply`."""
        overhead = round_trip - _TOKEN_WAIT - _BYTE_TIME * (1 + sum(len(line) + 2 for line in reply))
        on_the_wire = _BYTE_TIME * (len(frame([75, -55] * len(LEGS)).data) + len("i\r\n"))
        passes = 1 + math.floor(self.largest_step / self.ramp_step + 0.5)
        return max(overhead + on_the_wire + passes * self.pass_time, self.least_frame_time)


_STEP = math.floor(math.degrees(LARGEST_STEP) + 1e-6)
BIBOARD = Board("BiBoard", 250915, _BIBOARD_BALANCE, _BIBOARD_STREAM, False, _STEP, 2, 0.008, 0.0)
# A sixth degree would cost it a third pass. Emptying its IMU's queue adds two fifths to the 32 ms of a frame.
NYBOARD = Board("NyBoard", 230525, _NYBOARD_BALANCE, _NYBOARD_STREAM, True, min(_STEP, 5), 4, 0.013, 0.045)


class Identity(NamedTuple):
    board: Board
    model: str
    version: str


def identify(reply: Sequence[str]) -> Identity | None:
    """From the reply to IDENTIFY. A robot that we cannot drive is refused."""
    for model, version in pairwise(reply):
        if match := re.fullmatch(r"(N|B\d*)_(\d{6})", version):
            board = NYBOARD if match[1] == "N" else BIBOARD
            if model.replace(" ", "") not in ("Bittle", "BittleX"):
                raise InputError(f"the board is a {model!r}, which a plain Bittle's policies do not fit")
            if int(match[2]) < board.oldest:
                raise InputError(f"the {board.name}'s firmware is {version}; update it to {board.oldest} or later")
            return Identity(board, model, version)
    return None


def stored_targets(reply: Sequence[str]) -> list[int] | None:
    """From the reply to READ_TARGETS, in the order of JOINTS."""
    for line in reply:
        if re.fullmatch(r"(-?\d{1,3},\t?){16}", line):
            return [int(line.split(",")[index]) for index in INDICES]
    return None
