import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from ruamel.yaml import YAML

from entropy_policies.bags import writer
from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.reader import BagReader
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_sim.errors import InputError

TEXT = "std_msgs/msg/String"


def text(words):
    types = standard_types()
    return bytes(types.serialize_cdr(types.types[TEXT](words), TEXT))


def write(folder, times, about=None):
    bag = BagWriter(folder, about or {})
    for time_ns in times:
        bag.write("/chat", TEXT, time_ns, text(f"at {time_ns}"))
    bag.close()
    return YAML(typ="safe").load(folder / "metadata.yaml")["rosbag2_bagfile_information"]


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_other_readers_decode_it_from_its_own_definitions(tmp_path):
    write(tmp_path / "bag", [10, 20, 30])
    with AnyReader([tmp_path / "bag"]) as reader:
        found = [(ns, reader.deserialize(data, link.msgtype).data) for link, ns, data in reader.messages()]
    assert found == [(10, "at 10"), (20, "at 20"), (30, "at 30")]
    with (tmp_path / "bag/bag_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        assert [message.log_time for _, _, message in reader.iter_messages()] == [10, 20, 30]


def test_every_recorded_type_carries_its_definition(tmp_path):
    bag = BagWriter(tmp_path, {})
    for topic, type_name in TOPIC_TYPES.items():
        bag.write(topic, type_name, 0, b"")
    bag.close()
    with next(tmp_path.glob("*.mcap")).open("rb") as file:
        schemas = make_reader(file).get_summary().schemas.values()
    assert all(b"MSG: std_msgs/Header" in schema.data for schema in schemas)


def test_metadata_has_every_field_that_rosbag2_requires_of_version_8(tmp_path):
    span = {"starting_time": {"nanoseconds_since_epoch": 10}, "duration": {"nanoseconds": 30}, "message_count": 3}
    metadata = write(tmp_path / "bag", [20, 40, 10], {"period_s": "0.01", "reason": "null"})
    assert isinstance(metadata.pop("ros_distro"), str)
    topic = {
        "name": "/chat",
        "type": TEXT,
        "serialization_format": "cdr",
        "offered_qos_profiles": "",  # text up to version 8, a list from 9
        "type_description_hash": "RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18",
    }
    assert metadata == span | {
        "version": 8,
        "storage_identifier": "mcap",
        "topics_with_message_count": [{"topic_metadata": topic, "message_count": 3}],
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": ["bag_0.mcap"],
        "files": [span | {"path": "bag_0.mcap"}],
        "custom_data": {"period_s": "0.01", "reason": "null", "entropy_ctrl_format": "1", "entropy_ctrl_nominal": "4"},
    }


def test_a_bag_without_messages_is_whole(tmp_path):
    assert write(tmp_path, [])["message_count"] == 0
    bag = BagReader(tmp_path)
    assert (list(bag.messages()), bag.loss) == ([], None)


def test_never_overwrites(tmp_path):
    write(tmp_path / "bag", [1])
    before = {file: file.read_bytes() for file in (tmp_path / "bag").iterdir()}
    for taken in (tmp_path / "bag", tmp_path / "bag/metadata.yaml"):
        with pytest.raises(InputError, match="never overwritten"):
            BagWriter(taken, {})
    assert {file: file.read_bytes() for file in (tmp_path / "bag").iterdir()} == before


def test_what_was_flushed_survives_a_kill(tmp_path):
    script = f"""
import pathlib, signal, sys
from entropy_policies.bags.writer import BagWriter
bag = BagWriter(pathlib.Path(sys.argv[1]), {{"robot": "quadrotor"}})
for time_ns in range(60):
    bag.write("/chat", "{TEXT}", time_ns, b"data")
    if time_ns == 49:
        bag.flush()
signal.raise_signal(signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    bag = BagReader(tmp_path)
    assert [message.time_ns for message in bag.messages()] == list(range(50))
    assert bag.about == {"robot": "quadrotor"}
    assert "not finished" in bag.loss


def test_a_long_bag_is_split_and_read_in_order_even_without_metadata(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 30)
    monkeypatch.setattr(writer, "CHUNKS_PER_FILE", 2)
    metadata = write(tmp_path / "bag", range(72))
    assert len(metadata["files"]) > 10
    assert sum(file["message_count"] for file in metadata["files"]) == 72
    with AnyReader([tmp_path / "bag"]) as reader:
        assert [ns for _, ns, _ in reader.messages()] == list(range(72))
    (tmp_path / "bag/metadata.yaml").unlink()
    assert [message.time_ns for message in BagReader(tmp_path / "bag").messages()] == list(range(72))


def test_a_full_disk_names_the_file_and_keeps_what_was_written(tmp_path):
    bag = BagWriter(tmp_path / "bag", {})
    bag.write("/chat", TEXT, 1, text("kept"))
    bag.flush()
    bag.write("/chat", TEXT, 2, text("lost"))
    size = (tmp_path / "bag/bag_0.mcap").stat().st_size
    with files_limited_to(size + 20), pytest.raises(OSError, match=r"bag_0\.mcap"):
        bag.flush()
    bag.close()
    assert [message.data for message in BagReader(tmp_path / "bag").messages()] == [text("kept")]


def test_a_bag_that_could_not_start_does_not_block_the_next_attempt(tmp_path):
    with files_limited_to(0), pytest.raises(OSError):
        BagWriter(tmp_path / "bag", {})
    assert write(tmp_path / "bag", [1])["message_count"] == 1


def test_an_open_bag_reaches_the_disk_once_a_second(tmp_path, monkeypatch):
    now, synced = [0.0], []
    monkeypatch.setattr(writer, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(writer.os, "fdatasync", lambda _: synced.append(len(list(BagReader(bag.folder).messages()))))
    bag = BagWriter(tmp_path / "bag", {})
    for index in range(9):
        now[0] = index / 4
        bag.write("/chat", TEXT, index, text("hello"))
        bag.flush()
    bag.close()
    assert synced == [5, 9]
