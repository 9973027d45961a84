"""Training a policy: from a task's name to a run folder with a checked policy file."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from tqdm import tqdm

from entropy_policies.registry import ROBOTS
from entropy_sim.errors import CheckFailed, InputError, require_choice
from entropy_sim.files import write_atomically
from entropy_sim.interrupts import deferred_stop
from entropy_sim.randomness import require_seed
from entropy_sim.robot_constants import Constants
from entropy_sim.task import Task
from entropy_training import runs
from entropy_training.algorithms import ALGORITHMS
from entropy_training.curves import Curves
from entropy_training.export import export_policy
from entropy_training.gym_task import checked_env_kwargs, task_name
from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.learner import Learner
from entropy_training.learners.settings import Settings
from entropy_training.robot_config import read_robot_config

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL = 30.0  # seconds
_LOG_POINTS = 100


@dataclass(frozen=True)
class Trained:
    run: Path
    policy: Path
    steps: int
    updates: int
    learn_s: float
    monitor_s: float
    config: dict[str, Any]


def train(
    task: str,
    algo: str | None = None,
    *,
    seed: int | None = None,
    steps: int | None = None,
    out: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    robot_config: str | Path | Constants | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    demos: Sequence[str | Path] = (),
    failures: Sequence[str | Path] = (),
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    progress: bool = True,
    monitor: bool = True,
) -> Trained:
    """Train until `steps` in all, rounded up to a whole rollout.

    A new run defaults to seed 0, the CPU, and PPO, or EFP if it is given demonstrations.
    `env_kwargs` go to a Gymnasium environment's constructor, and are stored in the run and the policy.
    With `monitor`, a robot's policy is then calibrated in simulation.
    """
    folder = None if out is None else Path(out)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    given: dict[str, object] = {"task": task_name(task), "algo": algo, "seed": seed, "device": device}
    given |= {"demos": _absolute(demos), "failures": _absolute(failures)}
    given["constants"] = None if robot_config is None else read_robot_config(robot_config, task_name(task))
    given["env_kwargs"] = None if env_kwargs is None else checked_env_kwargs(task, env_kwargs)
    config, chosen = _configure(
        {key: value for key, value in given.items() if value is not None}, changes, folder, resume
    )
    # Calibration runs with the folder still locked, but outside torch's inference mode.
    with ExitStack() as outer, ExitStack() as stack:
        stack.enter_context(torch_set_up(threads))
        worlds = stack.enter_context(closing(config.open_task(chosen.num_envs, config.seed)))
        learner = _learner(config, chosen, worlds)
        folder = outer.enter_context(runs.lock_folder(folder or runs.new_folder(config)))
        if not resume:
            runs.require_unused(folder)
        learn_s = runs.load_checkpoint(folder, learner) if resume else 0.0
        if resume and chosen.steps < min(learner.steps, runs.read_config(folder).settings.get("steps", math.inf)):
            raise InputError(f"{folder}: has taken {learner.steps} steps, and --steps counts those too")
        runs.write_config(folder, config)
        learn_s = _learn(learner, chosen.steps, folder, learn_s, progress)
        if not learner.updates:
            logger.warning("the policy is untrained: its warm-up outlasted the run; raise --steps or --set warm_up=N")
        tally = {"steps": learner.steps, "updates": learner.updates, "learn_s": round(learn_s, 3)}
        training = config.model_dump(exclude={"format_version", "task", "constants", "demos", "failures"}) | tally
        draft = Path(outer.enter_context(TemporaryDirectory()), runs.POLICY)
        try:
            export_policy(learner, draft, training)
        except CheckFailed as error:
            raise CheckFailed(str(error).replace(str(draft), str(folder / runs.POLICY))) from None
        stack.close()
        try:
            monitor_s = calibrate_in_place(draft, config.seed) if monitor and config.task in ROBOTS else 0.0
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"stopped while calibrating; finish with --resume --out {folder}") from None
        write_atomically(folder / runs.POLICY, draft.read_bytes())
    summary = config.model_dump(include={"task", "algo", "seed", "device", "constants", "env_kwargs"}) | config.settings
    return Trained(folder, folder / runs.POLICY, learner.steps, learner.updates, learn_s, monitor_s, summary)


def learner_class(algo: str) -> type[Learner]:
    require_choice("learner", algo, ALGORITHMS)
    return resolve_name(ALGORITHMS[algo])


def calibrate_in_place(policy: Path, seed: int, faults: Sequence[str] = ()) -> float:
    """Returns the seconds that it took."""
    began = time.perf_counter()
    calibrate = resolve_name("entropy_training.calibration.calibrate:calibrate")
    try:
        calibrate(policy, out=policy, seed=seed, faults=faults, best_effort=True)
    except CheckFailed as error:
        logger.warning("%s; the monitor keeps the robot's fixed limits", str(error).removeprefix(f"{policy}: "))
    return time.perf_counter() - began


def _absolute(paths: Sequence[str | Path]) -> tuple[str, ...] | None:
    paths = [paths] if isinstance(paths, str | Path) else paths
    return tuple(str(Path(path).absolute()) for path in paths) if paths else None


def _learner(config: runs.RunConfig, settings: Settings, task: Task) -> Learner:
    kind, device = learner_class(config.algo), _device(config.device)
    kind.check_compatible(task.spec)
    if issubclass(kind, Imitator):
        return kind.from_files(task, settings, config.seed, device, config.demos, config.failures)
    if config.demos or config.failures:
        raise InputError(f"{config.algo} does not learn from demonstrations; choose a learner such as efp or bc")
    return kind(task, settings, config.seed, device)


def _configure(
    given: dict[str, Any], changes: dict[str, object], folder: Path | None, resume: bool
) -> tuple[runs.RunConfig, Settings]:
    if not resume:
        if folder is not None:
            runs.require_unused(folder)
        algo = "efp" if given.keys() & {"demos", "failures"} else "ppo"
        fields: dict[str, Any] = {"algo": algo, "seed": 0, "device": "cpu"} | given
        require_seed(fields["seed"])
        settings = learner_class(fields["algo"]).settings_class.for_task(fields["task"], changes)
        return runs.RunConfig(**fields, settings=settings.model_dump(mode="json")), settings
    if folder is None:
        raise InputError("--resume needs the run's folder, as --out DIR")
    saved = runs.read_config(folder)
    try:
        kind = learner_class(saved.algo).settings_class
        kind.for_task(saved.task, saved.settings)
    except InputError as error:
        raise InputError(f"{folder / runs.CONFIG}: {error}") from None
    settings = kind.for_task(saved.task, saved.settings | changes)
    before, now = saved.model_dump() | saved.settings, given | settings.model_dump(mode="json")
    for key, value in now.items():
        if key != "steps" and value != before.get(key, value):
            raise InputError(f"{folder}: its {key} is {before[key]}, and a resumed run cannot change it to {value}")
    return saved.model_copy(
        update={"format_version": runs.FORMAT_VERSION, "settings": settings.model_dump(mode="json")}
    ), settings


def _device(name: str) -> torch.device:
    count = torch.cuda.device_count()
    if name not in ["cpu", *["cuda"][:count], *(f"cuda:{index}" for index in range(count))]:
        raise InputError(f"device '{name}' is not available: torch {torch.__version__} finds {count} CUDA devices")
    return torch.device(name)


@contextmanager
def torch_set_up(threads: int) -> Iterator[None]:
    if not 1 <= threads <= 256:
        raise InputError(f"threads must be from 1 to 256, not {threads}")
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # the moments of a dead unit decay into denormals, which are slow
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _learn(learner: Learner, steps: int, folder: Path, learn_s: float, progress: bool) -> float:
    """Returns the seconds of learning, with `learn_s` from earlier sittings."""
    with (
        deferred_stop() as stop,
        tqdm(total=steps, initial=learner.steps, unit="step", unit_scale=True, disable=not progress) as bar,
    ):
        began = saved = time.perf_counter()
        log, logged = Curves(folder, learner.steps + 1), 0
        while learner.steps < steps and not stop.is_set():
            try:
                learner.train_step()
            except CheckFailed as error:
                raise CheckFailed(f"{folder}: stopped, and any checkpoint is from before: {error}") from None
            if (point := math.floor(_LOG_POINTS * learner.steps / steps)) > logged:
                logged = point
                _report(learner, log, bar)
            bar.update(min(learner.steps, steps) - bar.n)
            if (now := time.perf_counter()) - saved > CHECKPOINT_INTERVAL:
                runs.save_checkpoint(folder, learner, learn_s + now - began)
                saved = time.perf_counter()
        learn_s += time.perf_counter() - began
        runs.save_checkpoint(folder, learner, learn_s)
    if stop.is_set():
        raise KeyboardInterrupt(f"stopped at step {learner.steps}; continue with --resume --out {folder}")
    return learn_s


def _report(learner: Learner, log: Curves, bar: tqdm) -> None:
    metrics = learner.metrics()
    if returns := learner.take_returns():
        metrics["return"] = fmean(returns)
        bar.set_postfix_str(f"return {metrics['return']:.4g}", refresh=False)
    log.add(learner.steps, metrics)
