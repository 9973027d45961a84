"""Fitting an OpenCat to a bag: its build, then every single change, then the likeliest again, and in pairs."""

import numpy as np

from entropy_sim.opencat.body import JOINT_COUNT
from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.fit import Fit
from entropy_training.improvement.opencat.builds import fit_builds
from entropy_training.improvement.opencat.robot import PARAMETERS
from entropy_training.improvement.opencat.suspects import KNOCK, Suspect, Verdict, weigh
from entropy_training.improvement.robots import Robot

_FEW, _MANY = 48, 192  # particles for each suspect
_SHORTLIST = 3
_SUDDEN = 60  # rows from the onset to the end, within which a few particles may all miss the right suspect
_SHORTEST = 100  # rows that a build is fitted to
_UNNOTICED = 50  # rows before the failure, in which the change may already have shown
# In the logarithm of the evidence: what a first change must gain, what a second must, and what still counts as a tie.
_FIRST, _SECOND, _TIE = 5.0, 2.0, 4.0
_UNSEEN = 0.75  # of a parameter's spread among sound robots, if the bag leaves as much
# A filter can narrow to a few particles, and a change is measured against a build that is itself uncertain.
_LEAST_ERRORS = np.array([one.tolerance / 2 for one in PARAMETERS])
_NAMES = [one.name for one in PARAMETERS]


def fit_opencat(robot: Robot, evidence: Evidence) -> Fit:
    """A knock is noted in `evidence.knocks`, since without a sensed velocity only the fit can find one."""
    random, none = np.random.default_rng(0), np.zeros(KNOCK)
    builds = fit_builds(evidence, max(_SHORTEST, evidence.failure // 2), none, random)
    singles = weigh(evidence, builds, [(index,) for index in range(KNOCK + 1)], _FEW, random)
    likeliest = max(singles, key=_merit)
    if likeliest.suspect and likeliest.onset >= _SHORTEST:
        sound_until = min(likeliest.onset, evidence.failure - _UNNOTICED)
        builds = fit_builds(evidence, max(_SHORTEST, sound_until), none, random)
    else:
        builds = fit_builds(evidence, max(_SHORTEST, evidence.failure), likeliest.change[:KNOCK], random)
    sudden = len(evidence.states) - likeliest.onset < _SUDDEN
    verdicts = weigh(evidence, builds, _shortlist(singles[1:], sudden), _MANY, random)
    # A filter that loses track understates the evidence, so each suspect keeps the better of its two tries.
    verdicts += [one for one in singles if one.suspect in [other.suspect for other in verdicts]]
    best = max(verdicts, key=_merit)

    if best.suspect == (KNOCK,):
        evidence.knocks[best.onset] = float(best.change[KNOCK])
    tied = [one.suspect for one in sorted(verdicts, key=_merit, reverse=True) if _ties(one, best)]
    others = list(dict.fromkeys(index for one in tied for index in one if index not in (*best.suspect, KNOCK)))
    change, build = best.change[:KNOCK], builds.deviations.mean(axis=0)
    return Fit(
        before=build if best.onset else build + change,
        after=build + change,
        onset=best.onset or None,
        change=change,
        errors=np.maximum(best.errors[:KNOCK], _LEAST_ERRORS),
        rivals={index: others for index in best.suspect if index != KNOCK},
        unseen=np.flatnonzero(builds.narrowed > _UNSEEN).tolist(),
        misfit=_misfit(best, best.onset),
        unchanged_misfit=_misfit(verdicts[0], best.onset),
    )


def _merit(verdict: Verdict) -> float:
    return verdict.evidence - sum((_FIRST, _SECOND)[: len(verdict.suspect)])


def _ties(other: Verdict, best: Verdict) -> bool:
    """Any harmless change could be added to the best one, so that is worth naming only if it explains no less."""
    adds = set(other.suspect) > set(best.suspect)
    return other.evidence > best.evidence - 1 if adds else _merit(other) > _merit(best) - _TIE


def _shortlist(singles: list[Verdict], sudden: bool) -> list[Suspect]:
    """A load and a weak servo act much alike, so that pair is always tried. So is each hip, with a load if sudden."""
    ranked = [one.suspect[0] for one in sorted(singles, key=_merit, reverse=True)]
    servo = next(index for index in ranked if index < JOINT_COUNT)
    hips = range(0, JOINT_COUNT, 2)
    pairs = [
        *((hip, _NAMES.index("payload")) for hip in hips if sudden),
        (servo, _NAMES.index("payload")),
        [index for index in ranked if index != KNOCK][:2],
    ]
    return list(
        dict.fromkeys(
            [*((index,) for index in [*ranked[:_SHORTLIST], *hips]), *(tuple(sorted(pair)) for pair in pairs)]
        )
    )


def _misfit(verdict: Verdict, onset: int) -> float:
    """By the median, since no simulation foresees which way a stumble goes."""
    sizes = np.abs([found for row, found in verdict.misses.items() if row >= onset])
    return float(np.median(sizes, axis=0).max() / 0.6745)
