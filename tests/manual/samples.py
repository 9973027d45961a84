"""Stand-ins for the files that the manual takes the reader to have. Each is made in the current folder."""

import io
import json
import re
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.shipped import SHIPPED
from entropy_training.graph import Graph


def stable_baselines_zip(name):
    """The parts that `import` reads, of an untrained PPO for the quadrotor."""
    layers = {"mlp_extractor.policy_net.0": (8, 34), "action_net": (4, 8)}
    tensors = {f"{layer}.weight": torch.full(shape, 0.001) for layer, shape in layers.items()}
    tensors |= {f"{layer}.bias": torch.zeros(shape[0]) for layer, shape in layers.items()}
    torch.save(tensors, weights := io.BytesIO())
    box = {":type:": "<class 'gymnasium.spaces.box.Box'>"}
    data = {
        "policy_class": {"__module__": "stable_baselines3.common.policies"},
        "policy_kwargs": {},
        "observation_space": box,
        "action_space": box | {"low": str(-np.ones(4)), "high": str(np.ones(4))},
    }
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", weights.getvalue())


def go1_actor(name):
    graph = Graph()
    action = graph.node("MatMul", "obs", np.full((48, 12), 0.01))
    shapes = {"obs": np.zeros((1, 48), np.float32), "action": np.zeros((1, 12), np.float32)}
    onnx.save(graph.model({"action": action}, shapes), name)


def recurrent_actor(name):
    graph = Graph()
    action = graph.node("Tanh", graph.node("Add", graph.node("MatMul", "obs", np.full((16, 4), 0.01)), "state"))
    shapes = {
        port: np.zeros((1, 16 if port == "obs" else 4), np.float32) for port in ("obs", "state", "action", "next_state")
    }
    onnx.save(graph.model({"action": action, "next_state": action}, shapes), name)


def flight(name):
    shutil.copytree("bags/flight", name)


def foreign_flight(name):
    """One of our flights, as another logger would write it."""
    bag = read_flight("bags/flight")
    rows = np.column_stack([bag.time, bag.states[:, :7], bag.applied])
    np.savetxt(name, rows, delimiter=",", header=",".join(["t,x,y,z,qw,qx,qy,qz", *bag.actuators]), comments="")


FILES = {
    "their-flight.csv": foreign_flight,
    "model.zip": stable_baselines_zip,
    "go1.onnx": go1_actor,
    "gru.onnx": recurrent_actor,
    "imported.onnx": lambda name: shutil.copy(SHIPPED / "quadrotor-ppo.onnx", name),
    "good-bag": lambda name: run("vehicle", record=name, lockstep=True, faults=["push=0.6@3"]),
    "good1": flight,
    "good2": flight,
}

# What the reader's own Stable-Baselines3 script has at hand.
OBJECTS = {
    "import.md": {
        "env": SimpleNamespace(
            obs_rms=SimpleNamespace(mean=np.zeros(3), var=np.ones(3)), epsilon=1e-8, clip_obs=10, normalize_obs=np.copy
        ),
        "model": SimpleNamespace(predict=lambda observations, deterministic: (observations[:, :1], None)),
        "raw": np.zeros((8, 3)),
    }
}


def provide(example):
    for name in FILES.keys() & re.split(r"[\s\"']", example):
        if not Path(name).exists():
            FILES[name](name)
