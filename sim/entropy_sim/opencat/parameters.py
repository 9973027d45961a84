"""The Bittle's physical parameters."""

import math
from dataclasses import replace

import numpy as np

from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import LEAST_TORSO_MASS, LIMBS_MASS, TORSO_INERTIA_PER_KG
from entropy_sim.opencat.state import PERIOD
from entropy_sim.parameters import (
    NOISE,
    PUSH,
    Parameter,
    Parameters,
    Range,
    Spread,
    factor,
    latency,
    link_delay,
    offset,
    payload,
)

_TORSO_MASS, _HEAD_MASS = 0.115, 0.013  # the middles of their ranges
_MASS = _TORSO_MASS + _HEAD_MASS + LIMBS_MASS
_LARGEST_TRIM = math.radians(2)  # what calibration leaves of a joint's offset
_STEEPEST = (-0.35, 0.35)  # rad


def _servo(index: int) -> Parameter:
    joint = c.JOINTS[index]
    return factor(f"servo_{joint}", f"the {joint} servo's torque", {("torques", index): 1}, 0.4, 0.002)


def _trim(index: int, joint: str) -> Parameter:
    description = f"the {joint.replace('_', ' ')} is off by {{:+.2f}} rad"
    return offset(f"trim_{joint}", "rad", description, {("trims", index): 1}, 2 * _LARGEST_TRIM, (-0.6, 0.6))


def _residual(name: str, unit: str, largest: float) -> Parameter:
    """An offset that calibration leaves, of either sign."""
    bounds, usual = (-10 * largest, 10 * largest), (-largest, largest)
    return Parameter(name, 0.0, unit, bounds=bounds, configurable=False, randomization=usual, is_factor=False)


def _absent(name: str, unit: str, bounds: Range) -> Parameter:
    """An offset that is drawn at each reset, but is 0 unless its range is widened."""
    return Parameter(name, 0.0, unit, bounds=bounds, configurable=False, randomization=(0, 0), is_factor=False)


def _load_torso(robots: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> None:
    torso = robots["mass"][which]
    torso = np.maximum(torso + sizes * (torso + robots["head_mass"][which] + LIMBS_MASS), LEAST_TORSO_MASS)
    robots["mass"][which], robots["inertia"][which] = torso, np.outer(torso, TORSO_INERTIA_PER_KG)


def _unload_torso(robots: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> None:
    _load_torso(robots, which, 1 / (1 + sizes) - 1)


_TORSO = Parameter("torso_mass", _TORSO_MASS, "kg", configurable=False, randomization=(0.09, 0.14))
_GRIP = replace(factor("friction", "the paws' grip", {"friction": 1}, 0.5, 0.05), fault="friction")
_SPEED = factor("servo_speed", "the servos' top speed", {"top_speed": 1}, 0.9, 0.1)
_LAG = replace(factor("servo_lag", "the servos' lag", {"lag": 1}, 0.7), fault="lag", fault_sets=True)
PARAMETERS = Parameters(
    "opencat",
    Parameter("mass", _MASS, "kg", bounds=(0.22, 0.45)),  # of the whole robot. The torso takes the difference.
    replace(_TORSO, derive=lambda values: _TORSO_MASS + (values["mass"] - _MASS)),
    Parameter("head_mass", _HEAD_MASS, "kg", configurable=False, randomization=(0.001, 0.025)),
    # Of all servos, each drawn by itself.
    Parameter("servo_torque", 0.22, "N m", bounds=(0.1, 0.6), randomization=c.SERVO_TORQUES),
    _residual("trim", "rad", _LARGEST_TRIM),
    replace(_servo(0), fault="servo"),
    *map(_servo, range(1, len(c.JOINTS))),
    *(_trim(index, joint) for index, joint in enumerate(c.JOINTS)),
    _GRIP.drawn(0.8, "", (0.5, 1.1), bounds=(0.2, 1.6)),
    replace(payload(0.15, {"mass": _MASS}), is_factor=False, inject=_load_torso, undo=_unload_torso),
    _SPEED.drawn(7.5, "rad/s", c.SERVO_SPEEDS, bounds=(3, 20)),
    _LAG.drawn(0.03, "s", (0.015, 0.045), bounds=(0.01, 0.09)),
    latency(PERIOD, 0.03),
    # The serial link's delay, on top of the period that a command waits for the driver.
    link_delay("link_delay", PERIOD, (0.002, 0.02)),
    # A floor with a grain, in the batched and stiff worlds: a share of BULLET_ANISOTROPY, clipped to between 0 and 1.
    _absent("friction_anisotropy", "", (-0.5, 1.5)),
    Parameter("any_servo", bounds=(0, 2), configurable=False, effects={"torques": 1}, spread=Spread.ONE),
    replace(_absent("backlash", "rad", (0, 0.2)), configurable=True),  # each joint's whole play
    _absent("slope", "rad", _STEEPEST),  # the floor's rise along the world's x
    _absent("side_slope", "rad", _STEEPEST),  # and along y
    _residual("imu_bias", "rad", math.radians(2)),
    _residual("yaw_drift", "rad/s", math.radians(0.3)),
    replace(NOISE, tolerance=0),
    PUSH,
)
