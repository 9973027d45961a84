"""Scoring one control step alone, for what `evaluate` does not take: other gains, or episodes of another length."""

from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults
from entropy_training.rollout import rollout


def score(robot, control, world, reference, faults, seed, seconds=None):
    """The metrics of `eval`, with an episode for each robot of the control step. `reference` is a loaded one."""
    spec = robot_spec(robot)
    episodes = spec.episodes(control, reference, parse_faults(faults))
    if seconds:
        episodes.steps = round(seconds / spec.period)
    return episodes.metrics(rollout(spec, episodes, world, seed))
