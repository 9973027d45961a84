"""Other people's logs, written here from closed-form motion, and the real ones where they are at hand."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

import entropy_ctrl as ec
from entropy_ctrl.cli import main
from entropy_policies.logs.reading import read_log
from entropy_policies.registry import robot_spec
from entropy_sim import tables
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.forces import thrust_at
from entropy_training.demonstrations.replay import replay_bag
from entropy_training.demonstrations.sources import read_demonstrations

ROOT = Path(__file__).parents[2]
NANOBENCH, STOCK_CAR, RUNS = (ROOT / f"examples/{n}-columns.yaml" for n in ("nanobench", "f1tenth", "f1tenth-runs"))
QUADROTOR, RATES, CAR = map(robot_spec, ("quadrotor", "quadrotor-rates", "vehicle"))
MAPPING = """\
robot: quadrotor
time: t
position: {columns: [px, py, pz], unit: m}
quaternion: {columns: [qx, qy, qz, qw], order: xyzw}
velocity: {columns: [vx, vy, vz], frame: world}
rates: {columns: [wx, wy, wz], unit: rad/s}
accelerometer: {columns: [ax, ay, az], unit: g}
commands:
  duty: {columns: [m1, m2, m3, m4], unit: pwm}
"""
HEADER = "t,px,py,pz,qx,qy,qz,qw,vx,vy,vz,wx,wy,wz,ax,ay,az,m1,m2,m3,m4"
P, Q, V, W, A, M = slice(1, 4), slice(4, 8), slice(8, 11), slice(11, 14), slice(14, 17), slice(17, 21)


def motion(t):
    """A figure of eight with a turning heading: position, velocity, specific force and attitude."""
    size, pace = np.array([1.0, 0.5, 0.2]), np.array([1.3, 2.6, 0.9])
    force = -size * pace**2 * np.sin(pace * t[:, None]) + (0, 0, 9.80665)
    up = force / np.linalg.norm(force, axis=1, keepdims=True)
    left = np.cross(up, np.column_stack([np.cos(0.5 * t), np.sin(0.5 * t), 0 * t]))
    left /= np.linalg.norm(left, axis=1, keepdims=True)
    turns = Rotation.from_matrix(np.stack([np.cross(left, up), left, up], axis=2))
    return size * np.sin(pace * t[:, None]) + (0, 0, 1), size * pace * np.cos(pace * t[:, None]), force, turns


@cache
def _flight():
    t = np.arange(801) / 100
    position, velocity, force, turns = motion(t)
    rates = (motion(t - 1e-4)[3].inv() * motion(t + 1e-4)[3]).as_rotvec() / 2e-4
    duty = 45000 + 2000 * np.sin(np.outer(t, (5, 7, 11, 13)))
    rows = np.column_stack([t, position, turns.as_quat(), velocity, rates, turns.inv().apply(force) / 9.80665, duty])
    return rows, np.column_stack([position, np.roll(turns.as_quat(), 1, axis=1), turns.inv().apply(velocity), rates])


def flight():
    return _flight()[0].copy()


@pytest.fixture
def files(tmp_path):
    def write(rows=None, mapping=MAPPING, header=HEADER):
        np.savetxt(tmp_path / "log.csv", flight() if rows is None else rows, "%.9f", ",", header=header, comments="")
        (tmp_path / "columns.yaml").write_text(mapping)
        return tmp_path / "log.csv", tmp_path / "columns.yaml"

    return write


def assert_true_states(states, rows=slice(None), tolerance=1e-6):
    truth = _flight()[1][rows].copy()
    truth[:, 3:7] *= np.sign(np.sum(truth[:, 3:7] * states[:, 3:7], axis=1, keepdims=True))
    assert states == pytest.approx(truth, abs=tolerance)


def test_a_csv_gives_our_states_and_the_commands_of_both_tasks(files):
    log = read_log(*files(), QUADROTOR)
    assert_true_states(log.states)
    assert log.dropped_s() == {} and log.stretches() == [slice(0, 801)] and log.actuators == QUADROTOR.actuators.names
    assert thrust_at(log.applied[0, 0]) == pytest.approx(45000 / 65535 * 0.12)
    assert log.channels["accelerometer"][0] == pytest.approx([0, 0, 9.80665])
    by_rates = read_log(*files(), RATES)
    assert by_rates.applied[0, 0] == pytest.approx(4 * 45000 / 65535 * 0.12)
    assert by_rates.unlogged == ("roll_rate", "pitch_rate", "yaw_rate")


def test_other_units_and_ned_give_the_same_states(files):
    rows = flight()
    yaw, pitch, roll = Rotation.from_quat(rows[:, Q]).as_euler("ZYX", degrees=True).T
    rows[:, 4:7] = np.column_stack([roll, -pitch, 90 - yaw])
    rows[:, P], rows[:, V] = 1000 * rows[:, [2, 1, 3]] * (1, 1, -1), rows[:, [9, 8, 10]] * (1, 1, -1)
    rows[:, W], rows[:, A], rows[:, 0] = (
        np.degrees(rows[:, W]) * (1, -1, -1),
        rows[:, A] * (1, -1, -1),
        rows[:, 0] * 1e3,
    )
    mapping = re.sub("quaternion.*", "euler: {columns: [qx, qy, qz], unit: deg}\naxes: ned", MAPPING)
    mapping = mapping.replace("unit: m}", "unit: mm}").replace("rad/s", "deg/s")
    assert_true_states(read_log(*files(rows, mapping, HEADER.replace("t,", "t [ms],"))).states)


def test_missing_velocities_and_rates_are_derived_without_delay(files):
    log = read_log(*files(mapping=re.sub("(velocity|rates).*\n", "", MAPPING)))
    assert log.derived == ("velocity", "rates")
    assert_true_states(log.states[3:-3], slice(3, -3), 2e-3)


@pytest.mark.parametrize("empty", [True, False])
def test_a_slow_pose_in_a_fast_table_is_interpolated(files, empty):
    rows, numbers = flight(), np.arange(801)
    rows[:, 1:8] = np.where((numbers % 4 > 0)[:, None] & empty, np.nan, rows[numbers // 4 * 4, 1:8])
    log = read_log(*files(rows))
    assert log.dropped_s() == {}
    assert_true_states(log.states, tolerance=2e-3)


def _extrapolate(rows, columns):
    rows[300:400, columns] = rows[299, columns] + np.outer(np.arange(1, 101), rows[299, columns] - rows[298, columns])


DAMAGE = {
    "gap": lambda rows: np.delete(rows, np.s_[300:400], axis=0),
    "nan": lambda rows: rows.__setitem__(np.s_[300:400, 2], np.nan),
    "nan in a command": lambda rows: rows.__setitem__(np.s_[300:400, 18], np.inf),
    "stamps that repeat": lambda rows: rows.__setitem__(np.s_[300:400, 0], rows[299, 0]),
    "stamps that go back": lambda rows: rows.__setitem__(np.s_[300:400], rows[399:299:-1].copy()),
    "frozen": lambda rows: rows.__setitem__(np.s_[300:400, 1:], rows[299, 1:]),
    "frozen position": lambda rows: rows.__setitem__(np.s_[300:400, P], rows[299, P]),
    "frozen attitude": lambda rows: rows.__setitem__(np.s_[300:400, Q], rows[299, Q]),
    "frozen motors": lambda rows: rows.__setitem__(np.s_[300:400, M], rows[299, M]),
    "no_command, as the motors read zero in flight": lambda rows: rows.__setitem__(np.s_[300:400, M], 0),
    "extrapolated": lambda rows: _extrapolate(rows, slice(1, None)),
    "extrapolated motors": lambda rows: _extrapolate(rows, M),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_second_is_left_out_by_its_cause_and_the_rest_is_unchanged(files, name):
    changed = DAMAGE[name](rows := flight())
    log = read_log(*files(rows if changed is None else changed), QUADROTOR)
    ((cause, seconds),) = log.dropped_s().items()
    assert cause == name.split()[0].strip(",") and 0.95 < seconds < 1.1
    for stretch in log.stretches():
        assert_true_states(log.states[stretch], stretch)
    assert not log.usable_steps()[300:399].any() and not set(log.transitions().rows) & set(range(300, 399))


def test_a_brief_dropout_and_wild_samples_are_left_out_and_rounding_is_not(files):
    rows = flight()
    rows[230:240, P], rows[400, M.start], rows[600, V.start] = rows[229, P], 3e6, 500
    left_out = np.flatnonzero(~read_log(*files(rows)).usable_steps())
    assert left_out.tolist() == [*range(229, 240), 399, 400, 598, 599, 600, 601]
    assert read_log(*files(flight().round(2))).stretches() == [slice(0, 799)]
    with pytest.raises(InputError, match="sort its rows by time"):
        read_log(*files(flight()[::-1]))


def test_copied_rows_a_stray_stamp_and_a_reset_clock_lose_no_good_data(files):
    rows = flight()
    rows[500:, 0] -= 100
    rows[50, 0] = 1e9
    log = read_log(*files(np.insert(rows, 300, rows[200:300], axis=0)))
    assert log.dropped_s() == {"stamps": pytest.approx(1.04)}
    assert_true_states(log.states[301:500], slice(301, 500))
    assert_true_states(log.states[501:], slice(500, None))


def test_the_ground_is_where_the_robot_rests_whatever_the_origin(files):
    rows = flight()
    rest = np.tile([0, 0, 0, 0.7, 0, 0, 0, 1, *[0] * 8, 1, 0, 0, 0, 0], (200, 1))
    rest[:, 0] = np.arange(-200, 0) / 100
    rows = np.vstack([rest, rows])
    rows[:, 3] -= 5
    assert read_log(*files(rows)).dropped_s() == {"ground": pytest.approx(2, abs=0.02)}


@pytest.mark.parametrize(
    ("columns", "change", "fix"),
    [
        (P, lambda values: 1000 * values, "line 3: .*`unit: mm` for position$"),
        (Q, lambda values: np.roll(values, 1, axis=1), "line 4: .*`order: wxyz` for quaternion$"),
        (W, np.degrees, "line 6: .*`unit: deg/s` for rates$"),
        (V, lambda _: _flight()[1][:, 7:10], "line 5: .*`frame: body` for velocity$"),
        (A, lambda values: 9.81 * values, r"`unit: m/s\^2` for accelerometer$"),
        (slice(1, 17), lambda values: values * [1, -1, -1, 1, -1, -1, 1, *[1, -1, -1] * 3], "`axes: ned` for position"),
        (M, lambda values: values / 65535, "`unit: fraction` for commands.duty$"),
        (0, lambda values: values * 1e6, "line 2: .*`unit: us`"),
        (V, lambda values: 2.2 * values, "position .2.19 times its size.; check the columns"),
    ],
)
def test_a_wrong_unit_order_or_frame_is_named_with_its_fix(files, columns, change, fix):
    rows = flight()
    rows[:, columns] = change(rows[:, columns])
    with pytest.raises(InputError, match=fix):
        read_log(*files(rows))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("px,", "pos_x,", "line 3: .*log.csv: unknown column 'pos_x'"),
        ("vz]", "vzz]", "line 5: .*did you mean 'vz'"),
        ("velocity:", "velocty:", "line 5: unknown key 'velocty'; did you mean 'velocity'"),
        ("rad/s", "rads", "line 6: unknown unit of rates 'rads'; did you mean 'rad/s'"),
        ("duty:", "dutty:", "line 9: unknown command 'dutty'; did you mean 'duty'"),
        ("quadrotor", "quadroter", "line 1: unknown robot 'quadroter'; did you mean 'quadrotor'"),
        ("quadrotor", "vehicle", "line 1: is for logs of 'vehicle', and not of 'quadrotor'"),
        (", qw]", "]", "line 4: quaternion needs 4 columns, and has 3"),
        ("qw]", "pz]", "line 4: .*quaternion has a length of"),
        ("time: t\n", "", "needs `time`"),
        ("duty: {columns: [m1, m2, m3, m4], unit: pwm}", "thrust: m1", "line 8: the commands of 'quadrotor' are"),
    ],
)
def test_a_mistake_in_the_mapping_gets_its_line(files, old, new, message):
    with pytest.raises(InputError, match=message):
        read_log(*files(mapping=MAPPING.replace(old, new)), QUADROTOR)


def test_a_spreadsheets_csv_and_a_cut_last_line_are_read_and_text_is_not(files, monkeypatch):
    log, columns = files()
    text = log.read_text()
    log.write_text(
        "Flight 3\n\n" + text.replace(",", ";").replace(".", ",")[:-60], encoding="utf-8-sig", newline="\r\n"
    )
    found = read_log(log, columns)
    assert_true_states(found.states, slice(800))
    assert found.loss == "the last line of log.csv is cut short"
    log.write_text(text.replace("\n3.000000000,", "\nlost,"))
    with pytest.raises(InputError, match="line 302: column 1 holds 'lost'"):
        read_log(log, columns)
    monkeypatch.setattr(tables, "MAX_LOG_LINES", 500)
    with pytest.raises(InputError, match="over 500 lines"):
        read_log(log, columns)


def drive(t):
    """A car at 1 m/s that goes straight for 2 s, and then round a circle of 2 m: x, y, yaw and yaw rate."""
    yaw = np.maximum(t - 2, 0) / 2
    return np.minimum(t, 2) + 2 * np.sin(yaw), 2 - 2 * np.cos(yaw), yaw, 0.5 * (t >= 2)


def car_bag(folder, drive_clock):
    """/odom at 50 Hz on a clock of its own, and /drive at 10 Hz, with the stamps that `drive_clock` gives."""
    store, kind = get_typestore(Stores.ROS2_HUMBLE), "ackermann_msgs/msg/AckermannDrive"
    fields = ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
    store.register(get_types_from_msg("\n".join(f"float32 {name}" for name in fields), kind))
    store.register(get_types_from_msg("std_msgs/Header header\nAckermannDrive drive", f"{kind}Stamped"))

    def make(name, *values):
        return store.types[name.replace("/", "/msg/") if "/" in name else f"geometry_msgs/msg/{name}"](*values)

    def header(seconds):
        return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(round(seconds * 1e9), 10**9)), "")

    with Writer(folder, version=8) as bag:
        odom = bag.add_connection("/odom", "nav_msgs/msg/Odometry", typestore=store)
        commands = bag.add_connection("/drive", f"{kind}Stamped", typestore=store)
        for step in range(400):
            x, y, yaw, rate = drive(t := step / 50)
            pose = make("Pose", make("Point", x, y, 0), make("Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
            twist = make("Twist", make("Vector3", 1, 0, 0), make("Vector3", 0, 0, rate))
            parts = make("PoseWithCovariance", pose, np.zeros(36)), make("TwistWithCovariance", twist, np.zeros(36))
            messages = [(odom, make("nav_msgs/Odometry", header(50 + t), "", *parts))]
            if step % 5 == 0:
                wanted = make("ackermann_msgs/AckermannDrive", 0.33 * rate, 0, 1, 0, 0)
                messages.append(
                    (commands, make("ackermann_msgs/AckermannDriveStamped", header(drive_clock(t)), wanted))
                )
            for topic, message in messages:
                bag.write(topic, 1000 * 10**9 + step * 20_000_000, store.serialize_cdr(message, topic.msgtype))
    return folder


@pytest.mark.parametrize("clock", [lambda t: 50 + t, lambda t: 7000 + t, lambda _: 0], ids=["same", "other", "none"])
def test_a_stock_cars_topics_are_put_on_one_clock(tmp_path, clock):
    log = read_log(car_bag(tmp_path / "bag", clock), STOCK_CAR, CAR)
    x, y, _, rate = drive(log.time)
    assert log.dropped_s() == {} and log.states[:, [0, 1, 12]] == pytest.approx(np.column_stack([x, y, rate]), abs=1e-5)
    assert log.applied == pytest.approx(np.column_stack([0.33 * rate, 1 + 0 * x]), abs=1e-5)


def test_a_wrong_topic_or_field_gets_the_nearest(tmp_path):
    bag, columns = car_bag(tmp_path / "bag", lambda _: 0), tmp_path / "columns.yaml"
    for old, new in (("source: /odom", "source: /odometry"), ("drive.speed", "speed")):
        columns.write_text(STOCK_CAR.read_text().replace(old, new))
        with pytest.raises(InputError, match=f"line \\d+: .*did you mean '{old.split()[-1]}'"):
            read_log(bag, columns)


def test_files_of_different_rates_and_clocks_are_joined(tmp_path):
    t, slow = np.arange(321) / 40, np.arange(80) / 10 + 0.01
    np.savetxt(tmp_path / "pose.csv", np.column_stack([t, *drive(t)[:3]]), delimiter=",")
    np.savetxt(
        tmp_path / "input.csv", np.column_stack([slow + 500, 0.33 * drive(slow)[3], 1 + 0 * slow]), delimiter=","
    )
    text = "source: pose.csv\ntime: 1\nposition: [2, 3]\neuler: 4\ncommands:\n"
    text += "  steering: {source: input.csv, columns: 2}\n  speed: {source: input.csv, columns: 3}\n"
    (columns := tmp_path / "columns.yaml").write_text(text)
    with pytest.raises(InputError, match=r"share no time; .*offset: -500\.010"):
        read_log(tmp_path, columns, CAR)
    columns.write_text(text + "clocks: {input.csv: {offset: -500}}")
    log = read_log(tmp_path, columns, CAR)
    assert log.applied[99:102, 0] == pytest.approx([0, 0.0825, 0.165])  # it changes halfway through a step
    assert log.states[200, 7:] == pytest.approx([1, 0, 0, 0, 0, 0.5], abs=0.005)


@pytest.mark.parametrize("kind", ["bag", "csv"])
def test_what_inspect_prints_can_be_saved_as_the_mapping(tmp_path, files, capsys, kind):
    rows = flight()
    rows[:, W] = np.degrees(rows[:, W])
    log = car_bag(tmp_path / "bag", lambda _: 0) if kind == "bag" else files(rows)[0]
    with pytest.raises(InputError, match="--columns"):
        ec.read_bag(log)
    assert main(["inspect", str(log)]) == 0
    (columns := tmp_path / "proposed.yaml").write_text(capsys.readouterr().out)
    assert main(["inspect", str(log), "--columns", str(columns), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["usable_s"] == pytest.approx(8, abs=0.03)
    expected = read_log(log, STOCK_CAR) if kind == "bag" else read_log(*files(rows, MAPPING.replace("rad/s", "deg/s")))
    found = ec.read_bag(log, columns=columns)
    assert found.states == pytest.approx(expected.states) and found.applied == pytest.approx(expected.applied)


def test_a_table_with_commands_is_a_log_and_one_without_is_a_reference(tmp_path):
    t, path = np.arange(321) / 40, tmp_path / "car.csv"
    rows = np.column_stack([t, *drive(t)[:3], 1 + 0 * t, 0.33 * drive(t)[3], 1.01 + 0 * t])
    np.savetxt(path, rows, delimiter=",", header="t,x,y,yaw,speed,steering,cmd_speed", comments="")
    (columns := tmp_path / "columns.yaml").write_text(ec.inspect(path).mapping)
    log = ec.read_bag(path, columns=columns)
    assert (log.states[100, 7], log.applied[100, 1]) == pytest.approx((1, 1.01)) and not log.derived[1:]
    np.savetxt(path, rows[:, 1:3], delimiter=",", header="x,y", comments="")
    assert ec.inspect(path).kind == "reference"


def test_a_mapped_log_is_a_demonstration_of_following_its_own_path(tmp_path, files):
    log, columns = files()
    (episode,) = read_demonstrations(QUADROTOR.task, [log], columns=columns)
    assert len(episode.actions) == 700 and np.abs(episode.observations[:-50, :3]).max() < 0.05
    for ahead, seen in ((0.05, 0.05), (0.2, 0)):  # a reference that the robot was far from is not what it followed
        rows = np.hstack([flight(), flight()[:, P] + (0, 0, ahead)])
        log, columns = files(rows, MAPPING + "reference: [rx, ry, rz]", HEADER + ",rx,ry,rz")
        (episode,) = read_demonstrations(QUADROTOR.task, [log], columns=columns)
        assert np.median(episode.observations[:, 2]) == pytest.approx(seen, abs=0.01)
    with pytest.raises(InputError, match="does not hold the commands roll_rate"):
        read_demonstrations(RATES.task, [log], columns=columns)
    replay = replay_bag(car_bag(tmp_path / "bag", lambda _: 0), "vehicle", columns=STOCK_CAR)
    seen = dict(zip((channel.name for channel in CAR.task.observations), replay.observations[250], strict=True))
    assert abs(seen["lateral_error"]) < 0.01 and seen["reference_curvature"] == pytest.approx(0.5, abs=0.02)
    assert np.abs(replay.actions[250]).max() < 0.1


def test_a_mapped_log_has_a_report(tmp_path, files):
    log, columns = files(np.delete(flight(), np.s_[300:400], axis=0))
    assert "gap 1.01 s" in Path(ec.report(log, columns=columns).report).read_text(encoding="utf-8")


def test_a_stored_bag_keeps_the_robot_of_its_time_and_its_ground_is_marked():
    path = ROOT / "tests/released/bags/quadrotor"
    log = read_log(path, NANOBENCH)
    assert not log.mapped and log.constants == ec.inspect(path)["constants"] == {"motor_lag": 1 / 6.887}
    assert set(log.unusable[log.states[:, 2] < 0.08]) <= {"ground"} and set(log.unusable[log.states[:, 2] > 0.12]) == {
        ""
    }


def test_real_flights_are_accepted_and_their_damage_is_found(shared, caplog):
    folder = shared / "data/logs/nanobench"
    for path in [*folder.glob("fit/*.csv"), *folder.glob("test/*.csv")]:
        log = read_log(path, NANOBENCH, QUADROTOR)
        assert log.dropped_s().keys() == {"ground"} and log.usable_steps().sum() > 1700
        assert np.isfinite(log.sensed[log.unusable == ""]).all()
    cut = read_log(folder / "damaged/B6_linear_ramp_rep4.csv", NANOBENCH, QUADROTOR)
    assert cut.time[np.isnan(cut.sensed[:, 0])][0] == pytest.approx(23.1, abs=0.1)
    assert cut.dropped_s()["extrapolated"] > 9 and np.isfinite(cut.states).all() and not caplog.records


def test_real_drives_are_accepted_whole(shared, caplog):
    logs = [read_log(path, RUNS, CAR) for path in (shared / "data/logs/f1tenth").glob("measurement_*")]
    assert len(logs) == 41 and all(log.usable_steps().sum() == 150 for log in logs) and not caplog.records
