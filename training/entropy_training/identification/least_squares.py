"""The robust least-squares problem of system identification."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from entropy_training.identification.predictor import Predictor

_SOFT = 3.0  # sigmas, beyond which a residual's loss is linear
_PROBE = 1e-4  # the step of a finite difference, in tolerances

Weighting = Callable[[np.ndarray], np.ndarray]  # a linear map of residuals [candidate, block, part, axis]


class Candidate(NamedTuple):
    """A robot's deviations at first, and while it is changed. It changes and changes back at the rows `switches`."""

    before: np.ndarray
    after: np.ndarray
    switches: tuple[int, ...] = ()

    @property
    def changed(self) -> list[int]:
        return np.flatnonzero(self.after - self.before).tolist()


class Linearised(NamedTuple):
    """The residuals of the data and then of the prior, and their Jacobians."""

    residuals: np.ndarray
    by_both: np.ndarray  # for a deviation throughout
    by_change: np.ndarray  # for one while the robot is changed


def softened(residuals: np.ndarray) -> np.ndarray:
    """Shrink residuals in place, so that their squares are the soft L1 loss."""
    for part in residuals:
        part *= np.sqrt(2 / (1 + np.sqrt(1 + np.square(part / _SOFT))))
    return residuals


class Problem:
    """A predictor's errors, with a prior that keeps the robot within its tolerances unless the data insist.

    Args:
        predictor: Gives the errors.
        limits: The lowest and the highest deviation, as [parameter, 2]. By default, each parameter's range of search.
    """

    def __init__(self, predictor: Predictor, limits: np.ndarray | None = None) -> None:
        self.predictor, parameters = predictor, predictor.parameters
        self.size, self.tolerances = len(parameters), np.array([one.tolerance for one in parameters])
        searched = [tuple(map(one.deviation, one.search)) for one in parameters]
        self.lowest, self.highest = np.transpose(searched if limits is None else limits)
        self.weigh(lambda residuals: residuals)

    def weigh(self, weighting: Weighting) -> None:
        """Weight the residuals so from now on. Call it too when the predictor has changed."""
        self._weighting, self._latest = weighting, dict[tuple, Linearised]()

    def residuals(self, before: np.ndarray, after: np.ndarray | None = None, switches: object = ()) -> np.ndarray:
        """As the predictor's, but weighted."""
        return self._weighting(self.predictor.residuals(before, after, switches))

    def solve(self, start: Candidate, changed: Sequence[int] = (), evaluations: int = 25) -> Candidate:
        """Fit every parameter, and also the change in the `changed` ones."""
        size, changed = self.size, list(changed)
        free = np.append(np.arange(size), changed).astype(int)

        def unpack(values: np.ndarray) -> Candidate:
            after = values[:size].copy()
            after[changed] = values[size:]
            return Candidate(values[:size], after, start.switches)

        @lru_cache(maxsize=1)
        def reduced(values: tuple[float, ...]) -> np.ndarray:
            """A square system with the same normal equations, so that the solver's time does not grow with the logs."""
            residuals, by_both, by_change = self.linear(unpack(np.array(values)), changed)
            columns = np.column_stack([by_both, by_change, residuals])
            columns[:, changed] -= by_change
            scales = np.append(self.tolerances[free], 1)
            squares, vectors = np.linalg.eigh(columns.T @ columns * np.outer(scales, scales))
            return np.sqrt(squares.clip(min=0))[:, None] * vectors.T / scales

        solution = least_squares(
            lambda values: reduced(tuple(values))[:, -1],
            np.append(start.before, start.after[changed]).clip(self.lowest[free], self.highest[free]),
            lambda values: reduced(tuple(values))[:, :-1],
            (self.lowest[free] - 1e-9, self.highest[free]),
            x_scale=self.tolerances[free],
            ftol=1e-3,
            max_nfev=evaluations,
        )
        return unpack(solution.x)

    def linear(self, fit: Candidate, changing: Sequence[int] = ()) -> Linearised:
        """Linearise about a candidate. `by_change` has a column for each of the `changing` parameters."""
        # Not `lru_cache`, whose cycle of references would keep a finished problem's Jacobians in memory.
        if (key := (tuple(fit.before), tuple(fit.after), fit.switches, tuple(changing))) not in self._latest:
            self._latest = dict(list(self._latest.items())[-1:])
            self._latest[key] = self._linearised(*key)
        return self._latest[key]

    def _linearised(self, before: tuple, after: tuple, switches: tuple[int, ...], changing: tuple) -> Linearised:
        steps = _PROBE * self.tolerances
        both, late = np.vstack([0 * steps, np.diag(steps)]), np.diag(steps)[list(changing)]
        befores, afters = before + np.vstack([both, 0 * late]), after + np.vstack([both, late])
        residuals = softened(self.residuals(befores, afters if switches else None, switches))
        # Student's t with three degrees of freedom, scaled like a uniform draw within the tolerance.
        prior = np.sign(befores) * 2 * np.sqrt(np.log1p((befores / self.tolerances) ** 2))
        rows = np.hstack([residuals.reshape(len(befores), -1), prior])
        rows[1:] -= rows[0]
        rows[1:] /= np.append(steps, steps[list(changing)])[:, None]
        return Linearised(rows[0], rows[1 : 1 + self.size].T, rows[1 + self.size :].T)
