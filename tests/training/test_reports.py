import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from entropy_sim.errors import InputError
from entropy_training.curves import Curves
from entropy_training.reports.learning import run_page, sweep_page
from entropy_training.reports.report import report
from entropy_training.reports.seeds import interquartile, read_curves

MEASURE = {"name": "failure_rate", "old": 0.4, "new": 0.1, "difference": -0.3, "low": -0.42, "high": -0.18}
COMPARISON = {"old": "a", "new": "b", "verdict": "better", "reason": "it fails less", "episodes": 50}
COMPARISON["conditions"] = [{"name": "motor=0.7", "measures": [MEASURE, dict.fromkeys(MEASURE) | {"name": "lap"}]}]


def write_run(folder, returns, seed=0):
    folder.mkdir(parents=True)
    config = {"task": "toy", "algo": "ppo", "seed": seed, "device": "cpu", "settings": {"gamma": 0.9}}
    (folder / "config.json").write_text(json.dumps(config))
    curves = Curves(folder, 1)
    for point, value in enumerate(returns, 1):
        curves.add(100 * point, {"return": value})
    return folder


def cells(path):
    return re.findall(r"<td>(.*?)</td>", path.read_text().partition("<footer>")[0])


@pytest.fixture
def sweep(tmp_path):
    """Under one setting, five seeds with an outlier. Under another, one seed and a failure."""
    runs = []
    for seed, (gamma, level) in enumerate([(0.9, 1), (0.9, 2), (0.9, 3), (0.9, 4), (0.9, 1000), (0.5, 7), (0.5, 0)]):
        write_run(tmp_path / "sweep" / str(seed), [0, 0, level, level], seed)
        runs.append({"task": "toy", "algo": "ppo", "settings": {"gamma": gamma, "steps": 400}, "seed": seed})
        runs[-1] |= {"folder": str(seed), "status": "finished", "failure": None}
    runs[-1] |= {"status": "failed", "failure": "it diverged"}
    (tmp_path / "sweep/sweep.json").write_text(json.dumps({"runs": runs}))
    return tmp_path / "sweep"


@pytest.mark.parametrize("seeds", [1, 2, 3, 4, 5, 8, 11])
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds):
    values = np.random.default_rng(seeds).normal(size=(seeds, 6))
    mean, ends = interquartile(values)
    np.testing.assert_allclose(mean, stats.trim_mean(values, 0.25))
    assert ends is None if seeds == 1 else ((ends[0] <= mean) & (mean <= ends[1])).all()


@pytest.mark.parametrize(("seeds", "coverage"), [(3, 0.75), (5, 0.93), (10, 0.95)])
def test_the_interval_covers_the_truth_as_often_as_the_manual_says(seeds, coverage):
    _, (low, high) = interquartile(np.random.default_rng(0).normal(size=(seeds, 2000)))
    assert ((low < 0) & (high > 0)).mean() == pytest.approx(coverage, abs=0.025)


def test_a_resumed_run_hides_what_was_logged_after_its_checkpoint(tmp_path):
    run = write_run(tmp_path / "run", [1, 2, 30, 40])
    Curves(run, 201).add(250, {"return": 3})
    curves, losses = read_curves(run)
    assert (curves["return"].steps.tolist(), curves["return"].values.tolist()) == ([100, 200, 250], [1, 2, 3])
    assert not losses


def test_a_cut_event_file_and_a_nan_are_reported(tmp_path):
    run = write_run(tmp_path / "run", [1, float("nan"), 3, 4])
    [events] = run.glob("events.*")
    events.write_bytes(events.read_bytes()[:-5])
    curves, (cut, not_finite) = read_curves(run)
    assert curves["return"].values.tolist() == [1, 3]
    assert "damaged" in cut and "not finite" in not_finite


