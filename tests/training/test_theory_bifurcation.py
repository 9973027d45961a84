import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from entropy_sim.errors import InputError
from entropy_training.theory.bifurcation import ASIDE, ONWARD, NoExtension, extend, extend_to_worst
from entropy_training.theory.mdp import MDP, evaluate, solve
from entropy_training.theory.toy import toy_mdp


def random_mdp(generator, most_states=6):
    """Some are deterministic, some can end, and half have actions of unequal width."""
    states = generator.integers(2, most_states + 1)
    shape = (states, generator.integers(1, states + 1))
    if generator.random() < 0.3:
        transitions = np.eye(states)[[generator.permutation(states)[: shape[1]] for _ in range(states)]]
    else:
        transitions = generator.dirichlet(np.full(states, 0.5), shape) * generator.choice([1, 0.8])
    log_widths = generator.normal(size=shape) * generator.integers(2)
    return MDP(transitions, generator.normal(0, 3, shape), generator.choice([0.5, 0.9, 0.99]), log_widths)


def deterministic_values(mdp):
    states, actions = mdp.rewards.shape
    choices = itertools.product(range(actions), repeat=states)
    return np.array([evaluate(mdp, np.eye(actions)[list(choice)]) for choice in choices])


def test_discrete_actions_have_shannons_entropy():
    mdp = MDP(np.ones((1, 2, 1)), np.array([[1.0, 1.0]]), 0.9)
    assert solve(mdp, 0.5).values == pytest.approx([10 * (1 + 0.5 * math.log(2))])


@pytest.mark.parametrize("seed", range(10))
def test_solver_meets_bellman_and_brute_force(seed):
    mdp = random_mdp(np.random.default_rng(seed), most_states=4)
    soft = solve(mdp, 0.3)
    assert soft.values == pytest.approx(0.3 * logsumexp(soft.q / 0.3 + mdp.log_widths, axis=1))
    assert solve(mdp).values == pytest.approx(deterministic_values(mdp).max(0))


@pytest.mark.parametrize("seed", range(100))
def test_soft_optimum_becomes_the_target_and_the_plain_one_stays(seed):
    generator = np.random.default_rng(seed)
    mdp, alpha = random_mdp(generator), 10 ** generator.uniform(-2, 1)
    states, actions = mdp.rewards.shape
    chosen = generator.permutation(states)[: generator.integers(1, states + 1)]
    targets = {state: generator.dirichlet(np.ones(actions)) for state in chosen}
    extension = extend(mdp, targets, alpha)

    soft, misled = solve(mdp, alpha), solve(extension.mdp, alpha)
    expected = np.array([targets.get(state, soft.policy[state]) for state in range(states)])
    assert misled.policy[:states, :actions] == pytest.approx(expected, abs=1e-6)
    assert misled.values[:states] == pytest.approx(soft.values, abs=1e-6)
    plain, kept = solve(mdp), solve(extension.mdp)
    assert np.array_equal(kept.policy[:states, :actions], plain.policy)
    assert kept.q[:states, :actions] == pytest.approx(plain.q)
    assert all(kept.policy[fork.state, ONWARD] == 1 for fork in extension.forks)


def test_extension_has_the_definitions_shape():
    mdp = toy_mdp()
    extended, forks = extend(mdp, {0: [0.9, 0.1]})
    assert forks == ((0, 1, 3), (0, 2, 5))
    assert np.array_equal(extended.rewards[:3], mdp.rewards) and not extended.transitions[0, :, :3].any()
    for source, destination, fork in forks:
        assert np.array_equal(extended.transitions[source, :, fork], mdp.transitions[source, :, destination])
        assert extended.transitions[fork, ONWARD, destination] == extended.transitions[fork, ASIDE, fork + 1] == 1
        assert extended.rewards[fork, ASIDE] == 0 and not extended.transitions[fork + 1].any()
    assert solve(extended, 1).policy[0] == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize("seed", range(10))
def test_soft_optimum_can_be_made_the_worst_policy(seed):
    mdp = random_mdp(np.random.default_rng(seed), most_states=4)
    (states, actions), values = mdp.rewards.shape, deterministic_values(mdp)
    extended = extend_to_worst(mdp, alpha=0.2, slack=1e-8).mdp
    assert evaluate(mdp, solve(extended, 0.2).policy[:states, :actions]) == pytest.approx(values.min(0), abs=1e-3)
    assert solve(extended).values[:states] == pytest.approx(values.max(0))


def one_choice(*rows):
    """State 0 has these transitions to two states that end the episode."""
    transitions = np.zeros((3, len(rows), 3))
    transitions[0, :, 1:] = rows
    return MDP(transitions, np.zeros((3, len(rows))), 0.9)


@pytest.mark.parametrize(
    ("rows", "target", "reason"),
    [
        ([(1, 0), (0, 1), (1, 0)], [0.5, 0.3, 0.2], "actions 0 and 2 have the same transitions"),
        ([(1, 0), (0, 1), (0.5, 0.5)], [0.1, 0.1, 0.8], "3 actions to 2 successors are linearly dependent"),
        ([(1, 0), (0, 0)], [0.1, 0.9], "action 1 ends the episode"),
        ([(0, 0), (0, 0)], [0.1, 0.9], "action 0 ends the episode"),
        ([(1, 0), (0, 1)], [1, 0], "strictly positive"),
    ],
)
def test_impossible_targets_are_refused_with_the_reason(rows, target, reason):
    with pytest.raises(NoExtension, match=f"state 0: .*{reason}"):
        extend(one_choice(*rows), {0: target})


def test_twin_actions_are_fine_when_the_target_keeps_their_odds():
    extension = extend(one_choice((1, 0), (0, 1), (1, 0)), {0: [0.1, 0.8, 0.1]})
    assert solve(extension.mdp, 1).policy[0] == pytest.approx([0.1, 0.8, 0.1])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda mdp: extend(mdp, {0: [0.5, 0.5]}, alpha=0), "no entropy"),
        (lambda mdp: extend(mdp, {0: [0.5, 0.5]}, alpha=math.nan), "alpha"),
        (lambda mdp: extend(mdp, {3: [0.5, 0.5]}), "states are 0 to 2"),
        (lambda mdp: extend(mdp, {0: [0.5, 0.6]}), "distribution"),
        (lambda mdp: extend(mdp, {0: [1.0]}), "distribution"),
        (lambda mdp: extend_to_worst(mdp, slack=0), "slack"),
        (lambda mdp: evaluate(mdp, np.ones((3, 2))), "distribution"),
        (lambda mdp: replace(mdp, discount=1), "discount"),
        (lambda mdp: replace(mdp, transitions=2 * mdp.transitions), "probabilities"),
        (lambda mdp: replace(mdp, rewards=mdp.rewards[:2]), "needs rewards"),
        (lambda mdp: replace(mdp, rewards=mdp.rewards + math.nan), "finite"),
        (lambda mdp: replace(mdp, log_widths=-math.inf), "leave each state an action"),
    ],
)
def test_bad_input_is_refused(call, reason):
    with pytest.raises(InputError, match=reason):
        call(toy_mdp())
