import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from entropy_policies.policy import SHIPPED, load_policy, shipped_policies
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.interface import SPEC

WHOLE = (SHIPPED / "quadrotor-ppo.onnx").read_bytes()


@pytest.mark.parametrize("name", shipped_policies())
def test_a_shipped_policy_fits_its_task_and_keeps_its_bounds(name):
    policy = load_policy(name)
    spec = make_task(policy.metadata.task, 1, 0, policy.metadata.task_config).spec
    policy.check_compatible(spec)
    assert name == f"{spec.name}-{policy.metadata.training['algo']}"
    actions = policy(1000 * np.random.default_rng(0).normal(size=(64, len(spec.observations))))["action"]
    assert all(action in spec.action_space for action in actions)


def test_bound_buffers_give_what_a_call_gives():
    policy = load_policy("quadrotor-ppo")
    bound = policy.bind(8)
    bound.observations[:] = policy.metadata.samples["obs"]
    expected = policy(bound.observations)["action"]
    bound.run()
    assert bound.outputs["action"] == pytest.approx(expected, abs=1e-4) and expected.any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(WHOLE[: len(WHOLE) // 2], "not a whole ONNX"), (b"", "empty"), (b"x,y\n1,2\n", "not a whole ONNX")],
    ids=["half", "empty", "text"],
)
def test_an_unloadable_file_is_refused(tmp_path, content, cause):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.onnx: .*{cause}"):
        load_policy(tmp_path / "bad.onnx")


def test_a_missing_file_lists_the_shipped_policies():
    with pytest.raises(InputError, match=r"quadrotor-pop: no such policy file.*quadrotor-ppo"):
        load_policy("quadrotor-pop")


def test_too_new_an_opset_is_refused(altered_policy):
    path = altered_policy(lambda model: setattr(model.opset_import[0], "version", 99), resample=False)
    with pytest.raises(InputError, match=rf"{path.name}: .*Opset 99"):
        load_policy(path)


def test_changed_weights_fail_the_replay(altered_policy):
    def forget_the_normaliser(model):
        mean = model.graph.initializer[0]
        mean.raw_data = bytes(len(mean.raw_data))

    with pytest.raises(InputError, match="'action' is off by"):
        load_policy(altered_policy(forget_the_normaliser, resample=False))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"format_version": "one"}, "damaged metadata"),
        ({"period_s": -1}, "damaged metadata: period_s"),
        ({"samples": {}}, "no samples"),
        ({"samples": {"obs": [[1, 2]], "action": [[0]], "prediction": [], "reachability": []}}, "cannot replay"),
    ],
)
def test_bad_metadata_is_refused(altered_policy, fields, cause):
    with pytest.raises(InputError, match=cause):
        load_policy(altered_policy(**fields))


@pytest.mark.parametrize(
    ("fields", "difference"),
    [
        ({"task": "opencat"}, "trained for 'opencat'"),
        ({"period_s": 0.02}, "period is 0.02 s, not 0.01 s"),
        ({"actions": [[name, ""] for name in "abcd"]}, "action 0 is 'a', not 'collective'"),
        ({"observations": [["position_error_x", "cm"], *SPEC.observations[1:]]}, r"\[cm\], not .* \[m\]"),
    ],
)
def test_a_policy_for_something_else_is_refused_with_the_difference(altered_policy, fields, difference):
    with pytest.raises(InputError, match=difference):
        load_policy(altered_policy(**fields)).check_compatible(SPEC)


@pytest.mark.parametrize("name", ["go1_policy", "hovercraft_racing"])
def test_other_peoples_networks_are_refused_with_their_shapes(shared, name):
    with pytest.raises(InputError, match=rf"{name}\.onnx: not a policy file: it takes '.*' \["):
        load_policy(shared / "data" / "onnx" / f"{name}.onnx")


def test_telemetry_is_off_before_the_runtime_is_imported():
    code = "import os, sys, entropy_policies; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1 False\n"


def test_inference_starts_no_threads():
    load_policy("quadrotor-ppo")
    before = psutil.Process().num_threads()
    policy = load_policy("quadrotor-ppo")
    policy.bind(1).run()
    assert psutil.Process().num_threads() <= before
