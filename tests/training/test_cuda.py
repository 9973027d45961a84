import pytest
import torch

from entropy_policies.policy import load_policy
from entropy_training import runs
from entropy_training.algorithms import ALGORITHMS
from entropy_training.diagnosis.diagnose import diagnose
from entropy_training.evaluate import evaluate
from entropy_training.train import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

IMITATORS = ("efp", "bc", "mdn-bc", "diffusion", "guided-bc")
OFF_POLICY = ("sac", "sac-auto", "sac-adaent", "ddpg", "sql", "sql-adaent")
ON_CUDA = {"device": "cuda", "progress": False}


def short_run(algo):
    """A task, its steps and its settings."""
    if algo in IMITATORS:
        return "arm", 40, {"decay_steps": 40}
    return (
        ("Pendulum-v1", 400, {"warm_up": 100, "decay_steps": 400}) if algo in OFF_POLICY else ("CartPole-v1", 2000, {})
    )


@pytest.mark.parametrize("algo", [algo for algo in ALGORITHMS if algo != "bptt"])  # which stays on the CPU
def test_every_learner_exports_and_resumes_exactly(tmp_path, algo):
    task, steps, settings = short_run(algo)
    whole = train(task, algo, steps=steps, settings=settings, out=tmp_path / "whole", **ON_CUDA)
    train(task, algo, steps=steps // 2, settings=settings, out=tmp_path / "halves", **ON_CUDA)
    halves = train(task, steps=steps, out=tmp_path / "halves", resume=True, progress=False)
    assert whole.updates == halves.updates > 0
    saved = [torch.load(run.run / runs.CHECKPOINT, "cpu", weights_only=True)["learner"] for run in (whole, halves)]
    assert saved[0].pop("lessons", None) == saved[1].pop("lessons", None)  # text, which torch does not compare
    torch.testing.assert_close(*saved, rtol=0, atol=0)
    if algo in ("ppo", "sac-adaent"):
        assert diagnose(whole.run).pictures


@pytest.mark.parametrize("algo", ["ppo", "sac", "efp"])
def test_the_quadrotor_learns_to_fly_and_is_calibrated(tmp_path, algo):
    policy = train("quadrotor", algo, out=tmp_path, **ON_CUDA).policy
    scores = evaluate(policy, episodes=5, world="batched")
    assert scores["rmse_m"] < 0.03 and not scores["failure_rate"]
    assert load_policy(policy).metadata.calibration


@pytest.mark.parametrize(
    ("task", "algo", "steps", "score", "least"),
    [
        ("CartPole-v1", "ppo", None, "return_mean", 475),
        ("CartPole-v1", "mebac", 8000, "return_mean", 475),
        ("Pendulum-v1", "sac", None, "return_mean", -250),
        ("arm", "diffusion", None, "success_rate", 0.8),
    ],
)
def test_each_family_learns(tmp_path, task, algo, steps, score, least):
    assert evaluate(train(task, algo, steps=steps, out=tmp_path, **ON_CUDA).policy)[score] >= least
