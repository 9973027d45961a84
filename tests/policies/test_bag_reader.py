import json
import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags import rosbag2

from entropy_policies.bags import writer
from entropy_policies.bags.describe import describe_bag, is_bag
from entropy_policies.bags.flight import read_flight
from entropy_policies.bags.reader import BagReader
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_sim.errors import InputError

TEXT = "std_msgs/msg/String"
ALL_ROBOT_TOPICS = ["odom", "command", "applied", "signals", "status"]
PAYLOADS = [b"\0\1\0\0" + random.Random(number).randbytes(500) for number in range(1000)]


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def payloads(path):
    bag = BagReader(path)
    return [message.data for message in bag.messages()], bag.loss


def cut(file, share):
    os.truncate(file, int(file.stat().st_size * share))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def write_ours(folder, count=1000):
    bag = BagWriter(folder, {"robot": "quadrotor"})
    for number, data in enumerate(PAYLOADS[:count]):
        bag.write("/chat", TEXT, 5 * 10**9 + number * 10**7, data)
    bag.close()
    return folder


def write_theirs(folder, storage, compression=None):
    bag = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with bag:
        link = bag.add_connection("/chat", TEXT, typestore=standard_types())
        for number, data in enumerate(PAYLOADS):
            bag.write(link, number, data)
    return folder


@pytest.fixture
def bag(tmp_path):
    return write_ours(tmp_path / "bag")


@pytest.mark.parametrize("part", ["", "bag_0.mcap", "metadata.yaml"])
def test_describes_a_folder_or_one_of_its_files(bag, part):
    assert is_bag(bag / part)
    assert json.loads(json.dumps(describe_bag(bag / part))) == {
        "kind": "bag",
        "topics": {"/chat": 1000},
        "duration_s": 9.99,
        "about": {"robot": "quadrotor"},
        "loss": None,
        "lacks": ALL_ROBOT_TOPICS,
        "unknown_types": {},
    }


def test_other_things_are_not_bags(tmp_path):
    (tmp_path / "policy.onnx").touch()
    assert not any(map(is_bag, [tmp_path, tmp_path / "policy.onnx", tmp_path / "absent.mcap"]))


