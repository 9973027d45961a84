import os
import resource
import tracemalloc
from contextlib import contextmanager

import pytest

from entropy_ctrl import recording as recording_module
from entropy_ctrl.recording import BagRecorder
from entropy_policies.bags import writer
from entropy_policies.bags.reader import BagReader
from entropy_sim.errors import InputError

TYPE = "std_msgs/msg/String"
TICK_NS = 10_000_000
WALL = 179_000_000_000  # ticks


@pytest.fixture
def start(tmp_path):
    """Recordings that keep 100 ticks before a failure and 50 after."""
    started = []

    def make(record=False):
        folder = tmp_path / "all" if record else None
        started.append(BagRecorder(tmp_path / "failures", folder, {"robot": "quadrotor"}, before_s=1, after_s=0.5))
        return started[-1]

    yield make
    for recording in started:
        recording.close()


def feed(recording, ticks, topic="/odom", data=b"data", latched=False):
    for tick in ticks:
        recording.add(topic, TYPE, tick * TICK_NS, data, latched)


def ticks_in(path, topic="/odom"):
    return [message.time_ns // TICK_NS for message in BagReader(path).messages() if message.topic == topic]


def read(path):
    bag = BagReader(path)
    return list(bag.messages()), bag


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_nothing_is_written_without_a_failure(start, tmp_path):
    recording = start()
    feed(recording, range(300))
    recording.close()
    assert (recording.bags, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("zero", [0, WALL])
def test_a_failure_bag_holds_the_time_around_it_and_the_full_bag_everything(start, zero):
    recording = start(record=True)
    feed(recording, range(zero, zero + 301))
    recording.trigger("tilted", (zero + 300) * TICK_NS)
    feed(recording, range(zero + 301, zero + 600))
    everything, failure = recording.bags
    assert ticks_in(failure) == list(range(zero + 200, zero + 351))
    _, bag = read(failure)
    assert (bag.about, bag.loss) == ({"robot": "quadrotor", "reason": "tilted"}, None)
    recording.close()
    assert ticks_in(everything) == list(range(zero, zero + 600))


def test_a_trigger_extends_the_open_bag_and_a_later_one_starts_another(start):
    recording = start()
    for first, last, reason in [(0, 200, "tilted"), (201, 240, "crashed"), (241, 250, "tilted"), (251, 320, "marked")]:
        feed(recording, range(first, last + 1))
        recording.trigger(reason, last * TICK_NS)
    recording.close()
    assert [ticks_in(bag) for bag in recording.bags] == [list(range(100, 301)), list(range(220, 321))]
    assert [read(bag)[1].about["reason"] for bag in recording.bags] == ["tilted; crashed", "marked"]


def test_a_trigger_before_any_message_keeps_what_follows(start):
    recording = start()
    recording.trigger("marked", WALL * TICK_NS)
    feed(recording, range(WALL, WALL + 300))
    assert ticks_in(recording.bags[0]) == list(range(WALL, WALL + 51))


def test_the_latched_message_in_force_comes_first(start):
    recording = start()
    feed(recording, [0], "/status", b"disarmed", latched=True)
    feed(recording, [1], "/status", b"armed", latched=True)
    feed(recording, range(300))
    feed(recording, [299], "/status", b"crashed", latched=True)
    recording.trigger("crashed", 299 * TICK_NS)
    messages, _ = read(recording.bags[0])
    assert (messages[0].data, messages[0].time_ns) == (b"armed", 199 * TICK_NS)
    assert [message.data for message in messages if message.topic == "/status"] == [b"armed", b"crashed"]


def test_topics_that_come_in_batches_are_all_kept(start):
    recording = start()
    for first in range(0, 600, 30):
        for topic in ("/odom", "/applied"):
            feed(recording, range(first, first + 30), topic)
        if first == 270:
            recording.trigger("tilted", 299 * TICK_NS)
        recording.flush()
    for topic in ("/odom", "/applied"):
        assert ticks_in(recording.bags[0], topic)[-151:] == list(range(199, 350))


def test_small_disorder_is_no_jump(start):
    recording = start()
    feed(recording, [tick ^ 1 for tick in range(300)])
    recording.trigger("tilted", 299 * TICK_NS)
    assert set(ticks_in(recording.bags[0])) >= set(range(199, 300))


def test_the_window_holds_across_a_jump_back(start):
    recording = start()
    feed(recording, [*range(1000), *range(31)])
    recording.trigger("tilted", 30 * TICK_NS)
    feed(recording, range(31, 400))
    assert ticks_in(recording.bags[0]) == [*range(929, 1000), *range(81)]


def test_a_bag_open_during_a_jump_back_still_ends(start):
    recording = start()
    feed(recording, range(1000))
    recording.trigger("crashed", 999 * TICK_NS)
    feed(recording, range(200))
    assert ticks_in(recording.bags[0]) == [*range(899, 1000), *range(51)]
    assert read(recording.bags[0])[1].loss is None


@pytest.mark.parametrize("topic", ["/goal_pose", "/odom"])
def test_a_time_from_another_clock_does_not_empty_the_ring(start, topic):
    recording = start()
    feed(recording, range(250))
    feed(recording, [WALL], topic)
    feed(recording, range(250, 301))
    recording.trigger("tilted", 300 * TICK_NS)
    feed(recording, range(301, 600))
    kept = set(ticks_in(recording.bags[0])) - {WALL}
    assert set(range(200, 351)) <= kept <= set(range(195, 355))


def test_an_open_bag_is_readable_after_each_flush(start):
    recording = start(record=True)
    feed(recording, range(10))
    recording.trigger("tilted", 9 * TICK_NS)
    feed(recording, range(10, 20))
    recording.flush()
    assert [ticks_in(bag) for bag in recording.bags] == [list(range(20))] * 2


def test_an_existing_bag_is_never_overwritten(start):
    first = start(record=True)
    feed(first, range(3))
    first.close()
    with pytest.raises(InputError, match="never overwritten"):
        start(record=True)
    assert ticks_in(first.bags[0]) == [0, 1, 2]


@pytest.mark.parametrize("clock_runs", [True, False])
def test_memory_is_flat(start, monkeypatch, clock_runs):
    monkeypatch.setattr(writer, "CHUNKS_PER_FILE", 50)
    monkeypatch.setattr(recording_module, "RING_BYTES", 200_000)
    recording = start(record=True)
    tracemalloc.start()
    peaks = []
    for first in range(0, 8000, 2000):
        tracemalloc.reset_peak()
        for tick in range(first, first + 2000):
            recording.add("/odom", TYPE, tick * TICK_NS * clock_runs, bytes(1000))
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[-1] < peaks[1] + 30_000


@pytest.mark.parametrize("room", [0, 300, 20_000])
def test_a_full_disk_is_reported_and_never_raises(start, tmp_path, room):
    recording = start(record=True)
    feed(recording, range(10))
    recording.flush()
    with files_limited_to(room):
        for tick in range(10, 300):
            feed(recording, [tick], data=os.urandom(500))
            if tick % 100 == 0:
                recording.trigger("tilted", tick * TICK_NS)
            recording.flush()
    assert recording.problem.startswith(f"cannot record to {tmp_path}") and "too large" in recording.problem
    assert "all_0.mcap" in recording.problem and str(tmp_path / "failures") in recording.problem
    assert ticks_in(recording.bags[0])[:10] == list(range(10))
    assert sorted((tmp_path / "failures").iterdir()) == sorted(recording.bags[1:])

    recording.trigger("once there is room again", 299 * TICK_NS)
    assert ticks_in(recording.bags[-1]) == list(range(199, 300))


def test_a_disk_that_fills_at_the_close_is_reported(start):
    recording = start(record=True)
    feed(recording, range(10))
    recording.flush()
    with files_limited_to(0):
        recording.close()
    assert "all_0.mcap" in recording.problem
    assert ticks_in(recording.bags[0]) == list(range(10))


def test_a_folder_that_cannot_be_made_is_reported(start, tmp_path):
    (tmp_path / "failures").touch()
    recording = start()
    recording.trigger("tilted", 0)
    assert str(tmp_path / "failures") in recording.problem
    with pytest.raises(InputError, match="cannot record to"):
        BagRecorder(tmp_path, tmp_path / "failures/all", {}, 1, 1)


def test_a_storm_of_alarms_stops_at_the_cap_and_deletes_nothing(tmp_path):
    recording = BagRecorder(tmp_path, None, {}, 0.1, 0.1, cap_mb=0.2)
    for tick in range(2000):
        recording.add("/odom", TYPE, tick * TICK_NS, os.urandom(1000))
        recording.trigger("alarm", tick * TICK_NS)
        recording.flush()
    assert "cap of 0.2 MB" in recording.problem and len(ticks_in(*recording.bags)) > 100
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.mcap")) < 0.3e6
    assert not BagRecorder(tmp_path, None, {}, 0.1, 0.1, cap_mb=0.2).trigger("the next run", 0)
    for bag in recording.bags:
        bag.rename(tmp_path / f"moved-{bag.name}")
    assert recording.trigger("there is room again", 2000 * TICK_NS)
    recording.close()
