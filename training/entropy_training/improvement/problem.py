"""The least-squares problem behind a fit, and the steps of the search through it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from entropy_training.improvement.predictor import Predictor
from entropy_training.improvement.robots import Robot

_SOFT = 3.0  # sigmas, from which a miss counts in proportion and not by its square
_SIGNIFICANT = 30.0  # the fall in chi-square that a changed parameter must bring
_PROBE = 1e-4  # the step of a finite difference, in tolerances
_EVALUATIONS, _ONSETS = 25, 40
_SCAN = np.array([0.03, 0.1, 0.2, 0.35, 0.6, 0.9])  # shares of the way to each bound


class Guess(NamedTuple):
    """A robot's deviations before a row of the evidence, and from it on."""

    before: np.ndarray
    after: np.ndarray
    onset: int

    @property
    def changed(self) -> list[int]:
        return np.flatnonzero(self.after - self.before).tolist()


def _softened(misses: np.ndarray) -> np.ndarray:
    """Their squares are the soft L1 loss."""
    return misses * np.sqrt(2 / (1 + np.sqrt(1 + (misses / _SOFT) ** 2)))


class Problem:
    def __init__(self, predictor: Predictor, robot: Robot) -> None:
        self._predictor, self._size = predictor, len(robot.parameters)
        self.tolerances = np.array([one.tolerance for one in robot.parameters])
        bounds = [tuple(map(one.deviation, one.search)) for one in robot.parameters]
        self._lowest, self._highest = np.array(bounds).T
        self.wide_prior = (4 / (self._highest - self._lowest)) ** 2  # precisions that span the bounds
        self._probes = _PROBE * self.tolerances
        self._cached = lru_cache(maxsize=4)(self._linearised)

    def solve(self, start: Guess, changed: list[int]) -> Guess:
        """The unknowns are the build, and the later values of the changed parameters."""
        size, free = self._size, np.append(np.arange(self._size), changed).astype(int)

        def unpack(values: np.ndarray) -> Guess:
            after = values[:size].copy()
            after[changed] = values[size:]
            return Guess(values[:size], after, start.onset)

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

    def scan(self, start: np.ndarray) -> Guess:
        """The change of one parameter that helps most, over the beginning of the bag or over its end."""
        steps = np.vstack([np.outer(_SCAN, bound - start) for bound in (self._lowest, self._highest)])
        tried = np.vstack([start, start + (steps[:, None] * np.eye(self._size)).reshape(-1, self._size)])
        costs = self._costs(tried, tried, 0)
        gains = np.cumsum(costs[0] - costs, axis=1)
        both = np.stack([gains[:, :-1], gains[:, -1:] - gains[:, :-1]])
        later, best, block = np.unravel_index(both.argmax(), both.shape)
        before, after = (start, tried[best]) if later else (tried[best], start)
        return self.best_onset(Guess(before, after, int(self._predictor.rows[block + 1])))

    def best_onset(self, guess: Guess) -> Guess:
        """To the very step: a quadrotor shows a single wrong command many times above its noise."""
        first, last = self._predictor.rows[[0, -1]]
        reach = 3 * (last - first) // _ONSETS + 1  # around that step the cost is rugged, so the coarse best may be off

        def best_of(onsets: np.ndarray) -> int:
            before, after = (np.tile(part, (len(onsets), 1)) for part in (guess.before, guess.after))
            return int(onsets[self._costs(before, after, onsets).sum(axis=1).argmin()])

        coarse = best_of(np.append(guess.onset, np.linspace(first, last, _ONSETS).astype(int)))
        return guess._replace(onset=best_of(np.arange(coarse - reach, coarse + reach + 1).clip(first, last)))

    def choose(self, guess: Guess) -> list[int]:
        """Stepwise selection of the changed parameters, on the problem linearised here."""
        residuals, by_both, by_change = self._linear(guess)
        columns = np.column_stack([by_change, by_change @ (guess.after - guess.before) - residuals])
        columns -= by_both @ np.linalg.lstsq(by_both, columns, rcond=None)[0]  # the build adapts to each choice
        products = columns.T @ columns / self._inflation(guess)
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

    def cost(self, guess: Guess) -> float:
        return float(np.square(self._linear(guess)[0]).sum())

    def preferred(self, *guesses: Guess) -> Guess:
        """Each changed parameter must pay for itself."""
        price = _SIGNIFICANT * min(map(self._inflation, guesses))
        return min(guesses, key=lambda guess: self.cost(guess) + price * len(guess.changed))

    def is_clearly_better(self, guess: Guess, steady: Guess) -> bool:
        matters = self._matters((guess.after - guess.before)[guess.changed], guess.changed)
        return matters and self.cost(steady) - self.cost(guess) > _SIGNIFICANT * self._inflation(guess)

    def information(self, guess: Guess) -> np.ndarray:
        """The data's own, on the build and then on the change."""
        columns = np.hstack(self._linear(guess)[1:])[: -self._size]
        return columns.T @ columns / self._inflation(guess)

    def misfit(self, guess: Guess) -> float:
        misses = self._predictor.misses(guess.before[None], guess.after[None], guess.onset)[0]
        return float(np.sqrt(np.square(misses[self._predictor.rows >= guess.onset]).mean(axis=(0, 2))).max())

    def _matters(self, changes: np.ndarray, changed: list[int]) -> bool:
        return bool((np.abs(changes) >= self.tolerances[changed] / 2).all())

    def _costs(self, before: np.ndarray, after: np.ndarray, onsets: np.ndarray | int) -> np.ndarray:
        """[candidate, block]"""
        return np.square(_softened(self._predictor.misses(before, after, onsets))).sum(axis=(2, 3))

    def _inflation(self, guess: Guess) -> float:
        """How much a chi-square overstates the evidence, where misses are larger than noise, or run on."""
        misses = self._linear(guess)[0][: -self._size].reshape(len(self._predictor.rows), -1)
        variance = np.square(misses).mean() + 1e-9
        correlation = np.clip((misses[1:] * misses[:-1]).mean() / variance, 0, 0.8)
        return max(1.0, variance) * (1 + correlation) / (1 - correlation)

    def _linear(self, guess: Guess) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The misses and then the prior's residuals; their slopes by a parameter throughout, and from the onset on."""
        return self._cached(tuple(guess.before), tuple(guess.after), guess.onset)

    def _linearised(self, before: tuple, after: tuple, onset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probes, none = np.diag(self._probes), np.zeros((1, self._size))
        befores, afters = before + np.vstack([none, probes, 0 * probes]), after + np.vstack([none, probes, probes])
        misses = _softened(self._predictor.misses(befores, afters, onset)).reshape(len(befores), -1)
        # Student's t with three degrees of freedom, scaled like a uniform draw within the tolerance.
        prior = np.sign(befores) * 2 * np.sqrt(np.log1p((befores / self.tolerances) ** 2))
        rows = np.hstack([misses, prior])
        slopes = (rows[1:] - rows[0]).T / np.tile(self._probes, 2)
        return rows[0], slopes[:, : self._size], slopes[:, self._size :]
