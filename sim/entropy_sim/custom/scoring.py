"""The custom rewards and terminations of a robot task, and the gradient of those rewards."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from entropy_sim.custom.functions import ACTION, PREVIOUS_ACTION, REWARD, TERMINATION, TRUE, Term, find_term
from entropy_sim.custom.observations import CustomBuffer, sources_of
from entropy_sim.kernels import kernel
from entropy_sim.task import Step
from entropy_sim.worlds.truth import MOTION, motion_of

if TYPE_CHECKING:
    from entropy_sim.worlds.task import RobotTask

# A gradient is a central difference over this share of the input's standard deviation, each way. So a reward with a
# threshold or a corner has a gradient near it, which a small step would miss.
_STEP, _LEAST_STEP = 0.05, 1e-6


class CustomScores:
    """Adds the rewards and terminations that a task's config lists and its kernels do not know.

    Attributes:
        config: The task's config, with the fingerprints of these terms.
        values: [robot, column] of the terms' inputs at the last step.
        rewards: Each weighted reward at the last step, [robot].
        calls: Whether `score` calls the terms. If not, it only fills in `values`.
    """

    def __init__(self, task: "RobotTask", buffer: CustomBuffer) -> None:
        self._task, self._buffer, self.calls = task, buffer, True
        self._motion = np.zeros((task.count, MOTION["projected_gravity"].stop))
        self.actions = np.zeros((2, task.count, len(task.spec.actions)))  # this step's, and the last step's
        views, config = self._inputs(), task.spec.config
        sizes = {name: view[0].size for name, view in views.items()}
        self._rewards, self._terminations = (
            [
                (find_term(task.spec.name, kind, name, sizes, built_in, config.functions.get(name)), number)
                for name, number in numbers.items()
                if name not in built_in
            ]
            for kind, numbers, built_in in (
                (REWARD, config.rewards, task.default.rewards),
                (TERMINATION, config.terminations, task.default.terminations),
            )
        )
        for term, threshold in self._terminations:
            if term.is_condition and threshold > 1:
                raise term.error(f"returns booleans, which never reach {threshold:g}; give `true`")
        terms = [term for term, _ in self._rewards + self._terminations]
        self.config = replace(config, functions={**config.functions, **{one.name: one.fingerprint for one in terms}})
        names = dict.fromkeys(name for term in terms for name in term.inputs)
        if PREVIOUS_ACTION in names:
            names[ACTION] = None  # its gradient goes there
        self._places: dict[str, int | slice] = {}
        width = 0
        for name in names:
            self._places[name] = width if sizes[name] == 1 else slice(width, width + sizes[name])
            width += sizes[name]
        self.values = np.zeros((task.count, width))
        self._copies = [(self.values[:, place], views[name]) for name, place in self._places.items()]
        self._needs_motion = any(np.may_share_memory(view, self._motion) for _, view in self._copies)
        self._scales, self._added = np.array(task.cost_scales, float), np.zeros(task.count)
        self.rewards = {term.name: np.zeros(task.count) for term, _ in self._rewards}

    def restart(self, which: np.ndarray) -> None:
        self.actions[:, which] = 0

    def score(self, actions: np.ndarray, step: Step) -> None:
        """After the task has scored a step with these actions, add to its outcome."""
        self.actions[1], self.actions[0] = self.actions[0], actions
        if self._needs_motion:
            motion_of(self._task.world.robots, self._motion)
        for place, view in self._copies:
            place[:] = view
        if not self.calls:
            return
        self._added[:] = 0
        for term, weight in self._rewards:
            self._added += np.multiply(self._finite(term), weight, self.rewards[term.name])
        if not self._task.cost_scales:
            step.rewards[:] += self._task.reward_per_cost * self._added
        elif self._rewards:
            _lower_costs(self._task.weighted_costs(), self._scales, self._added, step.rewards)
        for term, threshold in self._terminations:
            step.terminated[:] |= self._finite(term) >= threshold
            step.truncated[:] &= ~step.terminated

    def gradient(self, values: np.ndarray, begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the weighted rewards over a window of steps, and its gradient by `values`.

        Args:
            values: [step, robot, column].
            begins: [step, robot]: whether it was the first step of an episode.
        """
        rows, indices = values.reshape(-1, values.shape[-1]), np.arange(values.shape[-1])
        total, gradient = np.zeros(len(rows)), np.zeros_like(rows)
        steps = np.maximum(_STEP * rows.std(axis=0), _LEAST_STEP)
        for term, weight in self._rewards:
            total += weight * term(self._arguments(term, rows))
            for column in np.hstack([indices[self._places[name]] for name in term.inputs]):
                middle, ends = rows[:, column].copy(), []
                for step in (steps[column], -steps[column]):
                    rows[:, column] = middle + step
                    ends.append(weight * term(self._arguments(term, rows)))
                rows[:, column] = middle
                with np.errstate(invalid="ignore"):
                    slopes = (ends[0] - ends[1]) / (2 * steps[column])
                gradient[:, column] += np.where(np.isfinite(slopes), slopes, 0)  # a step may leave the term's domain
        gradient = gradient.reshape(values.shape)
        if PREVIOUS_ACTION in self._places:
            previous, action = (np.atleast_1d(indices[self._places[name]]) for name in (PREVIOUS_ACTION, ACTION))
            gradient[:-1, :, action] += gradient[1:, :, previous] * ~begins[1:, :, None]
            gradient[..., previous] = 0
        return total.reshape(begins.shape), gradient

    def _arguments(self, term: Term, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[:, self._places[name]] for name in term.inputs]

    def _finite(self, term: Term) -> np.ndarray:
        values = term(inputs := self._arguments(term, self.values))
        if not np.isfinite(values).all():
            raise term.not_finite(inputs, values)
        return values

    def _inputs(self) -> dict[str, np.ndarray]:
        """A view of each input, which stays up to date."""
        task, robots = self._task, self._task.world.robots
        arrays = self._buffer.arrays(*task.known)
        views = {name: arrays[one.array][:, one.columns] for name, one in sources_of(task.spec).items()}
        views |= {ACTION: self.actions[0], PREVIOUS_ACTION: self.actions[1]}
        fields = {name: robots[name] for name in robots.dtype.names or ()}
        true = {name: field for name, field in fields.items() if field.dtype == float and field.ndim <= 2}
        true |= {"world_velocity": robots["velocity"]} | {name: self._motion[:, part] for name, part in MOTION.items()}
        start = 0
        for name, size, _ in task.costs:
            true[name], start = task.errors[:, start : start + size], start + size
        views |= {TRUE + name: view for name, view in true.items()}
        return {name: view[:, 0] if view.shape[1:] == (1,) else view for name, view in views.items()}


@kernel
def _reward_for(cost: float, scales: np.ndarray) -> float:
    """The sum of 1 / (1 + cost / scale), which goes on as a straight line below a cost of 0."""
    total = 0.0
    for scale in scales:
        total += 1 / (1 + cost / scale) if cost > 0 else 1 - cost / scale
    return total


@kernel
def _lower_costs(costs: np.ndarray, scales: np.ndarray, added: np.ndarray, rewards: np.ndarray) -> None:
    """Make each reward what it would be with `added` taken off its cost. That of a crash stays."""
    for index in range(len(rewards)):
        cost = 0.0
        for term in range(len(costs)):
            cost += costs[term, index]
        if rewards[index] > 0:
            rewards[index] *= _reward_for(cost - added[index], scales) / _reward_for(cost, scales)
