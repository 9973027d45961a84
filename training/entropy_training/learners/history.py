"""Observation history for a feed-forward actor: exponential moving averages, in training and in the policy file.

The actor's features are the observation, and then its difference from each average. An average starts at the
episode's first observation. Averages reach further back than as many stacked frames, are less noisy, and cannot drift.
"""

from collections.abc import Sequence

import numpy as np

from entropy_policies.metadata import NEXT_STATE, OBSERVATION, STATE
from entropy_sim.task import Channel, Step, Task, TaskSpec
from entropy_training.graph import Graph
from entropy_training.task_wrapper import TaskWrapper


class History:
    """The averages of one task's observations. The state is those averages, and then a 1 once they have started.

    Args:
        spec: The task's own spec.
        time_constants: Of the averages, in steps. With none, the features are the observation, and there is no state.
    """

    def __init__(self, spec: TaskSpec, time_constants: Sequence[int]) -> None:
        self.spec, self.time_constants, self.size = spec, tuple(time_constants), len(spec.observations)
        self.decays = np.exp(-1 / np.array(time_constants, float)).astype(np.float32).repeat(self.size)

    def wrap(self, task: Task) -> Task:
        """The task with features in place of its observations."""
        return HistoryTask(task, self) if self.time_constants else task

    def features_of(self, observations: np.ndarray) -> np.ndarray:
        """The features of one episode's observations [step, channel]."""
        if not self.time_constants:
            return observations
        from scipy.signal import lfilter  # slow to import, and only imitation needs it

        changes = np.diff(observations, axis=0, prepend=observations[:1])
        differences = (lfilter([decay], [1, -decay], changes, axis=0) for decay in self.decays[:: self.size])
        return np.hstack([observations, *differences])

    def example(self, features: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Features like these, with the policy file's inputs and `next_state` for them. Some begin an episode."""
        observations = features[:, : self.size]
        if not self.time_constants:
            return features, {OBSERVATION: observations}
        repeated, ones = np.tile(observations, len(self.time_constants)), np.ones_like(features[:, :1])
        state = np.hstack([repeated - features[:, self.size :] / self.decays, ones])
        state[::7] = 0
        differences = (repeated - state[:, :-1]) * self.decays * state[:, -1:]
        ports = {OBSERVATION: observations, STATE: state, NEXT_STATE: np.hstack([repeated - differences, ones])}
        return np.hstack([observations, differences]), ports

    def build(self, graph: Graph) -> dict[str, str]:
        """Set `graph.features`, and return the value for `next_state`, if there is a state."""
        if not self.time_constants:
            return {}
        node, width, axis = graph.node, len(self.decays), np.array([1])
        averages, started = (node("Slice", STATE, *np.c_[[*ends]], axis) for ends in ((0, width), (width, width + 1)))
        repeated = node("Concat", *[OBSERVATION] * len(self.time_constants), axis=1)
        differences = node("Mul", node("Mul", node("Sub", repeated, averages), self.decays), started)
        graph.features = node("Concat", OBSERVATION, differences, axis=1)
        return {NEXT_STATE: node("Concat", node("Sub", repeated, differences), node("Max", started, 1.0), axis=1)}


class HistoryTask(TaskWrapper):
    """A task whose observations are the features of a `History`."""

    def __init__(self, task: Task, history: History) -> None:
        super().__init__(task)
        own, lags = task.spec.observations, history.time_constants
        added = (Channel(f"{name} less its average over {lag} steps", unit) for lag in lags for name, unit in own)
        self.spec = task.spec._replace(observations=(*own, *added))
        self.couplings = None if task.couplings is None else np.tile(task.couplings, 1 + len(lags))
        self.restores_by_replay = getattr(task, "restores_by_replay", False)
        # Contiguous [average, copy, channel], on which numpy is several times as fast as on the features' columns.
        self._averages, self._differences = np.zeros((2, len(lags), task.count, len(own)), np.float32)
        self._decays = history.decays[:: len(own), None, None]
        self._parts = np.zeros((task.count, 1 + len(lags), len(own)), np.float32)
        self._features = self._parts.reshape(task.count, -1)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        rows = slice(None) if which is None else np.flatnonzero(which)
        self._averages[:, rows] = self._parts[rows, 0] = self.task.reset(which)[rows]
        self._parts[rows, 1:] = 0
        return self._features

    def step(self, actions: np.ndarray) -> Step:
        step, differences = self.task.step(actions), self._differences
        np.subtract(step.observations, self._averages, out=differences)
        differences *= self._decays
        np.subtract(step.observations, differences, out=self._averages)
        self._parts[:, 0], self._parts[:, 1:] = step.observations, differences.swapaxes(0, 1)
        return Step(self._features, *step[1:])

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.task.snapshot() | {name: values.copy() for name, values in self._arrays().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        arrays = self._arrays()
        self.task.restore({name: values for name, values in snapshot.items() if name not in arrays})
        for name, values in arrays.items():
            values[:] = snapshot[name]

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"history_averages": self._averages, "history_features": self._features}
