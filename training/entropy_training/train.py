"""Training a policy: from a task to a run folder with a checked policy file."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from statistics import fmean
from tempfile import TemporaryDirectory

import torch

from entropy_policies.policy import Policy
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.custom.including import is_task_file, refuse_model
from entropy_sim.errors import CheckFailed, InputError, require_choice
from entropy_sim.files import write_atomically
from entropy_sim.former import same_config
from entropy_sim.interrupts import deferred_stop
from entropy_sim.progress import Stage, shows_progress, stage
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_sim.robot_constants import Constants
from entropy_sim.task import Task
from entropy_sim.task_file import TaskFile, read_task_file
from entropy_sim.terms import TaskConfig
from entropy_sim.yaml_file import unknown
from entropy_training import runs
from entropy_training.algorithms import ALGORITHMS
from entropy_training.curves import Curves
from entropy_training.export import export_policy
from entropy_training.gym_object import EnvSource, identify_env
from entropy_training.gym_task import stored_env_kwargs, task_name
from entropy_training.json_file import Json
from entropy_training.learners.defaults import default_learner
from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.imitation.settings import FOR_GIVEN_DEMONSTRATIONS
from entropy_training.learners.learner import Learner
from entropy_training.learners.settings import Settings
from entropy_training.robot_config import read_robot_config, with_uncertainty

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL = 30.0  # seconds
_LOG_POINTS = 100
_WARM_EFFORT = 0.6  # with less, the choice between the fallback and a stop drifts from the old monitor's


@dataclass(frozen=True)
class Trained(Result):
    """The result of `train`. `learn_s` is the time spent learning in all sittings, and `monitor_s` calibrating."""

    run: Path
    policy: Path
    steps: int
    updates: int
    learn_s: float
    monitor_s: float
    config: Json


@shows_progress("train")
def train(
    task: str | Path | EnvSource,
    algo: str | None = None,
    *,
    seed: int | None = None,
    steps: int | None = None,
    out: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    robot_config: str | Path | Constants | None = None,
    task_config: TaskConfig | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    demos: Sequence[str | Path] = (),
    failures: Sequence[str | Path] = (),
    columns: str | Path | None = None,
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    progress: bool = True,
    monitor: bool = True,
) -> Trained:
    """Train a policy, export it, and check the export against the learner.

    Args:
        task: A task's name, a task file, a Gymnasium id, a `gymnasium.Env`, or a function that makes one. With
            `num_envs=1` an object is stepped itself, and otherwise copied. It is never closed. Give it again to resume.
        algo: The learner. By default `bptt` for the quadrotor and the car, `efp` with demonstrations, and else `ppo`.
        seed: Seeds the learner and every episode. The default is 0.
        steps: Environment steps in all, a resumed run's included, rounded up to a whole rollout.
        out: The run folder. The default is a new one under `runs`.
        settings: Hyperparameters that differ from the task's defaults, by name.
        robot_config: A robot config: a YAML file, or its physical parameters by name.
        task_config: For a variant of a robot task, the terms that differ from the default.
        env_kwargs: Arguments for a Gymnasium id's constructor. The run and the policy store them, with absolute paths.
        demos: Files or bags of good demonstrations.
        failures: Files or bags of failed demonstrations.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        resume: Continue the run in `out` from its checkpoint. Only `steps` may change.
        device: `cpu`, which is the default, `cuda` or `cuda:N`.
        threads: How many threads torch may use.
        progress: Show progress on stderr.
        monitor: Calibrate the monitor of a robot's policy afterwards, in simulation.
    """
    folder, env = None if out is None else Path(out), None
    if not isinstance(task_config, TaskConfig | None):
        raise InputError(f"task_config must be a TaskConfig, not a {type(task_config).__name__}")
    refuse_model(task)
    if isinstance(task, str | Path) and is_task_file(task):
        file = read_task_file(task)
        saved = runs.read_config(folder).algo if resume and folder else None
        task, algo = file.task, algo or file_learner(file, saved, bool(demos or failures))
        constants = {} if robot_config is None else read_robot_config(robot_config, task)
        task_config = (task_config or TaskConfig()).over(file.config(learner_config(task, algo), constants))
        settings = {**file_settings(file, algo), **(settings or {})}
    elif isinstance(task, Path):
        raise InputError(f"{task}: a task file's name must end in .yaml")
    elif not isinstance(task, str):
        if env_kwargs is not None:
            raise InputError("env_kwargs are for a Gymnasium id; an environment object has had its arguments")
        env, (task, env_kwargs) = task, identify_env(task)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    given: Json = {"task": task_name(task), "algo": algo, "seed": seed, "device": device}
    given["task_config"] = task_config
    given |= {"demos": _absolute(demos), "failures": _absolute(failures)}
    if columns is not None and not (demos or failures or resume):
        raise InputError(f"{columns}: maps the logs of --demos and --failures, and none is given")
    given["columns"] = None if columns is None else str(Path(columns).absolute())
    given["constants"] = None if robot_config is None else read_robot_config(robot_config, task_name(task))
    if robot_config is not None:
        given["task_config"] = with_uncertainty(robot_config, task_name(task), given["constants"], task_config)
    given["env_kwargs"] = None if env_kwargs is None else stored_env_kwargs(task, env_kwargs)
    given = {key: value for key, value in given.items() if value is not None}
    config, chosen = _resumed_config(given, changes, folder) if resume else _new_config(given, changes, folder)
    # Calibration runs with the folder still locked, but outside torch's inference mode.
    with ExitStack() as outer, ExitStack() as stack:
        stack.enter_context(torch_set_up(threads))
        envs = stack.enter_context(closing(config.open_task(chosen.num_envs, config.seed, env)))
        learner = _make_learner(config, chosen, envs)
        folder = outer.enter_context(runs.lock_folder(folder or runs.new_folder(config)))
        if not resume:
            runs.require_unused(folder)
            if config.task in ROBOTS and not chosen.select(config.task, robot_spec(config.task).hyperparameters):
                logger.warning("'%s' has no settings for %s, which may well not learn it", config.task, config.algo)
        if resume and config.description != envs.spec.description:
            raise InputError(f"{folder}: a resumed run cannot change its robot's model or `robot` section")
        learn_s = runs.load_checkpoint(folder, learner) if resume else 0.0
        if resume and chosen.steps < min(learner.steps, runs.read_config(folder).settings.get("steps", math.inf)):
            raise InputError(f"{folder}: has taken {learner.steps} steps, and --steps counts those too")
        # Every term is stored, so that the run resumes alike after the defaults have changed.
        stored = {"task_config": envs.spec.config, "description": envs.spec.description}
        runs.write_config(folder, config.model_copy(update=stored))
        learn_s = _learn(learner, chosen.steps, folder, learn_s)
        if not learner.updates:
            logger.warning("the policy is untrained: its warm-up outlasted the run; raise --steps or --set warm_up=N")
        totals = {"steps": learner.steps, "updates": learner.updates, "learn_s": round(learn_s, 3)}
        stated_elsewhere = {"format_version", "task", "constants", "demos", "failures", "columns"}
        training = config.model_dump(exclude={*stated_elsewhere, *stored}) | totals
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
    """Import the learner of this name."""
    require_choice("learner", algo, ALGORITHMS)
    return resolve_name(ALGORITHMS[algo])


def learner_config(task: str, algo: str) -> TaskConfig:
    """How a robot's task differs from its default for this learner."""
    if task not in ROBOTS:
        return TaskConfig()
    robot, kind = robot_spec(task), learner_class(algo)
    own = robot.recurrent_config if kind.recurrent else robot.feedforward_config
    return robot.off_policy_config.over(own) if "off-policy" in kind.settings_class.FAMILIES else own


