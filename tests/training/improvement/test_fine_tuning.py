"""Fine-tuning starts from a policy file alone."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from entropy_policies.policy import find_policy, load_policy
from entropy_sim.errors import InputError
from entropy_sim.terms import TaskConfig
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.improvement.samples import collect
from entropy_training.train import train

RELEASED = Path(__file__).parents[2] / "released"


def tuned(source, folder, **settings):
    """What was done, and the RMS gap between the two policies' actions along the old one's episodes."""
    tuning = FineTuning(source, settings)
    words = tuning.run({}, 0, folder / "new.onnx")
    samples = collect(tuning.old, tuning.open_task({}, 4, 1), 0.0, 0, 50)
    actor, gaps = load_policy(folder / "new.onnx").bind(4), []
    for observations, actions, *ends in zip(*samples, strict=True):
        actor.observations[:] = observations
        actor.run()
        gaps.append(actor.outputs["action"] - actions)
        actor.reset(np.any(ends, axis=0))
    return words, np.sqrt(np.square(gaps).mean()) / samples.actions.std()


@pytest.mark.parametrize("source", ["quadrotor-rates", "vehicle", "opencat"])
def test_it_starts_from_the_files_own_weights_and_keeps_its_normaliser(source, tmp_path):
    words, gap = tuned(source, tmp_path, steps=5000, num_envs=8, actor_lr=1e-12)
    assert "fine-tuned the policy" in words and gap < 1e-4


@pytest.mark.parametrize("source", ["opencat-sac-adaent", RELEASED / "policies/opencat-ppo.onnx"])
def test_where_bptt_cannot_train_another_policy_is_distilled_into_one_with_history(source, tmp_path):
    words, gap = tuned(source, tmp_path, steps=1)
    assert "distilled" in words and gap < 0.3 and load_policy(tmp_path / "new.onnx").recurrent


def test_a_new_adaptive_policy_keeps_what_a_variant_changed(tmp_path):
    variant = TaskConfig(rewards={"heading_error": 7.0}, randomization={"payload": (0.0, 0.1)})
    options = {"steps": 1, "task_config": variant, "progress": False, "monitor": False}
    old = train("quadrotor", "ppo", out=tmp_path / "old", **options).policy
    assert "new adaptive policy" in FineTuning(old, {"steps": 1}).run({}, 0, tmp_path / "new.onnx")
    config, usual = (load_policy(each).metadata.task_config for each in (tmp_path / "new.onnx", "quadrotor"))
    assert config.rewards == usual.rewards | {"heading_error": 7.0} and config.observations == usual.observations
    assert config.randomization["payload"] == (0.0, 0.1)


def test_a_graph_that_bptt_did_not_write_is_refused(tmp_path):
    model = onnx.load(find_policy("quadrotor-rates"))
    model.metadata_props[0].value = model.metadata_props[0].value.replace('"hidden":', '"hidden":1', 1)
    onnx.save(model, tmp_path / "old.onnx")
    with pytest.raises(InputError, match="not one that bptt wrote"):
        tuned(tmp_path / "old.onnx", tmp_path, steps=1)
