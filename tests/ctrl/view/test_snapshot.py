import math

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from hypothesis import given, settings
from hypothesis import strategies as st
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

from entropy_ctrl.nodes import messages, watcher
from entropy_ctrl.nodes.base import OK, WARN
from entropy_ctrl.snapshot import Snapshot, share_of_limit

INF = math.inf
NUMBERS = st.integers(-40, 40).map(lambda number: number / 8)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(NUMBERS | st.sampled_from([INF, -INF, math.nan]), NUMBERS | st.just(-INF), NUMBERS | st.just(INF))
def test_a_share_is_over_one_exactly_when_the_monitor_would_object(value, low, high):
    share = share_of_limit(value, low, high)
    assert share >= 0 and (share <= 1) == (math.isfinite(value) and low <= value <= high)


@pytest.mark.parametrize("case", [(0.1, -INF, 0.4), (2.5, 1, 5), (8, 2, INF), (-8, -INF, -2), (-1, -4, INF)])
def test_a_quarter_of_the_way_to_a_limit(case):
    assert share_of_limit(*case) == 0.25


def test_the_line_fits_a_terminal_and_holds_no_control_code():
    signals = {"mode": 1.0, "tracking_error_m": 0.1234, "velocity_error_mps": 1.5, "speed_mps": 50.0}
    limits = {"tracking_error_m": (-INF, 0.4), "velocity_error_mps": (-INF, 2.0), "speed_mps": (-INF, INF)}
    now = Snapshot(12.34, "armed", "fallback", latency_p99_ms=1.14, signals=signals, limits=limits)
    assert now.line() == "12.3 s  fallback  error 12.3 cm  velocity_error_mps at 75%  latency p99 1.1 ms"
    assert Snapshot(source="\x1b[2J", signals={"\n": 1.0}, limits={"\n": (0, 0)}).line().isprintable()
    assert Snapshot(phase="armed", source="fallback", signals={"mode": 2.0}).in_control == "monitor stop"


def test_a_watcher_hears_only_its_own_stack_and_drops_what_is_stale(monkeypatch):
    heard, clock = watcher.Watcher("/one"), [100.0]
    monkeypatch.setattr(watcher, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def send(topic, message, seconds=0):
        message.header.stamp.sec = seconds
        heard.hear(topic, serialize_message(message))

    send("status", messages.report("/one/driver", 0, OK, "armed", {}), 5)
    send("limits", messages.report("/one/policy", 0, OK, "limits", {"tilt": "-inf 0.5"}))
    send("limits", messages.report("/one/policy", 0, OK, "limits", {"tilt": "steep"}))
    send("/diagnostics", DiagnosticArray())
    for name, latency in ("/one/driver", 1.5), ("/two/driver", 9):
        send("/diagnostics", messages.report(name, 0, WARN, f"from {name}", {"latency_p99_ms": latency}))
    (applied := JointState()).header.frame_id = "policy"
    send("applied", applied, 7), send("signals", JointState(name=["tilt"], position=[0.25]), 7)
    send("odom", Odometry(), 7)
    assert heard.snapshot().line() == "2.0 s  policy  tilt at 50%  latency p99 1.5 ms"
    assert heard.snapshot().note == "from /one/driver"
    send("odom", Odometry(), 9)  # the policy node has fallen silent
    assert not heard.snapshot().signals
    clock[0] += 2  # and now the driver
    assert heard.snapshot().line() == "4.0 s  no data"
