"""The robust least-squares problem of system identification, and the steps of the search for a change."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from entropy_training.identification.dataset import Dataset
from entropy_training.identification.predictor import Predictor

_SOFT = 3.0  # sigmas, beyond which a residual's loss is linear
_SIGNIFICANT = 30.0  # the fall in chi-square that a changed parameter must bring
_PROBE = 1e-4  # the step of a finite difference, in tolerances
_EVALUATIONS, _ONSETS = 25, 40
_SCAN = np.array([0.03, 0.1, 0.2, 0.35, 0.6, 0.9])  # shares of the way to each bound


class Candidate(NamedTuple):
    """A robot's deviations before the row `onset` of the dataset, and from it on."""

    before: np.ndarray
    after: np.ndarray
    onset: int

    @property
    def changed(self) -> list[int]:
        return np.flatnonzero(self.after - self.before).tolist()


def _softened(residuals: np.ndarray) -> np.ndarray:
    """Shrink residuals, so that their squares are the soft L1 loss."""
    return residuals * np.sqrt(2 / (1 + np.sqrt(1 + (residuals / _SOFT) ** 2)))


class Problem:
    """The prediction errors on one dataset, with a prior that keeps the robot within its tolerances."""

    def __init__(self, data: Dataset) -> None:
        parameters = data.robot.parameters.identifiable
        self._predictor, self._size = Predictor(data), len(parameters)
        self.tolerances = np.array([one.tolerance for one in parameters])
        self._lowest, self._highest = np.array([tuple(map(one.deviation, one.search)) for one in parameters]).T
        self.wide_prior = (4 / (self._highest - self._lowest)) ** 2  # precisions that span the bounds
        self._probes = _PROBE * self.tolerances
        self._cached = lru_cache(maxsize=4)(self._linearised)

    def solve(self, start: Candidate, changed: list[int]) -> Candidate:
        """Fit every parameter before the onset, and the `changed` ones after it."""
        size, free = self._size, np.append(np.arange(self._size), changed).astype(int)

        def unpack(values: np.ndarray) -> Candidate:
            after = values[:size].copy()
            after[changed] = values[size:]
            return Candidate(values[:size], after, start.onset)

        def jacobian(values: np.ndarray) -> np.ndarray:
            _, by_both, by_change = self._linear(unpack(values))
            columns = np.hstack([by_both, by_change[:, changed]])
            columns[:, changed] -= by_change[:, changed]
            return columns

        solution = least_squares(
            lambda values: self._linear(unpack(values))[0],
            np.append(start.before, start.after[changed]).clip(self._lowest[free], self._highest[free]),
            jacobian,
            (self._lowest[free] - 1e-9, self._highest[free]),
            x_scale=self.tolerances[free],
            ftol=1e-3,
            max_nfev=_EVALUATIONS,
        )
        return unpack(solution.x)

    def scan(self, start: np.ndarray) -> Candidate:
        """Find the change of one parameter that helps most, over the beginning of the bag or over its end."""
        steps = np.vstack([np.outer(_SCAN, bound - start) for bound in (self._lowest, self._highest)])
        tried = np.vstack([start, start + (steps[:, None] * np.eye(self._size)).reshape(-1, self._size)])
        costs = self._costs(tried, tried, 0)
        gains = np.cumsum(costs[0] - costs, axis=1)
        both = np.stack([gains[:, :-1], gains[:, -1:] - gains[:, :-1]])
        later, best, block = np.unravel_index(both.argmax(), both.shape)
        before, after = (start, tried[best]) if later else (tried[best], start)
        return self.best_onset(Candidate(before, after, int(self._predictor.rows[block + 1])))

    def best_onset(self, fit: Candidate) -> Candidate:
        """Find the onset to the step. On an agile robot, one wrong step shows far above the noise."""
        first, last = self._predictor.rows[[0, -1]]
        reach = 3 * (last - first) // _ONSETS + 1  # around that step the cost is rugged, so the coarse best may be off

        def best_of(onsets: np.ndarray) -> int:
            before, after = (np.tile(part, (len(onsets), 1)) for part in (fit.before, fit.after))
            return int(onsets[self._costs(before, after, onsets).sum(axis=1).argmin()])

        coarse = best_of(np.append(fit.onset, np.linspace(first, last, _ONSETS).astype(int)))
        return fit._replace(onset=best_of(np.arange(coarse - reach, coarse + reach + 1).clip(first, last)))

    def choose(self, fit: Candidate) -> list[int]:
        """Select the changed parameters stepwise, on the problem linearised here."""
        residuals, by_both, by_change = self._linear(fit)
        columns = np.column_stack([by_change, by_change @ (fit.after - fit.before) - residuals])
        columns -= by_both @ np.linalg.lstsq(by_both, columns, rcond=None)[0]  # the other unknowns adapt to each choice
        products = columns.T @ columns / self._inflation(fit)
        information, pull = products[:-1, :-1] + np.diag(self.wide_prior), products[:-1, -1]

        def merit(chosen: list[int]) -> float:
            changes = np.linalg.solve(information[np.ix_(chosen, chosen)], pull[chosen])
            worthwhile = self._matters(changes, chosen)
            return float(pull[chosen] @ changes) - _SIGNIFICANT * len(chosen) if worthwhile else -np.inf

        chosen: list[int] = []
        while True:
            best = max((sorted(set(chosen) ^ {index}) for index in range(self._size)), key=merit)
            if merit(best) <= merit(chosen):
                return chosen
            chosen = best

    def cost(self, fit: Candidate) -> float:
        return float(np.square(self._linear(fit)[0]).sum())

    def preferred(self, *candidates: Candidate) -> Candidate:
        """Choose the lowest cost, with a penalty for each changed parameter."""
        price = _SIGNIFICANT * min(map(self._inflation, candidates))
        return min(candidates, key=lambda fit: self.cost(fit) + price * len(fit.changed))

    def is_clearly_better(self, fit: Candidate, steady: Candidate) -> bool:
        matters = self._matters((fit.after - fit.before)[fit.changed], fit.changed)
        return matters and self.cost(steady) - self.cost(fit) > _SIGNIFICANT * self._inflation(fit)

    def information(self, fit: Candidate) -> np.ndarray:
        """The Fisher information of the data alone, on the parameters and then on their change."""
        columns = np.hstack(self._linear(fit)[1:])[: -self._size]
        return columns.T @ columns / self._inflation(fit)

    def misfit(self, fit: Candidate) -> float:
        """The RMS residual from the onset on, in sigmas, of the part of the state that fits worst."""
        residuals = self._predictor.residuals(fit.before[None], fit.after[None], fit.onset)[0]
        return float(np.sqrt(np.square(residuals[self._predictor.rows >= fit.onset]).mean(axis=(0, 2))).max())

    def _matters(self, changes: np.ndarray, changed: list[int]) -> bool:
        return bool((np.abs(changes) >= self.tolerances[changed] / 2).all())

    def _costs(self, before: np.ndarray, after: np.ndarray, onsets: np.ndarray | int) -> np.ndarray:
        """The loss as [candidate, block]."""
        return np.square(_softened(self._predictor.residuals(before, after, onsets))).sum(axis=(2, 3))

    def _inflation(self, fit: Candidate) -> float:
        """How much a chi-square overstates the evidence, where residuals exceed the noise or are correlated."""
        residuals = self._linear(fit)[0][: -self._size].reshape(len(self._predictor.rows), -1)
        variance = np.square(residuals).mean() + 1e-9
        correlation = np.clip((residuals[1:] * residuals[:-1]).mean() / variance, 0, 0.8)
        return max(1.0, variance) * (1 + correlation) / (1 - correlation)

    def _linear(self, fit: Candidate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The residuals of data and prior, and their Jacobians for a change throughout and from the onset on."""
        return self._cached(tuple(fit.before), tuple(fit.after), fit.onset)

    def _linearised(self, before: tuple, after: tuple, onset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probes, none = np.diag(self._probes), np.zeros((1, self._size))
        befores, afters = before + np.vstack([none, probes, 0 * probes]), after + np.vstack([none, probes, probes])
        residuals = _softened(self._predictor.residuals(befores, afters, onset)).reshape(len(befores), -1)
        # Student's t with three degrees of freedom, scaled like a uniform draw within the tolerance.
        prior = np.sign(befores) * 2 * np.sqrt(np.log1p((befores / self.tolerances) ** 2))
        rows = np.hstack([residuals, prior])
        jacobian = (rows[1:] - rows[0]).T / np.tile(self._probes, 2)
        return rows[0], jacobian[:, : self._size], jacobian[:, self._size :]
