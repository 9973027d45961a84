"""The test for Q disagreement: whether the best actions of soft and plain Q differ by enough to matter."""

from typing import NamedTuple

import numpy as np

RANGE_SHARE = 0.25  # of plain Q's range in the state; less is a near tie between two good actions
REWARD_SHARE = 0.5  # of a step's mean absolute reward; less is a ripple on a flat landscape
_LEADERS = 9


class Values(NamedTuple):
    soft: np.ndarray
    plain: np.ndarray
    entropy: np.ndarray  # the part of soft Q that is entropy


class QDisagreement(NamedTuple):
    """How far soft and plain Q disagree. Each array has a value for each state."""

    soft_best: np.ndarray  # an index into the state's actions
    plain_best: np.ndarray
    soft_cost: np.ndarray  # the plain Q that the soft best action gives up for entropy
    policy_cost: np.ndarray  # the same for the policy's action
    tolerance: np.ndarray

    @property
    def disagree(self) -> np.ndarray:
        return self.soft_cost > self.tolerance

    @property
    def misled(self) -> np.ndarray:
        return self.disagree & (self.policy_cost > self.tolerance)


def judge(values: Values, reward_size: float) -> QDisagreement:
    """Compare soft and plain Q. Values are [action, state], and the first action in each state is the policy's."""
    states = np.arange(values.soft.shape[1])
    soft_best, plain_best = _best(values.soft, values.entropy), _best(values.plain, values.entropy)
    # A loss counts only as far as entropy pays for it. The rest is the critics' error, or a policy still learning.
    lost, gained = values.plain[plain_best, states] - values.plain, values.entropy - values.entropy[plain_best, states]
    costs = np.minimum(lost, gained).clip(0)
    tolerance = np.maximum(RANGE_SHARE * np.ptp(values.plain, axis=0), REWARD_SHARE * reward_size)
    return QDisagreement(soft_best, plain_best, costs[soft_best, states], costs[0], tolerance)


def _best(q: np.ndarray, entropy: np.ndarray) -> np.ndarray:
    """Of each state's best few actions, pick that of median entropy. The single best is often a critic's artefact."""
    leaders = np.argsort(-q, axis=0, kind="stable")[:_LEADERS]
    middle = np.take_along_axis(entropy, leaders, 0).argsort(0)[len(leaders) // 2]
    return leaders[middle, np.arange(q.shape[1])]
