"""Importing another library's actor as a policy file, which is checked against it."""

import hashlib
import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from entropy_policies.metadata import ACTION, METADATA_KEY, OBSERVATION, Metadata
from entropy_policies.policy import Policy, largest_gap
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.results import Result
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import Task
from entropy_sim.yaml_file import unknown
from entropy_training.export import SIGNAL_TOLERANCE
from entropy_training.gym_task import open_task, task_name
from entropy_training.importing.actor import MEANINGS, Actor
from entropy_training.importing.adapter import Adapter
from entropy_training.importing.arrays import read_arrays
from entropy_training.importing.description import Wiring, read_wiring
from entropy_training.importing.normaliser import Statistics, read_statistics
from entropy_training.importing.onnx_actor import OnnxActor
from entropy_training.importing.sb3_actor import Sb3Actor
from entropy_training.robot_config import read_robot_config
from entropy_training.train import torch_set_up

logger = logging.getLogger(__name__)

NO_NORMALISER = "none"
TOLERANCE = 1e-5
_ENVS, _STEPS, _STORED_ROWS = 8, 128, 8


@dataclass(frozen=True)
class Imported(Result):
    """The result of `import_policy`."""

    policy: Path
    task: str
    algo: str
    actions: str  # what the source's output was taken to mean
    signals: list[str]
    largest_gap: float  # of the actions from the source's


def import_policy(
    file: str | Path,
    *,
    task: str | None = None,
    robot_config: str | Path | Constants | None = None,
    description: str | Path | None = None,
    normaliser: str | Path | None = None,
    actions: str | None = None,
    output: str | None = None,
    activation: str | None = None,
    expect: str | Path | None = None,
    out: str | Path | None = None,
) -> Imported:
    """Convert a Stable-Baselines3 zip or an ONNX actor to a policy file.

    Args:
        file: The zip or the ONNX file.
        task: The task or Gymnasium id that it controls.
        robot_config: A robot config for that task: a YAML file, or its physical parameters by name.
        description: A YAML file that lists its observations and actions. This or `task` is required.
        normaliser: A file of its observation statistics, or "none". It is required.
        actions: What its output means: `direct`, `unit`, `tanh` or `scores`.
        output: The ONNX output that is the action, if there are several.
        activation: The activation of a Stable-Baselines3 network, if the zip does not name it.
        expect: A `.npz` file of observations and actions that the policy file must reproduce.
        out: The policy file. The default is `NAME-imported.onnx`.
    """
    source = Path(file)
    target = Path(f"{source.stem}-imported.onnx" if out is None else out)
    if task is None and description is None:
        raise InputError(f"{source}: say what it controls, with --task or --description")
    if task is None and robot_config:
        raise InputError(f"{source}: a robot config needs --task")
    if normaliser is None:
        raise InputError(
            f"{source}: state whether its observations were normalised outside it, as by VecNormalize:"
            f" --normaliser FILE, or --normaliser {NO_NORMALISER}"
        )
    if actions is not None and actions not in MEANINGS:
        raise InputError(unknown("meaning of the actions", actions, MEANINGS))
    if target.exists():
        raise InputError(f"{target}: already exists; choose another file with --out")
    if target.suffix != ".onnx":
        raise InputError(f"{target}: --out takes a file whose name ends in .onnx")
    require_writable(target.parent)
    statistics = None if str(normaliser).lower() == NO_NORMALISER else read_statistics(Path(normaliser))

    with ExitStack() as stack:
        stack.enter_context(torch_set_up(1))
        actor = _read_actor(source, output, activation, statistics is not None)
        envs = None
        if task is not None:
            constants = read_robot_config(robot_config or STOCK, task_name(task))
            envs = stack.enter_context(closing(open_task(task_name(task), _ENVS, 0, constants)))
        if description is not None:
            wiring = read_wiring(Path(description), envs.spec if envs else None)
        elif envs:
            wiring = Wiring(envs.spec, envs.spec.action_space)
        adapter = Adapter(actor, wiring, statistics, actions)
        observations = _collect_observations(envs, adapter) if envs else _random_observations(actor.inputs, statistics)
        examples = {OBSERVATION: observations, **adapter.act(observations)}

    digest = hashlib.sha256()
    with source.open("rb") as opened:
        while block := opened.read(2**20):
            digest.update(block)
    stated = {
        "source": source.name,
        "sha256": digest.hexdigest(),
        "normalised": bool(statistics),
        "actions": adapter.meaning,
    }
    samples = {name: rows[:: len(rows) // _STORED_ROWS].tolist() for name, rows in examples.items()}
    metadata = Metadata.for_task(wiring.spec, training=actor.origin | stated, samples=samples)
    model = adapter.model(examples)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    content = model.SerializeToString()
    policy = Policy(str(source), content, replay=False)
    gap = _require_match(policy, examples, target, "the source's")
    if expect is not None:
        gap = max(gap, _require_match(policy, _read_expected(Path(expect), examples), target, f"that in {expect}"))
    write_atomically(target, content)
    return Imported(target, wiring.spec.name, actor.origin["algo"], adapter.meaning, list(policy.signals), gap)


def _read_actor(path: Path, output: str | None, activation: str | None, normalised: bool) -> Actor:
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if not path.is_file():  # a pipe or a device has no size to check
        raise InputError(f"{path}: is not a plain file")
    if not is_zip:
        if activation:
            raise InputError(f"{path}: --activation is for a Stable-Baselines3 zip")
        return OnnxActor(path, output)
    if output:
        raise InputError(f"{path}: --output is for an ONNX file")
    actor = Sb3Actor(path, activation and activation.lower().replace("_", ""))
    if actor.saw_normaliser and not normalised:
        logger.warning("%s was trained under VecNormalize; 'none' is right only if its norm_obs was False", path)
    return actor


def _collect_observations(task: Task, adapter: Adapter) -> np.ndarray:
    """Roll the actor out in its task, and return the observations that it meets."""
    visited = [task.reset().copy()]
    while len(visited) < _STEPS:
        observations, _, terminated, truncated = task.step(adapter.act(visited[-1])[ACTION])
        ended = terminated | truncated
        visited.append((task.reset(ended) if ended.any() else observations).copy())
    return np.concatenate(visited)


def _random_observations(size: int, statistics: Statistics | None) -> np.ndarray:
    draws = np.random.default_rng(0).standard_normal((_ENVS * _STEPS, size))
    return (draws * statistics.divisor + statistics.mean if statistics else draws).astype(np.float32)


def _read_expected(path: Path, examples: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays, sizes = read_arrays(path), {name: examples[name][0].size for name in (OBSERVATION, ACTION)}
    rows = len(np.atleast_1d(arrays.get(OBSERVATION, [])))
    if not rows or any(name not in arrays or arrays[name].size != rows * size for name, size in sizes.items()):
        needed = " and ".join(f"{name} [rows, {size}]" for name, size in sizes.items())
        raise InputError(f"{path}: needs the arrays {needed}")
    return {name: arrays[name].reshape(rows, size) for name, size in sizes.items()}


def _require_match(policy: Policy, examples: dict[str, np.ndarray], target: Path, origin: str) -> float:
    """Raise CheckFailed unless the policy reproduces the examples. Returns the largest gap of the actions."""
    results = policy(examples[OBSERVATION])
    gaps = {name: largest_gap(actual, examples[name]) for name, actual in results.items() if name in examples}
    for name, gap in gaps.items():
        if not gap <= (TOLERANCE if name == ACTION else SIGNAL_TOLERANCE):
            raise CheckFailed(f"{target}: not written: its output '{name}' is off by {gap:.2g} from {origin}")
    return gaps[ACTION]