def file_learner(file: TaskFile, saved: str | None = None, demonstrated: bool = False) -> str:
    """The learner of a resumed run, or else a task file's, or else its task's default."""
    if (algo := file.sections.algo) and algo not in ALGORITHMS:
        raise file.error(["algo"], unknown("learner", algo, ALGORITHMS))
    return saved or algo or default_learner(file.task, demonstrated)


def file_settings(file: TaskFile, algo: str) -> Json:
    """A task file's settings for this learner. They are for the file's own learner, so another gets none."""
    if algo != file_learner(file):
        return {}
    kind, settings = learner_class(algo).settings_class, file.sections.settings
    try:
        kind.for_task(file.task, settings)
    except InputError as error:
        key = next((key for key in settings if key not in kind.model_fields or f"setting {key}=" in str(error)), None)
        raise file.error(["settings", key], str(error)) from None
    return settings


def implied_settings(task: str, algo: str, constants: Constants, demonstrated: bool = False) -> Json:
    """The changes to a learner's defaults that a robot config or given demonstrations call for."""
    kind = learner_class(algo)
    table = robot_spec(task).configured_hyperparameters(constants) if constants and task in ROBOTS else {}
    imitating = demonstrated and issubclass(kind, Imitator)
    return kind.settings_class.select(task, table) | (FOR_GIVEN_DEMONSTRATIONS if imitating else {})


