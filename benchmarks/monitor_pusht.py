"""Foreseeing a failed push: `python benchmarks/monitor_pusht.py POLICY`, for an EFP policy of `pusht`.

At step 150 of 300, each score calls the unfinished episodes. Whatever it learns, it learns from one set of episodes.
Its window and threshold are the best for a second set, and the figures are of a third.
"""

import argparse
from contextlib import closing
from itertools import count

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from entropy_policies.metadata import CHUNK
from entropy_policies.policy import load_policy
from entropy_training.foresight.forecaster import Forecaster
from entropy_training.foresight.push_model import PushModel
from entropy_training.goals import controller_of, open_goal_task, roll_out
from entropy_training.learners.imitation.guide import ENTROPY
from entropy_training.learners.imitation.reachability import Reachability
from entropy_training.learners.imitation.views import BlockView
from entropy_training.train import torch_set_up

STEP, HORIZON = 150, 170  # past the episode's end, which tells a near miss from a clear one
WINDOWS, SAMPLES = (1, 2, 4, 8, 16, 38), 8  # a score may be a mean over so many plans; STAC's chunks for each
FITTING, TUNING, TESTING_SEED = (100, 400), (101, 600), 1  # seed, episodes
FORECAST, BASELINES = "forecast steps left", ("action consistency (STAC)", "observation density", "current coverage")


def play(controller, seed, episodes, slip):
    random = np.random.default_rng([seed, 2])
    with closing(open_goal_task("pusht", episodes, seed)) as task:
        return roll_out(task, lambda seen: controller(seen) + random.normal(0, slip, (episodes, 2)))


def play_and_forecast(policy, model, seed, episodes, slip):
    forecaster, steps, forecasts = Forecaster(policy, model, episodes, seed), count(), []

    def act(observations):
        actions = forecaster(observations)
        if next(steps) == STEP:
            forecasts.extend(forecaster.steps_left(HORIZON))
        return actions

    return zip(play(act, seed, episodes, slip), forecasts, strict=True)


def places(observations):
    angles = observations[:, 4:5]
    return np.hstack([observations[:, :4], 60 * np.cos(angles), 60 * np.sin(angles)])  # px, of the T's ends


def refitted_entropy(rollouts):
    """The reachability head, learned from the policy's own episodes, good and failed."""
    features, lengths = BlockView(1, torch.device("cpu")).features, [len(each.observations) for each in rollouts]
    left = [np.arange(n)[::-1] + (0 if each.terminated else np.inf) for n, each in zip(lengths, rollouts, strict=True)]
    states = features(torch.as_tensor(np.vstack([each.observations for each in rollouts])))
    numbers, generator = np.repeat(np.arange(len(rollouts)), lengths), torch.Generator().manual_seed(0)
    head = Reachability(states, np.concatenate(left), numbers, generator, failure_weight=0.03, failure_rise=0).fit(1000)
    return lambda seen: head(features(torch.as_tensor(seen)))[:, 0].numpy()


def inconsistencies(policy, seen):
    """STAC: the discrepancy (MMD) between what each plan and the next hold for the same steps."""
    play = policy.metadata.playback.play
    chunks = policy(seen.repeat(SAMPLES, axis=0))[CHUNK]
    chunks, signs = chunks.reshape(len(seen), SAMPLES, *chunks.shape[1:]), np.repeat([1, -1], SAMPLES) / SAMPLES
    pairs = np.hstack([chunks[:-1, :, play:], chunks[1:, :, :-play]]).reshape(len(seen) - 1, 2 * SAMPLES, -1)
    squares = [cdist(both, both, "sqeuclidean") for both in pairs]
    return [signs @ np.exp(-each / (np.median(each) + 1e-9)) @ signs for each in squares]


def scores(policy, refitted, successes, rollout, forecast):
    """Each for every window. Higher means failure."""
    play = policy.metadata.playback.play
    planned, seen = (rollout.observations[first : STEP + 1 : play] for first in (0, STEP % play))
    coverages = rollout.rewards[STEP - 1 :: -play][::-1]
    baselines = inconsistencies(policy, planned), successes.query(places(seen), 5)[0].mean(1), -coverages
    histories = {FORECAST: [forecast], "H, refitted": refitted(seen), "H": policy(seen)[ENTROPY]}
    histories |= dict(zip(BASELINES, baselines, strict=True))
    return {name: [np.mean(values[-window:]) for window in WINDOWS] for name, values in histories.items()}


def balanced_accuracy(called, failed):
    """Along the last axis."""
    return ((called & failed).sum(-1) / failed.sum(-1) + (~called & ~failed).sum(-1) / (~failed).sum(-1)) / 2


def report(known, known_failed, unseen, failed):
    """With 95% intervals, from resampling the episodes."""
    draws, errors = np.random.default_rng(0).integers(len(failed), size=(2000, len(failed))), {}
    draws[0] = np.arange(len(failed))  # the episodes as they are

    def figure(values):
        return "{:.3f} [{:.3f}, {:.3f}]".format(values[0], *np.percentile(values, [2.5, 97.5]))

    print(f"{len(failed)} unfinished episodes, of which {failed.sum()} fail")
    for name in known[0]:
        tuned, tested = (np.array([row[name] for row in rows]).T for rows in (known, unseen))
        accuracies = balanced_accuracy(tuned[:, None] >= tuned[..., None], known_failed)
        window, episode = np.unravel_index(accuracies.argmax(), accuracies.shape)
        called = tested[window] >= tuned[window, episode]
        errors[name] = 1 - balanced_accuracy(called[draws], failed[draws])
        counts = f"{(failed & ~called).sum()} missed, {(called & ~failed).sum()} false alarms"
        print(f"{name:26} {figure(1 - errors[name])}  {counts}; {tuned[window, episode]:.3g} over {WINDOWS[window]}")
    best = min(BASELINES, key=lambda name: errors[name][0])
    print(f"the forecast's share fewer errors than {best}: {figure(1 - errors[FORECAST] / errors[best])}")


def main(source, episodes, slip):
    policy, results = load_policy(source), []
    fitting = play(controller_of(policy, FITTING[1], FITTING[0]), *FITTING, slip)
    model, refitted = PushModel(fitting), refitted_entropy(fitting)
    successes = KDTree(places(np.vstack([each.observations for each in fitting if each.terminated])))
    for seed, size in (TUNING, (TESTING_SEED, episodes)):
        pairs = [pair for pair in play_and_forecast(policy, model, seed, size, slip) if len(pair[0].rewards) > STEP]
        results.append([scores(policy, refitted, successes, *pair) for pair in pairs])
        results.append(np.array([not rollout.terminated for rollout, _ in pairs]))
    report(*results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--episodes", type=int, default=1500, help="of the third set")
    parser.add_argument("--slip", type=float, default=0, help="px: the spread of an unforeseeable error in each target")
    with torch_set_up(1):
        main(**vars(parser.parse_args()))
