"""The standard errors of a fit, and the parameters that it leaves undetermined."""

from collections.abc import Sequence

import numpy as np

from entropy_training.identification.dataset import Dataset
from entropy_training.identification.least_squares import Candidate, Problem

_CLUSTER = 2.0  # seconds, beyond which errors are taken as independent
_LOOSE, _UNDETERMINED = 3.0, 2.0  # tolerances: a prior, and the standard error under it that says too little
_LARGEST_ERROR = 0.2  # of a factor that counts as determined
_SIGNIFICANT = 3.0  # standard errors


class Uncertainty:
    """Sandwich estimates, from how much short stretches disagree, or whole logs if those disagree more.

    Args:
        problem: Of these logs.
        deviations: Its solution.
        datasets: The logs.
        gauge: A linear map that fixes what is only a convention, such as the mean of the rotors' shares of the thrust.
    """

    def __init__(
        self, problem: Problem, deviations: np.ndarray, datasets: Sequence[Dataset], gauge: np.ndarray
    ) -> None:
        residuals, jacobian, _ = problem.linear(Candidate(deviations, deviations))
        size, rows = problem.size, problem.predictor.rows
        residuals, jacobian = residuals[:-size], jacobian[:-size]
        self._deviations, self._gauge, self._tolerances = deviations, gauge, problem.tolerances
        self._is_factor = np.array([one.is_factor for one in problem.predictor.parameters], bool)
        self._information, self._gradient = jacobian.T @ jacobian, jacobian.T @ residuals
        scores = np.einsum("pbc,bc->bp", jacobian.T.reshape(size, len(rows), -1), residuals.reshape(len(rows), -1))
        logs = np.searchsorted(np.cumsum([len(data.states) for data in datasets]), rows, "right")
        self._scatters = [self._information]
        for clusters in (rows // round(_CLUSTER / datasets[0].robot.period), logs):
            sums = np.add.reduceat(scores, np.unique(clusters, return_index=True)[1])
            sums -= sums.mean(axis=0)
            self._scatters.append(sums.T @ sums * len(sums) / max(len(sums) - 1, 1))

    def errors(self, held: np.ndarray) -> np.ndarray:
        """Standard errors, if the `held` parameters stay as the robot config has them. Theirs is the prior's."""
        return np.where(held, _LOOSE * self._tolerances, self._under(held))

    def vagueness(self, errors: np.ndarray) -> np.ndarray:
        """Standard errors over the largest that count as determined."""
        return np.maximum(errors / (_UNDETERMINED * self._tolerances), self._is_factor * errors / _LARGEST_ERROR)

    def unsupported(self, held: np.ndarray) -> np.ndarray:
        """Add to the `held` parameters, one by one, those that are neither determined nor clearly off nominal."""
        held, sizes = held.copy(), self._gauge @ self._deviations
        # The errors of a factor are relative to its value, which may be far below the nominal one.
        sizes = np.maximum(np.abs(sizes), self._is_factor * np.expm1(-sizes))
        while True:
            errors = self.errors(held)
            weak = ~held & (sizes < _SIGNIFICANT * errors)
            if (vagueness := self.vagueness(errors) * weak).max() <= 1:
                return held
            held[vagueness.argmax()] = True

    def following(self, moves: np.ndarray, held: np.ndarray) -> np.ndarray:
        """How far the other parameters move to make up for these moves of some."""
        precision = np.diag(np.where(held | (moves != 0), 1e12, (_LOOSE * self._tolerances) ** -2.0))
        return -self._gauge @ np.linalg.solve(self._information + precision, self._information @ moves)

    def step(self, held: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step to this problem's own solution, for the parameters that are not held."""
        precision = np.diag(np.where(held, 1e12, self._tolerances**-2.0))
        return -self._gauge @ np.linalg.solve(self._information + precision, self._gradient)

    def _under(self, held: np.ndarray) -> np.ndarray:
        # A parameter that is far from nominal has shown that its tolerance does not hold for this robot.
        prior = np.where(held, self._tolerances, np.hypot(_LOOSE * self._tolerances, self._deviations))
        precision = np.diag(prior**-2.0)
        inverse = self._gauge @ np.linalg.inv(self._information + precision)
        return np.sqrt(np.max([np.diag(inverse @ (one + precision) @ inverse.T) for one in self._scatters], axis=0))
