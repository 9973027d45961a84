"""Imported actors with memory, and descriptions that build their inputs and convert their outputs."""

import json
from importlib.resources import files
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper, parser
from scipy.spatial.transform import Rotation

import entropy_ctrl as ec
from entropy_policies.policy import find_policy
from entropy_policies.registry import robot_spec
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.quadrotor.constants import ROTORS

EXAMPLES = Path(__file__).parents[2] / "examples"
STEPS = np.random.default_rng(0).normal(0, 1, (12, 3)).astype(np.float32)
UNBOUNDED = {"low": -np.inf, "high": np.inf}
MIXES = [{"name": name, "low": -1, "high": 1} for name in ("collective", "roll", "pitch", "yaw")]


@pytest.fixture
def convert(tmp_path):
    """Imports an ONNX graph, or else a linear actor with these weights. The description is a file or its sections."""

    def convert(actor, description, weights=None, **options):
        if isinstance(actor, np.ndarray):
            rows, columns = actor.shape
            actor, weights = f"(float[1, {rows}] x) => (float[1, {columns}] y) {{ y = MatMul(x, w) }}", {"w": actor}
        if isinstance(actor, str):
            model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> actor {actor}')
            model.graph.initializer.extend(numpy_helper.from_array(np.float32(weights[key]), key) for key in weights)
            onnx.save(model, actor := tmp_path / "actor.onnx")
        if isinstance(description, dict):
            description = json.dumps({"name": "theirs", "period_s": 0.01} | description).replace("Infinity", ".inf")
        if isinstance(description, str):
            (tmp_path / "d.yaml").write_text(description)
            description = tmp_path / "d.yaml"
        (out := tmp_path / "p.onnx").unlink(missing_ok=True)
        options = {"actions": "direct", "normaliser": "none"} | options
        return ec.load_policy(ec.import_policy(actor, description=description, out=out, **options).policy)

    return convert


def plain(outputs, *observations, **sections):
    actions = [{"name": "u", "size": outputs} | UNBOUNDED]
    return {"observations": list(observations or [{"name": "x", "size": 3}]), "actions": actions} | sections


def in_turn(policy, steps=STEPS):
    """The actions of the second of two robots, which has had another episode before."""
    actor, actions = policy.bind(2), []
    actor.observations[:] = 1
    actor.run()
    actor.reset(np.array([False, True]))
    for step in steps:
        actor.observations[:] = -step, step
        actor.run()
        actions.append(actor.outputs["action"][1].copy())
    return np.array(actions)


def recurrent(kind, states, inputs=3, batch=1):
    """A torch GRU or LSTM, and its graph with the ports that rsl_rl's exporter gives it, but for the state's names."""
    torch.manual_seed(0)
    network = getattr(torch.nn, kind)(inputs, 4).requires_grad_(False)
    gates = [1, 0, 2] if kind == "GRU" else [0, 3, 1, 2]  # in ONNX's order
    w, r, *biases = (each.reshape(len(gates), 4, -1)[gates].flatten(0, 1) for each in network.parameters())
    given, results = (
        ", ".join(f"float[1, {batch}, 4] {name}" for name in names) for names in (states, states.values())
    )
    options = "hidden_size = 4" + ", linear_before_reset = 1" * (kind == "GRU")
    graph = f"""(float[{batch}, {inputs}] obs, {given}) => (float[{batch}, 4] actions, {results})
        <int64[1] first = {{0}}, int64[2] leading = {{0, 1}}> {{
        x = Unsqueeze(obs, first)
        y, {", ".join(states.values())} = {kind}<{options}>(x, w, r, b, , {", ".join(states)})
        actions = Squeeze(y, leading) }}"""
    return network, graph, {"w": w[None], "r": r[None], "b": torch.cat(biases).T}


