"""A reference, and the smooth way from wherever the robot is to its start."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.quadrotor.constants import PERIOD, REST_HEIGHT, VOLUME_HALF_WIDTH, VOLUME_HEIGHT
from entropy_sim.references import curves, files
from entropy_sim.references.feasibility import MIN_HEIGHT, is_flyable, require_feasible, within_motion_limits
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, SNAP, YAW, YAW_COS, YAW_RATE, Reference, sample

DEFAULT_REFERENCE = "figure-eight"
LOW_HOVER = 0.4
APPROACH_SPEED = 1.0  # m/s and rad/s, at the fastest
_SHORTEST_LEG = 1.0
_AFTER_FAULT = 3.0
# A course from the floor begins this high. Staying in contact with it would wind up a controller's integral.
_LIFT_OFF_HEIGHT = 0.03
_SPIN_UP_STEPS = 60  # for slow motors, before it climbs
_FARTHEST = 30.0  # m: the flight volume's diagonal
_PEAK_OVER_MEAN_SPEED = 35 / 16  # of a rest-to-rest leg
# Turns position, velocity, acceleration and jerk at both ends of a unit of time into a polynomial's coefficients.
_HERMITE = np.linalg.inv([polyval(end, polyder(np.eye(8), order)) for end in (0, 1) for order in range(4)])
# Each turns those coefficients into a derivative's, as far as snap.
_DERIVATIVES = [np.linalg.matrix_power(np.diag(np.arange(1.0, 8), 1), order) for order in range(5)]


class _Here(Reference):
    """A hover that a Course moves to above its own start."""


BUILT_IN = curves.BUILT_IN | {"here": lambda: _Here("here", curves.hover((0.0, 0.0, LOW_HOVER)).setpoints, 0)}


def describe_built_in(name: str, frame: Airframe = CRAZYFLIE) -> dict[str, object]:
    """What `inspect` shows of one of `BUILT_IN`."""
    curve = BUILT_IN[name]()
    described = {"kind": "reference", "length_m": curve.length, "duration_s": curve.duration, "feasible": True}
    try:
        require_feasible(curve, frame)
    except InputError as error:
        return described | {"feasible": False, "reason": str(error)}
    return described


def load_reference(source: str, absolute: bool = False, frame: Airframe = CRAZYFLIE) -> Reference:
    """A built-in reference by name, or else a file. One that this robot cannot fly is refused."""
    if source in BUILT_IN:
        return require_feasible(BUILT_IN[source](), frame)
    return files.read_reference(source, absolute, frame)


def resting_setpoint(position: np.ndarray, yaw: float) -> np.ndarray:
    setpoint = np.zeros(SETPOINT_SIZE)
    setpoint[POSITION : POSITION + 3], setpoint[YAW] = position, yaw
    setpoint[YAW_COS:] = math.cos(yaw), math.sin(yaw)
    return setpoint


class Course:
    """From the setpoint `start`: brake, cross in a straight line, run up to the reference's speed, and fly it."""

    def __init__(self, start: np.ndarray, reference: Reference, frame: Airframe = CRAZYFLIE) -> None:
        if isinstance(reference, _Here):
            x, y, z = start[POSITION : POSITION + 3]
            reference = curves.hover((x, y, max(z, LOW_HOVER)), start[YAW])
        self.reference = reference
        leaving, arriving = _motion(start), _motion(reference.at(0))
        leaving[0, 2] = max(leaving[0, 2], _LIFT_OFF_HEIGHT)
        braking, stop = _change_speed(leaving, 1, frame)
        run_up, run_up_start = _change_speed(arriving, -1, frame)
        run_up_start[0, 3] = stop[0, 3] + math.remainder(run_up_start[0, 3] - stop[0, 3], math.tau)
        gap = run_up_start[0] - stop[0]
        if math.hypot(*gap[:3]) > _FARTHEST:
            raise InputError(f"{reference.name}: not feasible: it starts more than {_FARTHEST:g} m from the robot")
        duration = _PEAK_OVER_MEAN_SPEED * max(math.hypot(*gap[:3]), abs(gap[3])) / APPROACH_SPEED
        crossing, _ = _gentle_leg(lambda _: (stop, run_up_start), duration, frame)
        spin_up = crossing[:1].repeat(_SPIN_UP_STEPS * (start[POSITION + 2] < MIN_HEIGHT and not len(braking)), axis=0)
        self.approach = np.concatenate([spin_up, braking, crossing, run_up])
        x, y, z = self.approach[:, POSITION : POSITION + 3].T
        lowest = min(MIN_HEIGHT, start[POSITION + 2]) - 1e-6
        highest, widest = max(VOLUME_HEIGHT, z[0]), max(VOLUME_HALF_WIDTH, abs(x[0]), abs(y[0]))
        if z.min() < lowest or z.max() > highest + 1e-6 or np.abs([x, y]).max() > widest + 1e-6:
            raise InputError(f"{reference.name}: not feasible: the approach to it would leave the flight volume")

    @property
    def approach_steps(self) -> int:
        return len(self.approach)

    @property
    def steps(self) -> int:
        """The number of steps up to the end of the reference's first pass."""
        return len(self.approach) + len(self.reference.setpoints)

    def steps_with(self, faults: Iterable[Fault]) -> int:
        """The length of an episode: `steps`, or more if a fault would otherwise have no time to show."""
        return max([self.steps, *(round((fault.last_change + _AFTER_FAULT) / PERIOD) for fault in faults)])

    def at(self, step: int) -> np.ndarray:
        row = step - len(self.approach)
        return self.approach[step] if row < 0 else self.reference.at(row)

    def is_scored(self, step: int) -> bool:
        """Whether a step is after the approach, and before the end of a reference that does not loop."""
        return step >= len(self.approach) and (step < self.steps or self.reference.loop_from is not None)


