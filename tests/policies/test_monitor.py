import math

import numpy as np
import pytest

from entropy_policies.monitor import Limits, Monitor, Stages
from entropy_policies.pacer import Pacer


def feed(monitor, *values):
    modes = []
    for value in values:
        monitor.signals[0, 0] = value
        monitor.update()
        modes.append(int(monitor.fallback[0]))
    return modes


@pytest.fixture
def monitor():
    """Its quiet spell is 2 steps."""
    return Monitor({"error_m": Limits(low=-1, high=1, margin=0.5, patience=2)}, 1, period=1.0)


def test_one_outlier_does_not_trip_it_and_two_do(monitor):
    assert feed(monitor, 2, 0, 2, 3) == [0, 0, 0, 1]
    assert monitor.reason() == "error_m is 3, above 1"


def test_it_hands_back_only_after_a_quiet_spell_inside_the_margin(monitor):
    assert feed(monitor, -2, -2, 0.8, 0.8, 0.8, 0, 0.8, 0, 0) == [0, 1, 1, 1, 1, 1, 1, 1, 0]
    assert monitor.reason() == "error_m is -2, below -1"


def test_each_alarm_doubles_the_spell_until_a_reset(monitor):
    assert [sum(feed(monitor, 2, 2, *[0] * 10)) for _ in range(3)] == [2, 4, 8]
    assert monitor.alarms[0] == 3
    monitor.reset()
    assert sum(feed(monitor, 2, 2, *[0] * 10)) == 2


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_non_finite_signal_trips_it_at_once_even_without_limits(value):
    monitor = Monitor({"entropy": Limits()}, 1, period=1.0)
    assert feed(monitor, 1e30, value, 0, 0) == [0, 1, 1, 0]
    assert monitor.reason() == "entropy is not finite"


def test_a_stop_is_pending_from_a_quarter_of_its_patience():
    monitor = Monitor({"error": Limits(high=1)}, 1, 0.01, Stages(stops={"error": Limits(high=2, patience=40)}))
    monitor.signals[:], pending = 3, []
    for _ in range(30):
        monitor.update()
        pending.append(monitor.stop_pending()[0])
    assert not any(pending[:9]) and all(pending[12:]) and not monitor.stopping[0]


def paced(seconds):
    pacer = Pacer(0.02)
    return [pacer.periods_passed(round(1e9 * stamp)) for stamp in seconds], pacer


def test_a_fast_source_is_stepped_at_the_trained_period():
    periods, _ = paced(np.arange(2000) / 200)
    assert set(periods) == {0, 1} and sum(periods) == pytest.approx(500, abs=1)


def test_a_slow_source_shows_in_the_interval_and_time_is_kept():
    periods, pacer = paced(np.arange(100) / 25)
    assert periods[1:] == [2] * 99 and pacer.interval == pytest.approx(0.04)


@pytest.mark.parametrize("drift", [0.999, 1, 1.001])
def test_jitter_and_clock_drift_lose_no_step(drift):
    jitter = np.append(0, np.random.default_rng(0).uniform(-0.005, 0.005, 4999))
    assert paced(np.arange(5000) * 0.02 * drift + jitter)[0] == [1] * 5000


def test_repeated_and_disordered_stamps_are_not_due_and_a_jump_is_told_apart():
    periods, pacer = paced([20, 20, 20.02, 20.0, 20.04])
    assert periods == [1, 0, 1, 0, 1]
    assert pacer.jumped_back(10 * 10**9) and not pacer.jumped_back(20 * 10**9)


def test_on_hardware_it_hands_back_only_when_asked_and_quiet(monitor):
    monitor.hands_back = False
    assert feed(monitor, 2, 2) == [0, 1] and "quiet" in monitor.resume()
    assert all(feed(monitor, *[0] * 50))
    assert monitor.resume() is None and feed(monitor, 0) == [0]
