"""Fitting a robot to a bag: how it was built, when it changed, and in what.

The robot before the onset may differ in everything, under a prior that keeps to the tolerances unless the data insist.
At the onset as few parameters change as the data allow.
"""

from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from entropy_sim.parameters import NOISE
from entropy_training.improvement.evidence import NOISE_SPAN, Evidence, roughness
from entropy_training.improvement.predictor import Predictor
from entropy_training.improvement.problem import Guess, Problem
from entropy_training.improvement.robots import Robot

_ROUNDS = 5
_CLOSE = 1.5  # sensor noises
_NOISE_ROSE = 20.0  # the gain in log likelihood that shows a rise
_GLITCH = 4.0  # times the noise around it, beyond which a rough step is a gap or a knock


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
    if robot.own_fit:
        return resolve_name(robot.own_fit)(robot, evidence)
    problem = Problem(Predictor(task, robot, evidence), robot)
    sound = np.zeros(len(robot.parameters))
    steady = problem.solve(Guess(sound, sound, 0), [])

    def refined(guess: Guess, changed: list[int]) -> Guess:
        # From the sound robot each time: a build that was bent to fit a wrong guess tends to stay bent.
        return problem.best_onset(problem.solve(Guess(sound, guess.after - guess.before, guess.onset), changed))

    def shifted(guess: Guess) -> Guess:
        """The size of a large change can make up for an onset that is a step off, and so hold it there."""
        steps = (-1, 1) if problem.misfit(guess) > _CLOSE else ()
        others = (problem.solve(guess._replace(onset=max(0, guess.onset + step)), guess.changed) for step in steps)
        return min([guess, *others], key=problem.cost)

    # A large change bends the steady robot beyond use, and a small one hides behind the sound robot's misses.
    firsts = [problem.scan(start) for start in (sound, steady.before)]
    guess = min((refined(first, first.changed) for first in firsts), key=problem.cost)
    for _ in range(_ROUNDS):
        if not (changed := problem.choose(guess)):
            break
        last, guess = guess, shifted(refined(guess, changed))
        guess = problem.preferred(guess, last)  # the linearised choice can mislead, above all across contacts
        if (guess.onset, guess.changed) == (last.onset, last.changed):
            break
    steady = min(steady, problem.solve(Guess(guess.after, guess.after, 0), []), key=problem.cost)
    if not problem.is_clearly_better(guess, steady):
        guess = steady
    fit = _assess(problem, guess)
    return _with_noise(fit, robot, evidence) if NOISE in robot.parameters else fit


def _assess(problem: Problem, guess: Guess) -> Fit:
    (before, after, onset), tolerances, information = guess, problem.tolerances, problem.information(guess)
    size, late = len(before), after != before

    def covariance(free: np.ndarray) -> np.ndarray:
        """Of the build and then the change, if only these may leave the tolerances, or change."""
        held = np.append(3 / tolerances**2, np.full(size, 1e12))
        return np.linalg.inv(information + np.diag(np.where(free, np.tile(problem.wide_prior, 2), held)))

    early = np.abs(before) > tolerances + 2 * np.sqrt(np.diag(covariance(np.append(np.zeros(size, bool), late))))[:size]
    change, places, free = after - before * ~early, np.arange(size) + size * late, np.append(early, late)
    rivals = {}
    for index in np.flatnonzero(change).tolist():
        place = places[index]
        alike = np.arange(2 * size) // size == place // size
        loose = covariance(free | alike)[place]
        if 2 * np.sqrt(loose[place]) > abs(change[index]) / 2:
            moves = np.abs(loose[alike] / loose[place] * change[index]) / tolerances  # if this one were sound
            rivals[index] = [int(other) for other in np.argsort(-moves) if other != index and moves[other] > 1]
    errors = np.sqrt(np.diag(covariance(free)))[places]
    unseen = np.flatnonzero(np.diag(information)[:size] * tolerances**2 < 1).tolist()
    misfits = problem.misfit(guess), problem.misfit(Guess(before * ~early, before * ~early, onset))
    return Fit(before, after.copy(), onset if late.any() else None, change, errors, rivals, unseen, *misfits)


def _with_noise(fit: Fit, robot: Robot, evidence: Evidence) -> Fit:
    """Noise moves no prediction. It is measured, from the row on at which its level most likely rose."""
    rough, index = roughness(evidence.states, robot.sigmas[0]), robot.parameters.index(NOISE)
    sums = np.square(np.minimum(rough, _GLITCH * evidence.noise[:, None])).mean(axis=1).cumsum() + 1e-9
    count, fewest = len(sums), round(NOISE_SPAN / evidence.flight.period_s)
    splits = np.arange(1, count - fewest)
    before, after = sums[splits - 1] / splits, (sums[-1] - sums[splits - 1] + 1e-9) / (count - splits)
    gains = count * np.log(sums[-1] / count) - splits * np.log(before) - (count - splits) * np.log(after)
    best = int(np.argmax(gains * (after > before)))
    rose = after[best] > before[best] and gains[best] > _NOISE_ROSE
    variance, rows = (after[best], count - splits[best]) if rose else (sums[-1] / count, count)
    fit.after[index] = level = NOISE.deviation(max(1.0, np.sqrt(variance)))
    # Neighbouring third differences are alike, so three axes are worth about 1.3 independent draws a row.
    fit.change[index], fit.errors[index] = level * (level > NOISE.tolerance), 1 / np.sqrt(2.6 * rows)
    return fit._replace(unseen=[other for other in fit.unseen if other != index])
