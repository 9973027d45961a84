import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.interface import SPEC
from entropy_training.evaluate import evaluate
from entropy_training.importing.import_policy import import_policy

STORED = Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx"  # it has no memory
GO1 = Path(__file__).parents[2] / "examples/description.yaml"
WEIGHTS = np.array([[1, -2], [0.5, 0], [-1, 3]], np.float32)
OBSERVATIONS = np.random.default_rng(0).normal(0, 1, (32, 3)).astype(np.float32)
DESCRIPTION = """name: rig
period_s: 0.1
observations:
  - {name: angle, unit: rad, size: 3}
actions:
  - {name: valve, low: 0, high: 1}
  - {name: torque, unit: N m, low: -0.3, high: 0.6}
"""
LOW, HIGH = np.array([0, -0.3]), np.array([1, 0.6])
PLAIN = "(float[batch, 3] obs) => (float[batch, 2] action) { action = MatMul(obs, w) }"


@pytest.fixture
def convert(tmp_path):
    def convert(graph=PLAIN, opset=17, description=DESCRIPTION, weights=WEIGHTS, external=False, **options):
        model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> actor {graph}')
        model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
        onnx.save(model, tmp_path / "actor.onnx", save_as_external_data=external, size_threshold=0)
        if description:
            options["description"] = tmp_path / "rig.yaml"
            options["description"].write_text(description)
        options = {"actions": "direct", "normaliser": "none", "out": tmp_path / "p.onnx"} | options
        return load_policy(import_policy(tmp_path / "actor.onnx", **options).policy)

    return convert


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (PLAIN, {"opset": 9}),
        (PLAIN, {"opset": 21, "external": True}),
        ("(float[3] x) => (float[2] y) { y = MatMul(x, w) }", {}),
        ("(double[n, 3] x) => (double[n, 2] y) { y = MatMul(x, w) }", {"weights": WEIGHTS.astype(float)}),
        (
            "(float[1, 3, 1] x) => (float[1, 2] y) <int64[2] s = {1, 3}> { r = Reshape(x, s) y = MatMul(r, w) }",
            {"opset": 11},
        ),
        (
            "(float[n, 3] x, float[n] a) => (float[n] b, float[n, 2] y) { b = RandomNormalLike(a) y = MatMul(x, w) }",
            {"output": "y"},
        ),
    ],
)
def test_every_usual_export_runs_at_any_batch_size(convert, tmp_path, graph, options):
    policy = convert(graph, **options)
    onnx.checker.check_model(tmp_path / "p.onnx", full_check=True)
    assert policy(OBSERVATIONS)["action"] == pytest.approx((OBSERVATIONS @ WEIGHTS).clip(LOW, HIGH), abs=1e-5)
    assert policy.metadata.observations[2] == ("angle_2", "rad") and policy.metadata.period_s == 0.1


@pytest.mark.parametrize(("meaning", "squash"), [("unit", lambda mean: mean.clip(-1, 1)), ("tanh", np.tanh)])
def test_outputs_are_mapped_onto_the_bounds_and_stay_within_them(convert, meaning, squash):
    observations = np.concatenate([OBSERVATIONS, 1000 * OBSERVATIONS])
    actions = convert(actions=meaning)(observations)["action"]
    assert actions == pytest.approx(LOW + (squash(observations @ WEIGHTS) + 1) / 2 * (HIGH - LOW), abs=1e-5)
    assert (actions >= np.float32(LOW)).all() and (actions <= np.float32(HIGH)).all()


