"""Fitting the monitor's two heads to a policy's own episodes. Their inputs are its observation and action."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_policies.heads import LARGEST_ERROR
from entropy_policies.metadata import PREDICTION, REACHABILITY, Heads, Scale
from entropy_policies.policy import Policy
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import CheckFailed, InputError
from entropy_training.calibration.conformal import tripping
from entropy_training.calibration.rollouts import Trace, trace, trace_healthy
from entropy_training.demonstrations.episodes import Episode, Outcome, steps_left
from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.reachability import Reachability

_MAX_FAILING, MAX_TRIPPING = 0.1, 0.6  # shares of healthy robots
_MAX_FAILING_WITH_FAULTS = 0.3  # the boldest references may be infeasible for a robot with a fault
_HEALTHY_ROBOTS, _ROBOTS_PER_FAULT = 96, 32
_AFTER_ONSET_S = 4.0  # for which a fault is simulated
_FAILURE_S = 1.0  # before a failure, in which states are labelled as failed
_HIDDEN, _UPDATES = (32,), 300
_MAX_ROWS = 30_000  # that a head is fitted to
_MIN_STD = 1e-6


class FittedHeads(NamedTuple):
    goal: list[tuple[list[bool], float]]  # as `GoalRegion.bounds` gives it
    dynamics: Callable[[Tensor, Tensor], Tensor]
    reachability: Reachability
    description: Heads

    def __call__(self, observations: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """The heads' outputs. The inputs may be tensors, or the stand-ins that trace a graph."""
        parts = [observations[:, scale.column : scale.column + 1] for scale in self.description.scales]
        prediction = self.dynamics(torch.cat(parts, 1), torch.cat([observations, actions], 1))
        outside = [
            (observations * observations * torch.tensor(columns).float()).sum(1, keepdim=True).ge(radius**2).float()
            for columns, radius in self.goal
        ]
        entropy = self.reachability(observations) * torch.cat(outside, 1).amax(1, keepdim=True)
        return {PREDICTION: prediction, REACHABILITY: entropy.sum(1)}


def fit_heads(policy: Policy, robot: RobotSpec, seed: Sequence[int], faults: Sequence[str]) -> FittedHeads:
    """Fit the dynamics head to healthy robots, and the reachability head to faulty ones as well."""
    spec, observed = robot.calibration, [channel.name for channel in robot.task.observations]
    predicted = [observed.index(name) for name in spec.predicted if name in observed]
    if not (goal := spec.goal.bounds(robot.task)):
        raise _refusal(policy, f"observes no {' or '.join(spec.goal.radii) or 'tracking error'}")
    if not predicted:
        raise _refusal(policy, f"observes no {' or '.join(spec.predicted)}")
    steps = round((spec.onset + _AFTER_ONSET_S) / robot.period)
    healthy = trace_healthy(policy, _HEALTHY_ROBOTS, [*seed, 0], faults, steps, full=True)
    require_few_failures(policy, healthy.failed, faults)
    if not np.isfinite(healthy.signals).all():
        raise _refusal(policy, "gives values that are not finite")
    # Thresholds that tolerate a poor policy would protect less than the robot's fixed limits.
    if (share := tripping(healthy.names, healthy.signals, robot.limits).mean()) > MAX_TRIPPING:
        raise _refusal(policy, f"strays on {share:.0%} of healthy robots")
    generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**62)))
    if spec.dynamics and policy.metadata.playback.play == 1:
        dynamics, description = resolve_name(spec.dynamics)(policy, seed, faults, generator)
    else:
        dynamics, description = _fit_dynamics(robot, healthy, predicted, policy.metadata.playback.play, generator)
    faulty = [
        trace(policy, _ROBOTS_PER_FAULT, [*seed, number], [f"{fault}@{spec.onset}"], steps, full=True)
        for number, fault in enumerate(spec.faults, 1)
    ]
    try:
        return FittedHeads(goal, dynamics, _fit_reachability(robot, [healthy, *faulty], generator), description)
    except InputError:
        raise _refusal(policy, "never settles near its reference") from None


def require_few_failures(policy: Policy, failed: np.ndarray, faults: Sequence[str]) -> None:
    if failed.mean() > (_MAX_FAILING_WITH_FAULTS if faults else _MAX_FAILING):
        raise _refusal(policy, f"fails on {failed.mean():.0%} of healthy robots")


def _refusal(policy: Policy, reason: str) -> CheckFailed:
    return CheckFailed(f"{policy.name}: {reason}, so it cannot be calibrated")


def _fit_dynamics(
    robot: RobotSpec, record: Trace, columns: list[int], horizon: int, generator: torch.Generator
) -> tuple[Dynamics, Heads]:
    """A model of these observations `horizon` steps ahead, and the scales of its errors."""
    first = round(robot.calibration.settling_s / robot.period / horizon)
    observations, actions = (rows[::horizon, ~record.failed][first:] for rows in (record.observations, record.actions))
    parts = (observations[:-1, :, columns], np.dstack([observations, actions])[:-1], observations[1:, :, columns])
    now, context, after = (torch.as_tensor(part).flatten(0, 1) for part in parts)
    rows = torch.randperm(len(now), generator=generator)[:_MAX_ROWS]
    dynamics = Dynamics(now[rows], context[rows], after[rows], generator, _HIDDEN).fit(_UPDATES)

    errors = (after - dynamics(now, context)).numpy().reshape(parts[0].shape)
    stds = _rms(errors)
    errors /= stds
    smoothing = min(1.0, horizon * robot.period / robot.calibration.smoothing_s)
    drifts = smoothing * errors.clip(-LARGEST_ERROR, LARGEST_ERROR)
    for step in range(1, len(drifts)):
        drifts[step] += (1 - smoothing) * drifts[step - 1]
    jitters = np.abs(np.diff(errors, axis=0)).mean(axis=(0, 1)) + _MIN_STD
    scales = tuple(map(Scale, columns, stds.tolist(), _rms(drifts).tolist(), jitters.tolist()))
    return dynamics, Heads(scales=scales, horizon=horizon, smoothing=smoothing, settling_s=robot.calibration.settling_s)


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(errors, dtype=float).mean(axis=(0, 1))) + _MIN_STD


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
    observations, every = np.concatenate([episode.observations for episode in episodes]), len(left) // _MAX_ROWS + 1
    return Reachability(observations[::every], left[::every], numbers[::every], generator, _HIDDEN).fit(_UPDATES)