def test_a_sweep_is_summed_up_by_setting_and_says_what_it_left_out(sweep):
    page = sweep_page(sweep / "sweep.json")
    (many, single), [left_out] = page.sections[0].rows, page.sections[1].rows
    assert many[:4] == ("ppo gamma=0.9", "5 of 5", "400", pytest.approx(3))
    assert single == ("ppo gamma=0.5", "1 of 2", "400", pytest.approx(7), None)
    assert left_out == ("toy", "ppo gamma=0.5", 6, "it diverged", "6")
    assert [warning[:24] for warning in page.warnings] == ["1 of 7 runs are left out"]
    next((sweep / "0").glob("events.*")).unlink()
    assert "under 5 seeds is too narrow" in sweep_page(sweep / "sweep.json").warnings[-1]


def test_a_run_and_a_sweep_are_reported_without_torch(sweep):
    calls = f"report({str(sweep)!r})['kind'], report({str(sweep / '0')!r})['kind'], 'torch' in sys.modules"
    code = f"import sys; from entropy_training.reports.report import report; print({calls})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["sweep", "run", "False"]
    assert "ppo gamma=0.9" in cells(sweep.with_suffix(".html"))
    assert cells(sweep / "0.html") == ["gamma", "0.9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_comparison_is_given_as_its_file_or_its_folder(tmp_path, encoding):
    (tmp_path / "comparison.json").write_text(json.dumps(COMPARISON), encoding)
    assert report(tmp_path / "comparison.json")["report"] == str(tmp_path / "comparison.html")
    assert report(tmp_path, out=tmp_path / "new/page.html")["kind"] == "comparison"
    assert (tmp_path / "new/page.html").read_bytes() == (tmp_path / "comparison.html").read_bytes()
    row = ["motor=0.7", "failure_rate", "0.4", "0.1", "-0.3", "-0.42 to -0.18"]
    assert cells(tmp_path / "comparison.html")[:6] == row


def test_a_runs_page_names_the_constants_of_its_robot(tmp_path):
    config = write_run(tmp_path / "run", [1]) / "config.json"
    assert "constants" not in run_page(config).facts
    config.write_text(json.dumps(json.loads(config.read_text()) | {"constants": {"mass": 5}}))
    assert run_page(config).facts["constants"] == "mass=5.0"


def test_only_an_earlier_report_is_overwritten(tmp_path):
    run, page = write_run(tmp_path / "run", []), tmp_path / "run.html"
    assert report(run)["warnings"] == ["the run has logged no curves"]
    Curves(run, 1).add(100, {"return": 1})
    assert report(run)["warnings"] == [] and "Learning curves" in page.read_text()
    page.write_text("<!doctype html>\nmine")
    for out in (None, run, run / "config.json"):
        with pytest.raises(InputError, match="already exists and is not a report"):
            report(run, out=out)
    assert page.read_text() == "<!doctype html>\nmine"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("sweep.json", b'{"runs": [{"task": "toy"}]}', "not a sweep: runs.0.algo: Field required"),
        ("sweep.json", b'{"runs": []}', "at least 1"),
        ("config.json", b'{"task": ', "not a run: Invalid JSON"),
        ("comparison.json", json.dumps(COMPARISON | {"verdict": "fine"}).encode(), "verdict: Input should be"),
        ("comparison.json", json.dumps(COMPARISON).encode("utf-16"), "not UTF-8"),
        pytest.param("comparison.json", b" " * 8_000_001, "larger than 8 MB", id="large"),
        ("notes.txt", b"", "not a bag, nor a folder with"),
        ("flight.mcap", b"", "holds nothing readable"),
    ],
)
def test_bad_input_names_the_file_and_the_cause_and_writes_nothing(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        report(tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 1


def test_other_peoples_bags_say_what_they_lack(shared, tmp_path):
    bags = [path for path in (shared / "data/bags").iterdir() if path.is_dir()]
    assert bags
    for bag in bags:
        with pytest.raises(InputError, match=f"{bag.name} holds no robot's run: it lacks .*applied"):
            report(bag, out=tmp_path / "page.html")