@pytest.mark.parametrize(
    ("kind", "states", "batch", "stated"),
    [
        ("GRU", {"h_in": "h_out"}, 1, False),
        ("LSTM", {"h_in": "h_out", "c_in": "c_out"}, 1, False),
        ("LSTM", {"h0": "hn", "c0": "cn"}, "n", False),
        ("LSTM", {"short": "a", "long": "z"}, 1, True),
    ],
)
def test_a_recurrent_actor_acts_as_in_torch_over_a_sequence(convert, tmp_path, kind, states, batch, stated):
    network, graph, weights = recurrent(kind, states, batch=batch)
    if stated:
        with pytest.raises(InputError, match=r"pair any recurrent inputs and outputs in a description"):
            convert(graph, plain(4), weights)
    policy = convert(graph, plain(4, state=states if stated else {}), weights)
    onnx.checker.check_model(tmp_path / "p.onnx", full_check=True)
    assert in_turn(policy) == pytest.approx(network(torch.from_numpy(STEPS))[0].numpy(), abs=1e-5)


def test_expected_actions_of_a_recurrent_actor_are_one_episode(convert, tmp_path):
    network, graph, weights = recurrent("LSTM", {"h_in": "h_out", "c_in": "c_out"})
    np.savez(seen := tmp_path / "seen.npz", obs=STEPS, action=network(torch.from_numpy(STEPS))[0])
    assert convert(graph, plain(4), weights, expect=seen).recurrent
    with pytest.raises(CheckFailed, match="not written"):
        convert(graph, plain(4, state={"h_in": "c_out", "c_in": "h_out"}), weights, expect=seen)
    with pytest.raises(InputError, match="line 1: unknown output of the actor 'hout'; did you mean 'h_out'"):
        convert(graph, plain(4, state={"h_in": "hout"}), weights)


@pytest.mark.parametrize(("padding", "theirs"), [("repeat", "reset"), ("zeros", "zero")])
def test_a_history_by_step_is_gymnasiums_frame_stack(convert, padding, theirs):
    env = gymnasium.wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1"), 3, padding_type=theirs)
    stacks = np.array([env.reset(seed=0)[0], *(env.step([1.0])[0] for _ in range(5))])
    history = {"length": 3, "layout": "by_step", "order": "oldest_first", "padding": padding}
    policy = convert(np.eye(9), plain(9, history=history))
    assert in_turn(policy, stacks[:, -1]) == pytest.approx(stacks.reshape(-1, 9))


@pytest.mark.parametrize(
    ("layout", "order", "third"),
    [
        ("by_term", "oldest_first", [10, 11, 20, 21, 30, 31, 22, 32]),
        ("by_term", "newest_first", [30, 31, 20, 21, 10, 11, 32, 22]),
        ("by_step", "newest_first", [30, 31, 32, 20, 21, 22, 10, 11]),
    ],
)
def test_a_history_has_its_layout_and_order_and_each_terms_length(convert, layout, order, third):
    history = {"length": 3, "layout": layout, "order": order, "padding": "zeros"}
    policy = convert(np.eye(8), plain(8, {"name": "a", "size": 2}, {"name": "b", "history": 2}, history=history))
    assert in_turn(policy, np.array([[10, 11, 12], [20, 21, 22], [30, 31, 32]]))[2].tolist() == third


@pytest.mark.parametrize(("size", "first"), [(1, [0, 2]), (2, [-0.5, 2])])
def test_a_normaliser_comes_before_the_stack_or_after_it_by_its_size(convert, tmp_path, size, first):
    np.savez(file := tmp_path / "n.npz", mean=[1] * size, std=[2] * size, clip=10)
    history = {"length": 2, "layout": "by_step", "order": "oldest_first", "padding": "zeros"}
    policy = convert(np.eye(2), plain(2, {"name": "x"}, history=history), normaliser=file)
    assert in_turn(policy, np.array([[5]]))[0].tolist() == first


def test_the_last_output_is_fed_back_after_its_bounds_and_before_its_scale(convert):
    observations = [{"name": "x", "clip": 3, "scale": 0.5, "offset": 1}, {"name": "last_output"}, {"constant": -1}]
    actions = [{"name": "u", "low": -2, "high": 2, "scale": -10, "offset": 1}]
    policy = convert(np.ones((3, 1)), {"observations": observations, "actions": actions})
    assert in_turn(policy, np.array([[8], [2], [-1]])).ravel().tolist() == [-14, -19, -14]


