"""The search that the races share."""

import json
import math
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

with patch.object(sys, "path", [str(Path(__file__).parents[1]), *sys.path]):
    from benchmarks.peers import search
from benchmarks.run import Missing, Run

START = {"rate": 1.0, "gamma": 0.9, "widths": (8,)}
SPACE = {"rate": search.scaled(0.1, 8.0), "gamma": search.near_one(0.5, 0.99), "widths": search.among((), (8,), (8, 8))}


def distance(settings, seed):
    return 1 + math.log(settings["rate"] / 4) ** 2


@pytest.mark.parametrize("trials", [1, 4, 31])
def test_a_search_takes_exactly_its_trials_on_tuning_seeds(trials):
    seeds = []
    search.search(lambda it, seed: seeds.append(seed) or distance(it, seed), START, SPACE, trials, (100, 101, 102), 0)
    assert len(seeds) == trials and set(seeds) <= {100, 101, 102}


def test_a_search_finds_a_minimum_and_is_not_won_by_one_lucky_seed():
    assert search.search(distance, START, SPACE, 60, (100, 101), 0).settings["rate"] == pytest.approx(4, rel=0.3)

    def lucky(settings, seed):
        return 1 if settings == START else {100: 0.5, 101: 3}[seed]

    assert search.search(lucky, START, SPACE, 21, (100, 101), 0).settings == START


def test_runs_that_miss_the_goal_rank_last_and_by_how_far():
    scores = [search.time_score(9, 10, 0), *(search.time_score(math.inf, 10, it) for it in (0.1, 2, math.inf))]
    assert scores == sorted(set(scores)) and math.isfinite(scores[-1])


def test_a_race_reads_what_a_search_chose_and_kept_trials_are_not_run_again(tmp_path, monkeypatch):
    run = Run(False, tmp_path, tmp_path, [])
    best = search.Searches(run, 20).tune("ours", distance, START, SPACE)
    assert search.Searches(run, 20).tune("ours", lambda *_: pytest.fail("ran again"), START, SPACE) == best != START

    monkeypatch.setattr(search, "RESULTS", str(tmp_path))
    with pytest.raises(Missing, match="run that search"):
        search.chosen("a-search")
    (tmp_path / "a-search.json").write_text(json.dumps({"tables": run.tables}))
    assert search.chosen("a-search") == {"ours": best}
