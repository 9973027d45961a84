"""The firmware's two tables of variables, and its log blocks."""

import errno
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

# From a struct format to the firmware's number for that type.
LOG_TYPES = {"B": 1, "H": 2, "I": 3, "b": 4, "h": 5, "i": 6, "f": 7}
PARAMETER_TYPES = {"B": 8, "f": 6}
_LOG_FORMATS = {number: form for form, number in LOG_TYPES.items()}
_LONGEST_BLOCK = 26  # bytes
_DELETE, _START, _STOP, _RESET, _CREATE, _APPEND = 2, 3, 4, 5, 6, 7


def contents(request: bytes, forms: Mapping[str, str], types: Mapping[str, int]) -> bytes:
    """The answer to a request for a table's size, or for one entry."""
    if request[0] == 3:
        return struct.pack("<BHI", 3, len(forms), zlib.crc32(repr(forms).encode()))
    name = list(forms)[int.from_bytes(request[1:3], "little")]
    return request[:3] + bytes([types[forms[name]]]) + name.replace(".", "\0").encode() + b"\0"


@dataclass
class _Block:
    names: list[str] = field(default_factory=list)
    layout: str = "<"
    period: int = 0  # ms


class Log:
    def __init__(self, forms: Mapping[str, str]) -> None:
        self.forms = forms
        self.blocks: dict[int, _Block] = {}

    def control(self, request: bytes) -> bytes:
        command, number = request[0], request[1] if len(request) > 1 else 0
        return bytes([command, number, self._obey(command, number, request[2:])])

    def due(self, now: int, values: Mapping[str, float]) -> Iterator[bytes]:
        for number, block in self.blocks.items():
            if block.period and now % block.period == 0:
                stamp = (now % 2**24).to_bytes(3, "little")
                yield bytes([number]) + stamp + struct.pack(block.layout, *(values[name] for name in block.names))

    def _obey(self, command: int, number: int, rest: bytes) -> int:
        if command == _RESET:
            self.blocks.clear()
            return 0
        if command == _CREATE:
            if number in self.blocks:
                return errno.EEXIST
            self.blocks[number] = _Block()
        if (block := self.blocks.get(number)) is None:
            return errno.ENOENT
        if command in (_CREATE, _APPEND):
            # cflib leaves a stray byte at the end of a full packet.
            for kind, index in struct.iter_unpack("<BH", rest[: len(rest) // 3 * 3]):
                if struct.calcsize(layout := block.layout + _LOG_FORMATS[kind & 0x0F]) > _LONGEST_BLOCK:
                    return errno.E2BIG
                block.names, block.layout = [*block.names, list(self.forms)[index]], layout
        elif command in (_START, _STOP):
            block.period = 10 * rest[0] if command == _START else 0
        elif command == _DELETE:
            del self.blocks[number]
        return 0
