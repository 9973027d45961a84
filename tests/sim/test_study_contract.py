"""What every study task promises, whatever its dynamics."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from entropy_sim.catalogue import TASKS, make_task
from entropy_sim.errors import InputError

NAMES = [name for name, entry in TASKS.items() if entry.target.startswith("entropy_sim.study.")]
pytestmark = pytest.mark.parametrize("name", NAMES)


def random_actions(task, steps, seed=0):
    space = task.spec.action_space
    return np.random.default_rng(seed).uniform(space.low, space.high, (steps, task.count, *space.shape))


def play(task, actions):
    """[step, copy, everything a step returns], restarting the copies that end."""
    rows = []
    for action in actions:
        step = task.step(action)
        rows.append(np.column_stack(step))
        task.reset(step.terminated | step.truncated)
    return np.array(rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning", "ignore:.*symmetric and normalized")
def test_passes_gymnasiums_checker(name):
    with gymnasium.make(f"entropy_sim:entropy/{name}-v0") as environment:
        check_env(environment.unwrapped)


def test_first_copy_of_a_vector_is_the_single_environment(name):
    with (
        gymnasium.make(f"entropy/{name}-v0") as single,
        closing(gymnasium.make_vec(f"entropy/{name}-v0", 3)) as vector,
    ):
        vector.action_space.seed(0)
        assert np.array_equal(single.reset(seed=5)[0], vector.reset(seed=5)[0][0])
        ended = False
        for _ in range(60):
            actions = vector.action_space.sample()
            outcome = (single.reset()[0], 0, False, False) if ended else single.step(actions[0])[:4]
            for alone, batched in zip(outcome, vector.step(actions), strict=False):
                assert np.array_equal(alone, batched[0])
            ended = outcome[2] or outcome[3]


def test_snapshot_survives_a_detour_and_a_new_task(name):
    with closing(make_task(name, 2, 0)) as task, closing(make_task(name, 2, 1)) as other:
        task.reset()
        play(task, random_actions(task, 33))
        snapshot, actions = task.snapshot(), random_actions(task, 50, seed=1)
        expected = play(task, actions)
        task.restore(snapshot)
        assert not np.array_equal(play(task, random_actions(task, 50, seed=2)), expected)
        for restored in (task, other):
            restored.restore(snapshot)
            assert np.array_equal(play(restored, actions), expected)


def test_one_row_of_a_snapshot_fills_another_task(name):
    with closing(make_task(name, 2, 0)) as task, closing(make_task(name, 3, 1)) as fan:
        task.reset()
        play(task, random_actions(task, 15))
        with pytest.raises(InputError, match="not a snapshot of 3 copies"):
            fan.restore(task.snapshot())
        fan.restore({key: rows[[1, 1, 1]] for key, rows in task.snapshot().items()})
        actions = random_actions(task, 5, seed=1)
        assert np.array_equal(play(fan, actions[:, [1, 1, 1]]), play(task, actions)[:, [1, 1, 1]])


def test_seed_forgets_the_past(name):
    with closing(make_task(name, 2, 7)) as task:
        task.reset()
        actions = random_actions(task, 45)
        first = play(task, actions)
        task.seed(7)
        task.reset()
        assert np.array_equal(play(task, actions), first)


def test_actions_beyond_the_bounds_are_clipped(name):
    with closing(make_task(name, 2, 0)) as task:
        space, actions = task.spec.action_space, 50 * random_actions(task, 4) - 10
        task.reset()
        snapshot = task.snapshot()
        wild = play(task, actions)
        task.restore(snapshot)
        assert wild == pytest.approx(play(task, actions.clip(space.low, space.high)), rel=1e-4, abs=1e-4)


def test_bad_sizes_and_seeds_are_refused(name):
    with pytest.raises(InputError, match="at least one copy"):
        make_task(name, 0, 0)
    with pytest.raises(InputError, match="seed"):
        make_task(name, 1, -1)
    with closing(make_task(name, 2, 0)) as task, pytest.raises(ValueError, match="reshape"):
        task.step(random_actions(task, 1)[0, :1])
