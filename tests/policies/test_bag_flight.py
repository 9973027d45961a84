import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from entropy_policies.bags.describe import describe_bag
from entropy_policies.bags.flight import read_flight
from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_sim.errors import InputError

MOTORS = ("m1", "m2", "m3", "m4")
ABOUT = {"robot": "quadrotor", "period_s": "0.01"}
PERIOD_NS = 10_000_000


def make(name, *fields):
    package, kind = name.split("/")
    return standard_types().types[f"{package}/msg/{kind}"](*fields)


def header(step, frame=""):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(step * PERIOD_NS, 10**9)), frame)


def odom(step, x=None, xyzw=(0.1, 0.2, 0.3, 0.9)):
    point = make("geometry_msgs/Point", step % 1000 * 1e-3 if x is None else x, 2, 3)
    pose = make("geometry_msgs/Pose", point, make("geometry_msgs/Quaternion", *xyzw))
    twist = make("geometry_msgs/Twist", make("geometry_msgs/Vector3", 4, 5, 6), make("geometry_msgs/Vector3", 7, 8, 9))
    pose = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    twist = make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    return "odom", make("nav_msgs/Odometry", header(step, "odom"), "base_link", pose, twist)


def joints(step, frame, names, position=(), velocity=()):
    arrays = (np.array(values, dtype=float) for values in (position, velocity, ()))
    return make("sensor_msgs/JointState", header(step, frame), list(names), *arrays)


def applied(step, source="policy", names=MOTORS, base=None, topic="applied"):
    speeds = [(step if base is None else base) + int(name[1]) / 10 for name in names]
    return topic, joints(step, source, names, velocity=speeds)


def signals(step, **values):
    return "signals", joints(step, "", values, position=list(values.values()))


def event(topic, step, message, reason=""):
    status = make(
        "diagnostic_msgs/DiagnosticStatus", 0, "", message, "", [make("diagnostic_msgs/KeyValue", "reason", reason)]
    )
    return topic, make("diagnostic_msgs/DiagnosticArray", header(step), [status])


def steps(numbers, **options):
    return [message for step in numbers for message in (odom(step), applied(step, **options))]


@pytest.fixture
def record(tmp_path):
    def write(messages, namespaces=("/cf1",), about=ABOUT, raw=()):
        bag = BagWriter(tmp_path / "bag", about)
        for namespace in namespaces:
            for place, (topic, message) in enumerate(messages):
                data = bytes(standard_types().serialize_cdr(message, TOPIC_TYPES[topic]))
                bag.write(f"{namespace}/{topic}", TOPIC_TYPES[topic], place, data)
        for topic, type_name, data in raw:
            bag.write(topic, type_name, 0, data)
        bag.close()
        return tmp_path / "bag"

    return write


@pytest.mark.parametrize("namespace", ["", "/cf1", "/fleet/cf1"])
def test_reads_every_part_of_a_flight(record, namespace):
    messages = [event("status", 0, "armed", "asked"), *steps(range(3)), applied(0, topic="command")]
    messages += [signals(1, mode=0, tilt_rad=0.5), signals(2, tilt_rad=0.7, mode=1), event("alarm", 2, "tilted")]
    path = record(messages, [namespace])
    flight = read_flight(path)
    assert flight.time.tolist() == [0, 0.01, 0.02]
    assert flight.states[1].tolist() == [0.001, 2, 3, 0.9, 0.1, 0.2, 0.3, 4, 5, 6, 7, 8, 9]
    assert (flight.actuators, flight.applied[2].tolist()) == (MOTORS, [2.1, 2.2, 2.3, 2.4])
    assert flight.sources.tolist() == ["policy"] * 3
    np.testing.assert_equal(flight.signals, {"mode": [np.nan, 0, 1], "tilt_rad": [np.nan, 0.5, 0.7]})
    assert (flight.alarms, flight.phases) == ([(0.02, "tilted")], [(0, "armed", "asked", 0, 0)])
    assert (flight.about, flight.period_s, flight.loss) == (ABOUT, 0.01, None)
    assert describe_bag(path)["lacks"] == []


