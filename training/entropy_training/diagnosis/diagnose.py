"""Diagnosing a run: whether entropy misleads it, where, and what to do."""

import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.progress import shows_progress
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_training import runs
from entropy_training.diagnosis.advantage import advantage_landscapes
from entropy_training.diagnosis.advice import FOR_DDPG, FOR_PPO, FOR_PPO_WITH_BONUS, Verdict, advise
from entropy_training.diagnosis.pictures import draw_landscapes, draw_rollouts
from entropy_training.diagnosis.q_values import Comparison, plain_landscapes
from entropy_training.diagnosis.visits import roll_out
from entropy_training.gym_object import EnvSource
from entropy_training.gym_task import require_named_module
from entropy_training.learners.ddpg import Ddpg
from entropy_training.learners.learner import Learner
from entropy_training.learners.off_policy import OffPolicy
from entropy_training.learners.ppo import Ppo
from entropy_training.learners.sac import Sac
from entropy_training.train import learner_class, stored_settings, torch_set_up

_EPISODES = 8
_MOST_JUDGED = 2000  # states
_DRAWN, _LISTED = 3, 10  # states
_WIDTH = 100


@dataclass(frozen=True)
class StateReport:
    """A state in which soft and plain Q disagree."""

    episode: int
    step: int
    misled: bool
    cost: float  # the plain Q that the soft best action gives up
    observation: list[float]
    policy: list[float]
    soft_best: list[float]
    plain_best: list[float]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    recommendation: str
    fix: str | None = None
    misled_share: float = 0.0
    parted_share: float = 0.0
    randomness_cost: float = 0.0  # the plain Q that drawing an action gives up, on average
    alpha: float | None = None
    states_judged: int = 0
    states: list[StateReport] = field(default_factory=list)  # the worst


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Finding, Result):
    """The result of `diagnose`. `parted_share` is the share of states in which soft and plain Q disagree."""

    run: Path
    task: str
    algo: str
    return_mean: float
    pictures: list[Path]

    def as_text(self) -> str:
        lines = [f"{self.run}: {self.algo} on {self.task}, mean return {self.return_mean:.4g}"]
        if self.states_judged:
            lines.append(
                f"At alpha = {self.alpha:.3g}, the best actions of soft and plain Q differ in {self.parted_share:.1%}"
                f" of {self.states_judged} states; the policy is misled in {self.misled_share:.1%}."
            )
        lines += [
            f"  episode {state.episode}, step {state.step}: soft Q prefers {_short(state.soft_best)}, "
            f"plain Q {_short(state.plain_best)}, which is worth {state.cost:.3g} more"
            for state in self.states[:_DRAWN]
        ]
        advice = textwrap.fill(self.recommendation, _WIDTH, break_on_hyphens=False)
        return "\n".join([*lines, "", advice, "", *map(str, self.pictures)])


