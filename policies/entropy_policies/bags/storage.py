"""What reading a storage file gives, whichever its format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import zstandard

from entropy_sim.errors import InputError

MAX_RECORD_BYTES = 2**28  # of one message or chunk, unpacked. A camera's frame is a tenth of it at most.


class Message(NamedTuple):
    topic: str
    type_name: str
    time_ns: int  # when it was recorded, which need not be its stamp
    data: bytes


@dataclass
class Contents:
    """What a bag holds besides its messages. It fills as they are read."""

    types: dict[str, str] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)


def oversized(path: Path) -> InputError:
    return InputError(f"{path} has a message or chunk of over {MAX_RECORD_BYTES >> 20} MiB, the most that is read")


def unpack_zstd(path: Path, packed: bytes) -> bytes:
    """As much as there is of a cut frame."""
    reader, parts, size = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True), [], 0
    while part := reader.read(2**16):
        parts.append(part)
        if (size := size + len(part)) > MAX_RECORD_BYTES:
            raise oversized(path)
    return b"".join(parts)
