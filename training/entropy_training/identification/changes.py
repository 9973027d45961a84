"""System identification from a bag: the robot's physical parameters, which of them changed, and when.

The robot before the onset may differ in everything, under a prior that keeps to the tolerances unless the data insist.
At the onset as few parameters change as the data allow.
"""

from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from entropy_sim.parameters import NOISE
from entropy_training.identification.dataset import NOISE_WINDOW, Dataset, roughness
from entropy_training.identification.least_squares import Candidate, Problem

_ROUNDS = 5
_CLOSE = 1.5  # sigmas, within which a fit needs no finer onset
_NOISE_ROSE = 20.0  # the gain in log likelihood that shows a rise
_GLITCH = 4.0  # times the noise around it, beyond which a rough step is a gap or an impact


class Estimate(NamedTuple):
    """The result of system identification. Arrays have a deviation for each identifiable parameter."""

    before: np.ndarray
    after: np.ndarray
    onset: int | None  # a row of the dataset
    change: np.ndarray  # what was beyond tolerance from the start, and what changed at the onset
    errors: np.ndarray  # standard errors of `change`, if nothing else changed
    confounded: dict[int, list[int]]  # for a changed parameter, those that could explain the bag in its place
    unseen: list[int]  # parameters that the bag says next to nothing about
    misfit: float  # the RMS residual from the onset on, in sigmas, of the part of the state that fits worst
    unchanged_misfit: float  # that of the robot without `change`


def identify(data: Dataset) -> Estimate:
    """Estimate a robot's parameters and their change, by least squares or by the robot's own method."""
    if own := data.robot.repair.identify:
        return resolve_name(own)(data)
    problem, parameters = Problem(data), data.robot.parameters.identifiable
    nominal = np.zeros(len(parameters))
    steady = problem.solve(Candidate(nominal, nominal, 0), [])

    def refined(fit: Candidate, changed: list[int]) -> Candidate:
        # From the nominal robot each time: parameters that were fitted to a wrong change tend to stay wrong.
        return problem.best_onset(problem.solve(Candidate(nominal, fit.after - fit.before, fit.onset), changed))

    def shifted(fit: Candidate) -> Candidate:
        """Try the onsets on either side, since a large change can compensate for one that is a step off."""
        steps = (-1, 1) if problem.misfit(fit) > _CLOSE else ()
        others = (problem.solve(fit._replace(onset=max(0, fit.onset + step)), fit.changed) for step in steps)
        return min([fit, *others], key=problem.cost)

    # Two starts: a large change distorts the steady fit, and a small one hides in the nominal robot's residuals.
    firsts = [problem.scan(start) for start in (nominal, steady.before)]
    fit = min((refined(first, first.changed) for first in firsts), key=problem.cost)
    for _ in range(_ROUNDS):
        if not (changed := problem.choose(fit)):
            break
        last, fit = fit, shifted(refined(fit, changed))
        fit = problem.preferred(fit, last)  # the linearised choice can mislead, above all across contacts
        if (fit.onset, fit.changed) == (last.onset, last.changed):
            break
    steady = min(steady, problem.solve(Candidate(fit.after, fit.after, 0), []), key=problem.cost)
    if not problem.is_clearly_better(fit, steady):
        fit = steady
    estimate = _assess(problem, fit)
    return _with_noise(estimate, data, parameters.index(NOISE)) if NOISE in parameters else estimate


def _assess(problem: Problem, fit: Candidate) -> Estimate:
    (before, after, onset), tolerances, information = fit, problem.tolerances, problem.information(fit)
    size, late = len(before), after != before

    def covariance(free: np.ndarray) -> np.ndarray:
        """The covariance of the parameters and then their change, if only the `free` ones are unconstrained."""
        held = np.append(3 / tolerances**2, np.full(size, 1e12))
        return np.linalg.inv(information + np.diag(np.where(free, np.tile(problem.wide_prior, 2), held)))

    early = np.abs(before) > tolerances + 2 * np.sqrt(np.diag(covariance(np.append(np.zeros(size, bool), late))))[:size]
    change, places, free = after - before * ~early, np.arange(size) + size * late, np.append(early, late)
    confounded = {}
    for index in np.flatnonzero(change).tolist():
        place = places[index]
        alike = np.arange(2 * size) // size == place // size
        loose = covariance(free | alike)[place]
        if 2 * np.sqrt(loose[place]) > abs(change[index]) / 2:
            moves = np.abs(loose[alike] / loose[place] * change[index]) / tolerances  # if this one had not changed
            confounded[index] = [int(other) for other in np.argsort(-moves) if other != index and moves[other] > 1]
    errors = np.sqrt(np.diag(covariance(free)))[places]
    unseen = np.flatnonzero(np.diag(information)[:size] * tolerances**2 < 1).tolist()
    misfits = problem.misfit(fit), problem.misfit(Candidate(before * ~early, before * ~early, onset))
    return Estimate(before, after.copy(), onset if late.any() else None, change, errors, confounded, unseen, *misfits)


def _with_noise(estimate: Estimate, data: Dataset, index: int) -> Estimate:
    """Add the level of noise, which moves no prediction. It is measured from the row at which it most likely rose."""
    rough = roughness(data.states, data.sigmas[0])
    sums = np.square(np.minimum(rough, _GLITCH * data.noise[:, None])).mean(axis=1).cumsum() + 1e-9
    count, fewest = len(sums), round(NOISE_WINDOW / data.recording.period_s)
    splits = np.arange(1, count - fewest)
    before, after = sums[splits - 1] / splits, (sums[-1] - sums[splits - 1] + 1e-9) / (count - splits)
    gains = count * np.log(sums[-1] / count) - splits * np.log(before) - (count - splits) * np.log(after)
    best = int(np.argmax(gains * (after > before)))
    rose = after[best] > before[best] and gains[best] > _NOISE_ROSE
    variance, rows = (after[best], count - splits[best]) if rose else (sums[-1] / count, count)
    estimate.after[index] = level = NOISE.deviation(max(1.0, np.sqrt(variance)))
    # Neighbouring third differences are alike, so three axes are worth about 1.3 independent draws a row.
    estimate.change[index], estimate.errors[index] = level * (level > NOISE.tolerance), 1 / np.sqrt(2.6 * rows)
    return estimate._replace(unseen=[other for other in estimate.unseen if other != index])
