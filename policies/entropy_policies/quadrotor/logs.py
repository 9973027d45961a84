"""The commands that other people's logs of a quadrotor hold, as ours."""

from collections.abc import Callable

import numpy as np

from entropy_policies.logs.spec import Command, Conversion, Logged, LogSpec
from entropy_policies.quadrotor.control import Control
from entropy_sim import state
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.firmware import COMMANDS
from entropy_sim.quadrotor.forces import speed_for_thrust, thrust_at
from entropy_sim.references.reference import sample

# The thrust (N) of a 2.1+ propeller against its motor's voltage, highest power first. The firmware's battery
# compensation inverts this curve (crazyflie-firmware, platform_defaults_cf2.h).
_THRUST_CURVE = (0.0067767893, -0.0267925050, 0.0652379353, -0.0247653792)
_SMOOTHING_S = 0.15
# A battery is read too seldom to show its quick dips under load. Over this time, its mean predicts the thrust best.
_VOLTAGE_LAG_S = 0.5
_ONE_CELL = 4.5  # V. The curve says nothing of a larger battery.

_COMMANDS = {
    "duty": Command("fraction", 4, (0.05, 1.05), usual_names=r"(\w+_)?(m|motor|pwm)_?#"),
    "rotor_speeds": Command("rad/s", 4, (100.0, 6000.0), usual_names=r"(cmd_)?(rotor|motor)_?speeds?_?#|rpm_?#"),
    **{rotor: Command("rad/s", peak=(100.0, 6000.0)) for rotor in c.ROTORS},
    "thrust": Command("N", peak=(0.02, 200.0)),
    **{rate: Command("rad/s", peak=(0.0, 35.0), mirrored=rate != "roll_rate") for rate in COMMANDS[1:]},
}


def _thrusts_of_duty(logged: Logged) -> np.ndarray:
    """The thrust that the firmware meant each rotor to give. Without a voltage, it is taken as linear in the duty."""
    if "voltage" not in logged or np.mean(logged["voltage"] > _ONE_CELL) > 0.5:
        return np.maximum(logged["duty"], 0) * c.MAX_THRUST
    return np.maximum(np.polyval(_THRUST_CURVE, logged["duty"] * _filtered(logged["voltage"])[:, None]), 0)


def _filtered(voltage: np.ndarray) -> np.ndarray:
    """A first-order filter that passes over missing readings, which stay missing."""
    from scipy.signal import lfilter  # late, since every node loads this module

    known = np.isfinite(voltage)
    totals, weights = lfilter([1], [1, c.PERIOD / _VOLTAGE_LAG_S - 1], [np.where(known, voltage, 0), known])
    return totals / np.where(known, weights, np.nan)


def _speeds_of_duty(logged: Logged, _: np.ndarray) -> np.ndarray:
    thrusts = _thrusts_of_duty(logged)
    return np.where(thrusts == 0, 0.0, np.vectorize(speed_for_thrust, [float])(thrusts))


def _thrusts_of_speeds(speeds: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(speeds), np.nan, np.vectorize(thrust_at, [float])(np.nan_to_num(speeds)))


def _by_rates(commands: tuple[str, ...], thrusts: Callable[[Logged], np.ndarray]) -> Conversion:
    """A log of the motors does not say what rates were asked for, so the sensed ones stand in."""

    def apply(logged: Logged, sensed: np.ndarray) -> np.ndarray:
        return np.column_stack([thrusts(logged).sum(axis=1), sensed[:, state.RATES :]])

    return Conversion(commands, apply, COMMANDS[1:])


def _follow(control: Control, sensed: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Setpoints [row, 1, column] along the smoothed path."""
    from scipy.ndimage import gaussian_filter1d  # late, since every node loads this module

    control.reset(control.frame.hover_speed)
    sigma = _SMOOTHING_S / c.PERIOD
    margin = round(5 * sigma)
    orders = [
        gaussian_filter1d(
            np.pad(path, ((margin, margin), (0, 0)), "reflect", reflect_type="odd"), sigma, axis=0, truncate=6
        )
    ]
    for _ in range(4):
        orders.append(np.gradient(orders[-1], c.PERIOD, axis=0))
    return sample(lambda _, order: orders[order][margin:-margin], np.arange(len(path)))[:, None]


LOGS = LogSpec(
    _COMMANDS,
    (Conversion(("rotor_speeds",), lambda logged, _: logged["rotor_speeds"]), Conversion(("duty",), _speeds_of_duty)),
    lift=lambda speeds: np.square(speeds).sum(axis=1),
    follow=_follow,
)
RATES_LOGS = LogSpec(
    _COMMANDS,
    (
        _by_rates(("rotor_speeds",), lambda logged: _thrusts_of_speeds(logged["rotor_speeds"])),
        _by_rates(c.ROTORS, lambda logged: _thrusts_of_speeds(np.column_stack([logged[name] for name in c.ROTORS]))),
        _by_rates(("duty",), _thrusts_of_duty),
    ),
    lift=lambda commands: commands[:, 0],
    follow=_follow,
)