def test_vectors_and_the_attitude_come_in_each_frame_form_and_order(convert):
    random = np.random.default_rng(0)
    turn, yaw = Rotation.from_quat(random.normal(0, 1, (50, 4))), random.uniform(-7, 7, (50, 1))
    position, goal, velocity, error = random.normal(0, 1, (4, 50, 3))
    terms = {"position": position, "reference_position": goal, "velocity": velocity, "position_error": error}
    terms |= {"attitude": np.roll(turn.as_quat(), 1, axis=1), "reference_yaw": yaw}
    heading, wanted = Rotation.from_euler("z", turn.as_euler("xyz")[:, 2:]), Rotation.from_euler("z", yaw)
    cases = [
        ({"name": "velocity", "frame": "world"}, turn.apply(velocity)),
        ({"name": "velocity", "frame": "heading"}, (heading.inv() * turn).apply(velocity)),
        ({"name": "position_error", "frame": "world"}, (heading).apply(error)),  # level, for rates
        ({"name": "reference_position", "minus": "position", "frame": "body"}, turn.inv().apply(goal - position)),
        ({"name": "position", "frame": "reference"}, wanted.inv().apply(position)),
        ({"name": "position", "order": ["y", "x", "z"], "scale": [1, 1, -1]}, position[:, [1, 0, 2]] * (1, 1, -1)),
        ({"name": "position_z", "unit": "m"}, position[:, 2:]),
        ({"name": "attitude", "order": ["x", "y", "z", "w"]}, turn.as_quat(canonical=True)),
        ({"name": "attitude", "form": "euler"}, turn.as_euler("xyz")),
        ({"name": "attitude", "form": "matrix", "order": ["xx", "yx", "zx"]}, turn.apply([1, 0, 0])),
        (
            {"name": "attitude", "form": "matrix", "frame": "reference"},
            (wanted.inv() * turn).as_matrix().reshape(-1, 9),
        ),
    ]
    inputs = np.hstack([values for _, values in cases])
    weights = random.normal(0, 0.02, (inputs.shape[1], 4))
    actions = [{"name": name, "low": -1, "high": 1} for name in ("thrust", "roll_rate", "pitch_rate", "yaw_rate")]
    policy = convert(
        weights, {"observations": [entry for entry, _ in cases], "actions": actions}, task="quadrotor-rates"
    )
    observations = np.hstack([terms[name] for name in policy.metadata.task_config.observations])
    assert policy(observations)["action"] == pytest.approx(inputs @ weights, abs=1e-5)


@pytest.mark.parametrize(
    ("task", "constants", "command"),
    [
        ("quadrotor", {}, [1900, 2100, 2050, 1800]),
        ("quadrotor", {"mass": 0.039, "max_thrust": 0.3013}, [1300, 1500, 1450, 1200]),
        ("quadrotor-rates", {"mass": 1.0, "arm": 0.17, "max_thrust": 6.0}, [11, 0.5, -1, 0.2]),
    ],
)
def test_outputs_by_actuator_are_the_controllers_commands(convert, task, constants, command):
    names, order = robot_spec(task).actuators.names, [2, 0, 3, 1]
    actions = [{"actuator": names[index], "scale": 100, "offset": 7} | UNBOUNDED for index in order]
    description = {"observations": [{"name": "position_z"}], "actions": actions}
    policy = convert((np.array([command])[:, order] - 7) / 100, description, task=task, robot_config=constants)
    controller = ec.Controller(policy.name, reference="hover")
    assert controller.step([0, 0, 1, 1, *[0] * 9], 0) == pytest.approx(command, rel=1e-4)


def test_a_task_files_own_terms_can_be_observed(convert, tmp_path):
    (tmp_path / "height_terms.py").write_text("def doubled_height(position):\n    return 2 * position[:, 2]\n")
    (task := tmp_path / "task.yaml").write_text("base: quadrotor\nterms: height_terms.py\n")
    policy = convert(np.full((1, 4), 0.1), {"observations": [{"name": "doubled_height"}], "actions": MIXES}, task=task)
    controller = ec.Controller(policy, reference="hover")
    controller.step([0, 0, 1.5, 1, *[0] * 9], 0)
    assert controller.control.actions == pytest.approx(0.3)


