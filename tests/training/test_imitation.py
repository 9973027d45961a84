import subprocess
import sys

import numpy as np
import pytest
import torch

from entropy_policies.policy import load_policy, row_gaps
from entropy_sim.catalogue import make_task
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.terms import TaskConfig
from entropy_training.demonstrations.datasets import write_npz
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.demonstrations.scripted import script
from entropy_training.evaluate import evaluate
from entropy_training.export import export_policy
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.train import learner_class, torch_set_up, train

SMALL = {"steps": 200, "head_steps": 150, "hidden": "32,32", "head_hidden": "32,32", "batch": 128, "denoising_steps": 5}
TINY = SMALL | {"steps": 40, "head_steps": 30, "scripted": 5, "scripted_failures": 5}


def fitted(task, algo, episodes, **changes):
    settings = ImitationSettings.for_task(task, SMALL | changes)
    with torch_set_up(1):
        learner = learner_class(algo)(make_task(task, 1, 0), settings, 0, torch.device("cpu"), episodes)
        while learner.steps < settings.steps:
            learner.train_step()
    return learner


@pytest.mark.parametrize("algo", ["efp", "bc", "mdn-bc", "diffusion", "guided-bc"])
def test_every_learner_reaches_and_keeps_its_bounds(tmp_path, algo):
    policy = train("arm", algo, out=tmp_path, settings=SMALL | {"steps": 500, "hidden": "64,64"}, progress=False).policy
    assert evaluate(policy, episodes=50)["success_rate"] >= 0.8
    actions = load_policy(policy)(1000 * np.random.default_rng(0).normal(size=(64, 6)))["action"]
    assert np.abs(actions).max() <= 5
    assert load_policy(policy).signals == (("reachability_entropy",) if algo in ("efp", "guided-bc") else ())


@pytest.mark.parametrize(
    ("algo", "sampler"), [("diffusion", "ddpm"), ("diffusion", "flow"), ("mdn-bc", ""), ("bc", "")]
)
def test_only_plain_cloning_averages_two_ways(algo, sampler):
    ways = [Episode(np.zeros((2, 2)), np.full((2, 2), side), Outcome.GOOD) for side in (-1.0, 1.0)]
    learner = fitted("nav-open", algo, ways, sampler=sampler or "flow", denoising_steps=10, lr=0.05)
    actions = learner.act(np.zeros((400, 2)), **learner.further_inputs(400))["action"][:, 0]
    assert np.median(np.abs(actions)) == pytest.approx(0 if algo == "bc" else 1, abs=0.1)
    assert algo != "diffusion" or 0.35 < (actions > 0).mean() < 0.65


def test_failures_teach_guidance_to_slow_before_a_block():
    episodes, near = script("nav-closed", 10, 120, 0), np.column_stack([np.full(20, -0.45), np.linspace(1, 2, 20)])
    speeds = [
        fitted("nav-closed", "efp", shown, head_steps=300, denoising_steps=10, guide_without_failures=True)
        .act(near)["action"][:, 0]
        .mean()
        for shown in (episodes, episodes[:10])
    ]
    assert speeds[0] < speeds[1] - 0.3


def test_without_failures_efp_is_its_unguided_sampler_unless_asked():
    episodes, states, actions = script("nav-open", 5, 0, 0), np.random.default_rng(0).uniform(-3, 3, (50, 2)), []
    for algo, asked in (("diffusion", False), ("efp", False), ("efp", True)):
        learner = fitted("nav-open", algo, episodes, **TINY, noise_scaling=False, gate=0, guide_without_failures=asked)
        actions.append(learner.act(states, **learner.further_inputs(50))["action"])
    assert np.array_equal(actions[0], actions[1]) and not np.allclose(actions[0], actions[2])


def test_noise_shrinks_near_the_goal():
    learner = fitted("nav-closed", "efp", script("nav-closed", 30, 0, 0), guidance=0)
    noise, spreads = learner.further_inputs(200), {}
    for scaled in (True, False):
        learner.settings = learner.settings.model_copy(update={"noise_scaling": scaled})
        spreads[scaled] = [
            learner.act(np.tile(at, (200, 1)), **noise)["action"].std(0).sum() for at in ([-2, 1], [1.9, 0.17])
        ]
    assert spreads[True][0] == pytest.approx(spreads[False][0]) and spreads[True][1] < spreads[False][1] / 3


