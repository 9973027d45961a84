"""Reading an MCAP file front to back, as far as it is whole.

The mcap package's readers need the index at the end of the file or drop the chunk that a cut falls in, and
`ros2 bag record` makes chunks of many seconds. So records are framed here, which is also several times faster.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Metadata, Schema

from entropy_policies.bags.storage import MAX_RECORD_BYTES, Contents, Message, oversized, unpack_zstd
from entropy_policies.bags.writer import ABOUT_RECORD
from entropy_sim.errors import InputError

MCAP_MAGIC = b"\x89MCAP0\r\n"

_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time
_CHUNK = struct.Struct("<24xII")  # CRC of the records, length of the compression's name
_FOOTER = struct.Struct("<Q12x8s")  # where the summary starts, magic
_DAMAGE = (McapError, ValueError, struct.error, zstandard.ZstdError, RuntimeError)  # lz4 raises the last


def read_mcap(path: Path, contents: Contents) -> Iterator[Message]:
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    orphans = 0

    def declare(record: Schema | Channel) -> None:
        if isinstance(record, Schema):
            schemas[record.id] = record.name
            if record.encoding == "ros2msg":
                contents.definitions[record.name] = record.data.decode(errors="replace")
        else:
            channels[record.id] = record.topic, schemas.get(record.schema_id, "")
            contents.types.setdefault(*channels[record.id])

    for record in _declared_in_summary(path):
        declare(record)
    with path.open("rb") as file:
        for opcode, body in _records(file, path, contents.losses):
            try:
                if opcode == Opcode.MESSAGE:
                    channel, time_ns = _MESSAGE.unpack_from(body)
                    if channel in channels:
                        yield Message(*channels[channel], time_ns, body[_MESSAGE.size :])
                    else:
                        orphans += 1
                elif opcode == Opcode.SCHEMA:
                    declare(Schema.read(ReadDataStream(BytesIO(body))))
                elif opcode == Opcode.CHANNEL:
                    declare(Channel.read(ReadDataStream(BytesIO(body))))
                elif opcode == Opcode.METADATA:
                    metadata = Metadata.read(ReadDataStream(BytesIO(body)))
                    if metadata.name == ABOUT_RECORD:
                        contents.add_notes(metadata.metadata)
            except InputError:
                raise
            except _DAMAGE:
                orphans += 1
    if orphans:
        contents.losses.append(f"{path.name} has {orphans} records that are damaged or whose topic was lost")


def _declared_in_summary(path: Path) -> list[Schema | Channel]:
    """A finished file names its topics again at its end, which saves them if their first chunk is damaged."""
    with path.open("rb") as file, suppress(*_DAMAGE, OSError, OverflowError, MemoryError):
        end = file.seek(-_FOOTER.size, os.SEEK_END)
        start, magic = _FOOTER.unpack(file.read())
        if magic == MCAP_MAGIC and end - start <= MAX_RECORD_BYTES:  # from a damaged start, it would parse all the rest
            file.seek(0)
            if summary := SeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_summary():
                return [*summary.schemas.values(), *summary.channels.values()]
    return []


def _records(file: BinaryIO, path: Path, losses: list[str]) -> Iterator[tuple[int, bytes]]:
    """Every whole record, with chunks opened."""
    size = path.stat().st_size
    damaged_chunks = 0
    lost = "the messages after that are lost"
    file.seek(len(MCAP_MAGIC))
    while True:
        head = file.read(_RECORD.size)
        opcode, length = _RECORD.unpack(head) if len(head) == _RECORD.size else (0, 0)
        # A power cut can leave zeros where the data should be, and no record has opcode 0.
        if opcode in (0, Opcode.FOOTER):
            break
        if length > MAX_RECORD_BYTES and length <= size - file.tell():
            if opcode in (Opcode.CHUNK, Opcode.MESSAGE):
                raise oversized(path)
            file.seek(length, os.SEEK_CUR)  # such as an attached video
            continue
        body = file.read(min(length, size, MAX_RECORD_BYTES))
        whole = len(body) == length
        if opcode == Opcode.CHUNK:
            try:
                yield from _split(_open_chunk(path, body, whole))
            except InputError:
                raise
            except _DAMAGE:
                damaged_chunks += whole
        elif whole:
            yield opcode, body
        if opcode == Opcode.DATA_END:
            lost = "only its index is lost"
        if not whole:
            break
    if damaged_chunks:
        losses.append(f"{path.name} has damaged chunks, whose messages are lost ({damaged_chunks} skipped)")
    if opcode != Opcode.FOOTER:
        losses.append(f"{path.name} breaks off at byte {file.tell():,}, and {lost}")


def _open_chunk(path: Path, body: bytes, whole: bool) -> bytes:
    crc, name_length = _CHUNK.unpack_from(body)
    compression = body[_CHUNK.size : _CHUNK.size + name_length]
    records = body[_CHUNK.size + name_length + 8 :]
    # The streaming decompressors give what they can of a cut chunk.
    if compression == b"zstd":
        records = unpack_zstd(path, records)
    elif compression == b"lz4":
        records = lz4.frame.LZ4FrameDecompressor().decompress(records, MAX_RECORD_BYTES + 1)
        if len(records) > MAX_RECORD_BYTES:
            raise oversized(path)
    elif compression:
        raise ValueError("unknown compression")
    if whole and crc and crc != zlib.crc32(records):
        raise ValueError("wrong checksum")
    return records


def _split(records: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while (start := end + _RECORD.size) <= len(records):
        opcode, length = _RECORD.unpack_from(records, end)
        end = start + length
        if end <= len(records):
            yield opcode, records[start:end]