def test_the_recurrent_example_is_evaluated_under_the_monitor(convert):
    _, graph, weights = recurrent("GRU", {"h_in": "h_out"}, inputs=16)
    policy = convert(graph, EXAMPLES / "recurrent.yaml", weights, task="quadrotor-rates")
    result = ec.evaluate(policy.name, world="batched", episodes=2, reference="hover")
    assert result["alarm_rate"] == 1  # it is untrained


def test_our_own_recurrent_actor_flies_the_same_when_imported(convert, tmp_path):
    ours, model = ec.load_policy("quadrotor-bptt").metadata, onnx.load(find_policy("quadrotor-bptt"))
    model.ClearField("metadata_props")
    onnx.save(model, tmp_path / "theirs.onnx")
    description = {"observations": [{"name": term} for term in ours.task_config.observations], "actions": MIXES}
    policy = convert(tmp_path / "theirs.onnx", description, task="quadrotor", output="action")
    flown = [ec.evaluate(each, world="batched", episodes=2, monitor=False) for each in ("quadrotor-bptt", policy.name)]
    assert flown[1]["rmse_m"] == pytest.approx(flown[0]["rmse_m"], rel=1e-3) and flown[1]["rmse_m"] < 0.01


MISTAKES = {
    "{name: velocty}": "unknown observation of the task 'velocty'; did you mean 'velocity'",
    "{name: velocity, frame: wrold}": "unknown frame 'wrold'; did you mean 'world'",
    "{name: velocity, scael: 2}": "unknown key 'scael'; did you mean 'scale'",
    "{name: position, minus: reference_pos}": "did you mean 'reference_position'",
    "{name: position, minus: velocity}": "velocity cannot be taken from position",
    "{name: position, order: [x, w]}": "unknown part of position 'w'; choose from x, y, z",
    "{name: position, scale: [1, 2]}": "scale has 2 numbers, and needs 1 or 3",
    "{name: position, size: 2}": "the size of position is 3, not 2",
    "{name: position, unit: cm}": "is 'm', not 'cm'",
    "{name: position, form: matrix}": "only the attitude has a form",
    "{name: attitude, form: matirx}": "did you mean 'matrix'",
    "{name: attitude, frame: body}": "the frame of the attitude is world or reference",
    "{name: heading_error, frame: body}": "heading_error has no frame",
    "{name: position, history: 3}": "needs a section history",
    "{constant: 0, scale: 2}": "a constant takes no scale",
    "{scale: 2}": "needs a name, or a constant",
}


@pytest.mark.parametrize("entry", MISTAKES)
def test_a_mistake_in_an_observation_is_one_error_with_its_line(convert, entry):
    text = f"name: x\nperiod_s: 0.01\nobservations:\n  - {{name: rates}}\n  - {entry}\nactions: {json.dumps(MIXES)}"
    with pytest.raises(InputError, match=rf"^\S*d\.yaml: line 5: .*{MISTAKES[entry]}"):
        convert(np.eye(4), text, task="quadrotor")