def test_joints_are_matched_by_name(record):
    path = record(steps([0], names=MOTORS[::-1]) + steps([1, 2]))
    assert read_flight(path).applied[0].tolist() == [0.1, 0.2, 0.3, 0.4]
    assert read_flight(path, actuators=["m2", "m1", "m4", "m3"]).applied[0].tolist() == [0.2, 0.1, 0.4, 0.3]
    with pytest.raises(InputError, match="commands m1, m2, m3, m4, not left, right"):
        read_flight(path, actuators=["left", "right"])


def test_a_missing_or_repeated_joint_makes_a_stated_hole(record):
    messages = steps([0], names=MOTORS[:3]) + steps([1], names=("m1", "m1", "m3", "m4")) + steps([2, 3, 4])
    flight = read_flight(record(messages))
    assert flight.transitions().rows.tolist() == [2, 3]
    assert flight.loss == "malformed applied messages were left out (2)"


def test_an_unknown_type_or_a_bad_message_costs_only_itself(record):
    raw = [("/cf1/signals", "lab_msgs/msg/Own", b"?"), ("/camera", "lab_msgs/msg/Own", b"?")]
    raw += [("/cf1/odom", TOPIC_TYPES["odom"], data) for data in (b"", b"\0\1\0\0cut", b"\xff" * 900)]
    path = record(steps(range(3)), raw=raw)
    flight = read_flight(path)
    assert (len(flight.time), flight.signals) == (3, {})
    assert flight.loss == "malformed odom messages were left out (3)"
    assert list(describe_bag(path)["unknown_types"]) == ["/camera", "/cf1/signals"]
    assert describe_bag(path)["lacks"] == ["command", "signals", "status"]


def test_no_transition_spans_missing_commands(record):
    kept = [step for step in range(100) if step >= 5 and step % 20]
    flight = read_flight(record([odom(step) for step in range(100)] + [applied(step) for step in kept]))
    found = flight.transitions()
    assert found.rows.tolist() == kept[:-1]
    np.testing.assert_allclose(found.applied[:, 0], found.rows + 0.1)
    np.testing.assert_allclose(found.next_states[:, 0] - found.states[:, 0], 1e-3)
    assert found.rows[found.truncated].tolist() == [19, 39, 59, 79, 98]
    assert flight.sources[20] == "" and np.isnan(flight.applied[20]).all()


@pytest.mark.parametrize("about", [ABOUT, {}])
def test_no_transition_spans_a_missing_state(record, about):
    found = read_flight(record([*steps([0, 1, 2]), applied(3), *steps([4, 5, 6])], about=about)).transitions()
    assert found.applied[:, 0].tolist() == [0.1, 1.1, 4.1, 5.1]
    assert found.truncated.tolist() == [False, True, False, True]


@pytest.mark.parametrize("bad", [{"x": np.nan}, {"x": np.inf}, {"xyzw": (0, 0, 0, 0)}, {"x": 1.0}], ids=str)
def test_no_transition_touches_an_invalid_or_displaced_state(record, bad):
    messages = [*steps([0, 1]), odom(2, **bad), applied(2), *steps([3, 4])]
    assert read_flight(record(messages)).transitions().rows.tolist() == [0, 3]


def test_learning_uses_the_command_that_was_applied(record):
    messages = steps([0], source="idle") + steps([1]) + steps([2], source="held", base=1)
    messages += steps([3, 4], source="fallback") + steps([5, 6])
    messages += [applied(step, base=999, topic="command") for step in range(7)]
    found = read_flight(record(messages)).transitions()
    assert found.applied[:, 0].tolist() == [1.1, 1.1, 3.1, 4.1, 5.1]
    assert found.sources.tolist() == ["policy", "held", "fallback", "fallback", "policy"]


def test_a_bag_that_simply_stops_is_a_time_limit(record):
    found = read_flight(record([event("status", 0, "armed"), *steps(range(4))])).transitions()
    assert (found.terminated.tolist(), found.truncated.tolist()) == ([False] * 3, [False, False, True])


