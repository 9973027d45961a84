"""Fitting the monitor's two heads to a policy's own episodes. They see its observation and action, and no more."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_policies.heads import LARGEST_ERROR
from entropy_policies.metadata import ACTION, OBSERVATION, PREDICTION, REACHABILITY, Heads, Scale
from entropy_policies.policy import Policy
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed, InputError
from entropy_training.calibration.conformal import tripping
from entropy_training.calibration.rollouts import Trace, trace, trace_healthy
from entropy_training.demonstrations.episodes import Episode, Outcome, steps_left
from entropy_training.graph import Graph
from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.reachability import Reachability
from entropy_training.learners.imitation.tracing import name_of, stand_in

_MOST_FAILING, MOST_TRIPPING = 0.1, 0.6  # of sound robots
_MOST_FAILING_WITH_FAULTS = 0.3  # the boldest references may be beyond a robot that has them
_ROBOTS, _ROBOTS_A_FAULT = 96, 32
_AFTER_ONSET, _FAILURE_S = 4.0, 1.0  # seconds of a lesson; and those before a failure that are labelled as one
_HIDDEN, _UPDATES = (32,), 300
_ROWS = 30_000  # the most that a head is fitted to
_LEAST_SPREAD = 1e-6


class FittedHeads(NamedTuple):
    goal: list[tuple[list[bool], float]]  # as `GoalRegion.bounds` gives it
    dynamics: Callable[[Tensor, Tensor], Tensor]
    reachability: Reachability
    description: Heads

    def __call__(self, observations: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """It takes tensors and stand-ins alike."""
        parts = [observations[:, scale.column : scale.column + 1] for scale in self.description.scales]
        prediction = self.dynamics(torch.cat(parts, 1), torch.cat([observations, actions], 1))
        outside = [
            (observations * observations * torch.tensor(columns).float()).sum(1, keepdim=True).ge(radius**2).float()
            for columns, radius in self.goal
        ]
        entropy = self.reachability(observations) * torch.cat(outside, 1).amax(1, keepdim=True)
        return {PREDICTION: prediction, REACHABILITY: entropy.sum(1)}

    def build(self, graph: Graph) -> dict[str, str]:
        outputs = self(stand_in(graph, OBSERVATION), stand_in(graph, ACTION))
        return {name: name_of(value) for name, value in outputs.items()}


def fit_heads(policy: Policy, robot: RobotSpec, seed: Sequence[int], faults: Sequence[str]) -> FittedHeads:
    """The dynamics head knows only sound robots. The reachability head also sees the trial's lessons."""
    if not (goal := robot.calibration.goal.bounds(robot.task)):
        raise CheckFailed(f"{policy.name}: observes no tracking error, so it cannot be calibrated in simulation")
    steps = round((robot.calibration.onset + _AFTER_ONSET) / robot.period)
    sound = trace_healthy(robot, policy, _ROBOTS, [*seed, 0], faults, steps=steps, whole=True)
    require_sound(policy, sound.failed, faults)
    _require_trained(policy, robot, sound)
    generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**62)))
    if robot.calibration.dynamics and policy.metadata.playback.play == 1:
        dynamics, description = resolve_name(robot.calibration.dynamics)(policy, seed, faults, generator)
    else:
        dynamics, description = _fit_dynamics(robot, sound, policy.metadata.playback.play, generator)
    lessons = [
        trace(
            robot, policy, _ROBOTS_A_FAULT, [*seed, number], [f"{fault}@{robot.calibration.onset}"], steps, whole=True
        )
        for number, fault in enumerate(robot.calibration.faults, 1)
    ]
    try:
        reachability = _fit_reachability(robot, [sound, *lessons], generator)
    except InputError:
        raise CheckFailed(f"{policy.name}: never settles near its reference, so it cannot be calibrated") from None
    return FittedHeads(goal, dynamics, reachability, description)


def require_sound(policy: Policy, failed: np.ndarray, faults: Sequence[str]) -> None:
    if failed.mean() > (_MOST_FAILING_WITH_FAULTS if faults else _MOST_FAILING):
        raise CheckFailed(f"{policy.name}: fails on {failed.mean():.0%} of sound robots, so it cannot be calibrated")


def _require_trained(policy: Policy, robot: RobotSpec, sound: Trace) -> None:
    """Thresholds that let a poor policy be would protect less than the robot's own."""
    if not np.isfinite(sound.signals).all():
        raise CheckFailed(f"{policy.name}: gives values that are not finite, so it cannot be calibrated")
    if (share := tripping(sound.names, sound.signals, robot.limits).mean()) > MOST_TRIPPING:
        raise CheckFailed(f"{policy.name}: strays on {share:.0%} of sound robots, so it cannot be calibrated")


def _fit_dynamics(robot: RobotSpec, record: Trace, horizon: int, generator: torch.Generator) -> tuple[Dynamics, Heads]:
    names = [channel.name for channel in robot.task.observations]
    columns, first = (
        [names.index(name) for name in robot.calibration.predicted],
        round(robot.calibration.settling_s / robot.period / horizon),
    )
    observations, actions = (rows[::horizon, ~record.failed][first:] for rows in (record.observations, record.actions))
    parts = (observations[:-1, :, columns], np.dstack([observations, actions])[:-1], observations[1:, :, columns])
    now, context, after = (torch.as_tensor(part).flatten(0, 1) for part in parts)
    rows = torch.randperm(len(now), generator=generator)[:_ROWS]
    dynamics = Dynamics(now[rows], context[rows], after[rows], generator, _HIDDEN).fit(_UPDATES)

    errors = (after - dynamics(now, context)).numpy().reshape(parts[0].shape)
    spreads = _size(errors)
    errors /= spreads
    smoothing = min(1.0, horizon * robot.period / robot.calibration.smoothing_s)
    drifts = smoothing * errors.clip(-LARGEST_ERROR, LARGEST_ERROR)
    for step in range(1, len(drifts)):
        drifts[step] += (1 - smoothing) * drifts[step - 1]
    jitters = np.abs(np.diff(errors, axis=0)).mean(axis=(0, 1)) + _LEAST_SPREAD
    scales = tuple(map(Scale, columns, spreads.tolist(), _size(drifts).tolist(), jitters.tolist()))
    return dynamics, Heads(scales=scales, horizon=horizon, smoothing=smoothing, settling_s=robot.calibration.settling_s)


def _size(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(errors, dtype=float).mean(axis=(0, 1))) + _LEAST_SPREAD


def _fit_reachability(robot: RobotSpec, records: Sequence[Trace], generator: torch.Generator) -> Reachability:
    first, last = (round(seconds / robot.period) for seconds in (robot.calibration.onset, _FAILURE_S))
    episodes = [
        Episode(record.observations[first:end, index], np.empty(0), Outcome.FAILED if failed else Outcome.GOOD)
        for record in records
        for index, (end, failed) in enumerate(zip(record.ends, record.failed, strict=True))
        if end > first
    ]
    left = np.concatenate([steps_left(robot.task, episode, last) for episode in episodes])
    numbers = np.repeat(np.arange(len(episodes)), [len(episode.observations) for episode in episodes])
    observations, every = np.concatenate([episode.observations for episode in episodes]), len(left) // _ROWS + 1
    return Reachability(observations[::every], left[::every], numbers[::every], generator, _HIDDEN).fit(_UPDATES)
