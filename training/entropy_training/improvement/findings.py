"""The result of system identification, in plain words and in the units of `--fault`."""

import math
from dataclasses import dataclass, field

import numpy as np

from entropy_policies.spec import RobotSpec
from entropy_sim.faults import kind_of
from entropy_sim.parameters import NOISE
from entropy_sim.robot_constants import STOCK, Constants
from entropy_training.identification.changes import POOR_FIT, Estimate
from entropy_training.identification.dataset import Dataset

_MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    """What one bag shows."""

    bag: str
    changed: dict[str, float]  # as `--fault` would give them
    errors: dict[str, float]  # standard errors, if nothing else changed
    onset_s: float | None  # from the start of the bag
    robot: dict[str, float]  # every parameter at the end, relative to the nominal robot
    cannot_tell_apart: dict[str, list[str]]
    unseen: list[str]  # parameters that the bag says little about
    knock_mps: float | None  # the largest impact
    misfit: float  # in sigmas
    explains_well: bool
    beyond_help: str | None  # why no policy could succeed
    words: list[str]
    switches_s: list[float] = field(default_factory=list)  # after the onset: when the change ends, comes back and so on
    disturbances: dict[str, float] = field(default_factory=dict)  # `gust` and `drift`, as `--fault` would give them

    @property
    def found(self) -> bool:
        """Whether the bag shows a change, a disturbance or an impact."""
        return bool(self.changed or self.disturbances or self.knock_mps)


def values_of(robot: RobotSpec, deviations: np.ndarray) -> dict[str, float]:
    """Convert deviations to relative values, by parameter."""
    return {one.name: one.value(size) for one, size in zip(robot.parameters.identifiable, deviations, strict=True)}


def describe(data: Dataset, estimate: Estimate, reference: object) -> Finding:
    """Put an estimate into words, and say whether the robot could still follow the reference."""
    robot, misfit, words = data.robot, estimate.misfit, []
    names = [one.name for one in robot.parameters.identifiable]
    onset_s = None if estimate.onset is None else round(data.seconds(estimate.onset), 3)
    switches_s = [round(data.seconds(row), 3) for row in estimate.switches]
    disturbances = {name: float(f"{size:.3g}") for name, size in estimate.disturbances.items()}
    values, upper = values_of(robot, estimate.change), values_of(robot, estimate.change + estimate.errors)
    changed = {names[index]: values[names[index]] for index in np.flatnonzero(estimate.change)}
    errors = {name: upper[name] - value for name, value in changed.items()}
    alike = {names[index]: [names[i] for i in others] for index, others in estimate.confounded.items() if others}
    unseen = [names[index] for index in estimate.unseen if names[index] not in changed]
    for name, value in changed.items():
        late = (estimate.after != estimate.before)[names.index(name)]
        when = "By the failure" if name == NOISE.name else _spans(onset_s, switches_s) if late else "Throughout"
        size = f"{name} = {value:.3g} +- {max(errors[name], 0.001):.1g}"
        words.append(f"{when}, {robot.parameters[name].description.format(value)} ({size}).")
        if name in alike:
            words.append(f"The bag cannot tell that from a change in {_some(alike[name])}.")
    row, impact = max(data.impacts.items(), key=lambda item: item[1], default=(0, None))
    if impact is not None:
        words.append(f"At {data.seconds(row):.2f} s, an impact changed the velocity by {impact:.1f} m/s.")
    for name, rms in disturbances.items():
        words.append(f"There was a random disturbance: {name} = {rms:.2g} {robot.parameters[name].unit} RMS.")
    if not changed:
        words.append("No parameter is clearly beyond the range of healthy robots.")
    if unseen:
        words.append(f"The bag says little about {_some(unseen)}.")
    unchanged = estimate.unchanged_misfit
    without = f", against {unchanged:.1f} without the change" * (unchanged > 1.1 * misfit)
    words.append(f"The fit misses the recorded states by {misfit:.1f} times the sensors' noise{without}.")
    if not (good := misfit <= POOR_FIT):
        words.append("It explains the bag badly: something acted that the simulator lacks, and the gate cannot test.")
        words.append("For a real robot, first run `identify` on good logs, and train with its robot config.")
    whole = values_of(robot, estimate.after)
    if (infeasible := robot.repair.infeasible(whole, reference, data.constants)) and good:
        words.append(f"No policy could survive this{', if it lasted' * bool(switches_s)}: {infeasible}.")
    judged = misfit, good, infeasible, words
    return Finding(data.name, changed, errors, onset_s, whole, alike, unseen, impact, *judged, switches_s, disturbances)


def _spans(onset_s: float | None, switches_s: list[float]) -> str:
    """When a change held, such as "From 3.00 to 4.00 s and from 6.00 s on"."""
    times = [onset_s or 0.0, *switches_s]
    spans = [f"from {start:.2f} to {end:.2f} s" for start, end in zip(times[::2], times[1::2], strict=False)]
    return " and ".join(spans + [f"from {times[-1]:.2f} s on"] * (len(times) % 2)).capitalize()


def nearest_faults(robot: RobotSpec, fitted: dict[str, float], constants: Constants = STOCK) -> list[str]:
    """Express fitted values for `--fault`.

    One fault stands for all parameters of its kind: the weakest of several actuators, or the length of a vector.
    """
    faults = []
    for name, own in robot.parameters.faults.items():
        kind = [one for one in robot.parameters.values() if one.name in fitted and one.fields == own.fields]
        if sizes := [fitted[one.name] for one in kind if fitted[one.name] != one.healthy]:
            size = min(sizes) if own.is_factor or len(kind) == 1 else math.hypot(*sizes)
            if own.fault_sets and own.randomization:  # such a fault is in the parameter's unit
                size *= robot.parameters.configured(constants)[own.name]
            if (limits := kind_of(name)) and limits.lowest <= size <= limits.highest:
                faults.append(f"{name}={size:.3g}")
    return faults


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