@pytest.mark.parametrize(
    ("old", "new", "task", "cause"),
    [
        ("rotor_back_left", "rotor_rear_left", "quadrotor", "line 13: .*did you mean 'rotor_back_left'"),
        ("actuator: rotor_back_left", "name: roll", "quadrotor", "line 13: give every action by name, or every one"),
        ("rad/s", "rpm", "quadrotor", "line 11: .* is 'rad/s', not 'rpm'"),
        ("", "", None, "line 5: frame needs a robot"),
        ("", "", "quadrotor", r"takes 4 numbers .* the description has 3 position \+ 9 attitude \+"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(convert, old, new, task, cause):
    with pytest.raises(InputError, match=cause):
        convert(np.eye(4), (EXAMPLES / "raptor.yaml").read_text().replace(old, new), task=task)


def test_a_car_takes_no_commands_by_actuator(convert):
    description = {
        "period_s": 0.02,
        "observations": [{"name": "speed"}],
        "actions": [{"actuator": "speed"} | UNBOUNDED],
    }
    with pytest.raises(InputError, match="'vehicle' takes no commands by actuator, only the actions steering, speed"):
        convert(np.eye(1), description, task="vehicle")


@pytest.fixture
def checkpoint(tmp_path):
    """A checkpoint in RLtools' layout, with a learned initial state, and its actions for STEPS."""
    torch.manual_seed(0)
    first, gru, last = (
        each.requires_grad_(False) for each in (torch.nn.Linear(3, 5), torch.nn.GRU(5, 4), torch.nn.Linear(4, 4))
    )
    initial = torch.randn(1, 4)
    actions = last(gru(first(torch.from_numpy(STEPS)).relu(), initial)[0])[:, :2].tanh().numpy()
    names = "weights_input", "weights_hidden", "biases_input", "biases_hidden", "initial_hidden_state"
    layers = [
        ("dense", "RELU", {"weights": first.weight, "biases": first.bias[None]}),
        ("gru", "", dict(zip(names, [*gru.parameters(), initial[0]], strict=True))),
        ("dense", "IDENTITY", {"weights": last.weight, "biases": last.bias[None]}),
        ("sample_and_squash", "", {}),
    ]
    with h5py.File(path := tmp_path / "checkpoint.h5", "w") as file:
        file.create_group("actor").attrs["type"] = "sequential"
        for index, (kind, activation, parameters) in enumerate(layers):
            (layer := file.create_group(f"actor/layers/{index}")).attrs.update(
                type=kind, activation_function=activation
            )
            layer.update({f"{name}/parameters": values.numpy() for name, values in parameters.items()})
        file["example/input"], file["example/output"] = STEPS[:, None], actions[:, None]
    return path, actions


def test_an_rltools_checkpoint_acts_as_in_torch(convert, checkpoint):
    assert in_turn(convert(checkpoint[0], plain(2))) == pytest.approx(checkpoint[1], abs=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file["actor/layers/0"].attrs.update(activation_function="TANH"), "off by .* its own example"),
        (lambda file: file["actor/layers/1"].attrs.update(type="conv"), "/actor/layers/1 is a 'conv'"),
        (lambda file: file.pop("example"), "lacks 'example'"),
        (lambda file: file.move("actor/layers/0", "actor/layers/4"), "lacks '0'"),
        (None, "not a whole RLtools checkpoint"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(convert, checkpoint, change, cause):
    if change:
        with h5py.File(checkpoint[0], "a") as file:
            change(file)
    else:
        checkpoint[0].write_bytes(checkpoint[0].read_bytes()[:3000])
    with pytest.raises(InputError, match=rf"checkpoint\.h5: .*{cause}"):
        convert(checkpoint[0], plain(2))


def test_raptor_commands_the_rotors_as_its_own_code_does(convert):
    original = pytest.importorskip("foundation_policy").Raptor()
    policy = convert(files("foundation_policy") / "blob/checkpoint.h5", EXAMPLES / "raptor.yaml", task="quadrotor")
    control, last = robot_spec("quadrotor").open_control(policy, monitored=False), np.zeros((1, len(ROTORS)))
    control.reset()
    original.reset()
    setpoints = np.array([[0, 0, 1.0, *[0] * 14, 1, 0]])
    for wave in np.sin(np.arange(300)[:, None] * np.linspace(0.01, 0.1, 12)):
        position, angles, velocity, rates = 0.02 * wave.reshape(4, 3)
        turn = Rotation.from_rotvec(angles)
        state = np.r_[position + setpoints[0, :3], np.roll(turn.as_quat(), 1), turn.inv().apply(velocity), rates]
        last = original.evaluate_step(np.r_[position, turn.as_matrix().ravel(), velocity, rates, last[0]][None]).clip(
            -1, 1
        )
        actions = control.actions_for(750 * last + 1700)
        control.step(state[None], setpoints)
        assert control.actions == pytest.approx(actions, abs=1e-4)
