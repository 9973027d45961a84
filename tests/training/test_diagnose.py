import json
import shutil
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from matplotlib.image import imread

from entropy_ctrl.cli import main
from entropy_training import runs
from entropy_training.diagnosis import entropy_value
from entropy_training.diagnosis.advantage import advantage_landscapes
from entropy_training.diagnosis.diagnose import diagnose, open_learner
from entropy_training.gym_task import open_task
from entropy_training.train import train

TOY = {"num_envs": 64, "rollout": 32, "updates": 32, "steps": 64_000, "decay_steps": 64_000, "batch": 128, "tau": 0.05}
TOY |= {"optimiser": "soap", "actor_lr": 1e-2, "critic_lr": 2e-2}
TINY = {"steps": 64, "num_envs": 1, "rollout": 32, "actor": (8,), "critic": (8,)}
TINY_OFF_POLICY = TINY | {"warm_up": 0, "updates": 1, "buffer_size": 64}


class Endless(gymnasium.Env):
    observation_space = Box(0, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), 1.0, False, False, {}


gymnasium.register("Endless-v0", Endless, max_episode_steps=5, kwargs={"action_space": Box(0, 3, (2, 2))})
gymnasium.register("Unbounded-v0", Endless, max_episode_steps=5, kwargs={"action_space": Box(-np.inf, np.inf, (3,))})


def trained(folder, task, algo, settings):
    return train(task, algo, settings=settings, out=folder / "run", progress=False).run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def misled_run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("toy"), "toy", "sac", {})


@pytest.fixture
def copied_run(misled_run, tmp_path):
    return shutil.copytree(misled_run, tmp_path / "copy")


@pytest.fixture
def short_fit(monkeypatch):
    monkeypatch.setattr(entropy_value, "_UPDATES", 10)
    monkeypatch.setattr(entropy_value, "_TRANSITIONS", 256)


@pytest.mark.slow
def test_sac_is_misled_at_the_toys_start_and_the_run_is_left_alone(misled_run, tmp_path, capsys):
    before = contents(misled_run)
    assert main(["diagnose", str(misled_run), "--out", str(tmp_path / "new" / "place"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["verdict"], result["misled_share"], result["return_mean"]) == ("misled", 0.5, -1)
    assert result["fix"] == "--algo sac-adaent"
    (state,) = result["states"]
    assert state["step"] == 0
    assert state["plain_best"][0] < 0 < min(state["soft_best"] + state["policy"])
    assert all(imread(picture).std() > 0 for picture in result["pictures"])
    assert contents(misled_run) == before


def test_the_value_of_entropy_at_the_toys_start_is_that_of_the_next_state(misled_run):
    start, good, bad = np.eye(6, dtype=np.float32)[:3]
    with open_learner(misled_run, runs.read_config(misled_run), 0) as learner:
        values = entropy_value.EntropyValue(learner)(np.stack([start, start]), np.float32([[-0.5], [0.5]]))
        assert values == pytest.approx(0.99 * learner.act(np.stack([good, bad]))["entropy"], abs=0.03)


def test_the_toy_is_clear_at_a_tiny_temperature(tmp_path):
    diagnosis = diagnose(trained(tmp_path, "toy", "sac", TOY | {"alpha": 0.01}))
    assert (diagnosis.verdict, diagnosis.parted_share, diagnosis.fix) == ("clear", 0, None)


@pytest.mark.slow
def test_a_good_pendulum_is_clear(tmp_path):
    diagnosis = diagnose(trained(tmp_path, "Pendulum-v1", "sac", {}))
    assert diagnosis.return_mean > -300
    assert diagnosis.verdict == "clear"
    assert diagnosis.misled_share < 0.02


def test_a_pendulum_that_is_far_too_hot_is_told_to_cool(tmp_path):
    diagnosis = diagnose(trained(tmp_path, "Pendulum-v1", "sac", {"alpha": 20}))
    assert diagnosis.verdict == "too random"
    assert float(diagnosis.fix.removeprefix("--set alpha=")) < 1
    assert diagnosis.fix in diagnosis.as_text()


@pytest.mark.parametrize("span", [1, 4])
def test_the_value_of_a_constant_entropy_is_its_discounted_sum(span, tmp_path):
    settings = TINY_OFF_POLICY | {"gamma": 0.9, "alpha": 0.3, "n_step": span, "std": 0.1}
    settings |= {"steps": 2048, "buffer_size": 2048, "actor_lr": 1e-6}
    run = trained(tmp_path, "Endless-v0", "sac", settings)
    with open_learner(run, runs.read_config(run), 0) as learner:
        state = np.zeros((1, 1), np.float32)
        acted = learner.act(state)
        value = entropy_value.EntropyValue(learner)(state, acted["action"])
    assert value == pytest.approx(0.3 * acted["entropy"] * 0.9 / (1 - 0.9), rel=0.01)


def test_ppos_advantage_holds_the_toys_rewards(tmp_path):
    run = trained(tmp_path, "toy", "ppo", TINY)
    with open_learner(run, runs.read_config(run), 0) as learner, closing(open_task("toy", 1, 0)) as task:
        learner.act = lambda _: {"action": np.float32([[-0.5]])}
        start, good = advantage_landscapes(learner, task, 0, 3)
    actions, advantage = good.ticks[0], good.surfaces["advantage"]
    assert advantage - advantage.max() == pytest.approx(np.where(np.abs(actions) <= 0.1 + 1e-9, 0, -21), abs=1e-4)
    assert np.count_nonzero(np.abs(np.diff(start.surfaces["advantage"])) > 1e-5) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "algo"),
    [
        ("Endless-v0", "sac-auto"),
        ("obstacle2d", "sac-adaent"),
        ("toy", "sql"),
        ("toy", "sql-adaent"),
        ("Endless-v0", "ddpg"),
        ("Unbounded-v0", "ppo"),
        ("CartPole-v1", "ppo"),
    ],
)
def test_every_learner_and_kind_of_action_is_drawn(task, algo, short_fit, tmp_path):
    run = trained(tmp_path, task, algo, TINY if algo == "ppo" else TINY_OFF_POLICY)
    diagnosis = diagnose(run)
    soft = algo not in ("ppo", "ddpg")
    assert diagnosis.pictures == [run / "diagnosis" / name for name in ["landscapes.png", "rollouts.png"][: 1 + soft]]
    assert sorted((run / "diagnosis").iterdir()) == diagnosis.pictures
    assert (diagnosis.states_judged > 0) == soft
    assert diagnosis.verdict == ("too early" if soft else "clear")
    assert 0 <= diagnosis.misled_share <= diagnosis.parted_share <= soft