def require_own_settings(default: str, names: Iterable[str], remedy: str) -> None:
    """Raise InputError for a setting that PPO has and the default learner lacks. Every task used to default to PPO."""
    own, of_ppo = (learner_class(algo).settings_class.model_fields for algo in (default, "ppo"))
    for name in names:
        if name in of_ppo and name not in own:
            raise InputError(f"the default learner, {default}, has no setting '{name}'; for PPO's, add {remedy}")


def calibrate_in_place(policy: Path, seed: int, previous: Policy | None = None, rate: float = 1.0) -> float:
    """Calibrate a policy file's monitor as well as can be done, and return the seconds that it took.

    With `previous`, the policy that it was fine-tuned from, it starts from that monitor and takes less time.
    """
    from entropy_training.calibration.calibrate import calibrate  # it imports this module

    began, effort = time.perf_counter(), _WARM_EFFORT if previous and previous.metadata.risk else 1.0
    try:
        calibrate(policy, out=policy, rate=rate, seed=seed, best_effort=True, effort=effort, previous=previous)
    except CheckFailed as error:
        logger.warning("%s; the monitor keeps the robot's fixed limits", str(error).removeprefix(f"{policy}: "))
    return time.perf_counter() - began


def _absolute(paths: Sequence[str | Path]) -> tuple[str, ...] | None:
    paths = [paths] if isinstance(paths, str | Path) else paths
    return tuple(str(Path(path).absolute()) for path in paths) if paths else None


def _make_learner(config: runs.RunConfig, settings: Settings, task: Task) -> Learner:
    kind, device = learner_class(config.algo), _device(config.device)
    kind.check_compatible(task)
    if issubclass(kind, Imitator):
        return kind.from_files(task, settings, config.seed, device, config.demos, config.failures, config.columns)
    if config.demos or config.failures:
        raise InputError(f"{config.algo} does not learn from demonstrations; choose a learner such as efp or bc")
    return kind(task, settings, config.seed, device)


def stored_settings(folder: Path, config: runs.RunConfig) -> Settings:
    """Check the settings in a run's config, and return them."""
    try:
        return learner_class(config.algo).settings_class.for_task(config.task, config.settings)
    except InputError as error:
        raise InputError(f"{folder / runs.CONFIG}: {error}") from None