@shows_progress("diagnose")
def diagnose(
    run: str | Path,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    env: EnvSource | None = None,
    progress: bool = True,
) -> Diagnosis:
    """Judge whether entropy misleads a run's last checkpoint, along fresh episodes.

    Args:
        run: The run folder.
        out: The folder for the pictures. The default is `diagnosis`, in the run.
        seed: Seeds the episodes.
        env: The environment, if the run was trained on an object.
        progress: Show progress on stderr.
    """
    require_seed(seed)
    folder = Path(run)
    config, out = runs.read_config(folder), folder / "diagnosis" if out is None else Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder, so the pictures cannot go in it")
    require_writable(out)
    if env is None:
        require_named_module(config.task, folder)
    with torch_set_up(1), open_learner(folder, config, seed, env) as learner:
        with closing(config.open_task(_EPISODES, seed, env)) as task:
            visits = roll_out(learner, learner.history.wrap(task))
        title, pictures = f"{config.algo} on {config.task}, after {learner.steps:,} steps", {}
        if isinstance(learner, Sac):
            comparison = Comparison(learner, visits.thinned(_MOST_JUDGED))
            finding = _finding(learner, comparison)
            landscapes = [comparison.landscape(state) for state in comparison.worst_states(_DRAWN)]
            pictures["rollouts.png"] = draw_rollouts(title, comparison.visits, comparison.disagreement)
        elif isinstance(learner, Ddpg):
            finding = Finding(*FOR_DDPG)
            landscapes = plain_landscapes(learner, visits, _DRAWN)
        elif isinstance(learner, Ppo):
            finding = Finding(*(FOR_PPO_WITH_BONUS if learner.settings.entropy_weight else FOR_PPO))
            with closing(config.open_task(1, seed, env)) as task:
                landscapes = advantage_landscapes(learner, learner.history.wrap(task), seed, _DRAWN)
        else:
            raise InputError(f"{folder}: its learner, {config.algo}, has no Q or advantage to show")
        pictures = {"landscapes.png": draw_landscapes(title, learner.task.spec, landscapes)} | pictures
    for name, content in pictures.items():
        write_atomically(out / name, content)
    return Diagnosis(
        **vars(finding),
        run=folder,
        task=config.task,
        algo=config.algo,
        return_mean=float(visits.rewards.sum()) / _EPISODES,
        pictures=[out / name for name in pictures],
    )


def _finding(learner: Sac, comparison: Comparison) -> Finding:
    visits, disagreement = comparison.visits, comparison.disagreement
    observations = visits.observations[:, : learner.history.size]
    rows = (observations, visits.actions, comparison.soft_best, comparison.plain_best)
    states = [
        StateReport(
            int(visits.episodes[state]),
            int(visits.steps[state]),
            bool(disagreement.misled[state]),
            float(disagreement.soft_cost[state]),
            *(part[state].ravel().tolist() for part in rows),
        )
        for state in comparison.worst_states(_LISTED)
        if disagreement.disagree[state]
    ]
    return Finding(
        *advise(learner, comparison),
        misled_share=float(disagreement.misled.mean()),
        parted_share=float(disagreement.disagree.mean()),
        randomness_cost=comparison.randomness_cost,
        alpha=float(learner.alpha),
        states_judged=len(visits.steps),
        states=states,
    )


def _short(action: list[float]) -> str:
    return "[" + ", ".join(f"{number:.2g}" for number in action) + "]"


class _FreshGenerator(torch.Generator):
    """Ignores the checkpoint's random state, which does not fit a CPU if a GPU wrote it."""

    def set_state(self, _: torch.Tensor) -> torch.Generator:
        return self


@contextmanager
def open_learner(folder: Path, config: runs.RunConfig, seed: int, env: EnvSource | None = None) -> Iterator[Learner]:
    """Load the learner. Nothing is written, so the run may still be training."""
    if not (folder / runs.CHECKPOINT).is_file():
        raise InputError(f"{folder}: it has no {runs.CHECKPOINT}, which holds the critics")
    settings, kind = stored_settings(folder, config), learner_class(config.algo)
    try:
        task = config.open_task(settings.num_envs, seed, env)
    except InputError as error:
        raise InputError(f"{folder / runs.CONFIG}: {error}") from None
    with closing(task):
        kind.check_compatible(task)
        learner = kind(task, settings, seed, torch.device("cpu"))
        learner.generator = _FreshGenerator().manual_seed(seed)
        runs.load_checkpoint(folder, learner)
        buffer = [learner.replay.filled] if isinstance(learner, OffPolicy) else []
        if not all(tensor.sum().isfinite() for tensor in learner.state_tensors() + buffer):
            raise InputError(f"{folder / runs.CHECKPOINT}: damaged: it holds a NaN or an infinity")
        if not learner.updates:
            raise InputError(f"{folder}: it has learned nothing yet: its {learner.steps} steps were all warm-up")
        yield learner
