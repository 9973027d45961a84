from entropy_policies.hyperparameters import PPO
from entropy_policies.model.spec import spec_of
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.plugins.loading import load_model
from entropy_training.learners.ppo import PpoSettings


def test_a_model_overrides_the_default_hyperparameters_that_it_names(rover, monkeypatch):
    assert robot_spec("rover").hyperparameters["ppo"] == PPO
    model = load_model(ROBOTS["rover"])
    monkeypatch.setattr(model, "hyperparameters", {"ppo": {"clip": 0.1}})
    spec_of.cache_clear()
    settings = PpoSettings.for_task("rover", {})
    spec_of.cache_clear()
    assert (settings.clip, settings.num_envs) == (0.1, PPO["num_envs"])
