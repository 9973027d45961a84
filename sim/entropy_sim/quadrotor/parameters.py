"""The quadrotor's physical parameters, under each of the two ways to command it."""

from collections.abc import Mapping
from dataclasses import replace

from entropy_sim.parameters import NOISE, PUSH, Parameter, Parameters, around, latency, payload, percent_of_nominal
from entropy_sim.quadrotor import constants as c

_MASS_SPREAD, _INERTIA_SPREAD, _LAG_SPREAD, _THRUST_SPREAD = 0.1, 0.2, 0.2, 0.15


def _rotor(index: int) -> Parameter:
    place = c.ROTORS[index].removeprefix("rotor_")
    return Parameter(
        f"motor_{place}",
        bounds=(0, 2),
        effects={("strength", index): 1},
        fault="" if index else "motor",
        fault_sets=True,
        tolerance=0.03,
        search=(0.002, 3),
        description=percent_of_nominal(f"the {place} rotor's thrust"),
    )


def _wind(axis: int) -> Parameter:
    return Parameter(
        f"wind_{'xy'[axis]}",
        0.0,
        "m/s",
        bounds=(-30, 30),
        effects={("wind", axis): 1},
        is_factor=False,
        fault="" if axis else "wind",
        fault_sets=True,
        tolerance=0.5,
        search=(-30, 30),
        description=f"the wind along {'xy'[axis]} is {{:.1f}} m/s",
    )


def _inertia(axis: int, tolerance: float) -> Parameter:
    def scale_model(values: Mapping[str, float]) -> float:
        return c.INERTIA[axis] * (values["mass"] / c.MASS) * (values["arm"] / c.ARM) ** 2

    return Parameter(
        f"inertia_{'xyz'[axis]}",
        c.INERTIA[axis],
        "kg m^2",
        derive=scale_model,
        randomization=around(c.INERTIA[axis], _INERTIA_SPREAD),
        effects={("inertia", axis): 1},
        tolerance=tolerance,
        description=percent_of_nominal(f"the inertia about {'xyz'[axis]}"),
    )


_AIRFRAME = (
    Parameter("mass", c.MASS, "kg", bounds=(0.015, 0.25), randomization=around(c.MASS, _MASS_SPREAD)),
    Parameter("arm", c.ARM, "m", bounds=(0.03, 0.08)),
    Parameter("max_thrust", c.MAX_THRUST, "N", bounds=(0.05, 1.5)),
    payload(_MASS_SPREAD, {"mass": 1}),
    *map(_rotor, range(len(c.ROTORS))),
    *map(_wind, range(2)),
    *(_inertia(axis, _INERTIA_SPREAD) for axis in range(3)),
    Parameter(
        "motor_lag",
        c.MOTOR_LAG,
        "s",
        bounds=(0.02, 0.3),
        randomization=around(c.MOTOR_LAG, _LAG_SPREAD),
        effects={"response": -1},
        tolerance=_LAG_SPREAD,
        description=percent_of_nominal("the motors' lag"),
    ),
    NOISE,
    PUSH,
)
PARAMETERS = Parameters("quadrotor", *_AIRFRAME, latency(c.PERIOD, 0.004))
RATES_PARAMETERS = Parameters(
    "quadrotor",
    # Only training draws it. Elsewhere a robot has the middle of the range.
    # It comes first, since numba warns of one record whose fields begin another's.
    replace(
        latency(c.PERIOD, 0),
        name="radio_delay",
        nominal=c.RADIO_DELAY,
        configurable=False,
        randomization=(0, c.LONGEST_RADIO_DELAY),
        fault="",
    ),
    *_AIRFRAME,
    # Behind the firmware's rate loop, an inertia shows only relative to the rotors' thrust.
    *(_inertia(axis, _INERTIA_SPREAD + _THRUST_SPREAD) for axis in range(3)),
    # The thrust that it gets over what the firmware expects: the propellers, the motors' wear and the battery.
    Parameter(
        "thrust",
        randomization=around(1, _THRUST_SPREAD),
        effects={"thrust_scale": 1},
        tolerance=_THRUST_SPREAD,
        description=percent_of_nominal("the thrust for a command"),
    ),
    latency(c.PERIOD, c.LONGEST_RADIO_DELAY - c.RADIO_DELAY),
)
