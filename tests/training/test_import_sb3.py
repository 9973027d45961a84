import base64
import io
import json
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from entropy_ctrl.cli import main
from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_training.importing.import_policy import import_policy
from entropy_training.importing.sb3_actor import ACTIVATIONS

PENDULUM = "Pendulum-v1"
OBSERVATIONS = np.random.default_rng(0).normal(0, 2, (64, 3)).astype(np.float32)
LAYERS = {
    "common": ["mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net"],
    "sac": ["actor.latent_pi.0", "actor.latent_pi.2", "actor.mu"],
    "td3": ["actor.mu.0", "actor.mu.2", "actor.mu.4"],
}


class Telltale:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def box(low, high):
    return {":type:": "<class 'gym.spaces.box.Box'>", "low": str(np.float32(low)), "high": str(np.float32(high))}


@pytest.fixture
def save(tmp_path):
    """Writes a zip as Stable-Baselines3 does. Returns it, and its network for an activation."""
    pickled = {":serialized:": base64.b64encode(pickle.dumps(Telltale(tmp_path / "unpickled"))).decode()}

    def save(family="common", names=None, sizes=(3, 8, 8, 1), extra=None, folder="", **changes):
        torch.manual_seed(0)
        layers = [nn.Linear(*sizes[index : index + 2]).requires_grad_(False) for index in range(len(sizes) - 1)]
        layers[-1].weight *= 12  # so that actions reach their bounds
        named = zip(names or LAYERS[family], layers, strict=True)
        tensors = {f"{name}.{part}": value for name, layer in named for part, value in layer.state_dict().items()}
        data = {
            "policy_class": {"__module__": f"stable_baselines3.{family}.policies"},
            "policy_kwargs": {},
            "observation_space": box([-8] * 3, [8] * 3),
            "action_space": box([-2], [2]),
        } | changes
        content = io.BytesIO()
        torch.save(tensors | (extra or {}), content)
        with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
            fields = {key: value | pickled if isinstance(value, dict) else value for key, value in data.items()}
            archive.writestr(f"{folder}data", json.dumps(fields))
            archive.writestr(f"{folder}policy.pth", content.getvalue())

        def network(activation, observations=OBSERVATIONS):
            modules = [module for layer in layers for module in (layer, activation())][:-1]
            return nn.Sequential(*modules)(torch.from_numpy(observations)).numpy()

        return tmp_path / "model.zip", network

    yield save
    assert not (tmp_path / "unpickled").exists()


def imported(path, task=PENDULUM, normaliser="none", **options):
    return load_policy(
        import_policy(path, task=task, normaliser=normaliser, out=path.parent / "p.onnx", **options).policy
    )


def close(actions):
    return pytest.approx(actions, abs=1e-5)


