"""Writing a rosbag2 folder with MCAP storage that survives a kill."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from ruamel.yaml import YAML

from entropy_policies.bags.layout import FORMAT_VERSION, NOMINAL_KEY, NOMINAL_VERSION, VERSION_KEY
from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, write_atomically

METADATA_FILE = "metadata.yaml"
ABOUT_RECORD = "entropy_ctrl"

# Jazzy reads 8 and 9 alike, but 9 stores QoS as a list where older releases expect text.
ROSBAG2_VERSION = 8
# A cut file loses the chunk that the cut falls in, so chunks are small.
CHUNK_BYTES = 32 * 1024
# An index entry for each chunk stays in memory until its file ends, so a long bag is split.
CHUNKS_PER_FILE = 8192
# A crash may cut the computer's power, and Linux keeps written data in memory for half a minute.
SYNC_PERIOD = 1.0  # s


class _File(NamedTuple):
    name: str
    first_ns: int
    last_ns: int
    messages: int


@cache
def standard_types() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def require_new_bag(folder: Path) -> None:
    if is_taken(folder):
        raise InputError(f"{folder} already exists and is not an empty folder; a bag is never overwritten")


class BagWriter:
    """A new bag. A failed write raises an OSError that names the file, and leaves the bag unfinished but readable."""

    def __init__(self, folder: Path, about: dict[str, str]) -> None:
        require_new_bag(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._about = about | {VERSION_KEY: str(FORMAT_VERSION), NOMINAL_KEY: str(NOMINAL_VERSION)}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._finished_files: list[_File] = []
        self._chunks = self._unflushed_bytes = self._file_count = self._first_ns = self._last_ns = 0
        self._synced_at = time.monotonic()
        self._start_file()

    def remove_if_empty(self) -> bool:
        """After `close`: a bag without a message would only block the retry of a run that never began."""
        if self._counts:
            return False
        for path in [self.folder / METADATA_FILE, *(self.folder / file.name for file in self._finished_files)]:
            path.unlink()
        return True

    def write(self, topic: str, type_name: str, time_ns: int, data: bytes) -> None:
        """Add one CDR-encoded message."""
        if self._chunks >= CHUNKS_PER_FILE:
            self._finish_file()
            self._start_file()
        try:
            self._mcap.add_message(self._channel(topic, type_name), time_ns, data, publish_time=time_ns)
        except OSError:
            with self._closing_on_failure():  # entered for every message, it would take a quarter of the time
                raise
        self._counts[topic, type_name] += 1
        self._first_ns = min(self._first_ns, time_ns) if self._file_count else time_ns
        self._last_ns = max(self._last_ns, time_ns)
        self._file_count += 1
        self._unflushed_bytes += len(data)
        if self._unflushed_bytes >= CHUNK_BYTES:
            self.flush()

    def update_about(self, changes: dict[str, str]) -> None:
        self._about |= changes
        with self._closing_on_failure():
            self._mcap.add_metadata(ABOUT_RECORD, self._about)
        self.flush()

    def flush(self) -> None:
        """Hand everything written so far to the operating system, and every SYNC_PERIOD to the disk."""
        with self._closing_on_failure():
            self._mcap.flush()
            if time.monotonic() - self._synced_at >= SYNC_PERIOD:
                os.fdatasync(self._file.fileno())
                self._synced_at = time.monotonic()
        self._chunks += self._unflushed_bytes > 0
        self._unflushed_bytes = 0

    def close(self) -> None:
        if self._file.closed:
            return
        self._finish_file()
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        text = BytesIO()
        yaml.dump({"rosbag2_bagfile_information": self._metadata()}, text)
        write_atomically(self.folder / METADATA_FILE, text.getvalue())

    def _start_file(self) -> None:
        self._path = self.folder / f"{self.folder.resolve().name}_{len(self._finished_files)}.mcap"
        self._file = self._path.open("xb")
        self._mcap = Writer(self._file)
        self._channels: dict[tuple[str, str], int] = {}
        try:
            with self._closing_on_failure():
                self._mcap.start(profile="ros2")
            self.update_about({})
        except OSError:
            # It holds no message, and would make the next attempt take the folder for a bag.
            self._path.unlink()
            raise

    def _finish_file(self) -> None:
        with self._closing_on_failure():
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())
            self._file.close()
        self._finished_files.append(_File(self._path.name, self._first_ns, self._last_ns, self._file_count))
        self._chunks = self._unflushed_bytes = self._file_count = self._first_ns = self._last_ns = 0

    def _channel(self, topic: str, type_name: str) -> int:
        if (topic, type_name) not in self._channels:
            definition, digest = _definition_and_digest(type_name)
            schema = self._mcap.register_schema(type_name, "ros2msg", definition.encode())
            self._channels[topic, type_name] = self._mcap.register_channel(
                topic, "cdr", schema, {"offered_qos_profiles": "", "topic_type_hash": digest}
            )
        return self._channels[topic, type_name]

    def _metadata(self) -> dict[str, object]:
        files = self._finished_files
        topics = [
            {
                "topic_metadata": {
                    "name": topic,
                    "type": type_name,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                    "type_description_hash": _definition_and_digest(type_name)[1],
                },
                "message_count": count,
            }
            for (topic, type_name), count in self._counts.items()
        ]
        span = _span(min(file.first_ns for file in files), max(file.last_ns for file in files), self._counts.total())
        return span | {
            "version": ROSBAG2_VERSION,
            "storage_identifier": "mcap",
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [file.name for file in files],
            "files": [{"path": file.name} | _span(*file[1:]) for file in files],
            "custom_data": self._about,
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        # Anything appended after half a record would be unreadable.
        try:
            yield
        except OSError as error:
            with suppress(OSError):
                self._file.close()
            raise OSError(error.errno, error.strerror, str(self._path)) from error


@cache
def _definition_and_digest(type_name: str) -> tuple[str, str]:
    types = standard_types()
    if type_name not in types.types:
        return "", ""
    return types.generate_msgdef(type_name, ros_version=2)[0], types.hash_rihs01(type_name)


def _span(first_ns: int, last_ns: int, count: int) -> dict[str, object]:
    return {
        "starting_time": {"nanoseconds_since_epoch": first_ns},
        "duration": {"nanoseconds": last_ns - first_ns},
        "message_count": count,
    }
