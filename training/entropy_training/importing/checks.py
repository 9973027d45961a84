"""Checking an imported policy against its source, over sequences. Arrays are [step, environment, ...]."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from entropy_policies.metadata import ACTION, NEXT_STATE, OBSERVATION, STATE
from entropy_policies.policy import REPLAY_TOLERANCE, Policy, largest_gap, open_session
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.task import Task
from entropy_training.export import SIGNAL_TOLERANCE
from entropy_training.importing.actor import Actor
from entropy_training.importing.adapter import ACTOR_INPUT, ACTOR_OUTPUT, PROBES, UNCLIPPED, Adapter
from entropy_training.importing.arrays import read_arrays

logger = logging.getLogger(__name__)

TOLERANCE = 1e-5
ENVS, STEPS = 8, 128
_STORED_ROWS = 8
_ROUNDING_MARGIN = 8  # times the change of an output when the inputs change in their last bit
_NOTABLY_CLIPPED = 0.2  # of the steps
Arrays = dict[str, np.ndarray]


class Trace:
    """What the policy's graph takes and gives, step by step."""

    def __init__(self, actor: Actor, adapter: Adapter) -> None:
        self._actor, self._state = actor, np.zeros((ENVS, adapter.state_size), np.float32)
        self._session = open_session(str(actor.path), adapter.model(probed=True).SerializeToString())
        self._steps: list[Arrays] = []
        self._starts: list[np.ndarray] = []

    def roll_out(self, task: Task) -> None:
        observations, starts = task.reset(), np.ones(ENVS, bool)
        for _ in range(STEPS):
            observations, _, terminated, truncated = task.step(self.step(observations, starts))
            if (starts := terminated | truncated).any():
                observations = task.reset(starts)

    def step(self, observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Record one step, at which the environments of the mask `starts` begin an episode. Returns the actions."""
        inputs = {OBSERVATION: observations.astype(np.float32)}
        inputs |= {STATE: np.where(starts[:, None], 0, self._state)} if self._state.size else {}
        names = [port.name for port in self._session.get_outputs()]
        results = dict(zip(names, self._session.run(None, inputs), strict=True))
        if not np.isfinite(results[ACTOR_OUTPUT]).all():
            raise self._actor.error("gives a NaN or an infinity for an ordinary observation")
        self._state = results.get(NEXT_STATE, self._state)
        self._steps.append(inputs | results)
        self._starts.append(starts)
        return results[ACTION]

    def samples(self) -> dict[str, list]:
        """A few rows of each input and output, for the policy file."""
        rows = self._steps[:: STEPS // _STORED_ROWS]
        return {name: [row[name][0].tolist() for row in rows] for name in rows[0] if name not in PROBES}

    def require_match(self, target: Path) -> float:
        """Compare with the source, which gets the same inputs and keeps its own state. Returns the largest gap."""
        traced = {name: np.array([step[name] for step in self._steps]) for name in self._steps[0]}
        run = partial(self._actor.act_in_turn, starts=self._starts)
        return _require_match(run, traced[ACTOR_INPUT], traced | {ACTION: traced[ACTOR_OUTPUT]}, target, "the source's")

    def warn_of_clipping(self, target: Path, actions: Iterable[str]) -> None:
        if UNCLIPPED in self._steps[0]:
            shares = np.mean([~np.isclose(step[ACTION], step[UNCLIPPED], 1e-4) for step in self._steps], axis=(0, 1))
            pairs = zip(actions, shares, strict=True)
            if clipped := ", ".join(f"{name} in {share:.0%}" for name, share in pairs if share > _NOTABLY_CLIPPED):
                logger.warning("%s: the task's bounds clip %s of steps; check the scales and offsets", target, clipped)


def require_expected(policy: Policy, path: Path, target: Path) -> float:
    """Compare with the user's own observations and actions. With memory, they are the steps of one episode."""
    arrays, sizes = (
        read_arrays(path),
        {name: np.size(policy.metadata.samples[name][0]) for name in (OBSERVATION, ACTION)},
    )
    rows = len(np.atleast_1d(arrays.get(OBSERVATION, [])))
    if not rows or any(name not in arrays or arrays[name].size != rows * size for name, size in sizes.items()):
        needed = " and ".join(f"{name} [rows, {size}]" for name, size in sizes.items())
        raise InputError(f"{path}: needs the arrays {needed}")

    def run(observations: np.ndarray) -> Arrays:
        state, actions = None, []
        for step in observations[:, None] if policy.recurrent else [observations]:
            results = policy(step, state=state)
            state = results.get(NEXT_STATE)
            actions.append(results[ACTION])
        return {ACTION: np.concatenate(actions)}

    observations = arrays[OBSERVATION].reshape(rows, -1).astype(np.float32)
    return _require_match(run, observations, {ACTION: arrays[ACTION]}, target, f"that in {path}")


def _require_match(
    run: Callable[[np.ndarray], Arrays], inputs: np.ndarray, others: Arrays, target: Path, origin: str
) -> float:
    """Raise CheckFailed unless `run` gives `others`, but for rounding. Returns the largest gap of the actions.

    Large weights magnify float32's rounding. How much shows when the inputs are changed in their last bit.
    """
    results = run(inputs)
    gaps = {name: largest_gap(values, others[name]) for name, values in results.items()}
    for name, gap in gaps.items():
        if gap <= (TOLERANCE if name == ACTION else SIGNAL_TOLERANCE):
            continue
        directions = np.random.default_rng(0).choice(np.array([-np.inf, np.inf], np.float32), inputs.shape)
        rounding = largest_gap(results[name], run(np.nextafter(inputs, directions))[name])
        if not gap <= min(_ROUNDING_MARGIN * rounding, REPLAY_TOLERANCE):
            raise CheckFailed(f"{target}: not written: its output '{name}' is off by {gap:.2g} from {origin}")
    return gaps[ACTION]
