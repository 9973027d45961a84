import json
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from entropy_ctrl.cli import main
from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_training.evaluate import evaluate
from entropy_training.reproduction import reproduce as command
from entropy_training.reproduction import trials
from entropy_training.reproduction.experiments import EXPERIMENTS, HOPPER, METHODS, PAPER_RETURNS, QUADROTOR, TOY, Cell
from entropy_training.reproduction.papers import reproduce
from entropy_training.reproduction.results import trials_of
from entropy_training.reproduction.sizes import SIZES, settings_of
from entropy_training.reproduction.trials import Curve, Trial
from entropy_training.train import learner_class, train

CELLS = {cell for experiment in EXPERIMENTS.values() for cell in experiment.cells}
FLAT, RISING = np.zeros(12), np.linspace(-900, 0, 12)


def write_curves(out, cell, returns, size="small"):
    for trial in trials_of(out, size, cell):
        trial.folder.mkdir(parents=True)
        curve = Curve(settings=settings_of(cell, size), returns=list(returns + trial.seed), cpu_s=2)
        (trial.folder / trials.CURVE).write_text(curve.model_dump_json())


def verdicts_of(result):
    return {claim["claim"]: claim["verdict"] for claim in result.claims}


@pytest.mark.parametrize("size", SIZES)
def test_every_cell_has_valid_settings(size):
    for cell in CELLS:
        settings = learner_class(METHODS[cell.method].algo).settings_class.for_task(cell.task, settings_of(cell, size))
        assert settings.gamma == 0.99
        assert settings.decay_steps is None  # a fading rate would flatten any curve
        assert settings.num_envs * settings.rollout <= settings.steps // SIZES[size].points


def test_claims_and_printed_returns_are_of_cells_that_run():
    assert PAPER_RETURNS.keys() <= CELLS
    for experiment in EXPERIMENTS.values():
        assert {cell for claim in experiment.claims for cell in claim[:2]} <= set(experiment.cells)


@pytest.mark.parametrize("size", ["small", "paper"])
def test_on_a_task_every_method_has_the_same_hidden_layers_in_its_actor(size):
    actors = {(cell.task, tuple(settings_of(cell, size)["actor"])) for cell in CELLS if cell.task != TOY}
    assert len(actors) == len(dict(actors)) and all(widths for _, widths in actors)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("method", "control", "key"),
    [("ppo", "ppo-scaled", "scale_actions"), ("ppo", "ppo-wide", "std"), ("sac", "sac-no-entropy", "alpha")],
)
def test_a_control_changes_one_setting(size, method, control, key):
    first, second = (settings_of(Cell(QUADROTOR, name), size) for name in (method, control))
    assert [name for name in first | second if first[name] != second[name]] == [key]


@pytest.mark.parametrize(("method", "speed"), [("ppo", 0), ("ppo-scaled", 5), ("sac", 5)])
def test_the_control_starts_where_sac_does(tmp_path, method, speed):
    settings = settings_of(Cell(QUADROTOR, method), "quick") | {"steps": 1, "actor_lr": 1e-9}
    trained = train(QUADROTOR, METHODS[method].algo, out=tmp_path, settings=settings, progress=False)
    assert load_policy(trained.policy)(np.zeros((1, 9)))["action"] == pytest.approx(speed, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "ending"), [("sac", -1), ("ppo", 1)])
def test_on_the_toy_sac_is_misled_and_ppo_is_not(tmp_path, method, ending):
    trial = Trial(tmp_path, "small", Cell(TOY, method), 0)
    trial.run(1)
    assert trial.curve().returns[-1] == evaluate(trial.folder)["return_mean"] == ending


@pytest.mark.parametrize("method", ["sac", "ppo"])
def test_a_run_stopped_between_checkpoint_and_score_resumes_exactly(tmp_path, monkeypatch, method):
    whole, broken = (Trial(tmp_path / name, "quick", Cell(QUADROTOR, method), 1) for name in "ab")
    whole.run(1)

    def stop_at_third(*arguments, **options):
        if len(broken.curve().returns) == 2:
            raise KeyboardInterrupt
        return evaluate(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials, "evaluate", stop_at_third)
        broken.run(1)
    broken.run(1)
    assert broken.curve().returns == whole.curve().returns
    assert len(set(whole.curve().returns)) > 1


def test_verdicts_come_only_from_cells_that_levelled_off(tmp_path):
    for method, returns in {"sac": FLAT - 500, "ppo-scaled": FLAT - 900, "sac-no-entropy": RISING - 10}.items():
        write_curves(tmp_path, Cell(QUADROTOR, method), returns)
    result = reproduce("control", size="small", out=tmp_path, tasks=[QUADROTOR], budgets=0)
    statuses = ["levelled off", "not run", "levelled off", "trial run", "not run"]
    assert [cell["status"] for cell in result.cells] == statuses
    assert list(verdicts_of(result).values()) == ["reversed", "no verdict", "no verdict"]
    assert result.claims[0]["gap"]["mean"] == -400
    assert result.claims[1]["gap"]["mean"] == pytest.approx(RISING[-3:].mean() + 490)
    assert result.cells[0]["return"]["low"] < -498 == result.cells[0]["return"]["mean"]
    assert result.cells[0]["paper"] == {"mean": -475.29, "std": 244.96}
    assert result.cpu_s == 30
    assert result.picture.read_bytes().startswith(b"\x89PNG")
    assert "-475.3 ± 245.0" in result.report.read_text()


