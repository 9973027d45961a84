"""The car's physical parameters."""

from dataclasses import replace

import numpy as np

from entropy_sim.parameters import (
    ESTIMATOR,
    LINK,
    NOISE,
    PUSH,
    Parameter,
    Parameters,
    around,
    factor,
    latency,
    offset,
    payload,
)
from entropy_sim.vehicle import constants as c

_MASS_SPREAD, _INERTIA_SPREAD, _LAG_SPREAD, _TYRE_SPREAD = 0.1, 0.2, 0.2, 0.05
_LARGEST_TRIM = 0.01  # rad


def _inertia(index: int, tolerance: float) -> Parameter:
    """Only the inertia about z acts on a flat floor, so only that has a tolerance, or is configurable."""
    stock, axis = c.INERTIA[index], "xyz"[index]
    inertia = factor(f"inertia_{axis}", f"the inertia about {axis}, for its mass,", {("inertia", index): 1}, tolerance)
    return replace(
        inertia.drawn(stock, "kg m^2", around(stock, _INERTIA_SPREAD)),
        configurable=tolerance > 0,
        leeway=3.0,
        derive=lambda values: stock * (values["mass"] / c.MASS) * (values["wheelbase"] / c.WHEELBASE) ** 2,
    )


def _stiffness(axle: int, place: str, nominal: float) -> Parameter:
    tolerance = _TYRE_SPREAD + _MASS_SPREAD / 2
    stiffness = factor(f"{place}_stiffness", f"the {place} tyres' stiffness", {("stiffness", axle): 1}, tolerance)
    return stiffness.drawn(nominal, "1/rad", around(nominal, _TYRE_SPREAD), bounds=(nominal / 3, 3 * nominal))


def _push_sideways(cars: np.ndarray, which: np.ndarray, sizes: np.ndarray) -> None:
    w, x, y, z = cars["attitude"][which].T
    yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    cars["velocity"][which, :2] += (sizes * np.array([-np.sin(yaw), np.cos(yaw)])).T


_GRIP = replace(factor("friction", "the tyres' grip", {"friction": 1}, _TYRE_SPREAD, 0.05), fault="friction")
_LINKAGE = factor("steering", "the wheels' angle for a command", {"linkage": 1}, 0.05, 0.05)
_TRIM = offset("trim", "rad", "the steering is {:+.3f} rad off centre", {"trim": 1}, _LARGEST_TRIM, (-0.3, 0.3))
_STEERING_LAG = factor("steering_lag", "the steering's lag", {"steering_lag": 1}, _LAG_SPREAD)
_STEERING_LAG = replace(_STEERING_LAG, search=(0.3, 10), fault="lag", fault_sets=True)
_SPEED_LAG = factor("speed_lag", "the speed loop's lag", {"speed_lag": 1}, _LAG_SPREAD)
_BRAKING = factor("braking", "the speed loop's gain in braking", {"braking": 1}, _LAG_SPREAD)
PARAMETERS = Parameters(
    "vehicle",
    Parameter("mass", c.MASS, "kg", bounds=(0.3, 20), randomization=around(c.MASS, _MASS_SPREAD)),
    Parameter("wheelbase", c.WHEELBASE, "m", bounds=(0.16, 0.55)),
    Parameter("max_steering", c.MAX_STEERING, "rad", bounds=(0.2, 0.7)),
    Parameter("max_steering_right", c.MAX_STEERING, "rad", bounds=(0.2, 0.7), derive=lambda car: car["max_steering"]),
    _GRIP.drawn(c.FRICTION, "", around(c.FRICTION, _TYRE_SPREAD), bounds=(0.3, 2)),
    replace(_LINKAGE, bounds=(0.4, 1.5), fault="steering", fault_sets=True),
    # A payload adds inertia, and a tyre's stiffness grows only as the root of its load. A healthy car's mass varies
    # without either, so the mass's spread adds to the tolerances of both.
    payload(_MASS_SPREAD, {"mass": 1, ("inertia", 2): 1, "stiffness": -0.5}),
    _TRIM.drawn(0.0, "rad", (-_LARGEST_TRIM, _LARGEST_TRIM), bounds=(-0.15, 0.15)),
    _stiffness(0, "front", c.FRONT_STIFFNESS),
    _stiffness(1, "rear", c.REAR_STIFFNESS),
    _inertia(0, 0),
    _inertia(1, 0),
    _inertia(2, _INERTIA_SPREAD + _MASS_SPREAD),
    _STEERING_LAG.drawn(c.STEERING_LAG, "s", around(c.STEERING_LAG, _LAG_SPREAD), bounds=(0.005, 0.3)),
    _SPEED_LAG.drawn(c.SPEED_LAG, "s", around(c.SPEED_LAG, _LAG_SPREAD), bounds=(0.02, 1)),
    replace(factor("speed_gain", "the speed for a command", {"speed_gain": 1}, 0.03), bounds=(0.5, 1.5)),
    replace(_BRAKING, bounds=(0.2, 5), search=(0.2, 5)),
    NOISE,
    latency(c.PERIOD, 0.01),
    replace(PUSH, inject=_push_sideways),
    *LINK,
    *ESTIMATOR,
)
