"""Importing another library's actor as a policy file, which is checked against it."""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from entropy_policies.metadata import METADATA_KEY, Metadata
from entropy_policies.policy import HDF5, ZIP, Policy
from entropy_sim.custom.including import is_task_file
from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.results import Result
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task_file import read_task_file
from entropy_sim.terms import TaskConfig
from entropy_sim.yaml_file import unknown
from entropy_training.gym_task import open_task, stored_env_kwargs, task_name
from entropy_training.importing.actor import MEANINGS, Actor
from entropy_training.importing.adapter import Adapter
from entropy_training.importing.checks import ENVS, STEPS, Trace, require_expected
from entropy_training.importing.normaliser import Statistics, read_statistics
from entropy_training.importing.onnx_actor import OnnxActor
from entropy_training.importing.rltools_actor import RLtoolsActor
from entropy_training.importing.sb3_actor import Sb3Actor
from entropy_training.importing.wiring import DescriptionFile, Wiring
from entropy_training.robot_config import read_robot_config
from entropy_training.train import torch_set_up

logger = logging.getLogger(__name__)

NO_NORMALISER = "none"


@dataclass(frozen=True)
class Imported(Result):
    """The result of `import_policy`."""

    policy: Path
    task: str
    algo: str
    actions: str  # what the source's output was taken to mean
    signals: list[str]
    recurrent: bool  # whether the policy has a state, as it has for a history too
    largest_gap: float  # of the actions from the source's


def import_policy(
    file: str | Path,
    *,
    task: str | Path | None = None,
    robot_config: str | Path | Constants | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    description: str | Path | None = None,
    normaliser: str | Path | None = None,
    actions: str | None = None,
    output: str | None = None,
    activation: str | None = None,
    expect: str | Path | None = None,
    out: str | Path | None = None,
) -> Imported:
    """Convert a Stable-Baselines3 zip, an ONNX actor or an RLtools checkpoint to a policy file.

    Args:
        file: The zip, the ONNX file or the HDF5 file.
        task: The task, task file or Gymnasium id that it controls.
        robot_config: A robot config for that task: a YAML file, or its physical parameters by name.
        env_kwargs: Arguments for a Gymnasium id's constructor. The policy stores them, with absolute paths.
        description: A YAML file that builds its observations and actions. This or `task` is required.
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
    if task is None and (robot_config or env_kwargs):
        raise InputError(f"{source}: {'a robot config' if robot_config else '--env-arg'} needs --task")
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
    described = None if description is None else DescriptionFile(Path(description))
    arguments = stored_env_kwargs(str(task), env_kwargs or {})

    with ExitStack() as stack:
        stack.enter_context(torch_set_up(1))
        actor = _read_actor(source, output, activation, statistics is not None, described)
        envs = None
        if task is not None:
            variant = read_task_file(task) if is_task_file(task) else None
            name, config = (variant.task, variant.config()) if variant else (task_name(str(task)), TaskConfig())
            open_envs = partial(open_task, name, ENVS, 0, read_robot_config(robot_config or STOCK, name), arguments)
            envs = stack.enter_context(closing(open_envs(config=config)))
            wiring = Wiring(envs.spec, envs.spec.action_space)
        if described:
            wiring = described.wiring(envs.spec if envs else None)
        if envs and wiring.spec.observations != envs.spec.observations:
            envs = stack.enter_context(closing(open_envs(config=replace(config, observations=wiring.spec.terms))))
        adapter = Adapter(actor, wiring, statistics, actions)
        trace = Trace(actor, adapter)
        if envs:
            trace.roll_out(envs)
            trace.warn_of_clipping(target, [channel.name for channel in envs.spec.actions])
        else:
            for step, observations in enumerate(_random_observations(len(wiring.spec.observations), statistics)):
                trace.step(observations, np.full(ENVS, step == 0))
        gap = trace.require_match(target)

    digest = hashlib.sha256()
    with source.open("rb") as opened:
        while block := opened.read(2**20):
            digest.update(block)
    stated = {
        "source": source.name,
        "sha256": digest.hexdigest(),
        "normalised": bool(statistics),
        "actions": adapter.meaning,
        **({"env_kwargs": arguments} if arguments else {}),
    }
    metadata = Metadata.for_task(wiring.spec, training=actor.origin | stated, samples=trace.samples())
    model = adapter.model()
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    content = model.SerializeToString()
    policy = Policy(str(source), content)
    if expect is not None:
        gap = max(gap, require_expected(policy, Path(expect), target))
    write_atomically(target, content)
    names = wiring.spec.name, actor.origin["algo"], adapter.meaning
    return Imported(target, *names, list(policy.signals), policy.recurrent, gap)


def _read_actor(
    path: Path, output: str | None, activation: str | None, normalised: bool, description: DescriptionFile | None
) -> Actor:
    with path.open("rb") as file:
        start = file.read(len(HDF5))
    if not path.is_file():  # a pipe or a device has no size to check
        raise InputError(f"{path}: is not a plain file")
    if activation and not start.startswith(ZIP):
        raise InputError(f"{path}: --activation is for a Stable-Baselines3 zip")
    if not start.startswith((ZIP, HDF5)):
        return OnnxActor(path, output, description)
    if output:
        raise InputError(f"{path}: --output is for an ONNX file")
    if description and description.described.state:
        raise description.error(["state"], "state is for an ONNX file")
    if start == HDF5:
        return RLtoolsActor(path)
    actor = Sb3Actor(path, activation and activation.lower().replace("_", ""))
    if actor.saw_normaliser and not normalised:
        logger.warning("%s was trained under VecNormalize; 'none' is right only if its norm_obs was False", path)
    return actor


def _random_observations(size: int, statistics: Statistics | None) -> np.ndarray:
    draws = np.random.default_rng(0).standard_normal((STEPS, ENVS, size))
    return draws * statistics.divisor + statistics.mean if statistics and len(statistics.mean) == size else draws
