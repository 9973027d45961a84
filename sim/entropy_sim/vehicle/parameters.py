"""The car's physical parameters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from entropy_sim.parameters import (
    NOISE,
    PUSH,
    Effects,
    Parameter,
    Parameters,
    around,
    latency,
    payload,
    percent_of_nominal,
)
from entropy_sim.vehicle import constants as c

_MASS_SPREAD, _INERTIA_SPREAD, _LAG_SPREAD, _TYRE_SPREAD = 0.1, 0.2, 0.2, 0.05
_LARGEST_TRIM = 0.01  # rad


def _inertia(axis: int) -> Parameter:
    def scale_model(values: Mapping[str, float]) -> float:
        return c.INERTIA[axis] * (values["mass"] / c.MASS) * (values["wheelbase"] / c.WHEELBASE) ** 2

    return Parameter(
        f"inertia_{'xyz'[axis]}",
        c.INERTIA[axis],
        "kg m^2",
        configurable=axis == 2,  # the others do not act on a flat floor
        derive=scale_model,
        randomization=around(c.INERTIA[axis], _INERTIA_SPREAD),
    )


def _stiffness(axle: int, place: str, nominal: float) -> Parameter:
    return Parameter(
        f"{place}_stiffness",
        nominal,
        "1/rad",
        randomization=around(nominal, _TYRE_SPREAD),
        effects={("stiffness", axle): 1},
        tolerance=_TYRE_SPREAD + _MASS_SPREAD / 2,
        description=percent_of_nominal(f"the {place} tyres' stiffness"),
    )


def _lag(name: str, nominal: float, subject: str, effects: Effects) -> Parameter:
    return Parameter(
        name,
        nominal,
        "s",
        randomization=around(nominal, _LAG_SPREAD),
        effects=effects,
        tolerance=_LAG_SPREAD,
        description=percent_of_nominal(subject),
    )


def _push_sideways(cars: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> None:
    w, x, y, z = cars["attitude"][which].T
    yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    cars["velocity"][which, :2] += (sizes * np.array([-np.sin(yaw), np.cos(yaw)])).T


PARAMETERS = Parameters(
    "vehicle",
    Parameter("mass", c.MASS, "kg", bounds=(0.3, 20), randomization=around(c.MASS, _MASS_SPREAD)),
    Parameter("wheelbase", c.WHEELBASE, "m", bounds=(0.16, 0.55)),
    Parameter("max_steering", c.MAX_STEERING, "rad", bounds=(0.2, 0.7)),
    Parameter("max_steering_right", c.MAX_STEERING, "rad", bounds=(0.2, 0.7), derive=lambda car: car["max_steering"]),
    Parameter(
        "friction",
        c.FRICTION,
        bounds=(0.8, 2),  # with less, the built-in tracks are too fast
        randomization=around(c.FRICTION, _TYRE_SPREAD),
        effects={"friction": 1},
        fault="friction",
        tolerance=_TYRE_SPREAD,
        search=(0.05, 3),
        description=percent_of_nominal("the tyres' grip"),
    ),
    Parameter(
        "steering",
        effects={"linkage": 1},
        fault="steering",
        fault_sets=True,
        tolerance=0.05,
        search=(0.05, 3),
        description=percent_of_nominal("the wheels' angle for a command"),
    ),
    # A payload adds inertia, and a tyre's stiffness grows only as the root of its load. A healthy car's mass varies
    # without either, so the mass's spread adds to the tolerances of both.
    payload(_MASS_SPREAD, {"mass": 1, ("inertia", 2): 1, "stiffness": -0.5}),
    Parameter(
        "trim",
        0.0,
        "rad",
        bounds=(-0.1, 0.1),
        randomization=(-_LARGEST_TRIM, _LARGEST_TRIM),
        effects={"trim": 1},
        is_factor=False,
        tolerance=_LARGEST_TRIM,
        search=(-0.3, 0.3),
        description="the steering is {:+.3f} rad off centre",
    ),
    _stiffness(0, "front", c.FRONT_STIFFNESS),
    _stiffness(1, "rear", c.REAR_STIFFNESS),
    _inertia(0),
    _inertia(1),
    replace(
        _inertia(2),
        effects={("inertia", 2): 1},
        tolerance=_INERTIA_SPREAD + _MASS_SPREAD,
        description=percent_of_nominal("the inertia about z, for its mass,"),
    ),
    _lag("steering_lag", c.STEERING_LAG, "the steering's lag", {"response": -1}),
    _lag("speed_lag", c.SPEED_LAG, "the speed loop's lag", {"speed_lag": 1}),
    NOISE,
    latency(c.PERIOD, 0.01),
    replace(PUSH, inject=_push_sideways),
)
