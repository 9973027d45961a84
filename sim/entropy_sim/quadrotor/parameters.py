"""The quadrotor's physical parameters, under each of the two ways to command it, and its envelope."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from entropy_sim import parameters as shared
from entropy_sim.parameters import Parameter, Parameters, Spread, around
from entropy_sim.quadrotor import constants as c
from entropy_sim.variation import Variation

_MASS_SPREAD, _INERTIA_SPREAD, _LAG_SPREAD, _THRUST_SPREAD = 0.1, 0.2, 0.2, 0.15
Values = Mapping[str, float]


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
    return replace(
        inertia,
        derive=lambda values: stock * (values["mass"] / c.MASS) * (values["arm"] / c.ARM) ** 2,
        leeway=5,  # the mass of a real frame may lie in its battery, or in its motors
    )


def _size(values: Values) -> float:
    return values["arm"] / c.ARM


def _tilt_agility(values: Values) -> float:
    """The angular acceleration in roll and pitch that a share of full thrust gives, over a Crazyflie's."""
    inertia = (values["inertia_x"] + values["inertia_y"]) / (c.INERTIA[0] + c.INERTIA[1])
    return values["max_thrust"] / c.MAX_THRUST * _size(values) / inertia


def _yaw_agility(values: Values) -> float:
    torque = values["max_thrust"] / c.MAX_THRUST * values["torque_per_thrust"] / c.TORQUE_PER_THRUST
    return torque * c.INERTIA[2] / values["inertia_z"]


def _max_rate(values: Values) -> float:
    """Tighter turns need faster rolls, so it grows with any thrust beyond three times the weight."""
    return c.MAX_RATES[0] * max(1.0, 4 * values["max_thrust"] / (3.1 * values["mass"] * c.GRAVITY)) ** 1.5


def _gains(
    loop: str, stock: tuple[float, ...], agility: Callable[[Values], float], suited: tuple[float, float]
) -> Iterator[Parameter]:
    """A rate loop's gains: the stock ones for an agility that those suit, and for a quicker frame the stock response.

    Those of a slower frame are doubled at most. Any higher, they saturate its rotors, and no policy can be learned.
    """

    def factor(own: float) -> float:
        return 1 / own if own > suited[1] else min(max(1.0, suited[0] / own), 2.0)

    def scaled(gain: float) -> Callable[[Values], float]:
        return lambda values: gain * factor(agility(values))

    for term, gain in zip(("kp", "ki", "kd"), stock, strict=False):
        yield Parameter(f"{loop}_{term}", gain, bounds=(0, 100 * (gain or 1)), derive=scaled(gain))


def _in_flight(name: str, unit: str, effects: shared.Effects, highest: float, spread: Spread) -> Parameter:
    """An offset that only randomization gives."""
    return replace(shared.offset(name, unit, "", effects, 0, (0, highest)), configurable=False, spread=spread)


def _detuning(index: int, term: str) -> Parameter:
    """A relative change of a gain of the roll and pitch loops, which only randomization gives."""
    change = shared.offset(f"rate_{term}_change", "", "", {("detuning", index): 1}, 0, (-1, 2))
    return replace(change, configurable=False)


def _drag(name: str, subject: str, axes: tuple[int, ...], tolerance: float) -> Parameter:
    """Drag over the nominal mass, along these axes of the body."""
    stock = c.DRAG[axes[0]] / c.MASS
    drag = shared.factor(name, subject, {("drag_scale", axis): 1 for axis in axes}, tolerance, 0.02)
    return drag.drawn(stock, "1/s", (stock, stock), bounds=(0.005, 2))


def _thrust_tilt(axis: int) -> Parameter:
    name = "xy"[axis]
    effects: shared.Effects = {("lean", 3 * rotor + axis): 1.0 for rotor in range(4)}
    description = f"the thrust leans by {{:+.3f}} rad towards {name}"
    return shared.offset(f"thrust_tilt_{name}", "rad", description, effects, 0.01, (-0.15, 0.15))


def _residual(rotor: int, axis: int) -> Parameter:
    """A force along a body axis for each newton of one rotor's thrust, which logs show and the model lacks."""
    name = f"residual_{'xyz'[axis]}_{c.ROTORS[rotor].removeprefix('rotor_')}"
    return shared.offset(name, "", f"{name} is {{:+.3f}}", {("lean", 3 * rotor + axis): 1}, 0, (-3, 3))


