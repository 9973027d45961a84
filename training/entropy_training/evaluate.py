"""Evaluating a policy, beside the classical controller where its robot has one."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from entropy_policies.episodes import Rollout
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import ROBOTS, require_defaults, robot_of
from entropy_sim.catalogue import TASKS
from entropy_sim.errors import InputError, require_choice
from entropy_sim.faults import fault_list, parse_faults
from entropy_sim.progress import counted, shows_progress, stage
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_training import goals
from entropy_training.forks import in_parallel
from entropy_training.gym_object import EnvSource
from entropy_training.gym_task import open_task, require_named_module
from entropy_training.rollout import rollout
from entropy_training.video import VideoRecorder

MAX_EPISODES = 10_000
_WORTH_A_FORK = 10  # episodes
_ROBOT_TRAJECTORIES = ("states", "positions", "commands", "observations", "actions", "signals", "fallback")
_TASK_TRAJECTORIES = ("observations", "actions", "rewards")


class Scores(Result):
    """One controller's metrics. Which of them exist depends on the task.

    `per_episode`, `trajectories` and `signal_names` are attributes only, and are not in the JSON.

    Attributes:
        per_episode: Arrays with an entry for each episode. Every task has `return` and `steps`, and one with a goal
            has `success`. A robot has `failed`, `rmse_m` (or its own tracking error), `max_error`, `speed_mps`,
            `fallback_share`, `alarm_cause`, `stopped` and any metrics of its own. Its `steps` end at a failure.
        trajectories: Those that were asked for, as `[name][episode][step]`. A robot's are arrays, with a step for each
            control period. Another task's are lists of arrays, and `observations` includes the final one.
        signal_names: The columns of a robot's trajectory `signals`.
    """

    return_mean: float
    failure_rate: float | None  # None if the task does not say which endings are failures
    alarm_rate: float | None  # None without a robot
    # A robot's:
    rmse_m: float
    rmse_std_m: float
    max_error_m: float
    speed_mps: float
    fallback_share: float  # of the scored steps, those that the policy did not control
    stop_rate: float
    alarm_causes: dict[str, int]
    # Another task's:
    return_std: float
    success_rate: float

    per_episode: dict[str, np.ndarray]
    trajectories: Mapping[str, np.ndarray | list[np.ndarray]]
    signal_names: Sequence[str] = ()


class Evaluation(Scores):
    """The result of `evaluate`: the policy's scores, and the conditions that they were measured under."""

    policy: str
    task: str
    episodes: int
    seed: int
    # A robot's:
    world: str
    faults: list[str]
    monitor: bool
    reference: str
    classical: Scores  # on the same robots, with the same noise and faults
    video: str
    video_episode: int