def test_a_guided_push_matches_torch_in_a_process_without_it(tmp_path):
    learner = fitted("pusht", "efp", script("pusht", 3, 2, 0), steps=40, head_steps=40)
    export_policy(learner, tmp_path / "policy.onnx", {})
    inputs = {"obs": learner.recent_observations()[:100], **learner.further_inputs(100)}
    np.savez(tmp_path / "inputs.npz", **inputs)
    code = (
        "import sys, numpy, onnxruntime; session = onnxruntime.InferenceSession('policy.onnx');"
        "numpy.save('chunk', session.run(['chunk'], dict(numpy.load('inputs.npz')))[0]);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", f"import entropy_policies; {code}"], cwd=tmp_path, check=True)
    gaps = row_gaps(np.load(tmp_path / "chunk.npy"), learner.act(*inputs.values())["chunk"])
    assert np.quantile(gaps, 0.9) < 1e-5 and gaps.max() < 1e-2
    assert 0 <= evaluate(tmp_path, episodes=1, starts="standard")["score"] <= 1


def test_observations_far_from_zero_keep_their_normaliser_and_a_wrong_graph_is_not_written(tmp_path, monkeypatch):
    states = 100 + np.random.default_rng(0).normal(0, 0.01, (300, 2))
    learner = fitted("nav-open", "diffusion", [Episode(states, 30 * (states - 100), Outcome.GOOD)])
    export_policy(learner, tmp_path / "policy.onnx", {})
    assert load_policy(tmp_path)([[100.01, 99.99]])["action"][0] == pytest.approx([0.3, -0.3], abs=0.05)
    monkeypatch.setattr(
        learner.dataset.normaliser,
        "__class__",
        type(
            "Lost",
            (type(learner.dataset.normaliser),),
            {"__call__": lambda self, values: (values - self.mean) * (self.scale if torch.is_tensor(values) else 1.0)},
        ),
    )
    with pytest.raises(CheckFailed, match="'action' is off by"):
        export_policy(learner, tmp_path / "wrong.onnx", {})
    assert not (tmp_path / "wrong.onnx").exists()


def test_a_resumed_run_is_the_unbroken_one_unless_its_demonstrations_change(tmp_path):
    path, settings = tmp_path / "demos.npz", TINY | {"decay_steps": 40}
    write_npz(path, script("nav-open", 5, 5, 0))
    whole = train("nav-open", demos=[path], out=tmp_path / "whole", settings=settings, progress=False)
    train("nav-open", demos=[path], out=tmp_path / "parts", settings=settings, steps=13, progress=False)
    parts = train("nav-open", out=tmp_path / "parts", steps=40, resume=True, progress=False)
    assert (
        whole.config["algo"] == "efp"
        and load_policy(whole.policy).metadata.samples == load_policy(parts.policy).metadata.samples
    )
    write_npz(path, script("nav-open", 5, 5, 1))
    with pytest.raises(InputError, match="its demonstrations have changed"):
        train("nav-open", out=tmp_path / "parts", steps=60, resume=True, progress=False)


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("arm", {"algo": "ppo", "demos": ["a.npz"]}, "ppo does not learn from demonstrations"),
        ("CartPole-v1", {"algo": "bc"}, "needs continuous actions"),
        ("acrobot", {"algo": "bc"}, "no scripted demonstrations"),
        ("arm", {"algo": "bc", "settings": {"scripted": 0}}, "no good demonstration"),
        ("arm", {"algo": "efp", "settings": {"chunk": 4, "play": 3, "blend": 2}}, "does not fit chunk=4"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_a_run_is_made(tmp_path, task, options, cause):
    with pytest.raises(InputError, match=cause):
        train(task, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


# The geometric controller has observers of its own, which the quadrotor's history only approximates.
@pytest.mark.parametrize(("name", "ratio"), [("vehicle-efp", 1.5), ("quadrotor-efp", 2.5)])
def test_a_shipped_policy_tracks_about_as_well_as_its_demonstrator(name, ratio):
    scores = evaluate(name, world="batched", episodes=3)
    demonstrator = load_policy(name).metadata.training["settings"]["demonstrator"]
    shown = scores["classical"] if demonstrator == "classical" else evaluate(demonstrator, world="batched", episodes=3)
    assert scores["rmse_m"] < ratio * shown["rmse_m"] and scores["failure_rate"] == scores["alarm_rate"] == 0
    assert scores["speed_mps"] == pytest.approx(shown["speed_mps"], rel=0.02)


@pytest.mark.parametrize("task", ["vehicle", "quadrotor", "quadrotor-rates"])
def test_a_robots_scripts_return_to_the_reference_or_lose_it(task):
    in_flight = {} if task == "vehicle" else {"floor_share": 0, "thrown_share": 0}
    episodes = script(task, 10, 10, 0, config=TaskConfig(start=in_flight, inherit_randomization=False))
    errors = {outcome: [] for outcome in (Outcome.GOOD, Outcome.FAILED)}
    for episode in episodes:
        errors[episode.outcome].append(np.linalg.norm(episode.observations[-1, : 1 if task == "vehicle" else 3]))
    assert len(errors[Outcome.GOOD]) == 10 and np.median(errors[Outcome.GOOD]) < 0.05 < 0.1 < np.median(
        errors[Outcome.FAILED]
    )