@pytest.mark.parametrize(
    ("graph", "meaning"),
    [
        ("(float[n, 2] x) => (float[n, 3] y) { y = MatMul(x, w) }", "scores"),
        ("(float[n, 2] x) => (int64[n] y) { s = MatMul(x, w) y = ArgMax<axis = 1, keepdims = 0>(s) }", "direct"),
    ],
)
def test_discrete_actions_come_from_scores_or_an_index(convert, graph, meaning):
    policy = convert(graph, description=None, weights=WEIGHTS.T, task="MountainCar-v0", actions=meaning)
    assert (policy(OBSERVATIONS[:, :2])["action"] == (OBSERVATIONS[:, :2] @ WEIGHTS.T).argmax(1)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": None}, "does not say what its output means"),
        ({"graph": "(float[n, 3] x) => (float[n, 3] a, float[n, 3] b) { a = Neg(x) b = Abs(x) }"}, "with --output"),
        ({"graph": "(float[n, 3] x, float[n, 3] h) => (float[n, 3] y) { y = Add(x, h) }"}, "depends on 'x', 'h'"),
        ({"graph": "(float[n, 3] x) => (float[n, 3] y) { y = RandomNormalLike(x) }"}, "at random"),
        ({"graph": "(float[4, 3] x) => (float[4, 2] y) { y = MatMul(x, w) }"}, "its input is .*4x3"),
        ({"graph": "(float[n, 3] x) => (float[n, 2] y) { r = Sqrt(x) y = MatMul(r, w) }"}, "gives a NaN"),
        ({"opset": 99}, "not a whole ONNX model that this runtime can load"),
        ({"description": DESCRIPTION.replace("unit: N", "units: N")}, "line 7: unknown key 'units'; did you mean"),
        ({"description": DESCRIPTION.replace(", high: 1", "")}, "line 6: actions: high: Field required"),
        ({"description": DESCRIPTION.replace("low: 0,", "low: 2,")}, "line 6: actions: low must be below high"),
        ({"description": DESCRIPTION.replace("torque", "valve")}, "line 5: 'valve' is among the actions 2 times"),
        ({"description": DESCRIPTION.replace("size: 3", "size: 4")}, "takes 3 numbers .* must take 4"),
        ({"description": DESCRIPTION.replace("high: 1", "high: .inf"), "actions": "unit"}, "'unit' does not suit"),
        ({"description": DESCRIPTION.replace("rig", "quadrotor")}, "line 1: .* give it with --task too"),
        ({"task": "quadrotor"}, "line 2: the period of 'quadrotor' is 0.01 s"),
        ({"task": "quadrotor", "description": DESCRIPTION.replace("0.1", "0.01")}, "line 4: unknown .* 'angle_0'"),
    ],
)
def test_what_cannot_be_mapped_is_refused_with_the_reason(convert, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        convert(**options)
    assert not (tmp_path / "p.onnx").exists()


def test_nothing_is_overwritten_or_imported_twice(convert, tmp_path):
    convert()
    with pytest.raises(InputError, match="already exists"):
        convert()
    with pytest.raises(InputError, match="is a policy file already"):
        import_policy(tmp_path / "p.onnx", task="toy", normaliser="none", out=tmp_path / "again.onnx")


def test_an_actor_with_its_own_order_of_channels_flies_like_the_original(convert, tmp_path):
    stored, random = load_policy(STORED), np.random.default_rng(0)
    inputs, outputs = random.permutation(len(SPEC.observations)), np.array([2, 0, 3, 1])
    model = onnx.load(STORED)
    model.ClearField("metadata_props")
    model.graph.node.insert(0, onnx.helper.make_node("Gather", ["x", "inputs"], ["obs"], axis=1))
    model.graph.node.append(onnx.helper.make_node("Gather", ["action", "outputs"], ["y"], axis=1))
    model.graph.initializer.extend(map(numpy_helper.from_array, (inputs.argsort(), outputs), ("inputs", "outputs")))
    model.graph.input[0].name, model.graph.output[0].name = "x", "y"
    onnx.save(model, tmp_path / "theirs.onnx")
    description = {
        "name": "theirs",
        "period_s": SPEC.period,
        "observations": [SPEC.observations[index]._asdict() for index in inputs],
        "actions": [SPEC.actions[index]._asdict() | {"low": -1, "high": 1} for index in outputs],
    }

    def import_as(text):
        (tmp_path / "theirs.json").write_text(text)
        options = {"description": tmp_path / "theirs.json", "out": tmp_path / "p.onnx", "output": "y"}
        options["robot_config"] = stored.metadata.constants
        return import_policy(tmp_path / "theirs.onnx", task="quadrotor", normaliser="none", actions="direct", **options)

    text = json.dumps(description)
    for old, new, cause in [('"m"', '"cm"', "is 'm', not 'cm'"), ('"high": 1', '"high": 2', "their bounds are")]:
        with pytest.raises(InputError, match=cause):
            import_as(text.replace(old, new))
    path, samples = import_as(text).policy, stored.metadata.samples
    assert load_policy(path)(samples["obs"])["action"] == pytest.approx(np.array(samples["action"]), abs=1e-5)
    ours, theirs = (evaluate(policy, world="batched", episodes=2) for policy in (STORED, path))
    assert theirs["rmse_m"] == pytest.approx(ours["rmse_m"], rel=1e-3) and theirs["failure_rate"] == 0


def test_other_peoples_exports_import_with_a_description_and_fit_no_robot_of_ours(shared, tmp_path):
    go1, hovercraft = (shared / "data/onnx" / name for name in ("go1_policy.onnx", "hovercraft_racing.onnx"))
    (tmp_path / "craft.yaml").write_text(
        "name: craft\nperiod_s: null\nobservations: [{name: x, size: 49}]\n"
        "actions: [{name: u, size: 2, low: -1, high: 1}]"
    )
    for source, description, output, size, first in [
        (go1, GO1, None, 48, [0.05069, 0.06534, -0.09233]),
        (hovercraft, tmp_path / "craft.yaml", "output", 49, [0.69123, 0.25048]),
    ]:
        options = {"normaliser": "none", "actions": "direct", "output": output, "out": tmp_path / source.name}
        with pytest.raises(InputError, match=f"takes {size} numbers"):
            import_policy(source, task="quadrotor", **options)
        policy = load_policy(import_policy(source, description=description, **options).policy)
        assert policy(np.zeros((5, size)))["action"][4, :3] == pytest.approx(first, abs=1e-5)
        with pytest.raises(InputError, match="does not fit the task 'quadrotor'"):
            policy.check_compatible(SPEC)
