"""The best that a score can do without the sampler's coming noise: `python benchmarks/monitor_pusht_ceiling.py POLICY`.

Each episode is played again with other noise, from the first plan after step 150. The best possible score is the chance
of failure from that state, and its best threshold is the mean chance.
"""

import sys
from itertools import count

import numpy as np
from monitor_pusht import STEP, TESTING_SEED, balanced_accuracy, play

from entropy_policies.policy import load_policy
from entropy_sim.study.pusht import SUCCESS
from entropy_training.goals import controller_of

EPISODES, REPLAYS = 200, 24


def replay(policy, first, seed):
    every = policy.metadata.playback.play
    steps, controller, fresh = count(), controller_of(policy, EPISODES, seed), STEP + every - STEP % every
    actions = np.stack([np.resize(each.actions, (fresh, 2)) for each in first], axis=1)

    def act(observations):
        return actions[step] if (step := next(steps)) < fresh else controller(observations)

    return [not each.terminated for each in play(act, TESTING_SEED, EPISODES, 0) if len(each.rewards) > STEP]


def main(source):
    policy = load_policy(source)
    first = play(controller_of(policy, EPISODES, TESTING_SEED), TESTING_SEED, EPISODES, 0)
    failed = np.array([replay(policy, first, TESTING_SEED + 1 + number) for number in range(REPLAYS)])
    best = [each.rewards.max() * SUCCESS for each in first if not each.terminated]
    print(f"the {len(best)} failures' best coverage has a median of {np.median(best):.3f}")
    print(f"of {failed.shape[1]} states, {(failed.mean(0) > 0.5).sum()} fail in most of their {REPLAYS} replays")
    # Few replays blur the chance, which understates the best. Counting the one that is being called overstates it.
    for bound, chances in (("at least", (failed.sum(0) - failed) / (REPLAYS - 1)), ("at most", failed.mean(0))):
        called = np.broadcast_to(chances >= failed.mean(), failed.shape)
        print(f"balanced accuracy {bound} {balanced_accuracy(called.ravel(), failed.ravel()):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
