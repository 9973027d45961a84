"""A robot's physical parameters: one table for robot configs, domain randomization, faults and system identification.

Robot configs and randomization ranges give a parameter in its own unit. Faults and system identification give it
relative to the healthy robot: as a factor, or as an offset.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.robot_constants import BadConstant, Constants
from entropy_sim.variation import Randomization, Range, Scenario, Variation, read_variation, scenarios_of

JUMP_RATE = 0.5  # 1/s
Effects = Mapping[str | tuple[str, int], float]  # by a field of the robot's record, or by a field and an index
Injection = Callable[[np.ndarray, np.ndarray, np.ndarray], None]  # takes records, a mask, and a size for each in it


class Spread(Enum):
    """How a random draw falls on the elements that a parameter affects."""

    ALL = 0
    ONE = 1  # on one of them, chosen at random
    DIRECTION = 2  # they are the two or three axes of a vector of that length, in a random direction


@dataclass(frozen=True)
class Parameter:
    """One physical quantity in which robots of one kind differ.

    Args:
        name: Its name in robot configs, randomization ranges and the results of system identification.
        nominal: Its value in the stock robot, in `unit`.
        unit: Empty for a ratio.
        bounds: The values that a robot config may give, in `unit`.
        leeway: Without `bounds`, the factor by which a robot config may differ from the nominal value.
        configurable: Whether a robot config may give it.
        derive: Gives the nominal value from the values of the parameters before it, as in a scale model.
        randomization: The range that the robot's world draws it from at each reset, in `unit`. It moves with the
            configured value. A parameter without one is itself a factor or an offset, which acts through `effects`.
        configured_spread: If given, the share by which robots vary about a value that a robot config has changed.
        effects: What a change does to a robot's record: for each field, the power of the factor that multiplies it,
            or the multiple of the offset that is added to it.
        is_factor: Whether a change is a factor, and not an offset.
        spread: Whether a draw falls on all that it affects, on one element, or along a random direction.
        is_impulse: Whether it changes the robot's motion at an instant, and so is never undone.
        fault: The name by which `--fault` changes it.
        fault_sets: Whether that fault's size replaces the value in the record, and does not multiply or add to it.
        inject: Applies a size to each of the records of a mask, where `effects` cannot express that.
        undo: Takes back what `inject` did with those sizes, when a fault ends or a parameter is drawn again.
        tolerance: The largest deviation among healthy robots. If it is positive, system identification fits it.
        search: The relative values among which system identification looks.
        description: A sentence about it, as a format for its relative value.
    """

    name: str
    nominal: float = 1.0
    unit: str = ""
    _: KW_ONLY
    bounds: Range | None = None
    leeway: float = 2.0
    configurable: bool = True
    derive: Callable[[Mapping[str, float]], float] | None = None
    randomization: Range | None = None
    configured_spread: float = 0.0
    effects: Effects = field(default_factory=dict)
    is_factor: bool = True
    spread: Spread = Spread.ALL
    is_impulse: bool = False
    fault: str = ""
    fault_sets: bool = False
    inject: Injection | None = None
    undo: Injection | None = None
    tolerance: float = 0.0
    search: Range = (0.3, 3.0)
    description: str = ""

    @property
    def healthy(self) -> float:
        """The relative value that changes nothing."""
        return float(self.is_factor) if self.randomization else self.nominal

    @property
    def relative_limits(self) -> Range:
        """The relative values that a scenario may give it."""
        return self.search if self.tolerance or self.randomization else self.bounds or self.search

    @property
    def fields(self) -> set[str]:
        """Those of a robot's record that it affects. The motors share theirs, as do the axes of the wind."""
        return {key if isinstance(key, str) else key[0] for key in self.effects}

    def drawn(self, nominal: float, unit: str, randomization: Range, bounds: Range | None = None) -> "Parameter":
        """Return it with a value of its own in `unit`, which the robot's world draws at each reset."""
        return replace(self, nominal=nominal, unit=unit, randomization=randomization, bounds=bounds)

    def range_about(self, value: float) -> Range:
        """The range of healthy robots, about this value in place of the nominal one."""
        if not self.randomization:
            return value, value
        if self.configured_spread and value != self.nominal:
            return around(value, self.configured_spread)
        low, high = self.randomization
        if self.is_factor:
            return low * (value / self.nominal), high * (value / self.nominal)
        return low + (value - self.nominal), high + (value - self.nominal)

    def widened(self, span: Range, value: float, margin: float) -> Range:
        """Return a range that also reaches `margin` each way from a value, as far as a robot config could."""
        if not margin:
            return span
        lowest, highest = self.bounds or (value / self.leeway, value * self.leeway)
        return min(span[0], max(value - margin, lowest)), max(span[1], min(value + margin, highest))

    def deviation(self, value: float) -> float:
        """Turn a relative value into the logarithm of its factor, or its offset. Deviations add up."""
        return float(np.log1p(value - self.healthy)) if self.is_factor else value - self.healthy

    def value(self, deviation: float) -> float:
        """Turn a deviation into a relative value."""
        return self.healthy + float(np.expm1(deviation) if self.is_factor else deviation)

    def targets(self, robots: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Yield a view of each field or element of `robots` that it affects, with the effect's amount."""
        for key, amount in self.effects.items():
            yield robots[key] if isinstance(key, str) else robots[key[0]][:, key[1]], amount


class Parameters(Mapping[str, Parameter]):
    """The table of one robot's parameters, by name.

    Args:
        robot: The robot's name, for messages.
        rows: Its parameters. A later row replaces an earlier one of the same name, in its place.

    Attributes:
        faults: The parameters that `--fault` can change, by the fault's name.
        identifiable: The parameters that system identification fits.
    """

    def __init__(self, robot: str, *rows: Parameter) -> None:
        self.robot, self._rows = robot, {row.name: row for row in rows}
        self.faults = {row.fault: row for row in self.values() if row.fault}
        self.identifiable = tuple(row for row in self.values() if row.tolerance > 0)

    def __getitem__(self, name: str) -> Parameter:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def require_faults(self, faults: Iterable[Fault]) -> None:
        """Refuse a fault that this robot cannot have."""
        if unknown := [fault.name for fault in faults if fault.name not in self.faults]:
            raise InputError(f"fault '{unknown[0]}': the {self.robot} has no such fault; {_choice(self.faults)}")

    def configured(self, constants: Constants) -> dict[str, float]:
        """Check a robot config, and return the value of every parameter under it, in its unit."""
        names = [row.name for row in self.values() if row.configurable]
        if unknown := [name for name in constants if name not in names]:
            raise BadConstant(f"the {self.robot} has no constant '{unknown[0]}'; {_choice(names)}", unknown[0])
        values: dict[str, float] = {}
        for name, row in self.items():
            nominal = row.derive(values) if row.derive else row.nominal
            values[name] = value = float(constants.get(name, nominal))
            low, high = row.bounds or (nominal / row.leeway, nominal * row.leeway)
            if name in constants and not low <= value <= high:
                bounds = f"from {low:.3g} to {high:.3g} {row.unit}".strip()
                raise BadConstant(f"{name} must be {bounds}, not {value:g}", name)
        return values

    def variations(self, constants: Constants, randomization: Randomization) -> dict[str, Variation]:
        """Return how each parameter that can be randomized varies, in its unit.

        Args:
            constants: A robot config. The ranges of healthy robots, and relative ones, move with its values.
            randomization: What to use in place of the ranges of healthy robots, by name.
        """
        values = self.configured(constants)
        variations = {
            name: Variation(*row.range_about(values[name]))
            for name, row in self.items()
            if row.randomization or row.effects or row.inject
        }
        for name, given in randomization.items():
            if isinstance(given, Scenario):
                continue
            if name not in variations:
                raise InputError(f"the {self.robot} has no parameter '{name}' to randomize; {_choice(variations)}")
            variations[name] = _resolved(self[name], values[name], read_variation(name, given))
        return variations

    def scenarios(self, randomization: Randomization) -> list[Scenario]:
        """Check the scenarios of a randomization, and return them."""
        scenarios, known = scenarios_of(randomization), [row.name for row in self.values() if row.effects]
        for title, one in scenarios.items():
            if not (one.share >= 0 and 0 <= one.every_s < np.inf):
                raise InputError(f"the scenario '{title}' needs a share and a time of 0 or more")
            for name, ends in one.ranges.items():
                if name not in known:
                    raise InputError(f"the scenario '{title}': the {self.robot} has no '{name}'; {_choice(known)}")
                low, high = self[name].relative_limits
                if not all(low <= end <= high for end in ends):
                    raise InputError(f"the scenario '{title}': {name} must be from {low:g} to {high:g}, not {ends}")
        if sum(one.share for one in scenarios.values()) > 1 + 1e-9:
            raise InputError("the shares of the scenarios add up to more than 1")
        return list(scenarios.values())


def _choice(names: Iterable[str]) -> str:
    return f"choose from {', '.join(names)}"


def _resolved(row: Parameter, value: float, given: Range | Variation) -> Variation:
    """Check a parameter's randomization, and put it in its unit. `value` is the robot config's."""
    one = given if isinstance(given, Variation) else Variation(*given)
    least, most = _widest(row, row.range_about(value))
    if one.relative and one.low <= one.high:
        lowest, highest = np.sort([*(row.bounds or (least, most)), value])[[0, -1]]
        ends = np.multiply((one.low, one.high), value) if row.is_factor else np.add((one.low, one.high), value)
        low, high = ends.clip(lowest, highest).tolist()
        one = replace(one, low=low, high=high, relative=False)
    if not least <= one.low <= one.high <= most:
        bounds = f"from {least:.3g} to {most:.3g} {row.unit}".strip()
        raise InputError(f"the range of {row.name} must rise and lie {bounds}, not from {one.low:g} to {one.high:g}")
    if not (one.is_plain or row.effects or row.inject):
        raise InputError(f"{row.name} is drawn only at a reset, so it takes a range without a share or times")
    low, high = row.widened((one.low, one.high), value, one.margin)
    return replace(one, low=low, high=high)


def _widest(row: Parameter, default: Range) -> Range:
    """The limits of a randomization range: the bounds, or for a drawn factor a third to three times its range."""
    wide = (default[0] / 3, default[1] * 3) if not row.bounds or (row.randomization and row.is_factor) else default
    return min(*wide, *(row.bounds or ())), max(*wide, *(row.bounds or ()))


def around(nominal: float, share: float) -> Range:
    """Return the range within this share of a nominal value."""
    return nominal * (1 - share), nominal * (1 + share)


def percent_of_nominal(subject: str) -> str:
    """Return the description of a factor."""
    return f"{subject.replace('_', ' ')} is {{:.0%}} of nominal"


def factor(name: str, subject: str, effects: Effects, tolerance: float, lowest: float = 0.3) -> Parameter:
    """Return a factor from `lowest` to 3, which system identification fits. `subject` begins its description."""
    span, words = (lowest, 3), percent_of_nominal(subject)
    return Parameter(name, bounds=span, effects=effects, tolerance=tolerance, search=span, description=words)


def offset(name: str, unit: str, description: str, effects: Effects, tolerance: float, span: Range) -> Parameter:
    """Return an offset within `span`, which system identification fits if it has a tolerance."""
    plain = Parameter(name, 0.0, unit, bounds=span, effects=effects, is_factor=False)
    return replace(plain, tolerance=tolerance, search=span, description=description)


def quantity(name: str, unit: str, highest: float, nominal: float = 0.0) -> Parameter:
    """Return a value from 0 up, which the record's field of the same name holds. A reset makes it nominal."""
    return Parameter(name, nominal, unit, bounds=(0, highest), effects={name: 1}, is_factor=False)


def payload(tolerance: float, effects: Effects) -> Parameter:
    """Return added mass, as a share of the robot's own."""
    share = offset("payload", "", "the mass is off by {:+.0%}", effects, tolerance, (-0.5, 3))
    return replace(share, is_factor=True, configurable=False, fault="payload")


def latency(period: float, tolerance: float) -> Parameter:
    """Return the delay of commands beyond the period that each waits in simulation. A fit may take that period away."""
    description = "the delay of commands is off by {:+.3f} s"
    delay = offset("latency", "s", description, {"delay": 1 / period}, tolerance, (-period, 0.25 + 2.5 * period))
    return replace(delay, bounds=(0, 0.2), fault="latency")


def link_delay(name: str, period: float, usual: Range) -> Parameter:
    """Return the delay of a radio or a serial line, which is drawn from the `usual` seconds."""
    delay = replace(latency(period, 0), name=name, configurable=False, fault="")
    return delay.drawn(sum(usual) / 2, "s", usual, delay.bounds)


NOISE = replace(
    factor("noise", "", {"noise": 1}, 0.4),
    bounds=(0, 50),
    search=(1, 50),
    fault="noise",
    fault_sets=True,
    description="the state is {:.1f} times as noisy",
)
# A sudden change of velocity along the world's y.
PUSH = replace(
    offset("push", "m/s", "", {("velocity", 1): 1}, 0, (-10, 10)), configurable=False, is_impulse=True, fault="push"
)
# A command that is lost, or too late, leaves the one before it in force.
LINK = (
    quantity("command_loss", "", 0.9),  # the share of periods
    quantity("loss_duration", "s", 1),  # the mean length of an outage. It lasts a period at least.
)
# Errors of a state estimator, besides white noise.
ESTIMATOR = (
    replace(quantity("drift", "m", 1), fault="drift", fault_sets=True),  # RMS of the position error's length
    quantity("estimator_delay", "s", 0.2),  # of the pose. The twist is not delayed.
    quantity("jump", "m", 2),  # RMS of a sudden error in position, which then fades
    quantity("jump_rate", "1/s", 10, JUMP_RATE),
)
