"""How far the channels of a recording are from what physics and each other say."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.logs.assembly import rotations
from entropy_policies.logs.mapping import COMMANDS, ESTIMATE, GRAVITY, Entry, Keys
from entropy_policies.logs.spec import Command, LogSpec
from entropy_sim.state import ODOMETRY, RATES

WINDOW_S = 0.4  # Channels are compared as means over this time, so that noise and small delays do not count.
_FEWEST_WINDOWS = 5  # in which something happens
_SLIP = math.log10(1.4)  # how far a speed from the wheels may be from that of a localiser, in powers of ten
_TOP_SPEED, _TOP_RATE, _VOLTS = 40.0, 30.0, (1.0, 70.0)  # m/s, rad/s


class Finding(NamedTuple):
    score: float  # above 1, something is wrong; NaN if too little happens to tell
    words: str
    suspects: tuple[Keys, ...]
    certain: bool = True  # that the log is at fault, and not an unusual robot


class _Windows:
    """Means and changes of one set of states, with a row for each window."""

    def __init__(self, states: np.ndarray, period: float) -> None:
        self.size = size = max(1, round(WINDOW_S / period))
        self.turns = turns = rotations(states[:, ODOMETRY.attitude])
        known = np.where(np.isfinite(states[:, :1]), 1, np.nan)
        self.logged = states[:, ODOMETRY.velocity]
        self.velocity = np.diff(states[::size, ODOMETRY.position], axis=0) / (size * period)
        self.rates = self.mean(known[1:] * known[:-1] * (turns[:-1].inv() * turns[1:]).as_rotvec()) / period
        self.up = known * turns.apply((0.0, 0.0, 1.0))
        # A second difference of positions is the acceleration under a triangle, which `around` weighs alike.
        self.force = np.diff(self.velocity, axis=0) / (size * period) + (0, 0, GRAVITY)

    def mean(self, values: np.ndarray) -> np.ndarray:
        count = len(self.velocity)
        return values[: count * self.size].reshape(count, self.size, math.prod(values.shape[1:])).mean(axis=1)

    def around(self, values: np.ndarray) -> np.ndarray:
        rising = np.resize(np.arange(self.size) / self.size, len(values))[:, None]
        return self.mean(values * rising)[:-1] + self.mean(values * (1 - rising))[1:]


def findings(recording: Recording, aloft: np.ndarray, entries: Mapping[Keys, Entry], spec: LogSpec) -> list[Finding]:
    """Every comparison that the recording allows. `aloft` says which of its rows are off the ground."""
    truth = _Windows(recording.states, recording.period_s)
    found = [*_motion(truth, recording.states, aloft, entries, (), spec), *_others(truth, recording, aloft, spec)]
    if recording.estimate is not None:
        own = _Windows(recording.estimate, recording.period_s)
        found += _motion(own, recording.estimate, aloft, entries, (ESTIMATE,), spec)
        score = _mismatch(_sizes(own.velocity)[:, None], _sizes(truth.velocity)[:, None], 0.1) / 0.5
        words = "the estimate and the ground truth move at different speeds"
        found.append(Finding(score, words, ((ESTIMATE, "position"), ("position",))))
    for keys in entries:
        if keys[0] == COMMANDS and (command := spec.commands.get(keys[1])):
            found.append(_command(recording, keys, command))
    return [each._replace(suspects=tuple(keys for keys in each.suspects if keys in entries)) for each in found]


def _motion(
    own: _Windows, states: np.ndarray, aloft: np.ndarray, entries: Mapping[Keys, Entry], prefix: Keys, spec: LogSpec
) -> Iterator[Finding]:
    position, velocity, rates = ((*prefix, name) for name in ("position", "velocity", "rates"))
    attitude, the = ((*prefix, "quaternion"), (*prefix, "euler")), "the estimate's" if prefix else "the"
    speed = _percentile(_sizes(own.velocity), 75)
    yield Finding(_excess(speed, 0, _TOP_SPEED), f"{the} position moves at {speed:.3g} m/s", (position,))
    tilt = math.degrees(math.acos(np.clip(_percentile(own.up[:, 2], 75, 1), -1, 1)))
    yield Finding(tilt / 60, f"{the} attitude is tilted by {tilt:.0f} degrees or more most of the time", attitude)
    if velocity in entries:
        error = own.velocity - (logged := own.mean(own.turns.apply(own.logged)))
        words = f"{the} velocity does not match the change of position{_ratio(logged, own.velocity)}"
        yield Finding(_mismatch(logged, own.velocity, 0.05) / 0.4, words, (velocity, position, *attitude))
        yield Finding(_misscaled(logged, own.velocity) / _SLIP, words, (velocity, position), certain=False)
        # A robot that keeps its heading makes the two frames nearly alike, so the other one is tried.
        body = entries[velocity].channel.frame == "body"
        other = own.velocity - own.mean(own.logged if body else (own.turns * own.turns).apply(own.logged))
        score = _percentile(_sizes(error), 75) / (4 * _percentile(_sizes(other), 75) + 0.002)
        if len(entries[velocity].channel.columns) > 1:
            yield Finding(min(score, 2), f"{the} velocity fits the other frame far better", (velocity,), certain=False)
    if rates in entries:
        axes = slice(3 - len(entries[rates].channel.columns), 3)
        logged, turned = own.mean(states[:, RATES:])[:, axes], own.rates[:, axes]
        words = f"{the} rates do not match the change of attitude{_ratio(logged, turned)}"
        yield Finding(_mismatch(logged, turned, 0.05) / 0.75, words, (rates, *attitude))
        yield Finding(_misscaled(logged, turned), words, (rates, *attitude))
    rate = _percentile(_sizes(states[:, RATES:]), 90)
    yield Finding(_excess(rate, 0, _TOP_RATE), f"{the} attitude turns at {rate:.3g} rad/s", (rates, *attitude))
    if spec.lift:
        up = own.around(np.where(aloft[:, None], own.up, np.nan))
        tilted, pushed = GRAVITY * up[:, :2] / np.maximum(np.abs(up[:, 2:]), 0.3), own.force[:, :2]
        tilted, pushed = (each - [_percentile(axis, 50) for axis in each.T] for each in (tilted, pushed))  # wind, trim
        words = f"{the} position does not accelerate the way that the attitude tilts"
        yield Finding(_mismatch(tilted, pushed, 0.2) / 0.8, words, (position, *attitude), certain=False)
    if not spec.holonomic:
        ahead = own.mean(own.turns.apply((1.0, 0.0, 0.0)))
        along = ahead * np.sum(ahead * own.velocity, axis=1, keepdims=True)
        words = f"{the} position does not move the way that the attitude points"
        yield Finding(_mismatch(along, own.velocity, 0.05) / 0.5, words, (*attitude, position), certain=False)


def _others(truth: _Windows, recording: Recording, aloft: np.ndarray, spec: LogSpec) -> Iterator[Finding]:
    channels, pose = recording.channels, (("position",), ("quaternion",), ("euler",))
    if "accelerometer" in channels:
        felt = truth.around(truth.turns.apply(channels["accelerometer"]))
        words = f"the accelerometer does not match gravity and the motion{_ratio(felt, truth.force)}"
        yield Finding(_mismatch(felt, truth.force, 0.5) / 0.4, words, (("accelerometer",), *pose))
    if "voltage" in channels:
        volts = _percentile(channels["voltage"], 50, _VOLTS[0])
        yield Finding(_excess(volts, *_VOLTS), f"the voltage is {volts:.3g} V", (("voltage",),))
    if "reference" in channels:
        axes = 3 if np.nansum(np.abs(channels["reference"][:, 2])) else 2
        places = np.where(aloft[:, None], recording.states[:, ODOMETRY.position], np.nan)
        wanted, reached = truth.mean(channels["reference"][:, :axes]), truth.mean(places[:, :axes])
        words = f"the position is far from the reference{_ratio(reached, wanted)}"
        yield Finding(_mismatch(wanted, reached, 0.3) / 0.8, words, (("reference",), ("position",)), certain=False)
    if "reference_yaw" in channels:
        yaw, ahead = channels["reference_yaw"], truth.turns.apply((1.0, 0.0, 0.0))[:, :2]
        wanted, reached = truth.mean(np.column_stack([np.cos(yaw), np.sin(yaw)])), truth.mean(ahead)
        words = "the heading is far from reference_yaw"
        yield Finding(_mismatch(wanted, reached, 0.1) / 0.6, words, (("reference_yaw",),), certain=False)
    for name, pair in spec.expected(recording.applied, recording.states).items():
        asked, done = map(truth.mean, pair)
        words = f"the motion does not follow the commanded {name}{_ratio(done, asked)}"
        limit = 0.8 if spec.commands[name].mirrored else 0.55  # tyres may slip, and turn far less than is asked
        yield Finding(_mismatch(asked, done, 0.05) / limit, words, ((COMMANDS, name), *pose), certain=False)
        yield Finding(_misscaled(asked, done), words, ((COMMANDS, name), *pose), certain=False)


def _command(recording: Recording, keys: Keys, command: Command) -> Finding:
    name = keys[1]
    values = (
        recording.channels[name]
        if name in recording.channels
        else recording.applied[:, recording.actuators.index(name)]
    )
    sizes = np.abs(values[values != 0])
    peak, unit = (
        _percentile(sizes, 90, command.peak[0]),
        "of full scale" if command.unit == "fraction" else command.unit,
    )
    return Finding(_excess(peak, *command.peak), f"the commanded {name} reaches {peak:.3g} {unit}", (keys,))


def _sizes(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=1)


def _percentile(values: np.ndarray, percent: float, default: float = 0.0) -> float:
    known = values[np.isfinite(values)]
    return float(np.percentile(known, percent)) if len(known) else default


def _excess(value: float, low: float, high: float) -> float:
    """0 within the range, and outside it 1 more than the powers of ten that it is off by."""
    return 0.0 if low <= value <= high else 1 + math.log10(max(value / high, low / max(value, 1e-12)))


def _mismatch(one: np.ndarray, other: np.ndarray, noise: float) -> float:
    """Their usual difference over the larger: 0 if alike, near 1 if one is far larger, and near 2 if opposed."""
    larger = np.maximum(_sizes(one), _sizes(other))
    active = larger > 2 * noise
    if np.count_nonzero(active) < _FEWEST_WINDOWS:
        return math.nan
    return _percentile((_sizes(one - other) / (larger + noise))[active], 50)


def _misscaled(one: np.ndarray, other: np.ndarray) -> float:
    """The powers of ten between two signals of the same shape, which shows however slight they are."""
    known = np.isfinite(one + other).all(axis=1)
    sizes, shared = (np.linalg.norm(one[known]), np.linalg.norm(other[known])), np.sum((one * other)[known])
    alike = known.sum() >= _FEWEST_WINDOWS and abs(shared) > 0.8 * sizes[0] * sizes[1] and max(sizes) > 0.05
    return abs(math.log10(sizes[0] / sizes[1])) if alike else math.nan


def _ratio(one: np.ndarray, other: np.ndarray) -> str:
    sizes = _percentile(_sizes(one), 75), _percentile(_sizes(other), 75)
    return f" ({sizes[0] / sizes[1]:.3g} times its size)" if max(sizes) > 2 * min(sizes) > 0 else ""
