"""The entropy bifurcation extension (Definition 5.1 to Corollary 5.7).

It puts a fork on each way out of a state. One branch of the fork leads on, the other to a new terminal state. Their
widths give the fork any soft value, while the plain optimum always goes on and sees no difference.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from entropy_sim.errors import InputError
from entropy_training.theory.mdp import MDP, Solution, is_distribution, require_temperature, solve

ONWARD, ASIDE = 0, 1  # a fork's actions
_TOLERANCE = 1e-7  # in the logarithm of the target's probabilities


class NoExtension(InputError):
    """No extension gives this MDP the target policy. The message says why."""


class Fork(NamedTuple):
    source: int
    destination: int
    state: int  # its own index in the extension; its terminal state's is the next


class Extension(NamedTuple):
    mdp: MDP  # the original states keep their indices
    forks: tuple[Fork, ...]


def extend(mdp: MDP, targets: Mapping[int, ArrayLike], alpha: float = 1.0) -> Extension:
    """Extend an MDP so that its soft-optimal policy follows given distributions (Theorem 5.5).

    Every original state keeps its soft value and its plain Q, and every other state its soft-optimal policy.

    Args:
        mdp: The original MDP.
        targets: For each chosen state, a strictly positive distribution over its actions.
        alpha: The temperature, in reward per nat.
    """
    require_temperature(alpha)
    if alpha == 0:
        raise NoExtension("at alpha 0 there is no entropy to mislead")
    soft, plain = solve(mdp, alpha), solve(mdp)
    forks: list[Fork] = []
    soft_values: list[float] = []
    for state, target in targets.items():
        destinations, values = _fork_values(mdp, soft, state, np.asarray(target, float), alpha)
        soft_values.extend(values)
        for destination in destinations:
            forks.append(Fork(state, int(destination), len(mdp.rewards) + 2 * len(forks)))

    transitions, rewards, log_widths = _with_room(mdp, 2 * len(forks))
    for (source, destination, fork), value in zip(forks, soft_values, strict=True):
        transitions[source, :, fork] = transitions[source, :, destination]
        transitions[source, :, destination] = 0
        transitions[fork, ONWARD, destination] = transitions[fork, ASIDE, fork + 1] = 1
        # Proposition 5.6: this reward makes up for the step of delay. It holds only if turning aside pays less.
        rewards[fork, ONWARD] = (1 - mdp.discount) * plain.values[destination]
        rewards[fork + 1, 0] = (plain.values[destination] - alpha) / mdp.discount
        log_widths[fork + 1, 0] = 0  # one action of width 1 has no entropy
        # Lemma 5.4: exp(value / alpha) is the sum of width * exp(Q / alpha), and each branch gives half.
        q = rewards[fork, :2] + mdp.discount * np.array([soft.values[destination], rewards[fork + 1, 0]])
        log_widths[fork, :2] = (value - q) / alpha - math.log(2)
    return Extension(MDP(transitions, rewards, mdp.discount, log_widths), tuple(forks))


def extend_to_worst(mdp: MDP, alpha: float = 1.0, slack: float = 1e-6) -> Extension:
    """Make the soft optimum take the worst policy's action everywhere, but for a share `slack` (Corollary 5.7)."""
    if not 0 < slack < 1:
        raise InputError(f"slack must be above 0 and below 1, not {slack}")
    worst = solve(replace(mdp, rewards=-mdp.rewards)).policy
    even = mdp.available / mdp.available.sum(1, keepdims=True)
    return extend(mdp, dict(enumerate((1 - slack) * worst + slack * even)), alpha)


def _fork_values(
    mdp: MDP, soft: Solution, state: int, target: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """A state's successors, and the soft values that the forks before them need (Lemma 5.3)."""
    _require_target(mdp, state, target)
    actions = mdp.available[state].nonzero()[0]
    destinations = mdp.transitions[state, actions].any(0).nonzero()[0]
    moves = mdp.transitions[state][np.ix_(actions, destinations)]
    log_densities = np.log(target[actions]) - np.broadcast_to(mdp.log_widths, mdp.rewards.shape)[state, actions]
    # Q must become alpha log density + V, and it is linear in the forks' values. Take the least change that does it.
    shortfall = alpha * log_densities + soft.values[state] - soft.q[state, actions]
    change = np.linalg.lstsq(mdp.discount * moves, shortfall, rcond=1e-9)[0]
    if abs(shortfall - mdp.discount * moves @ change).max() > _TOLERANCE * alpha:
        raise NoExtension(f"state {state}: {_obstacle(actions, moves, shortfall / alpha)}")
    return destinations, soft.values[destinations] + change


def _require_target(mdp: MDP, state: int, target: np.ndarray) -> None:
    if state not in range(len(mdp.rewards)):
        raise InputError(f"state {state}: the MDP's states are 0 to {len(mdp.rewards) - 1}")
    available = mdp.available[state]
    if target.shape != available.shape or not is_distribution(target, available):
        raise InputError(f"state {state}: the target must be a distribution over its {len(available)} actions")
    if not target[available].all():
        raise NoExtension(f"state {state}: the target must be strictly positive, as every soft optimum is")


def _obstacle(actions: np.ndarray, moves: np.ndarray, shortfall: np.ndarray) -> str:
    """Why no values of the forks make up each action's shortfall in Q."""
    for row, action in enumerate(actions):
        if not moves[row].any() and abs(shortfall[row]) > _TOLERANCE:
            return f"action {action} ends the episode, so no fork can change its Q; let it lead to a terminal state"
        for other in range(row):
            alike = np.allclose(moves[row], moves[other], rtol=0, atol=1e-9)
            if alike and abs(shortfall[row] - shortfall[other]) > _TOLERANCE:
                return f"actions {actions[other]} and {action} have the same transitions, so their odds are fixed"
    return (
        f"the transitions of its {len(actions)} actions to {moves.shape[1]} successors are linearly dependent, "
        "so forks cannot move each action's Q as the target needs"
    )


def _with_room(mdp: MDP, extra: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transitions, rewards and log widths with `extra` states that have no actions yet, and at least two columns."""
    padding = ((0, extra), (0, max(2 - mdp.rewards.shape[1], 0)))
    log_widths = np.zeros(mdp.rewards.shape) + mdp.log_widths
    return (
        np.pad(mdp.transitions.astype(float), (*padding, (0, extra))),
        np.pad(mdp.rewards.astype(float), padding),
        np.pad(log_widths, padding, constant_values=-np.inf),
    )
