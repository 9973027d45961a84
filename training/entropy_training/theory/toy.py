"""The `toy` task, solved (Section 4 and Appendix A)."""

import math

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm

from entropy_sim.errors import InputError
from entropy_sim.study.toy import BAD, GOOD, LOST, MISSED, REWARDS, START, WINDOW, WON
from entropy_training.theory.mdp import MDP, require_temperature, solve

DISCOUNT = 0.99


def toy_mdp(reward_scale: float = 1.0) -> MDP:
    """The three states that act, with two intervals each.

    At the start they are [-1, 0) and [0, 1]; in the good state the window and the rest; in the bad state two halves.
    """
    transitions, rewards, widths = np.zeros((3, 2, 3)), np.zeros((3, 2)), np.ones((3, 2))
    transitions[START, 0, GOOD] = transitions[START, 1, BAD] = 1
    rewards[GOOD], rewards[BAD] = (REWARDS[WON], REWARDS[MISSED]), REWARDS[LOST]
    widths[GOOD] = 2 * WINDOW, 2 - 2 * WINDOW
    return MDP(transitions, reward_scale * rewards, DISCOUNT, np.log(widths))


def start_q(alpha: float = 1.0) -> tuple[float, float]:
    """Soft Q of going to the good state and to the bad one, under the best policy of any shape (A.1.1)."""
    good, bad = solve(toy_mdp(), alpha).q[START]
    return float(good), float(bad)


def misleading_temperature() -> float:
    """The alpha above which the soft optimum prefers the bad state."""
    return brentq(lambda alpha: np.subtract(*start_q(alpha)), 0, 1)


def gaussian_start_q(good: tuple[float, float], bad: tuple[float, float], alpha: float = 1.0) -> tuple[float, float]:
    """As `start_q`, when each state acts by tanh of a Gaussian with this (mean, deviation) (A.1.2)."""
    require_temperature(alpha)
    for mean, deviation in (good, bad):
        if not (math.isfinite(mean) and 0 < deviation < math.inf):
            raise InputError(f"a Gaussian needs a finite mean and a positive deviation, not {mean} and {deviation}")
    edge = math.atanh(WINDOW)
    wins = float(norm.cdf(edge, *good) - norm.cdf(-edge, *good))
    good_value = wins * REWARDS[WON] + (1 - wins) * REWARDS[MISSED] + alpha * _squashed_entropy(*good)
    return DISCOUNT * good_value, DISCOUNT * (REWARDS[LOST] + alpha * _squashed_entropy(*bad))


def _squashed_entropy(mean: float, deviation: float) -> float:
    def weighted_log_slope(z: float) -> float:
        u = mean + deviation * z
        return 2 * (math.log(2) - np.logaddexp(u, -u)) * math.exp(-z * z / 2)  # log(1 - tanh^2 u), without overflow

    return float(norm.entropy(mean, deviation)) + quad(weighted_log_slope, -10, 10)[0] / math.sqrt(math.tau)