_LAG = replace(
    shared.factor("motor_lag", "the motors' lag", {"motor_lag": 1}, 0.4).drawn(c.MOTOR_LAG, "s", c.MOTOR_LAGS),
    bounds=(0.01, 0.25),
    configured_spread=_LAG_SPREAD,
    search=(0.3, 15),
    fault="lag",
    fault_sets=True,
)
# The thrust that it gets over what is expected: the propellers, the motors' wear and the battery.
_THRUST = replace(
    shared.factor("thrust", "the thrust for a command", {"thrust_scale": 1}, _THRUST_SPREAD),
    bounds=(0.4, 2.5),
    fault="thrust",
    fault_sets=True,
)
_YAW_TORQUE = shared.factor("torque_per_thrust", "the rotors' torque about z", {"yaw_scale": 1}, 0)
_AIRFRAME = (
    Parameter("mass", c.MASS, "kg", bounds=(0.015, 2.5), randomization=around(c.MASS, _MASS_SPREAD)),
    Parameter("arm", c.ARM, "m", bounds=(0.025, 0.5)),
    Parameter("max_thrust", c.MAX_THRUST, "N", bounds=(0.05, 32)),
    # The fastest roll or pitch, and yaw, that a command or a reference may ask for.
    Parameter("max_rate", c.MAX_RATES[0], "rad/s", bounds=(2, 20), derive=_max_rate),
    Parameter("max_yaw_rate", c.MAX_RATES[2], "rad/s", bounds=(2, 10)),
    shared.payload(_MASS_SPREAD, {"mass": 1}),
    replace(_rotor(0), fault="motor", fault_sets=True),
    *map(_rotor, (1, 2, 3)),
    replace(_wind(0, "x"), fault="wind", fault_sets=True),
    _wind(1, "y"),
    *(_inertia(axis, _INERTIA_SPREAD) for axis in range(3)),
    _LAG,
    _THRUST,
    shared.NOISE,
    shared.PUSH,
    _drag("drag_xy", "the horizontal drag", (0, 1), 0.2),
    _drag("drag_z", "the vertical drag", (2,), 0.5),
    replace(
        _YAW_TORQUE.drawn(c.TORQUE_PER_THRUST, "m", (c.TORQUE_PER_THRUST,) * 2, bounds=(0.002, 0.1)),
        derive=lambda values: c.TORQUE_PER_THRUST * _size(values),
    ),
    shared.offset("thrust_curve", "", "the thrust curve is bent by {:+.2f}", {"curve": 1}, 0.1, (-0.5, 0.5)),
    shared.offset("sag", "", "the thrust sags by {:.0%}", {"sag": 1}, 0.05, (-0.1, 0.5)),
    replace(shared.quantity("sag_time", "s", 3600, c.SAG_TIME), bounds=(1, 3600)),
    shared.offset(
        "drag_height", "m", "the drag acts {:+.3f} m above the centre", {"drag_height": 1}, 0.005, (-0.1, 0.1)
    ),
    shared.offset("rotor_drag", "", "{:.0%} of the drag acts at the rotors", {"damping": 1}, 0.3, (-0.3, 2)),
    *map(_thrust_tilt, range(2)),
    *(_residual(rotor, axis) for rotor in range(4) for axis in range(3)),
    replace(shared.quantity("gust", "m/s", 15), fault="gust", fault_sets=True),
    *shared.LINK,
    *shared.ESTIMATOR,
    Parameter("any_motor", bounds=(0, 2), configurable=False, effects={"strength": 1}, spread=Spread.ONE),
    _in_flight("wind_speed", "m/s", {("wind", 0): 1, ("wind", 1): 1}, 30, Spread.DIRECTION),
    replace(_in_flight("push_speed", "m/s", {"velocity": 1}, 10, Spread.DIRECTION), is_impulse=True),
)
PARAMETERS = Parameters("quadrotor", *_AIRFRAME, shared.latency(c.PERIOD, 0.004))
RATES_PARAMETERS = Parameters(
    "quadrotor",
    # Only training draws it. Elsewhere a robot has the middle of the range.
    shared.link_delay("radio_delay", c.PERIOD, (0, c.LONGEST_RADIO_DELAY)),
    *_AIRFRAME,
    # Behind the firmware's rate loop, an inertia shows only relative to the rotors' thrust.
    *(_inertia(axis, _INERTIA_SPREAD + _THRUST_SPREAD) for axis in range(3)),
    replace(_THRUST, randomization=around(1, _THRUST_SPREAD)),
    shared.latency(c.PERIOD, c.LONGEST_RADIO_DELAY / 2),
    # In the firmware's units: 65535ths of a rotor's full thrust, for each degree a second.
    *_gains("rate", c.TILT_RATE_PID, _tilt_agility, (0.3, 2.5)),
    *(_detuning(index, term) for index, term in enumerate(("kp", "kd"))),
    *_gains("yaw_rate", c.YAW_RATE_PID, _yaw_agility, (0.2, 5)),
)

# The conditions that a default policy is trained for. Each is absent from most robots, so that nominal ones and single
# faults are common, and the worst of all at once, which no controller could lift, is rare.
ENVELOPE = {
    "thrust": Variation(0.85, 1.8, share=0.4, every_s=12, relative=True),
    "sag": Variation(0, 0.1, share=0.1, relative=True),
    "sag_time": Variation(2, 10, share=0.5),  # short, to show within an episode
    "motor_lag": Variation(2 / 3, 4, share=0.35, relative=True),
    "payload": Variation(0, 0.2, share=0.25, every_s=8),
    "any_motor": Variation(0.8, 1, share=0.25, every_s=8),
    "wind_speed": Variation(0, 9, share=0.35, every_s=5),
    "gust": Variation(0, 2, share=0.2, relative=True),
    "drift": Variation(0, 0.05, share=0.15, relative=True),
    "command_loss": Variation(0, 0.2, share=0.15, relative=True),
    "loss_duration": Variation(0, 0.02, relative=True),
    "latency": Variation(0, 0.03, share=0.4, every_s=10, relative=True),
    "push_speed": Variation(0, 3, share=0.15, every_s=4),
}
RATES_ENVELOPE = ENVELOPE | {"latency": replace(ENVELOPE["latency"], high=0.07)}
