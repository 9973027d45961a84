"""System identification from a bag: the robot's physical parameters, which of them changed, and when.

The robot before the onset may differ in everything, under a prior that keeps to the tolerances unless the data insist.
At the onset as few parameters change as the data allow. They may change back, and again.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from entropy_sim.parameters import NOISE
from entropy_training.identification.dataset import Dataset, centred, origins_of
from entropy_training.identification.disturbances import Disturbances, measure_disturbances, noise_level
from entropy_training.identification.least_squares import Candidate
from entropy_training.identification.noise_model import NoiseModel
from entropy_training.identification.predictor import Predictor, predictor_of
from entropy_training.identification.search import Search

POOR_FIT = 2.0  # sigmas, beyond which a fit does not explain its bag
_ROUNDS = 5
_CLOSE = 1.5  # sigmas, within which a fit needs no finer onset


class Estimate(NamedTuple):
    """The result of system identification. Arrays have a deviation for each identifiable parameter."""

    before: np.ndarray
    after: np.ndarray
    onset: int | None  # a row of the dataset
    change: np.ndarray  # what was beyond tolerance from the start, and what changed at the onset
    errors: np.ndarray  # standard errors of `change`, if nothing else changed
    confounded: dict[int, list[int]]  # for a changed parameter, those that could explain the bag in its place
    unseen: list[int]  # parameters that the bag says next to nothing about
    misfit: float  # the RMS residual while changed, in sigmas, of the part of the state that fits worst
    unchanged_misfit: float  # that of the robot without `change`
    switches: tuple[int, ...] = ()  # the rows after the onset at which the change ends, comes back, and so on
    disturbances: Mapping[str, float] = {}  # the RMS size of each random one that shows, such as `gust` and `drift`


def identify(data: Dataset) -> Estimate:
    """Estimate a robot's parameters and their change, by least squares or by the robot's own method."""
    if own := data.robot.repair.identify:
        return resolve_name(own)(data)
    parameters = data.robot.parameters.identifiable
    nominal = np.zeros(len(parameters))
    if len(origins := origins_of([data])) > 1:
        data = min((centred([data], origin)[0] for origin in origins), key=_steady_cost)
    search = Search(predictor_of([data], parameters))
    steady = search.solve(Candidate(nominal, nominal), evaluations=8)
    fit = _find_change(search, steady)
    estimate = _assess(search, fit, measure_disturbances(data, search, fit))
    # Gusts and drift last, so white noise takes them for one change after another.
    if estimate.disturbances or (estimate.misfit > _CLOSE and data.robot.identification.fluctuations):
        search.weigh(NoiseModel.of(search.errors(steady), floor=0.5))
        fit = _find_change(search, search.solve(Candidate(nominal, nominal), evaluations=8))
        other = _assess(search, fit, measure_disturbances(data, search, fit))
        estimate = other if other.disturbances and other.misfit < max(estimate.misfit, _CLOSE) else estimate
    if NOISE not in parameters:
        return estimate
    # The level of noise moves no prediction, so it is measured apart.
    index, (factor, error) = parameters.index(NOISE), noise_level(data, estimate.disturbances)
    estimate.after[index] = level = NOISE.deviation(factor)
    estimate.change[index], estimate.errors[index] = level * (level > NOISE.tolerance), error
    return estimate._replace(unseen=[other for other in estimate.unseen if other != index])


def _steady_cost(data: Dataset) -> float:
    search = Search(Predictor([data], data.robot.parameters.identifiable))
    nominal = np.zeros(search.size)
    return search.cost(search.solve(Candidate(nominal, nominal), evaluations=8))


def _find_change(search: Search, steady: Candidate) -> Candidate:
    """Return the best robot that changes, or if none is clearly better, the best that does not."""
    nominal = np.zeros(search.size)

    def refined(fit: Candidate, changed: list[int]) -> Candidate:
        # From the nominal robot each time: parameters that were fitted to a wrong change tend to stay wrong.
        solved = search.solve(Candidate(nominal, fit.after - fit.before, fit.switches), changed)
        return search.best_switches(search.healthier_first(solved))

    def shifted(fit: Candidate) -> Candidate:
        """Try the onsets on either side, since a large change can compensate for one that is a step off."""
        steps = (-1, 1) if len(fit.switches) == 1 and np.sqrt(search.inflation(fit)) > _CLOSE else ()
        others = (search.solve(fit._replace(switches=(max(0, fit.switches[0] + step),)), fit.changed) for step in steps)
        return min([fit, *others], key=search.cost)

    # Two starts: a large change distorts the steady fit, and a small one hides in the nominal robot's residuals.
    firsts = [search.scan(start) for start in (nominal, steady.before)]
    fit = search.preferred(*(refined(first, first.changed) for first in firsts))
    if np.sqrt(search.inflation(fit)) > POOR_FIT:
        flickering = search.by_transients(fit.after - fit.before)
        fit = search.preferred(fit, refined(flickering, flickering.changed))
    for _ in range(_ROUNDS):
        last, fit = fit, search.rescheduled(fit)
        if not (changed := search.choose(fit)):
            break
        fit = search.preferred(shifted(refined(fit, changed)), fit)  # the linearised choice can mislead
        if (fit.switches, fit.changed) == (last.switches, last.changed):
            break
    steady = min(steady, search.solve(Candidate(fit.after, fit.after), evaluations=8), key=search.cost)
    return fit if search.is_clearly_better(fit, steady) else steady


def _assess(search: Search, fit: Candidate, disturbances: Disturbances) -> Estimate:
    (before, after, switches), tolerances, information = fit, search.tolerances, search.information(fit)
    size, late = len(before), after != before

    def covariance(free: np.ndarray) -> np.ndarray:
        """The covariance of the parameters and then their change, if only the `free` ones are unconstrained."""
        held = np.append(3 / tolerances**2, np.full(size, 1e12))
        return np.linalg.inv(information + np.diag(np.where(free, np.tile(search.wide_prior, 2), held)))

    def misfit(robot: Candidate) -> float:
        squares = np.square(search.errors(robot)[search.is_changed(fit)]).mean(axis=(0, 2))
        return float(np.sqrt(squares / (1 + disturbances.variances)).max())

    changeable = np.isin(np.arange(size), search.changeable)
    healthy = (1 + search.predictor.bias) * tolerances
    early = np.abs(before) > healthy + 2 * np.sqrt(np.diag(covariance(np.append(np.zeros(size, bool), late))))[:size]
    early &= changeable
    # Where a fault replaces a value in which healthy robots differ, its size is that value, and not a ratio to it.
    replaces = np.array([one.fault_sets and bool(one.randomization) for one in search.predictor.parameters])
    change = (after - before * ~(early | (late & replaces))).clip(search.lowest, search.highest)
    places, free = np.arange(size) + size * late, np.append(early, late)
    confounded = {}
    rivals = changeable & [one.name not in search.predictor.redundant for one in search.predictor.parameters]
    for index in np.flatnonzero(change).tolist():
        place = places[index]
        alike = np.arange(2 * size) // size == place // size
        loose = covariance(free | (alike & np.tile(rivals, 2)))[place]
        if 2 * np.sqrt(loose[place]) > abs(change[index]) / 2:
            moves = np.abs(loose[alike] / loose[place] * change[index]) / tolerances  # if this one had not changed
            moves *= changeable
            confounded[index] = [int(other) for other in np.argsort(-moves) if other != index and moves[other] > 1]
    errors = np.sqrt(np.diag(covariance(free)))[places]
    unseen = np.flatnonzero((np.diag(information)[:size] * tolerances**2 < 1) & changeable).tolist()
    misfits = misfit(fit), misfit(Candidate(before * ~early, before * ~early))
    onset = switches[0] if switches else None
    return Estimate(
        before, after.copy(), onset, change, errors, confounded, unseen, *misfits, switches[1:], disturbances.sizes
    )
