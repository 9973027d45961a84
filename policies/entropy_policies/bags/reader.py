"""Reading any rosbag2 folder or storage file, finished or not, without changing it."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from ruamel.yaml import YAML, YAMLError

from entropy_policies.bags.layout import FORMAT_VERSION
from entropy_policies.bags.mcap_file import MCAP_MAGIC, read_mcap
from entropy_policies.bags.sqlite_file import SQLITE_MAGIC, read_sqlite
from entropy_policies.bags.storage import Contents, Message
from entropy_policies.bags.writer import METADATA_FILE, VERSION_KEY
from entropy_sim.errors import InputError

NEWEST_ROSBAG2_VERSION = 9
STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


class BagReader:
    """The messages of a bag. `types`, `about` and `loss` are complete once `messages()` has been read to its end."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._contents = Contents()

    @property
    def types(self) -> dict[str, str]:
        """The type of each topic, including topics without messages."""
        return self._contents.types

    @property
    def about(self) -> dict[str, str]:
        return {key: value for key, value in self._contents.about.items() if key != VERSION_KEY}

    @property
    def loss(self) -> str | None:
        return "; ".join(self._contents.losses) or None

    def messages(self) -> Iterator[Message]:
        """Every whole message, in the order recorded: sorting by time would mix up the two sides of a clock jump."""
        contents = self._contents = Contents()
        count = 0
        try:
            files, promised = self._find_files()
            self._check_version()
            for file in files:
                for message in self._read(file):
                    if not count:
                        self._check_version()
                    count += 1
                    yield message
        except OSError as error:
            raise InputError(f"cannot read {error.filename or self.path}: {error.strerror}") from error
        self._check_version()
        if count < promised:
            contents.losses.append(f"{count} of the {promised} messages that {METADATA_FILE} counts were read")
        if contents.losses and not (contents.types or contents.about):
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
        losses = self._contents.losses
        try:
            metadata = _load_metadata(folder / METADATA_FILE)
            # Old versions put the folder's first name in front. This kind of path splits at either slash.
            listed = [folder / PureWindowsPath(name).name for name in metadata["relative_file_paths"]]
            promised = int(metadata["message_count"])
            self._contents.about = {str(key): str(value) for key, value in (metadata.get("custom_data") or {}).items()}
        except InputError:
            raise
        except FileNotFoundError:
            losses.append(f"there is no {METADATA_FILE}, so the recording was not finished")
            listed, promised = present, 0
        except (YAMLError, KeyError, TypeError, ValueError, AttributeError):
            losses.append(f"{METADATA_FILE} is damaged")
            listed, promised = present, 0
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
            yield from self._unpacked(read_mcap(file, self._contents))
        elif start == SQLITE_MAGIC:
            yield from self._unpacked(read_sqlite(file, self._contents))
        elif start.startswith(zstandard.FRAME_HEADER) and file.suffix == ".zstd":
            with TemporaryDirectory() as scratch:
                plain = Path(scratch) / file.stem
                with file.open("rb") as source, plain.open("wb") as target:
                    try:
                        zstandard.ZstdDecompressor().copy_stream(source, target)
                    except zstandard.ZstdError:
                        self._contents.losses.append(f"{file.name} cannot be decompressed to its end")
                yield from self._read(plain)
        elif start.startswith(b"#ROSBAG"):
            raise InputError(f"{file} is a ROS 1 bag; convert it with rosbags-convert")
        else:
            self._contents.losses.append(f"{file.name} is {'neither MCAP nor SQLite' if start else 'empty'}")

    def _unpacked(self, messages: Iterator[Message]) -> Iterator[Message]:
        """Undo rosbag2's compression of single messages. No CDR message starts as a zstd frame does."""
        damaged = 0
        for message in messages:
            if not message.data.startswith(zstandard.FRAME_HEADER):
                yield message
                continue
            try:
                yield message._replace(data=zstandard.ZstdDecompressor().decompressobj().decompress(message.data))
            except zstandard.ZstdError:
                damaged += 1
        if damaged:
            self._contents.losses.append(f"{damaged} messages cannot be decompressed")

    def _check_version(self) -> None:
        version = self._contents.about.get(VERSION_KEY, "0")
        if not version.isdecimal() or int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has bag format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade entropy-ctrl"
            )


def storage_files(folder: Path) -> list[Path]:
    """In order of their numbers, and without the compressed twin that a kill can leave half written."""
    names = {file.name for file in folder.iterdir() if file.name.endswith(STORAGE_SUFFIXES) and file.is_file()}
    wanted = [name for name in names if not (name.endswith(".zstd") and name.removesuffix(".zstd") in names)]
    return [folder / name for name in sorted(wanted, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))]


def _load_metadata(path: Path) -> dict[str, Any]:
    metadata: dict[str, Any] = YAML(typ="safe", pure=True).load(path.read_bytes())["rosbag2_bagfile_information"]
    if int(metadata["version"]) > NEWEST_ROSBAG2_VERSION:
        raise InputError(
            f"{path} has rosbag2 version {metadata['version']}, and this release reads up to "
            f"{NEWEST_ROSBAG2_VERSION}; upgrade entropy-ctrl, or give the path of a storage file"
        )
    return metadata