@shows_progress("eval")
def evaluate(
    policy: str | Path | Policy,
    *,
    world: str | None = None,
    reference: str | Path | None = None,
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    episodes: int = 20,
    seed: int = 0,
    monitor: bool = True,
    video: str | Path | None = None,
    starts: str | None = None,
    env: EnvSource | None = None,
    trajectories: bool | str | Collection[str] = False,
    progress: bool = True,
    **options: object,
) -> Evaluation:
    """Run a policy in simulation and score it. Any classical controller runs the same episodes, on a second core.

    Args:
        policy: A policy file, a run folder, a shipped name or a loaded policy.
        world: A robot's simulator backend, such as `pybullet` or `batched`. The default is its first.
        reference: What a robot follows: a built-in name or a file. The default is the robot's own.
        fault: A fault to inject, as `NAME=SIZE` or `NAME=SIZE@SECONDS`, or several.
        faults: More of the same.
        episodes: How many to run, from 1 to 10,000.
        seed: Seeds the robots' physical parameters, their sensor noise and a task's starts.
        monitor: With False, the fallback takes over only on a non-finite signal.
        video: A new `.mp4` file, for a clip of one of a robot's episodes.
        starts: The start distribution of a task with a goal.
        env: A Gymnasium environment, or a function that makes one, in place of the policy's id. It is not closed.
        trajectories: Which to record, or True for all. Every task has `observations` and `actions`. A robot adds its
            sensed `states`, true `positions` (m), `commands`, the monitor's `signals` and `fallback` (1 while it has
            taken over). Another task adds `rewards`.
        progress: Show progress on stderr.
        **options: The robot's own, such as `speed_scale` or `absolute`.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be from 1 to {MAX_EPISODES}, not {episodes}")
    require_seed(seed)
    faults = fault_list(fault, faults)
    loaded = policy if isinstance(policy, Policy) else load_policy(policy)
    loaded.require_plugin()
    task = loaded.metadata.task
    if starts and task not in goals.GOAL_TASKS:
        raise InputError(f"{loaded.name}: a start distribution does not apply to '{task}'")
    if env is not None and task in TASKS:
        raise InputError(f"{loaded.name}: an environment does not apply to '{task}'")
    record = _chosen(trajectories, _ROBOT_TRAJECTORIES if task in ROBOTS else _TASK_TRAJECTORIES)
    result = Evaluation(policy=loaded.name, task=task, episodes=episodes, seed=seed)
    if task not in ROBOTS:
        require_defaults(task, options)
        if world or reference or faults or video:
            raise InputError(f"{loaded.name}: a world, reference, fault or video does not apply to '{task}'")
        if task in goals.GOAL_TASKS:
            metrics, rollouts, success = goals.score_goals(loaded, episodes, seed, starts)
            _collect(result, rollouts, record)
            result.per_episode["success"] = success
        else:
            _collect(result, _task_rollouts(loaded, episodes, seed, env), record)
            returns = result.per_episode["return"]
            metrics = {"return_mean": float(returns.mean()), "return_std": float(returns.std())}
            metrics |= {"failure_rate": None, "alarm_rate": None}
        result.update(metrics)
        return result

    robot, constants, parsed = robot_of(loaded), loaded.metadata.constants, parse_faults(faults)
    references = robot.open_references(constants, **options)
    name, world = str(reference or references.default), world or robot.default_world
    course = references.load(name)
    recorder = VideoRecorder(video, robot, references.points(course)) if video else None

    def score(scores: Scores, actor: Policy | None, recorder: VideoRecorder | None) -> Scores:
        batch = robot.episodes(robot.open_control(actor, episodes, monitor, constants=constants), course, parsed)
        with stage("policy" if actor else "classical"):
            outcome = rollout(robot, batch, world, seed, record=record, on_step=recorder.capture if recorder else None)
        scores.update(batch.metrics(outcome))
        scores.per_episode, scores.signal_names = _per_episode(outcome, batch.error_name), batch.control.monitor.names
        scores.trajectories = {name: rows.swapaxes(0, 1) for name, rows in outcome.trajectories.items()}
        return scores

    result.update(world=world, faults=faults, monitor=monitor, reference=name, **references.options())
    both = [(result, loaded, recorder), *[(Scores(), None, None)] * robot.has_classical]
    _, *classical = in_parallel(lambda given: score(*given), both, cores=2 if episodes >= _WORTH_A_FORK else 1)
    result.update(zip(["classical"], classical, strict=False), **(recorder.save() if recorder else {}))
    return result


def _chosen(asked: bool | str | Collection[str], known: Collection[str]) -> Collection[str]:
    """The names of the trajectories to record."""
    names = known if asked is True else [asked] if isinstance(asked, str) else asked or ()
    for name in names:
        require_choice("trajectory", name, known)
    return names


def _per_episode(outcome: Rollout, error_name: str) -> dict[str, np.ndarray]:
    return {
        "return": outcome.returns,
        "steps": outcome.survived,
        "failed": outcome.failed,
        error_name: outcome.errors,
        "max_error": outcome.max_errors,
        "speed_mps": outcome.speeds,
        "fallback_share": outcome.fallback_steps / np.maximum(1, outcome.scored_steps),
        "alarm_cause": outcome.alarm_causes,
        "stopped": outcome.stopped,
        **outcome.extra,
    }


def _task_rollouts(policy: Policy, episodes: int, seed: int, env: EnvSource | None) -> Iterator[goals.Rollout]:
    """Run the episodes in turn, in one environment: a Gymnasium environment may not allow copies."""
    metadata, env_kwargs = policy.metadata, policy.metadata.training.get("env_kwargs")
    if env is None:
        require_named_module(metadata.task, policy.name)
    with closing(open_task(metadata.task, 1, seed, metadata.constants, env_kwargs, probe=False, env=env)) as task:
        policy.check_compatible(task.spec)
        for episode in counted(range(episodes), "simulating", "episodes"):
            yield from goals.roll_out(task, goals.controller_of(policy, 1, seed + episode))


def _collect(scores: Scores, rollouts: Iterable[goals.Rollout], record: Collection[str]) -> None:
    """Fill in the per-episode data of a task without a robot, and keep only the trajectories in `record`."""
    returns, steps = [], []
    scores.trajectories = kept = {name: list[np.ndarray]() for name in record}
    for episode in rollouts:
        returns.append(sum(episode.rewards.tolist()))
        steps.append(len(episode.rewards))
        for name, arrays in kept.items():
            arrays.append(getattr(episode, name))
    scores.per_episode = {"return": np.array(returns), "steps": np.array(steps)}