def test_keeping_up_allows_a_small_shortfall(tmp_path):
    for task, shortfall in {"acrobot": 20, "obstacle2d": 80}.items():
        write_curves(tmp_path, Cell(task, "sac"), FLAT + 500)
        write_curves(tmp_path, Cell(task, "sac-adaent"), FLAT + 500 - shortfall)
    result = reproduce("table-3", size="small", out=tmp_path, budgets=0)
    assert list(verdicts_of(result).values()) == ["holds", "reversed", "no verdict"]


def test_only_cells_that_have_not_levelled_off_get_more_budgets(tmp_path, monkeypatch):
    write_curves(tmp_path, Cell(QUADROTOR, "sac"), FLAT - 500)
    write_curves(tmp_path, Cell(QUADROTOR, "ppo"), RISING - 100)
    monkeypatch.setattr(Trial, "_score_at", lambda trial, steps: -100.0)
    result = reproduce("sac-ppo", size="small", out=tmp_path, tasks=[QUADROTOR], budgets=9)
    budgets = [cell["steps"] / settings_of(Cell(QUADROTOR, cell["method"]), "small")["steps"] for cell in result.cells]
    assert budgets == [1, 2]
    assert verdicts_of(result) == {"ppo beats sac on quadrotor-line": "holds"}


def test_more_seeds_join_those_that_have_run(tmp_path, monkeypatch):
    for method in ("sac", "ppo"):
        write_curves(tmp_path, Cell(QUADROTOR, method), FLAT - 500)
    monkeypatch.setattr(Trial, "_score_at", lambda trial, steps: -100.0)
    result = reproduce("sac-ppo", size="small", out=tmp_path, tasks=[QUADROTOR], seeds=7)
    assert [cell["returns"] for cell in result.cells] == [[-500, -499, -498, -497, -496, -100, -100]] * 2


def test_a_diverged_learner_fails_its_cell_alone(tmp_path, monkeypatch):
    def score(trial, steps):
        trial.folder.mkdir(parents=True, exist_ok=True)
        if trial.cell.method == "sac":
            raise CheckFailed("non-finite critic loss")
        return 1.0

    monkeypatch.setattr(Trial, "_score_at", score)
    result = reproduce("sac-ppo", size="small", out=tmp_path, tasks=[QUADROTOR])
    assert [cell["status"] for cell in result.cells] == ["failed", "levelled off"]
    assert "failed: non-finite critic loss" in result.as_text()


@pytest.mark.slow
def test_a_killed_command_leaves_no_worker_and_continues(tmp_path, capsys):
    options = ["--tasks", QUADROTOR, "--out", str(tmp_path)]
    script = "import sys; from entropy_ctrl.cli import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", script, "reproduce", "sac-ppo", *options, "--jobs", "2"]) as parent:
        while parent.poll() is None and not any(tmp_path.rglob(trials.CURVE)):
            time.sleep(0.02)
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) >= 2
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.02)

    assert main(["reproduce", "sac-ppo", *options, "--json"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert [cell["status"] for cell in first["cells"]] == ["trial run"] * 2
    assert first["claims"][0]["verdict"] == "no verdict"
    shared = reproduce("dynamics", out=tmp_path, tasks=[QUADROTOR], budgets=0)
    assert shared.cells[:2] == first["cells"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table-9"], "unknown experiment 'table-9'; choose from toy"),
        (["toy", "--size", "huge"], "unknown size"),
        (["toy", "--tasks", "acrobot"], "unknown task 'acrobot'; choose from toy"),
        (["toy", "--jobs", "0"], "jobs must be"),
        (["toy", "--budgets", "-1"], "budgets must be"),
        (["toy", "--seeds", "1"], "seeds must be from 2 to 100"),
    ],
)
def test_bad_options_are_refused(tmp_path, capsys, arguments, cause):
    assert main(["reproduce", *arguments, "--out", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("}", "", "damaged"), ('"gamma":0.99', '"gamma":0.5', "its gamma is")]
)
def test_a_damaged_or_stale_curve_is_refused(tmp_path, old, new, cause):
    write_curves(tmp_path, Cell(TOY, "sac"), FLAT)
    path = tmp_path / "small/toy/sac/seed-3/curve.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"seed-3/curve.json: {cause}"):
        reproduce("toy", size="small", out=tmp_path)


def test_a_missing_extra_is_named_before_any_training(tmp_path, monkeypatch):
    def refuse(name, count, seed):
        raise InputError(f"task '{name}' cannot be made")

    monkeypatch.setattr(command, "open_task", refuse)
    with pytest.raises(InputError, match=f"{HOPPER} needs this project's `hopper` extra"):
        reproduce("table-3", out=tmp_path)
    assert not any(tmp_path.iterdir())