@pytest.mark.parametrize(
    ("name", "some_topics", "total", "duration_s", "unknown"),
    [
        ("turtlebot3_humble_sqlite3", {"/odom": 582, "/imu": 3963}, 6679, 20.713, ["/performance_metrics"]),
        ("imu_pose_v2_sqlite3", {"/pose": 1565, "/rosout": 0}, 4695, 62.560, []),
        ("split_mcap", {"AAA": 804, "HHH": 726}, 6074, 0, []),
        ("kilted_zstd_sqlite3", {"/rosout": 6}, 6, 0.0007, []),
    ],
)
def test_other_peoples_bags_open_untouched(shared, tmp_path, name, some_topics, total, duration_s, unknown):
    folder = shutil.copytree(shared / "data/bags" / name, tmp_path / "a #1? 100% bag")
    before = contents(folder)
    found = describe_bag(folder)
    assert found["topics"].items() >= some_topics.items()
    assert sum(found["topics"].values()) == total
    assert found["duration_s"] == pytest.approx(duration_s, abs=5e-4)
    assert (found["loss"], list(found["unknown_types"])) == (None, unknown)
    assert found["lacks"] == ALL_ROBOT_TOPICS["/odom" in some_topics :]
    bare = [describe_bag(file) for file in folder.iterdir() if file.name != "metadata.yaml"]
    assert sum(sum(each["topics"].values()) for each in bare) == total
    with pytest.raises(InputError, match="on applied" if "/odom" in some_topics else "on odom and applied"):
        read_flight(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", [None, "FILE", "MESSAGE"])
def test_reads_each_storage_and_compression(tmp_path, storage, compression):
    assert payloads(write_theirs(tmp_path / "bag", storage, compression)) == (PAYLOADS, None)


def test_an_unfinished_bag_gives_its_whole_records_and_is_untouched(bag):
    (bag / "metadata.yaml").unlink()
    cut(bag / "bag_0.mcap", 0.9)
    before = contents(bag)
    found, loss = payloads(bag)
    assert 830 < len(found) < 1000 and found == PAYLOADS[: len(found)]
    assert "no metadata.yaml" in loss and "bag_0.mcap breaks off" in loss
    assert is_bag(bag) and describe_bag(bag)["about"] == {"robot": "quadrotor"}
    assert contents(bag) == before


@pytest.mark.parametrize(
    "options", [{"use_chunking": False}, *({"compression": kind} for kind in CompressionType)], ids=str
)
def test_whole_records_are_recovered_from_inside_one_large_cut_chunk(tmp_path, options):
    with (tmp_path / "one.mcap").open("wb") as file:
        mcap = Writer(file, **options)
        mcap.start()
        channel = mcap.register_channel("/chat", "cdr", mcap.register_schema(TEXT, "ros2msg", b""))
        for data in PAYLOADS:
            mcap.add_message(channel, 0, data, 0)
        mcap.finish()
    cut(tmp_path / "one.mcap", 0.9)
    found, loss = payloads(tmp_path)
    assert 700 < len(found) < 1000 and found == PAYLOADS[: len(found)]
    assert "breaks off" in loss


def test_an_attachment_past_the_size_limit_is_skipped(tmp_path):
    write_ours(tmp_path / "bag", 3)
    (file,) = (tmp_path / "bag").glob("*.mcap")
    whole, size = file.read_bytes(), 2**33
    with file.open("wb") as rewritten:
        rewritten.write(whole[:8] + b"\x09" + size.to_bytes(8, "little"))
        rewritten.seek(size, os.SEEK_CUR)
        rewritten.write(whole[8:])
    assert payloads(file) == (PAYLOADS[:3], None)


def test_a_cut_in_the_index_loses_no_message(bag):
    os.truncate(bag / "bag_0.mcap", (bag / "bag_0.mcap").stat().st_size - 100)
    found, loss = payloads(bag)
    assert found == PAYLOADS and "only its index is lost" in loss


def test_a_damaged_chunk_costs_only_itself_even_if_it_named_the_topics(bag):
    data = bytearray((bag / "bag_0.mcap").read_bytes())
    data[5000] ^= 0xFF
    (bag / "bag_0.mcap").write_bytes(data)
    found, loss = payloads(bag)
    assert found == PAYLOADS[66:]
    assert "damaged chunks" in loss and "934 of the 1000" in loss


def test_no_cut_or_changed_byte_gives_a_traceback(tmp_path):
    file = write_ours(tmp_path / "bag", count=2) / "bag_0.mcap"
    whole = file.read_bytes()
    for at in range(0, len(whole), 3):
        for data in (whole[:at], whole[:at] + b"\xf7" + whole[at + 1 :]):
            file.write_bytes(data)
            with suppress(InputError):
                found, loss = payloads(file)
                assert found == PAYLOADS[:2] or loss


def test_a_cut_database_gives_its_whole_rows(tmp_path):
    folder = write_theirs(tmp_path / "bag", "SQLITE3")
    cut(next(folder.glob("*.db3")), 0.9)
    before = contents(folder)
    found, loss = payloads(folder)
    assert 800 < len(found) < 1000 and found == PAYLOADS[: len(found)]
    assert "cannot be read to its end" in loss
    assert contents(folder) == before


def test_messages_still_in_a_databases_log_are_read(tmp_path):
    folder = write_theirs(tmp_path / "bag", "SQLITE3")
    with closing(sqlite3.connect(next(folder.glob("*.db3")), isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 1000, x'00')")
        killed = shutil.copytree(folder, tmp_path / "killed")
    before = contents(killed)
    assert payloads(killed)[0] == [*PAYLOADS, b"\0"]
    assert contents(killed) == before


def test_a_cut_compressed_file_gives_its_start(bag):
    (bag / "bag_0.mcap.zstd").write_bytes(zstandard.compress((bag / "bag_0.mcap").read_bytes()))
    cut(bag / "bag_0.mcap.zstd", 0.6)
    found, loss = payloads(bag / "bag_0.mcap.zstd")
    assert found and found == PAYLOADS[: len(found)] and "breaks off" in loss
    (bag / "metadata.yaml").unlink()
    assert payloads(bag)[0] == PAYLOADS


@pytest.mark.parametrize(
    "damage", [b"", b"a: [", b"- 1", b"\xff\x00\xfe", b"rosbag2_bagfile_information: {version: 8}"]
)
def test_damaged_metadata_costs_no_message(bag, damage):
    (bag / "metadata.yaml").write_bytes(damage)
    read, loss = payloads(bag)
    assert read == PAYLOADS and loss.startswith("metadata.yaml is damaged")


def test_a_missing_or_empty_part_of_a_split_bag_is_stated(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNKS_PER_FILE", 4)
    bag = write_ours(tmp_path / "bag")
    (bag / "bag_1.mcap").unlink()
    (bag / "bag_3.mcap").write_bytes(b"")
    found, loss = payloads(bag)
    assert found == PAYLOADS[:264] + PAYLOADS[528:792]
    assert "bag_1.mcap is missing" in loss and "bag_3.mcap is empty" in loss


def test_a_renamed_storage_file_is_still_read(bag):
    (bag / "bag_0.mcap").rename(bag / "monday.mcap")
    assert payloads(bag) == (PAYLOADS, "bag_0.mcap is missing; read instead: monday.mcap")


def test_a_newer_rosbag2_version_is_refused(bag):
    edit(bag / "metadata.yaml", "version: 8", "version: 10")
    with pytest.raises(InputError, match=r"metadata\.yaml has rosbag2 version 10"):
        describe_bag(bag)


@pytest.mark.parametrize("part", ["", "bag_0.mcap"])
def test_a_newer_layout_is_refused_before_its_first_message(tmp_path, monkeypatch, part):
    monkeypatch.setattr(writer, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match=r"bag format 2.*upgrade"):
        next(BagReader(write_ours(tmp_path / "bag", count=1) / part).messages())


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("absent", None, "No such file"),
        ("", None, "no .mcap or .db3 file"),
        ("empty.mcap", b"", "is empty"),
        ("words.db3", b"not a database at all", "neither MCAP nor SQLite"),
        ("stub.mcap", b"\x89MCAP0\r\n\x01", "breaks off"),
        ("stub.db3", b"SQLite format 3\0", "no such table"),
        ("old.bag", b"#ROSBAG V2.0\n", "ROS 1 bag"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause) as error:
        describe_bag(tmp_path / name)
    assert str(tmp_path / name) in str(error.value)
