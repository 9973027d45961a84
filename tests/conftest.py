import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import entropy_policies  # noqa: F401  (it turns onnxruntime's telemetry off)
from entropy_sim.custom.including import VARIABLE, _declared

# Before torch is imported. On a busy machine, a pool of threads makes small networks many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ENTROPY_CTRL_PROGRESS"] = "0"  # or what is on stderr would depend on the machine's speed


@pytest.fixture(scope="session")
def shared():
    """Other people's files, which are not part of this repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs third-party sample files in ../shared/data")
    return folder


@pytest.fixture
def altered_policy(tmp_path):
    """Writes a stored quadrotor policy with its graph or metadata changed, and its samples made to match."""

    def alter(graph=None, resample=True, **fields):
        model = onnx.load(Path(__file__).parent / "released/policies/quadrotor-ppo.onnx")
        metadata = json.loads(model.metadata_props[0].value)
        if graph:
            graph(model)
        if graph and resample:
            import onnxruntime  # after entropy_policies, which turns its telemetry off

            session = onnxruntime.InferenceSession(model.SerializeToString())
            outputs = session.run(None, {"obs": np.array(metadata["samples"]["obs"], np.float32)})
            metadata["samples"] |= {
                port.name: rows.tolist() for port, rows in zip(session.get_outputs(), outputs, strict=True)
            }
        model.metadata_props[0].value = json.dumps(metadata | fields)
        path = tmp_path / f"altered-{len(list(tmp_path.glob('altered-*')))}.onnx"
        onnx.save(model, path)
        return path

    return alter


@pytest.fixture(autouse=True)
def _nothing_stays_included():
    """`include` sets an environment variable, which would outlive its test."""
    before = os.environ.get(VARIABLE, "")
    yield
    os.environ[VARIABLE] = before
    _declared.clear()


@pytest.fixture(autouse=True)
def _the_priority_stays():
    """Later tests and their processes would inherit a real-time priority, and hold up the other workers' nodes."""
    before = os.sched_getscheduler(0), os.nice(0)
    yield
    assert (os.sched_getscheduler(0), os.nice(0)) == before, "the test changed the priority of its process"
