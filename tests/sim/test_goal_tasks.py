import math

import gymnasium
import numpy as np
import pytest

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.study.arm import tip
from entropy_sim.study.pusht import simulator


def test_the_arms_tip():
    assert tip(np.zeros(3)) == pytest.approx((2.4, 0))
    assert tip(np.array([math.pi / 2, -math.pi / 2, -math.pi / 2])) == pytest.approx((0.8, 0.4))


@pytest.mark.parametrize(
    ("name", "y", "arrives"), [("nav-open", 0.1, True), ("nav-open", 0.5, False), ("nav-closed", 0.1, False)]
)
def test_a_block_ends_the_episode_and_the_gap_does_not(name, y, arrives):
    task = make_task(name, 1, 0)
    task.reset()
    task.copies["x"], task.copies["y"] = -2, y
    for _ in range(40):
        observations, _, terminated, truncated = task.step([[1.5, 0]])
    assert terminated[0] and not truncated[0] and task.copies["arrived"][0] == arrives
    assert observations[0, 0] == pytest.approx(1.9 if arrives else -0.29, abs=0.02)


@pytest.mark.parametrize(("name", "limit"), [("arm", 60), ("nav-open", 80)])
def test_a_perturbed_episode_jumps_once_and_standing_still_runs_out_of_time(name, limit):
    task = make_task(name, 500, 0, starts="perturbed")
    places, still = [task.reset()[:, :2].copy()], np.zeros((500, len(task.spec.actions)))
    for step in range(1, limit + 1):
        outcome = task.step(still)
        places.append(outcome.observations[:, :2].copy())
        assert (outcome.truncated.mean() > 0.9) == (step == limit)
    moves = np.diff(places, axis=0)
    assert moves[14].std() == pytest.approx(0.4, abs=0.03) and not np.delete(moves, 14, axis=0).any()


def test_starts_out_of_distribution_are_outside_the_usual_ones():
    assert make_task("nav-open", 200, 0).reset()[:, 0].max() < -1.5
    assert make_task("nav-open", 200, 0, starts="out-of-distribution").reset()[:, 0].min() > -1.5
    assert np.abs(make_task("arm", 200, 0, starts="out-of-distribution").reset()[:, :3]).min() > 1
    with pytest.raises(InputError, match="no starts 'odd'; choose from standard"):
        make_task("arm", 1, 0, starts="odd")


def test_pusht_is_gym_pushts_step_for_step():
    task = make_task("pusht", 1, 3)
    observation = task.reset()[0].copy()
    theirs = gymnasium.make("gym_pusht:gym_pusht/PushT-v0")
    assert observation[:5] == pytest.approx(theirs.reset(seed=int(task.copies["stream"][0]))[0])
    first = observation.copy()
    for _ in range(40):
        action = (observation[:2] + (observation[2:4] - observation[:2]).clip(-30, 30)).astype(np.float32)
        (state, reward, *_), step = theirs.step(action.astype(float)), task.step(action[None])
        assert step.observations[0] == pytest.approx([*state, *(state[:2] - observation[:2])], abs=1e-3)
        assert step.rewards[0] == pytest.approx(reward, abs=1e-6)
        observation = step.observations[0].copy()
    assert np.abs(observation[2:4] - first[2:4]).max() > 20


def test_the_human_demonstrations_replay_in_this_simulator(shared):
    data, environment, gaps = np.load(shared / "data" / "pusht" / "pusht_human_206.npz"), simulator(), []
    states, actions, ends = data["state"].astype(float), data["action"].astype(float), data["episode_ends"]
    for start, end in list(zip([0, *ends], ends, strict=False))[::20]:
        environment.reset(options={"reset_to_state": states[start]})
        environment.block.position = tuple(states[start, 2:4])  # setting its angle moved it
        replayed = np.array([environment.step(tuple(action))[0] for action in actions[start : end - 1]])
        gaps.append(np.abs(replayed[:, :4] - states[start + 1 : end, :4]).max())
    assert np.median(gaps) < 0.01 and max(gaps) < 5
