"""Reading rosbag2's SQLite storage, as far as it is whole, without touching it."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from entropy_policies.bags.storage import MAX_RECORD_BYTES, Contents, Message, oversized

SQLITE_MAGIC = b"SQLite format 3\0"
# SQLite knows the length of a blob without reading it.
_MESSAGES = """SELECT topic_id, timestamp, length(data), CASE WHEN length(data) <= ? THEN data END
    FROM messages ORDER BY id"""
_DEFINITIONS = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = 'ros2msg'"


def read_sqlite(path: Path, contents: Contents) -> Iterator[Message]:
    with ExitStack() as stack:
        try:
            database = stack.enter_context(closing(sqlite3.connect(_address(path, stack), uri=True)))
            if sys.version_info >= (3, 11):  # before that, only messages are held to the limit
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES)
            # Without this, SQLite refuses the whole of a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
            contents.types = dict(topics.values()) | contents.types
            with suppress(sqlite3.DatabaseError):  # bags from before ROS 2 Iron have no such table
                contents.definitions.update(database.execute(_DEFINITIONS))
            for topic, time_ns, size, data in database.execute(_MESSAGES, [MAX_RECORD_BYTES]):
                if (size or 0) > MAX_RECORD_BYTES:
                    raise oversized(path)
                if topic in topics:
                    name, type_name = topics[topic]
                    yield Message(name, type_name, time_ns, data or b"")
        except sqlite3.DataError:
            raise oversized(path) from None
        except sqlite3.DatabaseError as error:
            contents.losses.append(f"{path.name} cannot be read to its end ({error})")


def _address(path: Path, stack: ExitStack) -> str:
    with path.open("rb") as file:
        page_bytes = int.from_bytes(file.read(18)[16:], "big")
    size = path.stat().st_size
    # SQLite would fill a cut page with zeros and return them as data. A page size of 1 stands for 65,536.
    cut_bytes = size % (page_bytes if page_bytes > 1 else 2**16)
    log = path.with_name(f"{path.name}-wal")
    if not cut_bytes and not log.exists():
        return f"{path.resolve().as_uri()}?immutable=1"
    # A killed recorder leaves its last messages in the log, and reading them writes to the database.
    copy = Path(stack.enter_context(TemporaryDirectory())) / path.name
    shutil.copyfile(path, copy)
    os.truncate(copy, size - cut_bytes)
    if log.exists():
        shutil.copyfile(log, copy.with_name(log.name))
    return copy.as_uri()
