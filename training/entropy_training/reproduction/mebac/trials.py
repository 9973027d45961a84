"""One seed of one method on CartPole, with its curves in `curve.json`."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from copy import deepcopy
from typing import NamedTuple

import gymnasium
import numpy as np
import torch
from pydantic import ValidationError

from entropy_policies.hyperparameters import complete_settings
from entropy_sim.files import write_atomically
from entropy_training.gym_task import open_task
from entropy_training.json_file import Json
from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.bayesian.actor_critic import Bac, Mebac
from entropy_training.reproduction.mebac.monte_carlo import MonteCarlo
from entropy_training.reproduction.trials import CURVE, Curve, Trial
from entropy_training.train import torch_set_up

_NATURAL, _CONVENTIONAL = {"gradient": "natural"}, {"gradient": "conventional"}
_BATCHES = {"rollout": 500, "kl": 0.1, "gamma": 0.97}  # the best of eight, on seeds 100 to 105
METHODS: dict[str, tuple[type[Bac], Json]] = {
    "mebac-natural": (Mebac, _NATURAL),
    "bac-natural": (Bac, _NATURAL),
    "mebac-conventional": (Mebac, _CONVENTIONAL),
    "bac-conventional": (Bac, _CONVENTIONAL),
    "mebac-paper-critic": (Mebac, _NATURAL | {"critic": "returns", "window": 1, "focus": 0.0}),
    "monte-carlo-natural": (MonteCarlo, _BATCHES | _NATURAL),
    "monte-carlo-conventional": (MonteCarlo, _BATCHES | _CONVENTIONAL),
    "mebac-alpha-0.03": (Mebac, _NATURAL | {"alpha": 0.03}),
    "mebac-alpha-3": (Mebac, _NATURAL | {"alpha": 3.0}),
}
TASK = "CartPole-v1"
SCORING_SEED = 1_000_000  # starts that no run has learned from


class Size(NamedTuple):
    seeds: int
    steps: int
    points: int
    episodes: int  # behind each point, with noise and again without


SIZES = {"quick": Size(2, 800, 4, 2), "small": Size(10, 8000, 8, 10), "paper": Size(10, 20_000, 20, 20)}


class PoleCurve(Curve):
    """A CartPole trial's curves. `returns` are those of the most likely actions."""

    sampled_returns: list[float] = []  # noqa: RUF012
    entropies: list[float] = []  # noqa: RUF012


class PoleTrial(Trial):
    """A CartPole trial. It takes seconds, so one that is unfinished, damaged or stale is run again."""

    def curve(self) -> PoleCurve:
        kind, changes = METHODS[self.cell.method]
        settings = kind.settings_class.for_task(TASK, changes | {"steps": SIZES[self.size].steps}).model_dump()
        with suppress(FileNotFoundError, ValidationError):
            saved = PoleCurve.model_validate_json((self.folder / CURVE).read_bytes())
            if complete_settings("mebac", saved.settings) == settings:
                return saved
        return PoleCurve(settings=settings)

    def run(self, budgets: int) -> None:
        curve, size, began = PoleCurve(settings=self.curve().settings), SIZES[self.size], time.process_time()
        kind = METHODS[self.cell.method][0]
        with torch_set_up(1), closing(open_task(TASK, 1, self.seed)) as task:
            learner = kind(task, kind.settings_class(**curve.settings), self.seed, torch.device("cpu"))
            for point in range(1, size.points + 1):
                # The last policy that had seen no more steps than this, however long a method's batches are.
                while learner.steps <= size.steps * point // size.points:
                    actor, entropy = deepcopy(learner.actor), learner.metrics().get("entropy", math.log(2))
                    learner.train_step()
                likeliest, sampled = _score(actor, size.episodes)
                curve.returns.append(likeliest)
                curve.sampled_returns.append(sampled)
                curve.entropies.append(entropy)
        curve.cpu_s = time.process_time() - began
        write_atomically(self.folder / CURVE, curve.model_dump_json().encode())


def _score(actor: Actor, episodes: int) -> list[float]:
    """The mean return without noise, and with it."""
    random, noisy = np.random.default_rng(SCORING_SEED), np.repeat([[0], [1]], episodes, axis=0)

    def choose(observations: np.ndarray) -> np.ndarray:
        return (logits(actor, observations) + noisy * random.gumbel(size=(2 * episodes, 2))).argmax(1)

    return play(choose, 2 * episodes).reshape(2, -1).mean(1).tolist()


def play(choose: Callable[[np.ndarray], np.ndarray], episodes: int) -> np.ndarray:
    """The return of each episode. `choose` gives actions for observations [episode, number]."""
    with closing(gymnasium.make_vec(TASK, episodes, "vector_entry_point")) as poles:
        observations, _ = poles.reset(seed=SCORING_SEED)
        returns, standing = np.zeros(episodes), np.ones(episodes, bool)
        while standing.any():
            observations, rewards, terminated, truncated, _ = poles.step(choose(observations))
            returns += standing * rewards
            standing &= ~(terminated | truncated)
    return returns


def logits(actor: Actor, observations: np.ndarray) -> np.ndarray:
    return actor.outputs(actor.features(actor.states(torch.from_numpy(observations)))).numpy()
