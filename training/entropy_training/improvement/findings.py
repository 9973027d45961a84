"""A fit in plain words."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from entropy_sim.faults import KINDS
from entropy_sim.parameters import NOISE
from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.fit import Fit
from entropy_training.improvement.robots import Robot

POOR_FIT = 2.0  # sensor noises
_MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    bag: str
    changed: dict[str, float]  # as `--fault` would give them
    errors: dict[str, float]  # standard errors, if nothing else changed
    onset_s: float | None  # from the start of the bag
    robot: dict[str, float]  # every parameter at the end, against the nominal robot
    cannot_tell_apart: dict[str, list[str]]
    unseen: list[str]
    knock_mps: float | None
    misfit: float
    explains_well: bool
    beyond_help: str | None
    words: list[str]


def describe(robot: Robot, evidence: Evidence, fit: Fit, course: Any) -> Finding:
    parameters, changed = robot.parameters, np.flatnonzero(fit.change).tolist()
    names = [one.name for one in parameters]
    onset_s = None if fit.onset is None else round(evidence.seconds(fit.onset), 3)
    values = {names[index]: parameters[index].value(fit.change[index]) for index in changed}
    errors = {names[i]: parameters[i].value(fit.change[i] + fit.errors[i]) - values[names[i]] for i in changed}
    rivals = {names[index]: [names[other] for other in others] for index, others in fit.rivals.items() if others}
    unseen, words = [names[index] for index in fit.unseen if index not in changed], []
    for index in changed:
        name, late = names[index], fit.after[index] != fit.before[index]
        when = "By the failure" if name == NOISE.name else f"From {onset_s:.2f} s on" if late else "Throughout"
        size = f"{name} = {values[name]:.3g} +- {max(errors[name], 0.001):.1g}"
        words.append(f"{when}, {parameters[index].description.format(values[name])} ({size}).")
        if name in rivals:
            words.append(f"The bag cannot tell that from a change in {_some(rivals[name])}.")
    knock = max(evidence.knocks, key=evidence.knocks.__getitem__, default=None)
    if knock is not None:
        words.append(
            f"At {evidence.seconds(knock):.2f} s, a knock changed the velocity by {evidence.knocks[knock]:.1f} m/s."
        )
    if not changed:
        words.append("No parameter is clearly beyond what sound robots differ by.")
    if unseen:
        words.append(f"The bag says little about {_some(unseen)}.")
    without = f", against {fit.unchanged_misfit:.1f} without the change" * (fit.unchanged_misfit > 1.1 * fit.misfit)
    words.append(f"The fit misses the recorded states by {fit.misfit:.1f} times the sensors' noise{without}.")
    explains_well = fit.misfit <= POOR_FIT
    if not explains_well:
        words.append("It explains the bag badly: something acted that the simulator lacks, and the gate cannot test.")
    whole = robot.values(fit.after)
    beyond_help = robot.beyond_help(whole, course)
    if beyond_help:
        words.append(f"No policy could survive {'this' if explains_well else 'what was fitted'}: {beyond_help}.")
    knock_mps = None if knock is None else evidence.knocks[knock]
    return Finding(
        evidence.name,
        values,
        errors,
        onset_s,
        whole,
        rivals,
        unseen,
        knock_mps,
        fit.misfit,
        explains_well,
        beyond_help,
        words,
    )


def nearest_faults(robot: Robot, fitted: dict[str, float]) -> list[str]:
    """For `--fault`, which knows one rotor, one servo and one direction of wind, and no lag, trim or inertia."""
    sizes = {one.name: fitted[one.name] for one in robot.parameters if fitted[one.name] != one.healthy}
    for kind in ("motor", "servo"):
        parts = [size for name, size in sizes.items() if re.match(f"{kind}_(front|back|left|right)_", name)]
        sizes |= {kind: min(parts)} if parts else {}
    if wind := math.hypot(sizes.get("wind_x", 0), sizes.get("wind_y", 0)):
        sizes["wind"] = wind
    known = {name: size for name, size in sizes.items() if name in KINDS}
    return [f"{name}={size:.3g}" for name, size in known.items() if KINDS[name].lowest <= size <= KINDS[name].highest]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
