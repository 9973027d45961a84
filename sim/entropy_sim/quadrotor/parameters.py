"""The quadrotor's physical parameters, under each of the two ways to command it."""

from dataclasses import replace

from entropy_sim import parameters as shared
from entropy_sim.parameters import Parameter, Parameters, around
from entropy_sim.quadrotor import constants as c

_MASS_SPREAD, _INERTIA_SPREAD, _LAG_SPREAD, _THRUST_SPREAD = 0.1, 0.2, 0.2, 0.15


def _rotor(index: int) -> Parameter:
    place = c.ROTORS[index].removeprefix("rotor_")
    return shared.factor(f"motor_{place}", f"the {place} rotor's thrust", {("strength", index): 1}, 0.03, 0.002)


def _wind(index: int, axis: str) -> Parameter:
    description = f"the wind along {axis} is {{:.1f}} m/s"
    return shared.offset(f"wind_{axis}", "m/s", description, {("wind", index): 1}, 0.5, (-30, 30))


def _inertia(index: int, tolerance: float) -> Parameter:
    stock, axis = c.INERTIA[index], "xyz"[index]
    inertia = shared.factor(f"inertia_{axis}", f"the inertia about {axis}", {("inertia", index): 1}, tolerance)
    inertia = inertia.drawn(stock, "kg m^2", around(stock, _INERTIA_SPREAD))
    return replace(inertia, derive=lambda values: stock * (values["mass"] / c.MASS) * (values["arm"] / c.ARM) ** 2)


_LAG = shared.factor("motor_lag", "the motors' lag", {"response": -1}, _LAG_SPREAD)
# The thrust that it gets over what the firmware expects: the propellers, the motors' wear and the battery.
_THRUST = shared.factor("thrust", "the thrust for a command", {"thrust_scale": 1}, _THRUST_SPREAD)
_AIRFRAME = (
    Parameter("mass", c.MASS, "kg", bounds=(0.015, 0.25), randomization=around(c.MASS, _MASS_SPREAD)),
    Parameter("arm", c.ARM, "m", bounds=(0.03, 0.08)),
    Parameter("max_thrust", c.MAX_THRUST, "N", bounds=(0.05, 1.5)),
    shared.payload(_MASS_SPREAD, {"mass": 1}),
    replace(_rotor(0), fault="motor", fault_sets=True),
    *map(_rotor, (1, 2, 3)),
    replace(_wind(0, "x"), fault="wind", fault_sets=True),
    _wind(1, "y"),
    *(_inertia(axis, _INERTIA_SPREAD) for axis in range(3)),
    _LAG.drawn(c.MOTOR_LAG, "s", around(c.MOTOR_LAG, _LAG_SPREAD), bounds=(0.05, 0.2)),  # faster upsets the fallback
    shared.NOISE,
    shared.PUSH,
)
PARAMETERS = Parameters("quadrotor", *_AIRFRAME, shared.latency(c.PERIOD, 0.004))
RATES_PARAMETERS = Parameters(
    "quadrotor",
    # Only training draws it. Elsewhere a robot has the middle of the range.
    shared.link_delay("radio_delay", c.PERIOD, (0, c.LONGEST_RADIO_DELAY)),
    *_AIRFRAME,
    # Behind the firmware's rate loop, an inertia shows only relative to the rotors' thrust.
    *(_inertia(axis, _INERTIA_SPREAD + _THRUST_SPREAD) for axis in range(3)),
    _THRUST.drawn(1.0, "", around(1, _THRUST_SPREAD), bounds=(0.85, 1.4)),
    shared.latency(c.PERIOD, c.LONGEST_RADIO_DELAY / 2),
)
