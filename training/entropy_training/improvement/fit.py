"""Fitting a robot to a bag: how it was built, when it changed, and in what.

The robot before the onset may differ in everything, under a prior that keeps to the tolerances unless the data insist.
At the onset as few parameters change as the data allow.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.predictor import Predictor
from entropy_training.improvement.robots import NOISE, Robot

_SOFT = 3.0  # sigmas, from which a miss counts in proportion and not by its square
_SIGNIFICANT = 30.0  # the fall in chi-square that a changed parameter must bring
_ROUNDS, _EVALUATIONS, _ONSETS = 6, 25, 40
_SCAN = np.array([0.1, 0.3, 0.6, 0.9])  # shares of the way to each bound


class Fit(NamedTuple):
    """Arrays have a deviation for each parameter."""

    before: np.ndarray
    after: np.ndarray
    onset: int | None  # a row of the evidence
    change: np.ndarray  # what was beyond tolerance from the start, and what changed at the onset
    errors: np.ndarray  # standard errors of `change`, if nothing else changed
    rivals: dict[int, list[int]]  # for a changed parameter, those that could explain the bag in its place
    unseen: list[int]  # parameters that the bag says next to nothing about
    misfit: float  # the root mean square miss from the onset on, in sensor noises, of the part that is missed most
    unchanged_misfit: float  # that of the robot without `change`


def fit_robot(task: str, robot: Robot, evidence: Evidence) -> Fit:
    problem = _Problem(Predictor(task, robot, evidence), robot)
    sound = np.zeros(len(robot.parameters))
    steady, _ = problem.solve(sound, sound, 0, [])
    before, after, onset = problem.scan(steady)
    changed = np.flatnonzero(after - before).tolist()
    for _ in range(_ROUNDS):
        # From the sound robot each time: a build that was bent to fit a wrong guess tends to stay bent.
        before, after = problem.solve(sound, after - before, onset, changed)
        last = onset, changed
        onset = problem.best_onset(before, after, onset)
        changed = problem.choose(before, after, onset)
        if not changed or (onset, changed) == last:
            break
    before, after = problem.solve(before, after, onset, changed) if changed else (steady, steady)
    fit = problem.assess(before, after, onset if changed else None)
    return _with_noise(fit, robot, evidence) if NOISE in robot.parameters else fit


def _with_noise(fit: Fit, robot: Robot, evidence: Evidence) -> Fit:
    """Noise moves no prediction. It is measured, over the last second up to the failure and all after it."""
    index, start = robot.parameters.index(NOISE), max(0, evidence.failure - round(1 / evidence.flight.period_s))
    fit.after[index] = level = NOISE.deviation(float(np.median(evidence.noise[start:])))
    fit.change[index], fit.errors[index] = level * (level > NOISE.tolerance), 0.1
    return fit._replace(unseen=[other for other in fit.unseen if other != index])


def _softened(misses: np.ndarray) -> np.ndarray:
    """Their squares are the soft L1 loss."""
    return misses * np.sqrt(2 / (1 + np.sqrt(1 + (misses / _SOFT) ** 2)))


class _Problem:
    def __init__(self, predictor: Predictor, robot: Robot) -> None:
        self._predictor, self._size = predictor, len(robot.parameters)
        self._tolerances = np.array([one.tolerance for one in robot.parameters])
        self._lowest, self._highest = np.array(
            [(one.deviation(one.lowest), one.deviation(one.highest)) for one in robot.parameters]
        ).T
        self._probes = robot.probe * self._tolerances
        self._cached = lru_cache(maxsize=2)(self._linearised)

    def solve(
        self, before: np.ndarray, after: np.ndarray, onset: int, changed: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        size, free = self._size, np.append(np.arange(self._size), changed).astype(int)

        def unpack(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            later = values[:size].copy()
            later[changed] = values[size:]
            return values[:size], later

        def jacobian(values: np.ndarray) -> np.ndarray:
            _, by_both, by_change = self._linear(*unpack(values), onset)
            columns = np.hstack([by_both, by_change[:, changed]])
            columns[:, changed] -= by_change[:, changed]
            return columns

        solution = least_squares(
            lambda values: self._linear(*unpack(values), onset)[0],
            np.append(before, after[changed]).clip(self._lowest[free], self._highest[free]),
            jacobian,
            (self._lowest[free] - 1e-9, self._highest[free]),
            x_scale=self._tolerances[free],
            ftol=1e-3,
            max_nfev=_EVALUATIONS,
        )
        return unpack(solution.x)

    def scan(self, steady: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """A first guess: the change of one parameter that helps most, over the start of the bag or over its end."""
        steps = np.outer(_SCAN, self._highest - steady), np.outer(_SCAN, self._lowest - steady)
        small = np.outer([-1, 1], self._tolerances)
        tried = steady + (np.vstack([*steps, small])[:, None] * np.eye(self._size)).reshape(-1, self._size)
        tried = np.vstack([steady, tried.clip(self._lowest, self._highest)])
        costs = self._costs(tried, tried, 0)
        gains = np.cumsum(costs[0] - costs, axis=1)
        both = np.stack([gains[:, :-1], gains[:, -1:] - gains[:, :-1]])
        later, best, block = np.unravel_index(both.argmax(), both.shape)
        before, after = (steady, tried[best]) if later else (tried[best], steady)
        return before, after, int(self._predictor.rows[block + 1])

    def best_onset(self, before: np.ndarray, after: np.ndarray, onset: int) -> int:
        rows = self._predictor.rows
        first, last = int(rows[0]), int(rows[-1])
        reach = _ONSETS
        while reach > 1:
            onsets = np.append(onset, np.linspace(first, last, _ONSETS).round().astype(int))
            costs = self._costs(*(np.tile(part, (len(onsets), 1)) for part in (before, after)), onsets)
            onset, reach = int(onsets[costs.sum(axis=1).argmin()]), (last - first) // _ONSETS + 1
            first, last = max(rows[0], onset - reach), min(rows[-1], onset + reach)
        return onset

    def choose(self, before: np.ndarray, after: np.ndarray, onset: int) -> list[int]:
        """Stepwise selection of the changed parameters, on the problem linearised here."""
        residuals, by_both, by_change = self._linear(before, after, onset)
        columns = np.column_stack([by_change, by_change @ (after - before) - residuals])
        columns -= by_both @ np.linalg.lstsq(by_both, columns, rcond=None)[0]  # the build adapts to each choice
        products = columns.T @ columns / self._inflation(residuals)
        information, pull = products[:-1, :-1] + np.diag(self._wide_prior()), products[:-1, -1]

        def changes(chosen: list[int]) -> np.ndarray:
            return np.linalg.solve(information[np.ix_(chosen, chosen)], pull[chosen])

        def merit(chosen: list[int]) -> float:
            if (np.abs(changes(chosen)) < self._tolerances[chosen] / 2).any():
                return -np.inf
            return float(pull[chosen] @ changes(chosen)) - _SIGNIFICANT * len(chosen)

        chosen: list[int] = []
        while True:
            best = max((sorted(set(chosen) ^ {index}) for index in range(self._size)), key=merit)
            if merit(best) <= merit(chosen):
                return chosen
            chosen = best

    def assess(self, before: np.ndarray, after: np.ndarray, onset: int | None) -> Fit:
        size = self._size
        residuals, by_both, by_change = self._linear(before, after, onset or 0)
        columns = np.hstack([by_both, by_change])[:-size] / np.sqrt(self._inflation(residuals))
        information, wide = columns.T @ columns, self._wide_prior()

        def covariance(free: np.ndarray) -> np.ndarray:
            """Of the build and then the change, if only these may leave the tolerances, or change."""
            held = np.append(3 / self._tolerances**2, np.full(size, 1e12))
            return np.linalg.inv(information + np.diag(np.where(free, np.tile(wide, 2), held)))

        doubts = np.sqrt(np.diag(covariance(np.append(np.zeros(size, bool), after != before))))[:size]
        early = np.abs(before) > self._tolerances + 2 * doubts
        change, places = after - before * ~early, np.arange(size) + size * (after != before)
        errors = np.sqrt(np.diag(covariance(np.append(early, after != before))))[places]
        rivals = {}
        for index in np.flatnonzero(change).tolist():
            kind = np.arange(2 * size) // size == places[index] // size
            loose = covariance(kind | np.append(early, after != before))[places[index]]
            if 2 * np.sqrt(loose[places[index]]) > abs(change[index]) / 2:
                moves = np.abs(loose[kind] / loose[places[index]] * change[index]) / self._tolerances
                rivals[index] = [int(other) for other in np.argsort(-moves) if other != index and moves[other] > 1]
        unseen = np.flatnonzero(np.diag(information)[:size] * self._tolerances**2 < 1).tolist()
        misses = self._predictor.misses(
            np.stack([before, before * ~early]), np.stack([after, after - change]), onset or 0
        )
        misfits = np.sqrt(np.square(misses[:, self._predictor.rows >= (onset or 0)]).mean(axis=(1, 3))).max(axis=1)
        return Fit(before, after.copy(), onset, change, errors, rivals, unseen, *misfits.tolist())

    def _wide_prior(self) -> np.ndarray:
        return (4 / (self._highest - self._lowest + 1e-9)) ** 2

    def _costs(self, before: np.ndarray, after: np.ndarray, onsets: np.ndarray | int) -> np.ndarray:
        return np.square(_softened(self._predictor.misses(before, after, onsets))).sum(axis=(2, 3))

    def _inflation(self, residuals: np.ndarray) -> float:
        """How much a chi-square overstates the evidence, where misses are larger than noise, or run on."""
        misses = residuals[: -self._size].reshape(len(self._predictor.rows), -1)
        variance = np.square(misses).mean() + 1e-9
        correlation = np.clip((misses[1:] * misses[:-1]).mean() / variance, 0, 0.8)
        return max(1.0, variance) * (1 + correlation) / (1 - correlation)

    def _linear(self, before: np.ndarray, after: np.ndarray, onset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The misses and then the prior's residuals; their slopes by a parameter throughout, and from the onset on."""
        return self._cached(tuple(before), tuple(after), onset)

    def _linearised(self, before: tuple, after: tuple, onset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        probes, none = np.diag(self._probes), np.zeros((1, self._size))
        befores, afters = before + np.vstack([none, probes, 0 * probes]), after + np.vstack([none, probes, probes])
        misses = _softened(self._predictor.misses(befores, afters, onset)).reshape(len(befores), -1)
        # Student's t with three degrees of freedom, scaled like a uniform draw within the tolerance.
        prior = np.sign(befores) * 2 * np.sqrt(np.log1p((befores / self._tolerances) ** 2))
        rows = np.hstack([misses, prior])
        slopes = (rows[1:] - rows[0]).T / np.tile(self._probes, 2)
        return rows[0], slopes[:, : self._size], slopes[:, self._size :]