SHARED = ["mlp_extractor.shared_net.0", "mlp_extractor.policy_net.0", "action_net"]
GSDE = ["actor.latent_pi.0", "actor.latent_pi.2", "actor.mu.0"]
KINDS = {
    "ppo": ({}, nn.Tanh, lambda mean: mean.clip(-2, 2)),
    "ppo with shared layers, zipped again": ({"names": SHARED, "folder": "a/"}, nn.Tanh, lambda mean: mean.clip(-2, 2)),
    "squashed ppo": ({"use_sde": True, "policy_kwargs": {"squash_output": True}}, nn.Tanh, lambda m: 2 * np.tanh(m)),
    "td3": ({"family": "td3"}, nn.ReLU, lambda mean: 2 * np.tanh(mean)),
    "gsde sac": (
        {"family": "sac", "names": GSDE, "policy_kwargs": {"clip_mean": 0.5}},
        nn.ReLU,
        lambda mean: 2 * np.tanh(mean.clip(-0.5, 0.5)),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_actor_gives_its_actions(save, kind):
    options, activation, finish = KINDS[kind]
    path, network = save(**options)
    policy = imported(path)
    assert policy(OBSERVATIONS)["action"] == close(finish(network(activation))) and policy.signals == ()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_activation_is_read_from_the_plain_text(save, name):
    module = ACTIVATIONS[name]
    path, network = save("td3", policy_kwargs={"activation_fn": str(module)})
    assert imported(path)(OBSERVATIONS)["action"] == close(2 * np.tanh(network(module)))


def test_an_activation_that_the_text_does_not_name_must_be_stated(save):
    path, network = save(policy_kwargs={"activation_fn": "<function <lambda> at 0x7f>"})
    with pytest.raises(InputError, match="say which with --activation"):
        imported(path)
    assert imported(path, activation="ELU")(OBSERVATIONS)["action"] == close(network(nn.ELU).clip(-2, 2))


def test_sac_gets_its_entropy_as_a_signal(save):
    spread = {"actor.log_std.weight": torch.zeros(1, 8), "actor.log_std.bias": torch.tensor([-4.0])}
    path, network = save("sac", extra=spread)
    results, squashed = imported(path)(OBSERVATIONS), np.tanh(network(nn.ReLU))
    assert results["action"] == close(2 * squashed)
    narrow_gaussian = np.log(2 * np.pi * np.e) / 2 - 4 + np.log(1 - squashed[:, 0].astype(float) ** 2)
    assert results["entropy"] == pytest.approx(narrow_gaussian, abs=0.01)


def test_rescaled_actions_must_be_stated(save):
    path, network = save(action_space=box([-1], [1]))
    with pytest.raises(InputError, match=r"not the task's \[-2.\] to \[2.\]; .* --actions unit"):
        imported(path)
    assert imported(path, actions="unit")(OBSERVATIONS)["action"] == close(2 * network(nn.Tanh).clip(-1, 1))


def test_discrete_actions_are_the_likeliest(save):
    path, network = save(sizes=(2, 8, 8, 3), action_space={":type:": "<class 'gym.spaces.discrete.Discrete'>"})
    observations = OBSERVATIONS[:, :2].copy()
    assert (imported(path, "MountainCar-v0")(observations)["action"] == network(nn.Tanh, observations).argmax(1)).all()


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_a_normaliser_with_a_large_mean_and_a_small_spread_is_kept(save, tmp_path, suffix):
    path, network = save()
    fields, file = (
        {"mean": [100.1, -0.3, 7.7], "var": [1e-4, 0, 4], "epsilon": 1e-8, "clip": 3},
        tmp_path / f"n.{suffix}",
    )
    np.savez(file, **fields) if suffix == "npz" else file.write_text(json.dumps(fields))
    spread = np.sqrt(np.array(fields["var"]) + 1e-8)
    raw = (OBSERVATIONS * spread + fields["mean"]).astype(np.float32)
    seen = ((raw - np.array(fields["mean"])) / spread).clip(-3, 3).astype(np.float32)
    assert imported(path, normaliser=file)(raw)["action"] == close(network(nn.Tanh, seen).clip(-2, 2))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mean": [0] * 3, "std": [1] * 3}, "clip: Field required"),
        ({"mean": [0] * 3, "var": [1] * 3, "clip": 5}, "var and epsilon"),
        ({"mean": [0] * 3, "std": [1, 0, 1], "clip": 5}, "observation 1 is zero"),
        ({"mean": [0, np.nan, 0], "std": [1] * 3, "clip": 5}, "mean: .*finite"),
        ({"mean": [0] * 2, "std": [1] * 2, "clip": 5}, "the normaliser has 2"),
        ({"means": [0] * 3}, "did you mean 'mean'"),
        ({"mean": {"pickled": 1}}, "not plain numbers"),
    ],
)
def test_a_bad_normaliser_is_refused(save, tmp_path, fields, cause):
    np.savez(tmp_path / "n.npz", **fields)
    with pytest.raises(InputError, match=cause):
        imported(save()[0], normaliser=tmp_path / "n.npz")


def test_rounding_behind_large_weights_is_allowed_and_a_wrong_activation_is_not(save, tmp_path, monkeypatch):
    random = torch.Generator().manual_seed(0)
    shapes = {"actor.mu.0": (256, 3), "actor.mu.2": (256, 256), "actor.mu.4": (1, 256)}
    large = {f"{name}.weight": 0.8 * torch.randn(shape, generator=random) for name, shape in shapes.items()}
    path, _ = save("td3", sizes=(3, 256, 256, 1), extra=large, policy_kwargs={"activation_fn": str(nn.GELU)})
    assert 1e-5 < import_policy(path, task=PENDULUM, normaliser="none", out=tmp_path / "a.onnx").largest_gap < 1e-3
    monkeypatch.setitem(ACTIVATIONS, "gelu", type("GELU", (nn.SiLU,), {"__module__": nn.GELU.__module__}))
    with pytest.raises(CheckFailed, match="not written"):
        imported(path)


def test_other_commands_point_to_import(save, capsys):
    for command in ("inspect", "eval"):
        assert main([command, str(save()[0])]) == 2
        assert "not a policy file; `entropy-ctrl import` converts" in capsys.readouterr().err


def test_constructor_arguments_are_kept_for_eval(save, tmp_path):
    options = ["--task", PENDULUM, "--normaliser", "none", "--out", str(tmp_path / "p.onnx")]
    assert main(["import", str(save()[0]), *options, "--env-arg", "g=2.5"]) == 0
    assert load_policy(tmp_path / "p.onnx").metadata.training["env_kwargs"] == {"g": 2.5}


def test_the_sources_own_samples_catch_a_false_statement(save, tmp_path, caplog):
    path, network = save(_last_original_obs={})
    np.savez(tmp_path / "seen.npz", obs=3 * OBSERVATIONS, action=network(nn.Tanh).clip(-2, 2))
    with pytest.raises(CheckFailed, match=r"not written: .* from that in .*seen.npz"):
        imported(path, expect=tmp_path / "seen.npz")
    assert "trained under VecNormalize" in caplog.text
    (tmp_path / "n.yaml").write_text("mean: [0, 0, 0]\nstd: [3, 3, 3]\nclip: null")
    assert imported(path, normaliser=tmp_path / "n.yaml", expect=tmp_path / "seen.npz").metadata.training["normalised"]


