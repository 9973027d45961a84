"""What reading a storage file gives, whichever its format."""

from pathlib import Path
from typing import NamedTuple

import zstandard

from entropy_policies.bags.layout import FORMAT_VERSION, NOMINAL_KEY, VERSION_KEY
from entropy_sim.errors import InputError

MAX_RECORD_BYTES = 2**28  # of one message or chunk, unpacked. A camera's frame is a tenth of it at most.


class Message(NamedTuple):
    topic: str
    type_name: str
    time_ns: int  # when it was recorded, which need not be its stamp
    data: bytes


class Contents:
    """What a bag holds besides its messages. It is filled in as they are read."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.types: dict[str, str] = {}  # of each topic, even one without messages
        self.definitions: dict[str, str] = {}  # of each type whose .msg text the bag carries
        self.about: dict[str, str] = {}
        self.losses: list[str] = []
        self.former = True  # whether it predates the present nominal robots

    @property
    def loss(self) -> str | None:
        return "; ".join(self.losses) or None

    def add_notes(self, notes: dict[str, str]) -> None:
        """Add to `about`, and refuse a bag of a newer format."""
        self.about |= notes
        self.former &= self.about.pop(NOMINAL_KEY, None) is None
        version = self.about.pop(VERSION_KEY, "0")
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has bag format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade entropy-ctrl"
            )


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
