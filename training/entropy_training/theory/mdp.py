"""Small MDPs, solved exactly with and without entropy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from entropy_sim.errors import CheckFailed, InputError

_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class MDP:
    """An action is an interval of the real line on which reward and transitions are constant.

    A policy is the probability of each interval, spread evenly over it, and its entropy is differential. Intervals of
    width 1 are ordinary discrete actions. Widths are logarithms, as an extension can need some too thin for a float.
    """

    transitions: np.ndarray  # [state, action, next state]; what a row lacks of 1 is the chance that the episode ends
    rewards: np.ndarray  # [state, action]
    discount: float
    log_widths: np.ndarray | float = 0.0  # [state, action]; -inf where a state lacks the action

    def __post_init__(self) -> None:
        shape = self.rewards.shape
        if len(shape) != 2 or 0 in shape or self.transitions.shape != (*shape, shape[0]):
            raise InputError(
                f"an MDP needs rewards [state, action] and transitions [state, action, state], "
                f"not {shape} and {self.transitions.shape}"
            )
        if not ((self.transitions >= 0).all() and (self.transitions.sum(2) <= 1 + 1e-9).all()):
            raise InputError("an MDP's transitions must be probabilities that add up to 1 at most")
        if not np.isfinite(self.rewards).all():
            raise InputError("an MDP's rewards must be finite")
        if not 0 < self.discount < 1:
            raise InputError(f"an MDP's discount must be above 0 and below 1, not {self.discount}")
        if (
            np.shape(self.log_widths) not in ((), shape)
            or not np.isfinite((self.rewards + self.log_widths).max(1)).all()
        ):
            raise InputError(f"an MDP's log_widths must be {shape}, below infinity, and leave each state an action")

    @property
    def available(self) -> np.ndarray:
        return np.isfinite(self.rewards + self.log_widths)

    def q(self, values: np.ndarray) -> np.ndarray:
        return self.rewards + self.discount * self.transitions @ values


class Solution(NamedTuple):
    values: np.ndarray  # [state]
    q: np.ndarray  # [state, action]
    policy: np.ndarray  # [state, action]


def require_temperature(alpha: float) -> None:
    if not 0 <= alpha < math.inf:
        raise InputError(f"alpha must be finite and not negative, not {alpha}")


def evaluate(mdp: MDP, policy: np.ndarray, alpha: float = 0.0) -> np.ndarray:
    """Each state's discounted sum of reward and alpha times entropy (Equation 1)."""
    require_temperature(alpha)
    if policy.shape != mdp.rewards.shape or not is_distribution(policy, mdp.available):
        raise InputError(f"a policy must be {mdp.rewards.shape}: for each state, a distribution over its actions")
    entropies = policy * np.where(mdp.available, mdp.log_widths, 0) - xlogy(policy, policy)
    gains = (policy * mdp.rewards + alpha * entropies).sum(1)
    moves = np.einsum("sa,sat->st", policy, mdp.transitions)
    return np.linalg.solve(np.eye(len(gains)) - mdp.discount * moves, gains)


def is_distribution(policy: np.ndarray, available: np.ndarray) -> bool:
    return bool((policy >= 0).all() and not policy[~available].any() and (abs(policy.sum(-1) - 1) < 1e-9).all())


def solve(mdp: MDP, alpha: float = 0.0) -> Solution:
    """Find the optimal policy by policy iteration: the soft one at temperature `alpha`, or the plain one at 0."""
    require_temperature(alpha)
    values = np.zeros(len(mdp.rewards))
    for _ in range(_MAX_ITERATIONS):
        before, values = values, evaluate(mdp, _best_policy(mdp, values, alpha), alpha)
        # Rounding in the linear solve grows with the horizon.
        if abs(values - before).max() <= 1e-13 * (1 + abs(values).max()) / (1 - mdp.discount):
            return Solution(values, mdp.q(values), _best_policy(mdp, values, alpha))
    raise CheckFailed(f"policy iteration did not settle in {_MAX_ITERATIONS} rounds")


def _best_policy(mdp: MDP, values: np.ndarray, alpha: float) -> np.ndarray:
    """The Boltzmann policy (Equation 3), or at alpha 0 the first best action."""
    q = np.where(mdp.available, mdp.q(values), -np.inf)
    if alpha == 0:
        return np.eye(q.shape[1])[q.argmax(1)]
    return softmax((q - q.max(1, keepdims=True)) / alpha + mdp.log_widths, axis=1)