@pytest.mark.parametrize(
    ("saved", "options", "cause"),
    [
        ({}, {"normaliser": None}, "state whether its observations were normalised"),
        ({}, {"normaliser": "vecnormalize.pkl"}, "a pickle is never opened"),
        ({}, {"task": None}, "--task or --description"),
        ({}, {"task": "quadrotor"}, "takes 3 numbers and gives 1, but for 'quadrotor'"),
        ({}, {"activation": "relu"}, "its activation is tanh, not relu"),
        ({}, {"actions": "tanh"}, "does not apply"),
        ({"action_space": box([-2], [3])}, {}, r"from \[-2.\] to \[3.\]"),
        ({"action_space": {":type:": "<class 'gym.spaces.MultiBinary'>"}}, {}, "its actions are MultiBinary"),
        ({"observation_space": {":type:": "<class 'gym.spaces.dict.Dict'>"}}, {}, "its observations are Dict"),
        ({"observation_space": box(0, 255) | {"dtype": "uint8", "_shape": [1, 1, 3]}}, {}, "images"),
        ({"policy_class": {"__module__": "sb3_contrib.common.recurrent.policies"}}, {}, "is from sb3_contrib"),
        ({"policy_kwargs": {"features_extractor_class": "<class 'my.Scaler'>"}}, {}, "come from my.Scaler"),
        ({"policy_kwargs": {"squash_output": True}}, {}, "without use_sde"),
        ({"policy_kwargs": None}, {}, "saved without its policy_kwargs"),
        ({"extra": {"mlp_extractor.policy_net.1.weight": torch.ones(1)}}, {}, "policy_net.1.weight is not part"),
        ({"extra": {"action_net.bias": torch.tensor([torch.nan])}}, {}, "action_net holds a NaN"),
        ({"extra": {"action_net.weight": torch.ones(1, 5)}}, {}, "action_net does not fit"),
    ],
)
def test_what_cannot_be_mapped_is_refused_with_the_reason(save, tmp_path, saved, options, cause):
    with pytest.raises(InputError, match=cause):
        imported(save(**saved)[0], **options)
    assert not (tmp_path / "p.onnx").exists()


def test_damaged_files_and_objects_among_the_tensors_are_refused(save, tmp_path):
    with pytest.raises(InputError, match="objects other than tensors"):
        imported(save(extra={"log_std": Telltale(tmp_path / "unpickled")})[0])
    path = save()[0]
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(len(content), size=20):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"model\.zip"):
            imported(path)


@pytest.mark.parametrize(
    ("algo", "options"),
    [
        ("PPO", {}),
        ("PPO", {"use_sde": True, "policy_kwargs": {"squash_output": True, "activation_fn": nn.ELU}}),
        ("A2C", {"policy_kwargs": {"net_arch": [], "share_features_extractor": False}}),
        ("SAC", {}),
        ("SAC", {"use_sde": True}),
        ("TD3", {}),
        ("DDPG", {"policy_kwargs": {"net_arch": [64] * 2, "activation_fn": nn.Mish}}),
    ],
)
def test_actions_match_those_of_stable_baselines3_itself(tmp_path, algo, options):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def make():
        environment = gymnasium.make(PENDULUM).unwrapped
        environment.action_space = Box(-0.3, 0.6, (1,))
        return environment

    budget = {"n_steps": 128} if algo in ("PPO", "A2C") else {"buffer_size": 128}
    environment = VecNormalize(DummyVecEnv([make]))
    model = getattr(sb3, algo)("MlpPolicy", environment, seed=0, **budget, **options).learn(110)
    model.save(tmp_path / "model.zip")
    moments, file = environment.obs_rms, tmp_path / "n.npz"
    np.savez(file, mean=moments.mean, var=moments.var, epsilon=environment.epsilon, clip=environment.clip_obs)
    (tmp_path / "d.yaml").write_text(
        "name: mine\nperiod_s: 0.05\nobservations: [{name: x, size: 3}]\nactions: [{name: u, low: -0.3, high: 0.6}]"
    )
    policy = imported(tmp_path / "model.zip", None, file, description=tmp_path / "d.yaml")
    expected = model.predict(environment.normalize_obs(OBSERVATIONS), deterministic=True)[0]
    assert np.ptp(expected) > 0.01 and policy(OBSERVATIONS)["action"] == close(expected)


def test_an_actor_for_a_robot_with_a_config_carries_its_constants(save):
    spec = load_policy("vehicle-ppo").metadata
    path, _ = save(sizes=(len(spec.observations), 8, 8, 2), action_space=box([-1, -1], [1, 1]))
    assert imported(path, "vehicle", robot_config={"mass": 5.0}).metadata.constants == {"mass": 5}
