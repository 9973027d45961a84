"""A long bag with a quadrotor's topics and rate, and with alarms. It is far quicker to make up than to fly."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.simulated_bags import Entry, event, joints, sensed, write_bag
from entropy_policies.registry import robot_spec

ROBOT = robot_spec("quadrotor")
SIGNALS = ["mode", *ROBOT.limits, "entropy", *(f"reference_{part}" for part in ("x", "y", "z", "yaw"))]


def write_made_up_bag(folder: Path, seconds: float, alarms: int) -> None:
    write_bag(folder, _messages(round(seconds / ROBOT.period), alarms), robot=ROBOT.name, period_s=str(ROBOT.period))


def _messages(steps: int, alarms: int) -> Iterator[Entry]:
    """A noisy figure eight, with two seconds of fallback after each alarm."""
    random, between = np.random.default_rng(0), steps // alarms
    yield 0, "limits", event(0, "", **{name: f"-inf {limit.high or 'inf'}" for name, limit in ROBOT.limits.items()})
    for step in range(steps):
        now, since_alarm = step * ROBOT.period, step % between - between // 2
        wanted, fallback = [np.sin(now), np.sin(2 * now) / 2, 1], 0 <= since_alarm < min(200, between // 4)
        state = random.normal(0, 0.01, 13) + np.pad([*wanted, 1], (0, 9))
        speeds = joints(
            now, ROBOT.actuators.names, (), random.normal(1900, 100, 4), "fallback" if fallback else "policy"
        )
        signals = np.array([fallback, *np.abs(random.normal(0, 0.01, len(ROBOT.limits) + 1)), *wanted, 0])
        signals[SIGNALS.index("rate_error_radps")] += 2 * (since_alarm == 0)
        found = [*sensed(now, ROBOT, state), ("command", speeds), ("applied", speeds)]
        found.append(("signals", joints(now, SIGNALS, signals)))
        if since_alarm == 0:
            found.append(("alarm", event(now, "rate_error_radps is 2, above 1.8")))
        yield from ((now, topic, message) for topic, message in found)