@pytest.mark.parametrize("last_state", [3, 8])
def test_a_crash_is_an_ending(record, last_state):
    messages = [event("status", 0, "armed"), *steps(range(last_state + 1)), event("status", 3, "crashed", "ground")]
    found = read_flight(record(messages)).transitions()
    assert (found.terminated.tolist(), found.truncated.tolist()) == ([False, False, True], [False] * 3)


def test_a_crash_long_after_the_last_state_does_not_end_it(record):
    found = read_flight(record([*steps(range(4)), event("status", 50, "crashed")])).transitions()
    assert (found.terminated.any(), found.truncated[-1]) == (False, True)


@pytest.mark.parametrize("reset_step", [2, 3])
def test_a_reset_after_a_crash_starts_a_new_run(record, reset_step):
    messages = [*steps(range(3)), event("status", 2, "crashed"), event("status", reset_step, "armed")]
    found = read_flight(record(messages + steps(range(3, 6)))).transitions()
    assert (found.rows.tolist(), found.rows[found.terminated].tolist()) == ([0, 1, 3, 4], [1])


def test_no_transition_spans_a_reset_in_flight(record):
    messages = [*steps(range(3)), event("status", 3, "armed", "reset"), *steps(range(3, 6))]
    assert read_flight(record(messages)).transitions().rows.tolist() == [0, 1, 3, 4]


def test_stamps_that_repeat_after_a_clock_jump_pair_within_their_own_run(record):
    first = [event("status", 0, "armed"), *steps(range(30), base=100), event("status", 29, "crashed")]
    second = [event("status", 0, "armed"), *steps(range(40), base=200), signals(7, mode=1)]
    del second[21]  # the state of step 10
    flight = read_flight(record(first + second))
    assert flight.applied[:, 0].tolist() == [100.1] * 30 + [200.1] * 39
    assert np.flatnonzero(flight.signals["mode"] == 1).tolist() == [37]
    found = flight.transitions()
    assert (found.rows[found.terminated].tolist(), found.rows[found.truncated].tolist()) == ([28], [38, 67])


def test_stamps_of_the_wall_clock_pair_exactly(record):
    now = 179_000_000_000
    assert read_flight(record(steps(range(now, now + 5)), about=ABOUT)).transitions().rows.tolist() == [0, 1, 2, 3]


def test_one_state_gives_no_transition(record):
    assert read_flight(record(steps([0]), about={})).transitions().applied.shape == (0, 4)


def test_an_unfinished_flight_is_read_as_far_as_it_goes(record):
    path = record(steps(range(400)))
    (path / "metadata.yaml").unlink()
    whole = (path / "bag_0.mcap").read_bytes()
    (path / "bag_0.mcap").write_bytes(whole[: len(whole) * 8 // 10])
    flight = read_flight(path)
    assert 300 < len(flight.time) < 400 and "breaks off" in flight.loss
    assert flight.about == ABOUT and flight.transitions().truncated[-1]


def test_one_of_several_robots_must_be_chosen(record):
    path = record(steps(range(2)), ["/cf1", "/cf2"])
    with pytest.raises(InputError, match="choose one namespace of /cf1, /cf2"):
        read_flight(path)
    with pytest.raises(InputError, match="no robot's run under cf3, only under /cf1, /cf2"):
        read_flight(path, "cf3")
    assert len(read_flight(path, "/cf2").time) == 2


def test_a_bag_without_applied_commands_says_so(record):
    with pytest.raises(InputError, match="bag holds no robot's run: it lacks readable messages on applied"):
        read_flight(record([odom(0), applied(0, topic="command")]))


@pytest.mark.parametrize("period", ["soon", "0", "nan"])
def test_a_senseless_period_is_refused(record, period):
    with pytest.raises(InputError, match=f"period_s '{period}'"):
        read_flight(record(steps([0]), about={"period_s": period}))


def test_memory_is_less_than_the_messages_themselves(record):
    path = record(steps(range(2000)))
    read_flight(path)
    tracemalloc.start()
    read_flight(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 600  # bytes; an Odometry alone has over 700


def test_imports_nothing_heavy():
    script = (
        "import sys, entropy_ctrl.recording, entropy_policies.bags.flight, entropy_policies.bags.describe;"
        "sys.exit(' '.join({'torch', 'numba', 'rclpy', 'scipy', 'pybullet'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
