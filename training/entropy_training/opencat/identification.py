"""System identification of an OpenCat, which senses only its attitude, five times a second.

It fits the healthy robot's parameters, tries every single change, and then the likeliest again, alone and in pairs.
"""

import numpy as np

from entropy_sim.opencat.body import JOINT_COUNT
from entropy_training.identification.changes import Estimate
from entropy_training.identification.dataset import Dataset
from entropy_training.opencat.ensemble import fit_ensemble
from entropy_training.opencat.hypotheses import IMPACT, Hypothesis, Posterior, weigh
from entropy_training.opencat.replay import PARAMETERS

_FEW, _MANY = 48, 192  # particles for each hypothesis
_SHORTLIST = 3
_SUDDEN = 60  # rows from the onset to the end, within which a few particles may all miss the right hypothesis
_SHORTEST = 100  # rows that the ensemble is fitted to
_UNNOTICED = 50  # rows before the failure, in which the change may already have shown
# In the logarithm of the evidence: what a first change must gain, what a second must, and what still counts as a tie.
_FIRST, _SECOND, _TIE = 5.0, 2.0, 4.0
_UNSEEN = 0.75  # of a parameter's standard deviation among healthy robots, if the bag leaves as much
# A filter can narrow to a few particles, and a change is measured against parameters that are uncertain too.
_LEAST_ERRORS = np.array([one.tolerance / 2 for one in PARAMETERS])
_PAYLOAD = [one.name for one in PARAMETERS].index("payload")


def identify(data: Dataset) -> Estimate:
    """Estimate the change. An impact is added to `data.impacts`, since no sensed velocity shows one."""
    random, none = np.random.default_rng(0), np.zeros(IMPACT)
    ensemble = fit_ensemble(data, max(_SHORTEST, data.failure // 2), none, random)
    singles = weigh(data, ensemble, [(index,) for index in range(IMPACT + 1)], _FEW, random)
    likeliest = max(singles, key=_merit)
    if likeliest.hypothesis and likeliest.onset >= _SHORTEST:
        healthy_until = min(likeliest.onset, data.failure - _UNNOTICED)
        ensemble = fit_ensemble(data, max(_SHORTEST, healthy_until), none, random)
    else:
        ensemble = fit_ensemble(data, max(_SHORTEST, data.failure), likeliest.change[:IMPACT], random)
    sudden = len(data.states) - likeliest.onset < _SUDDEN
    posteriors = weigh(data, ensemble, _shortlist(singles[1:], sudden), _MANY, random)
    # A filter that loses track understates the evidence, so each hypothesis keeps the better of its two tries.
    posteriors += [one for one in singles if one.hypothesis in [other.hypothesis for other in posteriors]]
    best = max(posteriors, key=_merit)

    if best.hypothesis == (IMPACT,):
        data.impacts[best.onset] = float(best.change[IMPACT])
    tied = [one.hypothesis for one in sorted(posteriors, key=_merit, reverse=True) if _ties(one, best)]
    others = list(dict.fromkeys(index for one in tied for index in one if index not in (*best.hypothesis, IMPACT)))
    change, healthy = best.change[:IMPACT], ensemble.deviations.mean(axis=0)
    return Estimate(
        before=healthy if best.onset else healthy + change,
        after=healthy + change,
        onset=best.onset or None,
        change=change,
        errors=np.maximum(best.errors[:IMPACT], _LEAST_ERRORS),
        confounded={index: others for index in best.hypothesis if index != IMPACT},
        unseen=np.flatnonzero(ensemble.narrowed > _UNSEEN).tolist(),
        misfit=_misfit(best, best.onset),
        unchanged_misfit=_misfit(posteriors[0], best.onset),
    )


def _merit(posterior: Posterior) -> float:
    return posterior.log_evidence - sum((_FIRST, _SECOND)[: len(posterior.hypothesis)])


def _ties(other: Posterior, best: Posterior) -> bool:
    """Whether `other` explains the bag as well. One that only adds a change must lose almost no evidence."""
    adds = set(other.hypothesis) > set(best.hypothesis)
    return other.log_evidence > best.log_evidence - 1 if adds else _merit(other) > _merit(best) - _TIE


def _shortlist(singles: list[Posterior], sudden: bool) -> list[Hypothesis]:
    """Choose what to try again: the likeliest, each hip, and a payload with a weak servo, which acts much alike."""
    ranked = [one.hypothesis[0] for one in sorted(singles, key=_merit, reverse=True)]
    servo = next(index for index in ranked if index < JOINT_COUNT)
    hips = range(0, JOINT_COUNT, 2)
    alone = [(index,) for index in [*ranked[:_SHORTLIST], *hips]]
    loaded = [(index, _PAYLOAD) for index in ([*hips, servo] if sudden else [servo])]
    pair = tuple(sorted([index for index in ranked if index != IMPACT][:2]))
    return list(dict.fromkeys([*alone, *loaded, pair]))


def _misfit(posterior: Posterior, onset: int) -> float:
    """The residuals' size in sigmas, from their median, since no simulation predicts which way a stumble goes."""
    sizes = np.abs([found for row, found in posterior.residuals.items() if row >= onset])
    return float(np.median(sizes, axis=0).max() / 0.6745)
