"""The Bittle's physical parameters."""

import math
from dataclasses import replace

import numpy as np

from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import LEAST_TORSO_MASS, LIMBS_MASS, TORSO_INERTIA_PER_KG
from entropy_sim.opencat.state import PERIOD
from entropy_sim.parameters import NOISE, PUSH, Parameter, Parameters, latency, payload, percent_of_nominal

_TORSO_MASS, _HEAD_MASS = 0.115, 0.013  # the middles of their ranges
_MASS = _TORSO_MASS + _HEAD_MASS + LIMBS_MASS
_LARGEST_TRIM = math.radians(2)  # what calibration leaves of a joint's offset


def _servo(index: int, joint: str) -> Parameter:
    return Parameter(
        f"servo_{joint}",
        bounds=(0, 2),
        effects={("torques", index): 1},
        fault="" if index else "servo",
        tolerance=0.4,
        search=(0.002, 3),
        description=percent_of_nominal(f"the {joint} servo's torque"),
    )


def _trim(index: int, joint: str) -> Parameter:
    return Parameter(
        f"trim_{joint}",
        0.0,
        "rad",
        bounds=(-0.6, 0.6),
        effects={("trims", index): 1},
        is_factor=False,
        tolerance=2 * _LARGEST_TRIM,
        search=(-0.6, 0.6),
        description=f"the {joint.replace('_', ' ')} is off by {{:+.2f}} rad",
    )


def _residual(name: str, unit: str, largest: float) -> Parameter:
    """An offset that calibration leaves, of either sign."""
    bounds, usual = (-10 * largest, 10 * largest), (-largest, largest)
    return Parameter(name, 0.0, unit, bounds=bounds, configurable=False, randomization=usual, is_factor=False)


def _load_torso(robots: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> None:
    torso = robots["mass"][which]
    torso = np.maximum(torso + sizes * (torso + robots["head_mass"][which] + LIMBS_MASS), LEAST_TORSO_MASS)
    robots["mass"][which], robots["inertia"][which] = torso, np.outer(torso, TORSO_INERTIA_PER_KG)


PARAMETERS = Parameters(
    "opencat",
    Parameter("mass", _MASS, "kg", bounds=(0.22, 0.45)),  # of the whole robot. The torso takes the difference.
    Parameter(
        "torso_mass",
        _TORSO_MASS,
        "kg",
        configurable=False,
        derive=lambda values: _TORSO_MASS + (values["mass"] - _MASS),
        randomization=(0.09, 0.14),
    ),
    Parameter("head_mass", _HEAD_MASS, "kg", configurable=False, randomization=(0.001, 0.025)),
    # Of all servos, each drawn by itself.
    Parameter("servo_torque", 0.22, "N m", bounds=(0.1, 0.6), randomization=c.SERVO_TORQUES),
    _residual("trim", "rad", _LARGEST_TRIM),
    *(_servo(index, joint) for index, joint in enumerate(c.JOINTS)),
    *(_trim(index, joint) for index, joint in enumerate(c.JOINTS)),
    Parameter(
        "friction",
        0.8,
        bounds=(0.2, 1.6),
        randomization=(0.5, 1.1),
        effects={"friction": 1},
        fault="friction",
        tolerance=0.5,
        search=(0.05, 3),
        description=percent_of_nominal("the paws' grip"),
    ),
    replace(payload(0.15, {"mass": _MASS}), is_factor=False, inject=_load_torso),
    Parameter(
        "servo_speed",
        7.5,
        "rad/s",
        bounds=(3, 20),
        randomization=c.SERVO_SPEEDS,
        effects={"top_speed": 1},
        tolerance=0.9,
        search=(0.1, 3),
        description=percent_of_nominal("the servos' top speed"),
    ),
    Parameter(
        "servo_lag",
        0.03,
        "s",
        bounds=(0.01, 0.09),
        randomization=(0.015, 0.045),
        effects={"lag": 1},
        tolerance=0.7,
        description=percent_of_nominal("the servos' lag"),
    ),
    latency(PERIOD, 0.03),
    # The serial link's delay, on top of the period that a command waits for the driver.
    replace(
        latency(PERIOD, 0), name="link_delay", nominal=0.011, configurable=False, randomization=(0.002, 0.02), fault=""
    ),
    # As a share of PyBullet's. It is clipped, so that a quarter of the robots have none and a quarter have all.
    Parameter("friction_anisotropy", 0.5, configurable=False, randomization=(-0.5, 1.5), is_factor=False),
    _residual("imu_bias", "rad", math.radians(2)),
    _residual("yaw_drift", "rad/s", math.radians(0.3)),
    replace(NOISE, tolerance=0),
    PUSH,
)
