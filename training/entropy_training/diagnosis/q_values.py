"""An off-policy learner's Q along its rollouts."""

from functools import partial

import numpy as np
from torch.quasirandom import SobolEngine

from entropy_training.diagnosis.disagreement import Values, judge
from entropy_training.diagnosis.entropy_value import EntropyValue
from entropy_training.diagnosis.landscapes import PLAIN_BEST, POLICY, SOFT_BEST, Landscape, sample_landscape
from entropy_training.diagnosis.visits import Visits
from entropy_training.learners.ddpg import Ddpg
from entropy_training.learners.sac import Sac

_DRAWS = 64  # actions from the policy in each state, and as many over the whole range
_POINTS = 41**2


class Comparison:
    """Soft against plain Q, in every visited state."""

    def __init__(self, learner: Sac, visits: Visits) -> None:
        self._learner, self._entropy_value, self.visits = learner, EntropyValue(learner), visits
        even = learner.bounds.actions(2 * SobolEngine(learner.action_size, True, seed=0).draw(_DRAWS).T - 1)
        everywhere = np.broadcast_to(even[:, None], (_DRAWS, *visits.actions.shape))
        tried = np.concatenate([visits.actions[None], learner.sample_actions(visits.observations, _DRAWS), everywhere])
        values = Values(*np.stack([self.values(visits.observations, actions) for actions in tried], axis=1))
        self.reward_size = float(np.abs(visits.rewards).mean())
        self.disagreement = judge(values, self.reward_size)
        self.q_range = float(np.ptp(values.plain, axis=0).mean())
        states = np.arange(len(visits.steps))
        # At a smooth peak a soft policy's draws lose alpha / 2 for each action. A loss of over twice that is error.
        lost = values.plain[self.disagreement.plain_best, states] - values.plain[1 : 1 + _DRAWS].mean(0)
        self.randomness_cost = float(lost.clip(0, float(learner.alpha) * learner.action_size).mean())
        self.soft_best = tried[self.disagreement.soft_best, states]
        self.plain_best = tried[self.disagreement.plain_best, states]

    def values(self, observations: np.ndarray, actions: np.ndarray) -> Values:
        learner = self._learner
        soft, entropy = learner.soft_q(observations, actions), self._entropy_value(observations, actions)
        return Values(soft, learner.plain_q(observations, actions) if learner.plain else soft - entropy, entropy)

    def worst_states(self, count: int) -> list[int]:
        """Rank distinct states: the misled first, then those nearest to disagreeing."""
        disagreement = self.disagreement
        order = np.lexsort((-disagreement.soft_cost / (disagreement.tolerance + 1e-12), ~disagreement.misled))
        _, firsts = np.unique(self.visits.observations[order], axis=0, return_index=True)
        return order[np.sort(firsts)[:count]].tolist()

    def landscape(self, state: int) -> Landscape:
        def surfaces(actions: np.ndarray) -> dict[str, np.ndarray]:
            values = self.values(_repeated(self.visits, state, actions), actions)
            return {"soft Q": values.soft, "plain Q": values.plain, "value of entropy": values.entropy}

        found = self.disagreement
        verdict = "misled" if found.misled[state] else "disagreed" if found.disagree[state] else "agreed"
        actions = {POLICY: self.visits.actions, SOFT_BEST: self.soft_best, PLAIN_BEST: self.plain_best}
        marks = {name: rows[state] for name, rows in actions.items()}
        title, space = f"{self.visits.place(state)}: {verdict}", self._learner.task.spec.action_space
        return sample_landscape(title, space, surfaces, marks, _POINTS)


def plain_landscapes(learner: Ddpg, visits: Visits, count: int) -> list[Landscape]:
    """Sample DDPG's Q at `count` states, evenly through the first episode."""

    def surfaces(state: int, actions: np.ndarray) -> dict[str, np.ndarray]:
        return {"plain Q": learner.plain_q(_repeated(visits, state, actions), actions)}

    space = learner.task.spec.action_space
    return [
        sample_landscape(visits.place(state), space, partial(surfaces, state), {POLICY: visits.actions[state]}, _POINTS)
        for state in visits.evenly_spaced(count)
    ]


def _repeated(visits: Visits, state: int, actions: np.ndarray) -> np.ndarray:
    return np.tile(visits.observations[state], (len(actions), 1))
