"""Reading any rosbag2 folder or storage file, finished or not, without changing it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

import zstandard

from entropy_policies.bags.mcap_file import MCAP_MAGIC, read_mcap
from entropy_policies.bags.sqlite_file import SQLITE_MAGIC, read_sqlite
from entropy_policies.bags.storage import MAX_RECORD_BYTES, Contents, Message, unpack_zstd
from entropy_policies.bags.writer import METADATA_FILE
from entropy_sim.errors import InputError
from entropy_sim.yaml_text import read_yaml

NEWEST_ROSBAG2_VERSION = 9
MAX_METADATA_BYTES = 2**22
MAX_RATIO = 1000  # by which a compressed file may grow, in the temporary folder that it is unpacked into
STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


class BagReader(Contents):
    """The messages of a bag. `types`, `about` and `loss` are complete once `messages()` has been read to its end."""

    def messages(self, most: float = math.inf) -> Iterator[Message]:
        """Every whole message, in the order recorded: sorting by time would mix up the two sides of a clock jump."""
        self.types, self.about, self.losses, count = {}, {}, [], 0
        try:
            files, promised = self._find_files()
            too_long = InputError(f"{self.path} holds over {most:,} messages; give one of its files, or cut it")
            if promised > most:
                raise too_long
            for file in files:
                for message in self._read(file):
                    if (count := count + 1) > most:
                        raise too_long
                    yield message
        except OSError as error:
            raise InputError(f"cannot read {error.filename or self.path}: {error.strerror}") from error
        if count < promised:
            self.losses.append(f"{count} of the {promised} messages that {METADATA_FILE} counts were read")
        if self.losses and not (self.types or self.about):
            raise InputError(f"{self.path} holds nothing readable: {self.loss}")

    def _find_files(self) -> tuple[list[Path], int]:
        """The storage files in order, and how many messages they should hold."""
        if self.path.name == METADATA_FILE and self.path.is_file():
            folder = self.path.parent
        elif self.path.is_dir():
            folder = self.path
        else:
            return [self.path], 0
        present = storage_files(folder)
        losses, version, listed, promised, notes = self.losses, 0, present, 0, {}
        try:
            metadata = read_yaml(folder / METADATA_FILE, MAX_METADATA_BYTES).value["rosbag2_bagfile_information"]
            version = int(metadata["version"])
            # Old versions put the folder's first name in front. This kind of path splits at either slash.
            listed = [folder / PureWindowsPath(name).name for name in metadata["relative_file_paths"]]
            promised = int(metadata["message_count"])
            notes = {str(key): str(value) for key, value in (metadata.get("custom_data") or {}).items()}
        except InputError as error:
            losses.append(f"{METADATA_FILE} is damaged ({str(error).removeprefix(f'{folder / METADATA_FILE}: ')})")
        except FileNotFoundError:
            losses.append(f"there is no {METADATA_FILE}, so the recording was not finished")
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            losses.append(f"{METADATA_FILE} is damaged")
            listed, promised = present, 0
        if version > NEWEST_ROSBAG2_VERSION:
            raise InputError(
                f"{folder / METADATA_FILE} has rosbag2 version {version}, and this release reads up to "
                f"{NEWEST_ROSBAG2_VERSION}; upgrade entropy-ctrl, or give the path of a storage file"
            )
        self.add_notes(notes)
        if not present:
            raise InputError(f"{folder} is not a bag: it holds no .mcap or .db3 file")
        files = [file for file in listed if file.is_file()]
        losses.extend(f"{file.name} is missing" for file in listed if file not in files)
        if not files:
            losses.append(f"read instead: {', '.join(file.name for file in present)}")
        return files or present, promised

    def _read(self, file: Path) -> Iterator[Message]:
        with file.open("rb") as stream:
            start = stream.read(len(SQLITE_MAGIC))
        if start.startswith(MCAP_MAGIC):
            yield from self._unpacked(file, read_mcap(file, self))
        elif start == SQLITE_MAGIC:
            yield from self._unpacked(file, read_sqlite(file, self))
        elif start.startswith(zstandard.FRAME_HEADER) and file.suffix == ".zstd":
            with TemporaryDirectory() as scratch:
                plain = Path(scratch) / file.stem
                try:
                    _unpack_file(file, plain)
                except zstandard.ZstdError:
                    self.losses.append(f"{file.name} cannot be decompressed to its end")
                yield from self._read(plain)
        elif start.startswith(b"#ROSBAG"):
            raise InputError(f"{file} is a ROS 1 bag; convert it with rosbags-convert")
        else:
            self.losses.append(f"{file.name} is {'neither MCAP nor SQLite' if start else 'empty'}")

    def _unpacked(self, file: Path, messages: Iterator[Message]) -> Iterator[Message]:
        """Undo rosbag2's compression of single messages. No CDR message starts as a zstd frame does."""
        damaged = 0
        for message in messages:
            if not message.data.startswith(zstandard.FRAME_HEADER):
                yield message
                continue
            try:
                yield message._replace(data=unpack_zstd(file, message.data))
            except zstandard.ZstdError:
                damaged += 1
        if damaged:
            self.losses.append(f"{damaged} messages cannot be decompressed")


def storage_files(folder: Path) -> list[Path]:
    """In order of their numbers, and without the compressed twin that a kill can leave half written."""
    names = {file.name for file in folder.iterdir() if file.name.endswith(STORAGE_SUFFIXES) and file.is_file()}
    wanted = [name for name in names if not (name.endswith(".zstd") and name.removesuffix(".zstd") in names)]
    return [folder / name for name in sorted(wanted, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))]


def _unpack_file(packed: Path, plain: Path) -> None:
    most = max(MAX_RECORD_BYTES, MAX_RATIO * packed.stat().st_size)
    with packed.open("rb") as source, plain.open("wb") as target:
        reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
        while target.write(reader.read(zstandard.DECOMPRESSION_RECOMMENDED_OUTPUT_SIZE)):
            if target.tell() > most:
                raise InputError(f"{packed} unpacks to over {MAX_RATIO} times its size; unpack it with `zstd -d` first")