def rewrite_checkpoint(run, change):
    checkpoint = torch.load(run / runs.CHECKPOINT, weights_only=True)
    change(checkpoint["learner"])
    torch.save(checkpoint, run / runs.CHECKPOINT)


def rewrite_config(run, **changes):
    runs.write_config(run, runs.read_config(run).model_copy(update=changes))


def test_a_run_from_a_gpu_gives_the_same_answer(copied_run, short_fit):
    before = diagnose(copied_run)
    rewrite_config(copied_run, device="cuda")
    rewrite_checkpoint(copied_run, lambda state: state.update(generator=torch.zeros(16, dtype=torch.uint8)))
    assert diagnose(copied_run) == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "not a run folder"),
        (lambda run: (run / runs.CONFIG).write_text("{"), "config.json: not a run: Invalid JSON"),
        (lambda run: rewrite_config(run, algo="other"), "config.json: unknown learner"),
        (lambda run: rewrite_config(run, settings={"alpha": -1}), "config.json: setting alpha"),
        (lambda run: rewrite_config(run, algo="ddpg", settings={}), "not from this run"),
        (lambda run: (run / runs.CHECKPOINT).unlink(), "no checkpoint.pt"),
        (lambda run: (run / runs.CHECKPOINT).write_bytes(b"PK"), "checkpoint.pt: damaged"),
        (lambda run: rewrite_checkpoint(run, lambda state: state["tensors"][0].fill_(np.nan)), "holds a NaN"),
        (lambda run: rewrite_checkpoint(run, lambda state: state["replay"][0].fill_(np.nan)), "holds a NaN"),
        (lambda run: rewrite_checkpoint(run, lambda state: state.update(updates=0)), "learned nothing yet"),
        (lambda run: (run / "diagnosis").touch(), "not a folder"),
    ],
)
def test_bad_input_gives_one_line(damage, cause, copied_run, capsys):
    damage(copied_run)
    assert main(["diagnose", str(copied_run)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(copied_run) in line
    assert cause in line
    assert not (copied_run / "diagnosis").is_dir()
