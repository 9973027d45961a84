import os

import numpy as np
import pytest

from entropy_ctrl.scheduling import Jitter, lower_priority, measure_jitter


def jitter_with(late_every):
    jitter = Jitter(0.01)
    for step in range(400):
        jitter.tick(0.01 * step + 0.007 * (step % late_every == 0))
    return jitter


def test_a_computer_that_is_late_for_8_percent_of_the_periods_is_refused_until_it_is_quiet():
    jitter = jitter_with(late_every=12)
    assert "begin late" in jitter.refusal() and "rtprio" in jitter.refusal()
    for now in 4 + 0.01 * np.arange(200):
        jitter.tick(now)
    assert jitter.refusal() is None


def test_a_rare_late_period_is_accepted():
    assert jitter_with(late_every=100).finding()[1:3] == (True, "2 of the last 200 control periods began late")


@pytest.mark.parametrize("allowed", [True, False])
def test_doctor_says_whether_a_real_time_priority_is_allowed(monkeypatch, allowed):
    asked = []

    def set_scheduler(thread, policy, parameter):
        asked.append((thread, policy, parameter.sched_priority))
        if not allowed:
            raise PermissionError

    monkeypatch.setattr(os, "sched_getscheduler", lambda _: os.SCHED_OTHER)
    monkeypatch.setattr(os, "sched_setscheduler", set_scheduler)
    priority, jitter = measure_jitter(0.02)
    assert asked == [(0, os.SCHED_RR, 20)] and priority.passed is (allowed or None) and jitter.check == "jitter"


@pytest.mark.parametrize(("stalls", "refused"), [(1, False), (3, True)])
def test_one_long_stall_is_forgiven_and_repeated_ones_count_in_full(stalls, refused):
    jitter = Jitter(0.01)
    for step in range(200):
        jitter.tick(0.01 * step + 0.3 * min(step // 50, stalls))
    assert bool(jitter.refusal()) is refused


@pytest.mark.parametrize(("priority", "lowered"), [(20, [19]), (0, [])])
def test_the_planner_runs_just_below_the_control_threads(monkeypatch, priority, lowered):
    asked = []
    monkeypatch.setattr(os, "sched_getparam", lambda _: os.sched_param(priority))
    monkeypatch.setattr(os, "sched_setparam", lambda _, parameter: asked.append(parameter.sched_priority))
    lower_priority()
    assert asked == lowered