def from_the_floor(reference: Reference, frame: Airframe = CRAZYFLIE) -> Course:
    """The course of a simulated robot, which starts at the origin."""
    return Course(resting_setpoint(np.array([0, 0, REST_HEIGHT]), 0), reference, frame)


def _motion(setpoint: np.ndarray) -> np.ndarray:
    """A setpoint as [derivative, axis], for x, y, z and yaw."""
    return np.column_stack([setpoint[POSITION:SNAP].reshape(4, 3), [setpoint[YAW], setpoint[YAW_RATE], 0, 0]])


def _change_speed(moving: np.ndarray, direction: int, frame: Airframe) -> tuple[np.ndarray, np.ndarray]:
    """The leg that joins a motion with the rest after it (1) or before it (-1), and that rest."""

    def rest(duration: float) -> np.ndarray:
        shift = direction * moving[1] * duration / 2 + moving[2] * duration**2 / 10
        return np.vstack([moving[0] + shift, np.zeros((3, 4))])

    if np.abs(moving[1:]).max() < 1e-6:
        return np.empty((0, SETPOINT_SIZE)), rest(0)
    leg, duration = _gentle_leg(lambda time: (moving, rest(time)) if direction > 0 else (rest(time), moving), 0, frame)
    return leg, rest(duration)


def _gentle_leg(
    ends: Callable[[float], tuple[np.ndarray, np.ndarray]], duration: float, frame: Airframe
) -> tuple[np.ndarray, float]:
    """A leg between ends that may depend on its duration, which is stretched until it is within planning limits.

    From their edge or beyond, no such leg may exist. The shortest that the robot can fly is then taken, or else the
    one that is longest within them.
    """
    tried = []
    for stretch in 1.25 ** np.arange(8):
        steps = math.ceil(max(duration, _SHORTEST_LEG) * stretch / PERIOD)
        leg = _leg(*ends(steps * PERIOD), steps)
        tried.append((within_motion_limits(leg, frame).mean(), leg))
        if tried[-1][0] == 1:
            break
    else:
        _, best = max(tried, key=lambda attempt: attempt[0])
        leg = next((leg for _, leg in tried if is_flyable(leg, frame)), best)
    return leg, len(leg) * PERIOD


def _leg(start: np.ndarray, end: np.ndarray, steps: int) -> np.ndarray:
    duration = steps * PERIOD
    scale = duration ** np.arange(4)[:, None]
    coefficients = _HERMITE @ np.vstack([start * scale, end * scale])
    powers = np.vander(np.arange(steps) / steps, len(coefficients), increasing=True)
    return sample(lambda _, order: powers @ (_DERIVATIVES[order] @ coefficients / duration**order), powers[:, 1])
