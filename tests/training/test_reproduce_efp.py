import json
from unittest.mock import Mock

import numpy as np
import pytest

from entropy_sim.errors import InputError
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.reproduction.efp import experiments, trials
from entropy_training.reproduction.efp.reproduce import _claims
from entropy_training.reproduction.efp.trials import Trial
from entropy_training.reproduction.papers import reproduce


def test_a_quick_experiment_reports_beside_the_paper_and_is_not_run_twice(tmp_path, monkeypatch):
    experiment = experiments.EXPERIMENTS["efp-arm"]
    study = experiment.studies[0]._replace(changes={"denoising_steps": 2})
    monkeypatch.setitem(
        experiments.EXPERIMENTS, "efp-arm", experiment._replace(studies=(study,), methods=("efp", "bc"))
    )
    result = reproduce("efp-arm", out=tmp_path)
    cell = result.cells[1]
    assert (cell["method"], cell["starts"], cell["paper"], len(cell["seeds"]["success_rate"])) == (
        "bc",
        "standard",
        "70%",
        2,
    )
    assert {claim["verdict"] for claim in result.claims} == {"no verdict"}
    assert (
        result.picture.read_bytes().startswith(b"\x89PNG") and "| arm | perturbed | efp |" in result.report.read_text()
    )
    monkeypatch.setattr(Trial, "run", None)
    assert reproduce("efp-arm", out=tmp_path).cells == result.cells

    path = tmp_path / "quick" / "arm" / "seed-0" / "results.json"
    saved = json.loads(path.read_text())
    saved["bc"]["settings"]["steps"] += 1
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="'bc' ran with other settings"):
        reproduce("efp-arm", out=tmp_path)


def test_a_trial_whose_one_demonstration_fails_draws_another(tmp_path, monkeypatch):
    failed, good = (Episode(np.zeros((2, 1)), np.zeros((2, 1)), it) for it in (Outcome.FAILED, Outcome.GOOD))
    script = Mock(side_effect=[[failed], [good, failed]])
    monkeypatch.setattr(trials, "script", script)
    trial = Trial(tmp_path, "paper", experiments.EXPERIMENTS["efp-failures"].studies[-1], 9, ("efp",), ())
    assert [episode.outcome for episode in trial._episodes()] == [Outcome.GOOD, Outcome.FAILED]
    first, second = (call.args[3] for call in script.call_args_list)
    assert first == 9 != second


def test_pairing_shows_a_small_gap_between_seeds_that_differ_widely():
    rates = {"efp": [0.22, 0.53, 0.92, 0.43, 0.72], "bc": [0.2, 0.5, 0.9, 0.4, 0.7]}
    common = {"study": "arm", "starts": "standard"}
    cells = [common | {"method": method, "seeds": {"success_rate": seeds}} for method, seeds in rates.items()]
    (claim,) = _claims(cells, "efp", judged=True)
    assert claim["verdict"] == "holds" and claim["gap"]["mean"] == pytest.approx(0.024)


def test_every_trial_has_valid_settings_and_every_printed_figure_a_cell(tmp_path):
    cells = set()
    for experiment in experiments.EXPERIMENTS.values():
        for study in experiment.studies:
            for method in experiment.methods:
                assert Trial(tmp_path, "quick", study, 0, (method,), ()).settings(method).steps > 0
                cells |= {(study.name, method, starts) for starts in study.starts}
    assert experiments.PAPER.keys() <= cells


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("efp-pusht-human", {}, "needs the human"), ("efp-arm", {"demos": ["a"]}, "takes no"), ("efp", {}, "unknown")],
)
def test_a_wrong_request_is_refused(tmp_path, name, options, cause):
    with pytest.raises(InputError, match=cause):
        reproduce(name, out=tmp_path, **options)


def test_bad_demonstrations_are_refused_before_any_trial(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz: no such file"):
        reproduce("efp-pusht-human", out=tmp_path / "out", demos=[tmp_path / "absent.npz"])
    assert not (tmp_path / "out").exists()
