"""The SAC race's clock and bounds, and that `train`'s defaults come from its search."""

import math
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from entropy_training.learners.off_policy_settings import SacSettings

with patch.object(sys, "path", [str(Path(__file__).parents[1]), *sys.path]):
    from benchmarks.peers import sac, sac_trials
from benchmarks.peers.sac_settings import COURSES
from benchmarks.peers.search import chosen


@pytest.mark.parametrize("course", COURSES)
def test_the_tasks_defaults_are_where_the_search_began_or_ended(course):
    plan = COURSES[course]
    searched = plan.starts["ours"], chosen(f"sac-search.{course}")["ours"]
    assert SacSettings.for_task(plan.goal.task, {}) in [SacSettings.for_task(plan.goal.task, it) for it in searched]


@pytest.mark.parametrize(("target", "seconds", "steps"), [(-5000, 2, 2), (-1, math.inf, 4)])
def test_a_trial_ends_at_its_goal_or_its_cap_and_does_not_count_its_tests(target, seconds, steps, monkeypatch):
    clock = SimpleNamespace(now=0.0, process_time=lambda: clock.now)
    monkeypatch.setattr(sac_trials, "time", clock)

    def slow_actor(observations):
        clock.now += 1
        return np.zeros((len(observations), 1))

    trial = sac_trials.Trial(COURSES["pendulum"].goal._replace(target=target, first_check=2, cap=4, episodes=1))
    trial.start(slow_actor)
    for step in count(1):
        clock.now += 1
        if not trial.goes_on(step, step):
            break
    assert trial.outcome[:2] == (seconds, steps) and -5000 < trial.outcome.last_return < -1


def test_a_capped_median_gives_only_a_bound():
    pairs = (10, 20), (10, math.inf), (math.inf, 20), (math.inf, math.inf)
    assert [sac.ratio(*pair, cap=40) for pair in pairs] == ["0.50", "under 0.25", "over 2.00", "unknown"]
