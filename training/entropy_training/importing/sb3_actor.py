"""The deterministic actor of a Stable-Baselines3 `MlpPolicy`, versions 1 and 2."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn
from torch.nn.functional import linear

from entropy_policies.metadata import ACTION
from entropy_sim.yaml_file import unknown
from entropy_training.graph import Graph
from entropy_training.importing.actor import DIRECT, SCORES, TANH, UNIT, Actor
from entropy_training.importing.sb3_file import class_name, printed_numbers, read_zip, space_kind
from entropy_training.learners.squashed import SquashedGaussian, SquashedGaussianGraph

_MODULES = (nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.Sigmoid, nn.Softplus, nn.GELU, nn.SiLU, nn.Mish)
# Each is made without arguments, as Stable-Baselines3 makes it. ONNX's default slopes and scales are torch's.
ACTIVATIONS = {module.__name__.lower(): module for module in _MODULES}


class Family(NamedTuple):
    name: str
    activation: str  # unless `policy_kwargs` has another
    chain: tuple[str, ...]  # the modules from the observation to the mean action
    others: tuple[str, ...]  # how the names of tensors begin that the mean action does not depend on


# By the module of the policy's class. A2C shares PPO's policy, and DDPG shares TD3's.
FAMILIES = {
    "stable_baselines3.common.policies": Family(
        "ppo",
        "tanh",
        ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),  # shared layers went in 1.8
        ("mlp_extractor.value_net.", "value_net.", "log_std", "sde_features_extractor."),
    ),
    "stable_baselines3.sac.policies": Family(
        "sac", "relu", ("actor.latent_pi", "actor.mu"), ("critic", "actor.log_std", "actor.sde_features_extractor.")
    ),
    "stable_baselines3.td3.policies": Family("td3", "relu", ("actor.mu",), ("critic", "actor_target.")),
}
_FLATTEN = "stable_baselines3.common.torch_layers.FlattenExtractor"
_CLIP_MEAN = 2.0  # SAC's default, under gSDE
_AS_ONNX = "export its actor to ONNX, and import that"


class Sb3Actor(Actor):
    def __init__(self, path: Path, activation: str | None) -> None:
        self.path = path
        self._data, tensors, version = read_zip(path)
        options, module = self._data["policy_kwargs"], str(self._data["policy_class"].get("__module__"))
        if module not in FAMILIES:
            raise self.error(f"its policy is from {module}, and not Stable-Baselines3's PPO, SAC or TD3; {_AS_ONNX}")
        family = FAMILIES[module]
        self._require_plain_observations()
        activation = self._choose_activation(family, activation)
        self._activation, self._layers = activation, self._read_layers(family, tensors)
        self.inputs, self.outputs = self._layers[0][0].shape[1], len(self._layers[-1][0])
        self._squashed = family.name != "ppo" or bool(options.get("squash_output"))
        if family.name == "ppo" and self._squashed and not self._data.get("use_sde"):
            raise self.error("has squash_output without use_sde, so its actions were never squashed or bounded")
        clipped = family.name == "sac" and "actor.mu.0.weight" in tensors
        self._mean_limit = self._number(options.get("clip_mean", _CLIP_MEAN)) if clipped else math.inf
        # Only SAC without gSDE has a spread that depends on the state, and so an entropy worth watching.
        self._entropy = family.name == "sac" and "actor.log_std.weight" in tensors
        if self._entropy:
            weight, bias = self._layer(tensors, "actor.log_std")
            if weight.shape != self._layers[-1][0].shape:
                raise self.error("its actor.log_std does not fit its actor.mu")
            self._layers[-1] = torch.cat([self._layers[-1][0], weight]), torch.cat([self._layers[-1][1], bias])
        # Only under VecNormalize does an on-policy learner keep this.
        self.saw_normaliser = family.name == "ppo" and self._data.get("_last_original_obs") is not None
        self.origin = {
            "algo": f"sb3-{family.name}",
            "steps": self._data.get("num_timesteps"),
            "activation": activation,
            "versions": {"stable-baselines3": version},
        }

    def meaning(self, space: Box | Discrete, stated: str | None) -> str:
        saved = self._data["action_space"]
        if (kind := space_kind(saved)) != type(space).__name__:
            raise self.error(f"its actions are {kind}, and the task's are {type(space).__name__}")
        if stated not in (None, UNIT):
            raise self.error(f"says what its outputs mean, so --actions {stated} does not apply")
        if isinstance(space, Discrete):
            return stated or SCORES
        low, high = printed_numbers(saved.get("low")), printed_numbers(saved.get("high"))
        bounds = np.concatenate([low, high])
        in_unit_range = _same(bounds, np.repeat([-1.0, 1.0], space.low.size))
        if not (in_unit_range if stated else _same(bounds, np.ravel([space.low, space.high]))):
            wanted = "-1 to 1" if stated else f"the task's {space.low} to {space.high}"
            advice = "; if a wrapper rescaled them, give --actions unit" if in_unit_range else ""
            raise self.error(f"its actions are from {low} to {high}, not {wanted}{advice}")
        return TANH if self._squashed else stated or DIRECT

    def act(self, inputs: np.ndarray, state: np.ndarray) -> dict[str, np.ndarray]:
        values, activate = torch.from_numpy(inputs), ACTIVATIONS[self._activation]()
        for layer in self._layers[:-1]:
            values = activate(linear(values, *layer))
        values = linear(values, *self._layers[-1])
        signals = {"entropy": SquashedGaussian(values.T).entropy().numpy()} if self._entropy else {}
        return {ACTION: values[:, : self.outputs].clamp(-self._mean_limit, self._mean_limit).numpy(), **signals}

    def build(self, graph: Graph, inputs: str, state: str) -> dict[str, str]:
        for layer in self._layers[:-1]:
            inputs = build_activation(graph, self._activation, graph.node("Gemm", inputs, *layer, transB=1))
        values = graph.node("Gemm", inputs, *self._layers[-1], transB=1)
        if self._entropy:
            distribution = SquashedGaussianGraph(graph, values, self.outputs)
            return {ACTION: distribution.mean, "entropy": distribution.entropy()}
        limit = self._mean_limit
        return {ACTION: graph.node("Clip", values, -limit, limit) if math.isfinite(limit) else values}

    def _require_plain_observations(self) -> None:
        space, options = self._data["observation_space"], self._data["policy_kwargs"]
        if (kind := space_kind(space)) != "Box":
            raise self.error(f"its observations are {kind}, and only Box can be mapped; {_AS_ONNX}")
        if space.get("dtype") == "uint8" and len(printed_numbers(space.get("_shape", space.get("shape")))) == 3:
            raise self.error(f"its observations are images; {_AS_ONNX}")
        if (extractor := class_name(options.get("features_extractor_class", _FLATTEN))) != _FLATTEN:
            raise self.error(f"its features come from {extractor}, which is code and not tensors; {_AS_ONNX}")

    def _choose_activation(self, family: Family, stated: str | None) -> str:
        if stated and stated not in ACTIVATIONS:
            raise self.error(unknown("activation", stated, ACTIVATIONS))
        text = self._data["policy_kwargs"].get("activation_fn")
        by_class = {class_name(module): name for name, module in ACTIVATIONS.items()}
        saved = family.activation if text is None else by_class.get(class_name(text))
        if saved and stated and saved != stated:
            raise self.error(f"its activation is {saved}, not {stated}")
        if chosen := saved or stated:
            return chosen
        raise self.error(
            f"its activation is {text}. If that is torch's {', '.join(ACTIVATIONS)} with its default arguments,"
            f" say which with --activation; if not, {_AS_ONNX}"
        )

    def _read_layers(self, family: Family, tensors: dict[str, torch.Tensor]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Read the actor's weights. A module is one linear layer, or several with an activation after each."""
        names = [
            name
            for module in family.chain
            for name in (module, *(f"{module}.{index}" for index in range(0, len(tensors), 2)))
            if f"{name}.weight" in tensors
        ]
        used = {f"{name}.{part}" for name in names for part in ("weight", "bias")}
        if strange := [name for name in tensors if name not in used and not name.startswith(family.others)]:
            raise self.error(f"its tensor {strange[0]} is not part of a plain MlpPolicy; {_AS_ONNX}")
        if not names or not names[-1].startswith(family.chain[-1]):
            raise self.error(f"has no tensors for {family.chain[-1]}")
        layers = [self._layer(tensors, name) for name in names]
        for name, (before, _), (weight, _) in zip(names[1:], layers, layers[1:], strict=False):
            if weight.shape[1] != len(before):
                raise self.error(f"its layer {name} does not fit the one before it")
        return layers

    def _layer(self, tensors: dict[str, torch.Tensor], name: str) -> tuple[torch.Tensor, torch.Tensor]:
        weight, bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias")
        if weight.ndim != 2 or bias is None or bias.shape != weight.shape[:1]:
            raise self.error(f"its {name} is not a linear layer with a bias; {_AS_ONNX}")
        if not (weight.isfinite().all() and bias.isfinite().all()):
            raise self.error(f"its layer {name} holds a NaN or an infinity: its training diverged")
        return weight, bias

    def _number(self, value: str | float) -> float:
        try:
            return float(value)  # a NumPy number is saved as text
        except (TypeError, ValueError):
            raise self.error(f"its clip_mean is {value}, and not a number") from None


def _same(printed: np.ndarray, exact: np.ndarray) -> bool:
    return printed.shape == exact.shape and np.allclose(printed, exact, rtol=1e-6, atol=1e-7)


def build_activation(graph: Graph, name: str, value: str) -> str:
    """Apply one of `ACTIVATIONS` to a value of the graph."""
    if name == "gelu":
        doubled_share = graph.node("Add", graph.node("Erf", graph.node("Div", value, math.sqrt(2))), 1.0)
        return graph.node("Mul", graph.node("Mul", value, doubled_share), 0.5)
    if name == "silu":
        return graph.node("Mul", value, graph.node("Sigmoid", value))
    if name == "mish":
        return graph.node("Mul", value, graph.node("Tanh", graph.node("Softplus", value)))
    return graph.node("LeakyRelu" if name == "leakyrelu" else name.capitalize(), value)
