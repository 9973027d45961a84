"""The commands that we send to a board, their timing, and the parsing of their replies.

The firmware has no length field or checksum. A pause in a command ends it, and the next byte is taken for a token. So
every byte that we send must be harmless as a token, wherever it stands. That rules out the binary frames, in which an
angle of 33, 99 or 115 is the token that resets, recalibrates or saves, and a cut sends a joint to 126°. It also rules
out `gb`, whose `b` is stored. In a text frame, all but the first byte are tokens that no board knows.

The `X` commands are the exception, since nothing else stops voice commands: cut after its first byte, one turns the
board's modules off, and that is stored. Each fits one USB packet, and is sent only over a link that has been timed.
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
SLOWEST_FRAME = 1.25 * PERIOD  # beyond this, more than a fifth of the commands would be dropped
STEP = math.floor(math.degrees(LARGEST_STEP) + 1e-6)  # degrees in one frame
_RAMP_STEP, _PASS_TIME = 2, 0.008  # degrees and seconds of one pass of the firmware's ramp
_OLDEST = 250915  # firmware, as YYMMDD, whose IMU records we can read

# Hips are 8 to 11 and knees 12 to 15. The firmware's signs and zeros are ours.
INDICES = tuple(first + leg for leg in range(len(LEGS)) for first in (8, 12))


class Command(NamedTuple):
    data: bytes
    acks: tuple[str, ...]  # whole lines, one of which ends its reply


IDENTIFY = Command(b"?\n", ("?",))  # it also ends a built-in skill, and a pause
READ_TARGETS = Command(b"j\n", ("j",))
PAUSE = Command(b"p\n", ("P", "k"))  # a toggle: limp at once, or back to the last skill
READ_VOLTS = Command(b"P~", ("P",))
TOGGLE_BALANCE = Command(b"g\n", ("G", "g"))  # its ack is G if the firmware's own reflexes are now on
START_IMU, STOP_IMU = Command(b"gP\n", ("g",)), Command(b"gp\n", ("g",))
READ_MODULES = Command(b"X?~", ("X",))
VOICE_OFF, VOICE_ON = Command(b"XAd~", ("X",)), Command(b"XAc~", ("X",))  # until the board restarts

_ALLOWED = re.compile(rb"([?jpg]|g[Pp])\n|(P|X\?|XA[cd])~|i(-?\d{1,3} ){15}-?\d{1,3}\n")


def allowed(data: bytes) -> bytes:
    if not _ALLOWED.fullmatch(data):
        raise ValueError(f"{data!r} is not on the allow-list")
    return data


def frame(degrees: Sequence[int]) -> Command:
    """Move the eight joints together. `degrees` is in the order of JOINTS."""
    pairs = " ".join(f"{index} {angle:d}" for index, angle in zip(INDICES, degrees, strict=True))
    return Command(f"i{pairs}\n".encode(), ("i",))


class Identity(NamedTuple):
    model: str
    version: str  # the board and the firmware's date: B01 and B02 are a BiBoard V0_1 and V0_2, and B10 a V1

    @property
    def yaw_sign(self) -> int:
        """A V0_1 prints its yaw clockwise."""
        return -1 if self.version.startswith("B01") else 1


def identify(reply: Sequence[str]) -> Identity | None:
    """Parse the reply to IDENTIFY. A robot that we cannot drive is refused."""
    for model, version in pairwise(reply):
        if match := re.fullmatch(r"(N|B\d*)_(\d{6})", version):
            if model.replace(" ", "") not in ("Bittle", "BittleX"):
                raise InputError(f"the board is a {model!r}, which a plain Bittle's policies do not fit")
            if match[1] == "N":
                raise InputError(
                    f"the board is a NyBoard, which cannot read its IMU while it takes {1 / PERIOD:.0f} frames a "
                    "second; use a BiBoard"
                )
            if int(match[2]) < _OLDEST:
                raise InputError(f"the BiBoard's firmware is {version}; update it to {_OLDEST} or later")
            return Identity(model, version)
    return None


def frame_time(round_trip: float, identity: Identity) -> float:
    """Seconds that the longest frame takes, from the round trip of IDENTIFY."""
    timed = len(IDENTIFY.data) + sum(len(line) + 2 for line in (*identity, *IDENTIFY.acks))
    longest = len(frame([75, -55] * len(LEGS)).data) + len("i\r\n")
    passes = 1 + math.floor(STEP / _RAMP_STEP + 0.5)
    return round_trip + _BYTE_TIME * (longest - timed) + passes * _PASS_TIME


def active_modules(reply: Sequence[str]) -> set[str]:
    """The letters of the modules that are on, from the reply to READ_MODULES."""
    rows = [re.findall(r"\w", line) for line in reply if re.fullmatch(r"(\w,\t?)+", line)]
    return {name for names, flags in pairwise(rows) for name, flag in zip(names, flags, strict=False) if flag == "1"}


def spared_modules(identity: Identity) -> set[str]:
    """The modules that VOICE_OFF leaves on: voice, touch, and later a V1's Grove port. The rest stay off."""
    board, date = identity.version.split("_")
    return set("ABS" if board == "B10" and int(date) >= 260527 else "AB")


def stored_targets(reply: Sequence[str]) -> list[int] | None:
    """The joint targets in degrees, in the order of JOINTS, from the reply to READ_TARGETS."""
    for line in reply:
        if re.fullmatch(r"(-?\d{1,3},\t?){16}", line):
            return [int(line.split(",")[index]) for index in INDICES]
    return None