def _new_config(given: Json, changes: Json, folder: Path | None) -> tuple[runs.RunConfig, Settings]:
    if folder is not None:
        runs.require_unused(folder)
    demonstrated = "demos" in given or "failures" in given
    algo = default_learner(given["task"], demonstrated)
    if "algo" not in given:
        require_own_settings(algo, changes, "--algo ppo")
    given = {"algo": algo, "seed": 0, "device": "cpu", **given}
    require_seed(given["seed"])
    kind = learner_class(given["algo"])
    if given["task"] in ROBOTS:
        given["task_config"] = given.get("task_config", TaskConfig()).over(learner_config(given["task"], given["algo"]))
    implied = implied_settings(given["task"], given["algo"], given.get("constants", {}), demonstrated)
    settings = kind.settings_class.for_task(given["task"], implied | changes)
    return runs.RunConfig(**given, settings=settings.model_dump(mode="json")), settings


def _resumed_config(given: Json, changes: Json, folder: Path | None) -> tuple[runs.RunConfig, Settings]:
    if folder is None:
        raise InputError("--resume needs the run's folder, as --out DIR")
    saved = runs.read_config(folder)
    settings = stored_settings(folder, saved).for_task(saved.task, saved.settings | changes)
    if same_config(saved.task, given.get("constants", {}), saved.constants):
        given.pop("constants", None)
    terms = saved.task_config
    if terms.updated(given.pop("task_config", TaskConfig()), saved.task) != terms.updated(TaskConfig(), saved.task):
        raise InputError(f"{folder}: a resumed run cannot change the terms of its task")
    before, now = saved.model_dump() | saved.settings, given | settings.model_dump(mode="json")
    for key, value in now.items():
        if key != "steps" and value != before.get(key, value):
            raise InputError(f"{folder}: its {key} is {before[key]}, and a resumed run cannot change it to {value}")
    update = {"format_version": runs.FORMAT_VERSION, "settings": settings.model_dump(mode="json")}
    return saved.model_copy(update=update), settings


def _device(name: str) -> torch.device:
    count = torch.cuda.device_count()
    if name not in ["cpu", *["cuda"][:count], *(f"cuda:{index}" for index in range(count))]:
        raise InputError(f"device '{name}' is not available: torch {torch.__version__} finds {count} CUDA devices")
    return torch.device(name)


@contextmanager
def torch_set_up(threads: int) -> Iterator[None]:
    """Run torch on this many threads, in inference mode, with denormals flushed to zero."""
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


def _learn(learner: Learner, steps: int, folder: Path, learn_s: float) -> float:
    """Train until `steps` or an interrupt, saving checkpoints. Returns `learn_s` plus the seconds that it took."""
    with deferred_stop() as stop, stage("learning", steps, "steps", learner.steps) as bar:
        began = saved = time.perf_counter()
        log, logged = Curves(folder, learner.steps + 1), 0
        while learner.steps < steps and not stop.is_set():
            try:
                learner.train_step()
            except CheckFailed as error:
                log.stop(learner.steps, str(error))
                raise CheckFailed(f"{folder}: stopped, and any checkpoint is from before: {error}") from None
            if (point := math.floor(_LOG_POINTS * learner.steps / steps)) > logged:
                logged = point
                _report(learner, log, bar)
            bar.done = learner.steps
            if (now := time.perf_counter()) - saved > CHECKPOINT_INTERVAL:
                runs.save_checkpoint(folder, learner, learn_s + now - began)
                saved = time.perf_counter()
        learn_s += time.perf_counter() - began
        runs.save_checkpoint(folder, learner, learn_s)
    if stop.is_set():
        log.stop(learner.steps, "it was interrupted")
        raise KeyboardInterrupt(f"stopped at step {learner.steps}; continue with --resume --out {folder}")
    return learn_s


def _report(learner: Learner, log: Curves, bar: Stage) -> None:
    metrics = learner.metrics()
    if returns := learner.take_returns():
        metrics["return"] = fmean(returns)
        bar.note = f"return {metrics['return']:.4g}"
    log.add(learner.steps, metrics)
