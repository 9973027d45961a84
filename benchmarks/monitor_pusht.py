"""Foreseeing a failed push: `python benchmarks/monitor_pusht.py POLICY`, for an EFP policy of `pusht`.

At step 150 of 300, each score calls the unfinished episodes. Its threshold is the best for episodes of another seed.
"""

import sys
from contextlib import closing

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from entropy_policies.metadata import CHUNK
from entropy_policies.policy import load_policy
from entropy_training.goals import controller_of, open_goal_task, roll_out
from entropy_training.learners.imitation.guide import ENTROPY

STEP, RECENT, SAMPLES = 150, 8, 8  # a score may look at the last plans, and STAC draws so many chunks for each
TUNING, TESTING = (100, 160), (1, 240)  # seed, episodes


def features(observations):
    angles = observations[:, 4:5]
    return np.hstack([observations[:, :4], 60 * np.cos(angles), 60 * np.sin(angles)])  # px, of the T's ends


def inconsistency(policy, seen):
    """STAC: the discrepancy (MMD) between what one plan and the next hold for the same steps, summed over plans."""
    play = policy.metadata.playback.play
    chunks = policy(seen.repeat(SAMPLES, axis=0))[CHUNK]
    chunks, total = chunks.reshape(len(seen), SAMPLES, *chunks.shape[1:]), 0.0
    for old, new in zip(chunks[:-1, :, play:], chunks[1:, :, :-play], strict=True):
        both = np.vstack([old, new]).reshape(2 * SAMPLES, -1)
        squares, signs = cdist(both, both, "sqeuclidean"), np.repeat([1, -1], SAMPLES) / SAMPLES
        total += signs @ np.exp(-squares / np.median(squares)) @ signs
    return total


def scores(policy, rollout, successes):
    """Higher means failure."""
    seen = rollout.observations[: STEP + 1 : policy.metadata.playback.play]
    entropies = policy(seen)[ENTROPY]
    return {
        "reachability entropy": entropies[-RECENT:].mean(),
        "plans since it last fell": len(entropies) - entropies.argmin(),
        "action consistency (STAC)": inconsistency(policy, seen[-RECENT:]),
        "observation density": successes.query(features(seen[-RECENT:]), 5)[0].mean(),
        "current coverage": -rollout.rewards[STEP - 1],
    }


def balanced_accuracy(called, failed):
    return (called[failed].mean() + 1 - called[~failed].mean()) / 2


def play(policy, seed, episodes):
    with closing(open_goal_task("pusht", episodes, seed)) as task:
        return roll_out(task, controller_of(policy, episodes, seed))


def main(source):
    policy = load_policy(source)
    tuning, testing = play(policy, *TUNING), play(policy, *TESTING)
    # Those that succeeded early, so that no episode is measured against itself.
    successes = KDTree(features(np.vstack([each.observations for each in tuning if len(each.rewards) <= STEP])))
    sets = [[each for each in rollouts if len(each.rewards) > STEP] for rollouts in (tuning, testing)]
    known, unseen = ([scores(policy, each, successes) for each in rollouts] for rollouts in sets)
    known_failed, failed = (np.array([not each.terminated for each in rollouts]) for rollouts in sets)
    print(f"{len(failed)} unfinished episodes, of which {failed.sum()} fail")
    for name in known[0]:
        tuned, tested = (np.array([row[name] for row in rows]) for rows in (known, unseen))
        threshold = max(tuned, key=lambda value: balanced_accuracy(tuned >= value, known_failed))
        print(f"| {name} | {balanced_accuracy(tested >= threshold, failed):.2f} |")


if __name__ == "__main__":
    main(sys.argv[1])
