import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from entropy_sim.errors import InputError
from entropy_training.curves import Curves
from entropy_training.identification.validation import Validation
from entropy_training.reports import identification
from entropy_training.reports.improvement import improvement_page
from entropy_training.reports.report import report
from entropy_training.reports.run import run_page
from entropy_training.reports.seeds import interquartile, read_run_log
from entropy_training.reports.sweep import sweep_page

from .samples import RELEASED, write_improvement, write_run, write_sweep

MEASURE = {"name": "failure_rate", "old": 0.4, "new": 0.1, "difference": -0.3, "low": -0.42, "high": -0.18}
COMPARISON = {"old": "a", "new": "b", "verdict": "better", "reason": "it fails less", "episodes": 50}
COMPARISON["conditions"] = [{"name": "motor=0.7", "measures": [MEASURE, dict.fromkeys(MEASURE) | {"name": "lap"}]}]


def cells(path):
    found = re.findall(r"<td.*?>(.*?)</td>", path.read_text().partition("<footer>")[0], re.DOTALL)
    return [" ".join(re.sub("<.*?>", " ", cell).split()) for cell in found]


@pytest.fixture
def sweep(tmp_path):
    """Under one setting, five seeds with an outlier. Under another, one seed and a failure."""
    return write_sweep(tmp_path / "sweep", {0.9: [1, 2, 3, 4, 1000], 0.5: [7, "it diverged"]})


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
    curves, losses, *_ = read_run_log(run)
    assert (curves["return"].steps.tolist(), curves["return"].values.tolist()) == ([100, 200, 250], [1, 2, 3])
    assert not losses


def test_a_cut_event_file_and_a_nan_are_reported(tmp_path):
    run = write_run(tmp_path / "run", [1, float("nan"), 3, 4])
    [events] = run.glob("events.*")
    events.write_bytes(events.read_bytes()[:-5])
    curves, (cut, not_finite), *_ = read_run_log(run)
    assert curves["return"].values.tolist() == [1, 3]
    assert "damaged" in cut and "not finite" in not_finite


def test_a_sweep_is_summed_up_by_setting_and_says_what_it_left_out(sweep):
    page = sweep_page(sweep / "sweep.json")
    (single, many), [left_out] = page.sections[0].rows, page.sections[-1].rows
    assert many[1:3] == ("ppo gamma=0.9", pytest.approx(3)) and many[4:] == ("5 of 5", "400")
    assert single[1:] == ("ppo gamma=0.5", pytest.approx(7), None, "1 of 2", "400")
    assert page.sections[0].items == ["ppo gamma=0.5, 1 seed: it diverged"]
    assert left_out == ("toy", "ppo gamma=0.5", 1, "it diverged", "6")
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
    row = ["failure_rate lower is better", "40%", "10%", "-30% -42% to -18%"]
    assert cells(tmp_path / "comparison.html") == [*row, "lap lower is better", "-", "-", "-"]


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
    for out in (None, tmp_path, run / "config.json"):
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
        ("findings.json", b"[]", "not a list of findings: .*at least 1"),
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


def test_out_may_be_a_folder_that_exists_or_one_that_ends_in_a_slash(tmp_path):
    run = write_run(tmp_path / "run", [1])
    for out in (f"{tmp_path}/newdir/", tmp_path / "newdir"):
        assert report(run, out=out).report == str(tmp_path / "newdir/run.html")
    assert (tmp_path / "newdir/run.html").is_file()


def test_a_sweep_is_ranked_with_its_ties_and_says_why_a_setting_has_no_return(tmp_path):
    spread = np.arange(5)
    levels = {0.1: [None] * 3, 0.2: spread, 0.3: 100 + spread, 0.4: 101 + spread, 0.5: 50 + spread}
    page = sweep_page(write_sweep(tmp_path, levels) / "sweep.json")
    rows = page.sections[0].rows
    assert [(row[0], row[1][-3:]) for row in rows] == [
        ("1=", "0.4"),
        ("1=", "0.3"),
        ("3", "0.5"),
        ("4", "0.2"),
        ("-", "0.1"),
    ]
    assert page.sections[0].items[0].startswith("ppo gamma=0.1, 3 seeds: no episode finished in 400 steps")
    assert page.headline.text == "toy: ppo gamma=0.4 leads, with a return of 103, but is tied with 1 more"


def test_a_run_says_why_it_is_short_and_why_it_has_no_return(tmp_path):
    def headline():
        return run_page(run / "config.json").headline

    run = write_run(tmp_path / "run", [None, None], steps=400)
    assert headline().text.startswith("Stopped at 200 of 400 steps: it was killed")
    assert "no episode finished in 200 steps" in headline().details[0] and "--resume" in headline().details[1]
    Curves(run, 201).stop(250, "non-finite loss by step 250")
    assert headline().text == "Stopped at 250 of 400 steps: non-finite loss by step 250"
    Curves(run, 201).add(400, {"return": 5})
    assert headline().text.startswith("No policy after 400 steps")
    (run / "policy.onnx").touch()
    assert headline().text.startswith("Finished 400 steps. The return went from 5 to 5")


@pytest.mark.parametrize(
    ("given", "headline"),
    [
        ({}, "Deploy: "),
        ({"warnings": ["expect up to 120 false alarms an hour"]}, "Deploy only if you accept the warnings"),
        ({"failures": 0.25}, "Do not deploy yet: the new policy is better, but fails 25%"),
        ({"verdict": "worse"}, "Do not deploy: the new policy is worse"),
        ({"verdict": "unsurvivable"}, "Nothing to deploy: the fault is unsurvivable"),
        ({"verdict": "nothing-found", "warnings": ["a bag is cut"]}, "Nothing to deploy: no fault was found"),
        ({"verdict": "unclear"}, "Nothing to deploy: a bag is not explained"),
    ],
)
def test_an_improvement_says_whether_to_deploy_and_keeps_its_warnings(tmp_path, given, headline):
    result = report(write_improvement(tmp_path / "new", **given))
    assert result.kind == "improvement" and result.headline.startswith(headline)
    assert result.warnings[: len(given.get("warnings", []))] == given.get("warnings", [])
    assert "The fit misses the recorded states by 0.9" in (tmp_path / "new.html").read_text()


def test_a_stored_improvement_names_its_fault_and_its_monitors_false_alarms(tmp_path):
    page = improvement_page(RELEASED / "improved/findings.json")
    assert page.extras["deciding"][1].name == "latency=0.0481, as fitted"
    assert page.warnings == ["the new monitor is calibrated from simulation: expect up to 84.8 false alarms an hour"]
    shutil.copy(RELEASED / "improved/findings.json", tmp_path)  # all that it wrote for an unsurvivable fault
    assert "unsurvivable" in improvement_page(tmp_path / "findings.json").headline.text
    shutil.copy(RELEASED / "improved/policy.onnx", tmp_path)
    with pytest.raises(InputError, match=r"its comparison\.json is missing"):
        report(tmp_path)


@pytest.mark.parametrize(
    ("errors", "words", "tone"),
    [
        ((0.01, 0.08, 1, 5, 4, 9), "0.01 m, against 0.08 m", "good"),
        ((None, None, None, 5, 4, None), "5°, against 4°", "bad"),
        ((*[None] * 6, 0.1, 0.2, 1), "0.1 rad or m, against 0.2", "good"),
    ],
)
def test_an_identification_is_judged_by_what_its_robot_senses(errors, words, tone):
    headline = identification._headline(Validation(True, 1.0, False, 50, *errors), [])
    assert words in headline.details[0] and headline.tone == tone
