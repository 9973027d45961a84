"""A stored quadrotor actor with a GRU beside it, which adds a little to its action."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from entropy_policies.controller import Controller
from entropy_policies.policy import Policy, load_policy, open_session
from entropy_policies.registry import robot_of
from entropy_sim.errors import InputError
from entropy_training.calibration.calibrate import calibrate

STORED = Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx"
SIZE, HOVERING = 5, [0, 0, 0.4, 1, *[0] * 9]
RANDOM = np.random.default_rng(0)
W, R, OUT = (RANDOM.normal(0, 0.1, shape).astype("f") for shape in [(3 * SIZE, 34), (3 * SIZE, SIZE), (SIZE, 4)])
OUT /= 50


def gru(observations, state):
    (wz, wr, wh), (rz, rr, rh) = np.split(W, 3), np.split(R, 3)
    update, reset = (1 / (1 + np.exp(-observations @ w.T - state @ r.T)) for w, r in [(wz, rz), (wr, rr)])
    return (1 - update) * np.tanh(observations @ wh.T + (reset * state) @ rh.T) + update * state


def recurrent(output="next_state", size=SIZE, change=lambda samples: None):
    model = onnx.load(STORED)
    graph, metadata = model.graph, json.loads(model.metadata_props[0].value)
    last = next(index for index, node in enumerate(graph.node) if node.output[0] == "action")
    graph.node[last].output[0] = "plain"
    nodes = [
        helper.make_node("Unsqueeze", ["obs", "first"], ["x"]),
        helper.make_node("Unsqueeze", ["state", "first"], ["h"]),
        helper.make_node("GRU", ["x", "W", "R", "", "", "h"], ["", "y"], hidden_size=SIZE),
        helper.make_node("Squeeze", ["y", "first"], [output]),
        helper.make_node("MatMul", [output, "OUT"], ["nudge"]),
        helper.make_node("Add", ["plain", "nudge"], ["action"]),
    ]
    for offset, node in enumerate(nodes, 1):
        graph.node.insert(last + offset, node)
    weights = {"W": W[None], "R": R[None], "OUT": OUT, "first": np.array([0])}
    graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in weights.items())
    graph.input.append(helper.make_tensor_value_info("state", TensorProto.FLOAT, ["batch", size]))
    graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", SIZE]))
    inputs = {"obs": np.array(metadata["samples"]["obs"], "f"), "state": RANDOM.uniform(-1, 1, (8, SIZE)).astype("f")}
    results = open_session("gru", model.SerializeToString()).run(None, inputs)
    named = inputs | {port.name: rows for port, rows in zip(graph.output, results, strict=True)}
    samples = {name: rows.tolist() for name, rows in named.items()}
    change(samples)
    model.metadata_props[0].value = json.dumps(metadata | {"format_version": 3, "samples": samples})
    return model.SerializeToString()


@pytest.fixture(scope="module")
def policy():
    return Policy("gru", recurrent())


def test_calls_and_bound_buffers_carry_the_state_as_numpy_does(policy):
    plain, bound = load_policy(STORED), policy.bind(3)
    assert policy.recurrent and not plain.recurrent and policy.signals == plain.signals
    expected, state = np.zeros((3, SIZE)), None
    for step, observations in enumerate(RANDOM.normal(size=(12, 3, 34))):
        if step == 6:
            bound.reset(np.array([False, True, False]))
            expected[1] = state[1] = 0
        expected, called = gru(observations, expected), policy(observations, state=state)
        state, bound.observations[:] = called["next_state"], observations
        bound.run()
        for outputs in (called, bound.outputs):
            assert outputs["next_state"] == pytest.approx(expected, abs=1e-5)
            assert outputs["action"] == pytest.approx(plain(observations)["action"] + expected @ OUT, abs=1e-5)


def test_a_value_that_is_not_finite_clears_the_state_of_that_robot_alone(policy):
    bound, ones = policy.bind(2), np.ones(34)
    bound.observations[:] = [ones * np.nan, ones]
    bound.run()
    bound.observations[:] = 1
    bound.run()
    once = gru(ones, np.zeros(SIZE))
    assert bound.outputs["next_state"] == pytest.approx(np.array([once, gru(ones, once)]), abs=1e-5)


@pytest.mark.parametrize("clear", ["reset", "restart"])
def test_the_controller_keeps_the_state_running_under_the_fallback_until_it_is_cleared(policy, clear):
    controller = Controller(policy)
    for _ in range(2):
        expected, sources = np.zeros(SIZE), set()
        for step in range(20):
            controller.step([0.3 * (step > 5), *HOVERING[1:]], step * 10**7)
            expected = gru(controller.control.observations[0], expected)
            assert controller.control._actor.outputs["next_state"][0] == pytest.approx(expected, abs=1e-5)
            sources.add(controller.source.name)
        assert sources == {"POLICY", "FALLBACK"}
        getattr(controller, clear)()


def test_calibration_keeps_the_state(policy, tmp_path):
    (path := tmp_path / "gru.onnx").write_bytes(recurrent())
    calibrated = load_policy(calibrate(path, rate=60, effort=0.01).policy)
    assert calibrated.recurrent and calibrated.metadata.calibration.rate_per_hour == 60
    assert "next_state" not in robot_of(calibrated).open_control(calibrated).monitor.names
    observations, state = RANDOM.normal(size=(4, 34)), RANDOM.uniform(-1, 1, (4, SIZE))
    for name in ("action", "next_state"):
        assert calibrated(observations, state=state)[name] == pytest.approx(policy(observations, state=state)[name])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "hidden"}, "'state' and its output 'next_state' need one fixed shape"),
        ({"size": "any"}, "need one fixed shape"),
        ({"change": lambda samples: samples.pop("state")}, "no samples of state"),
        ({"change": lambda samples: samples.update(state=[[0] * SIZE] * 8)}, "is off by"),
    ],
)
def test_a_state_that_cannot_be_carried_or_replayed_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Policy("gru", recurrent(**options))
