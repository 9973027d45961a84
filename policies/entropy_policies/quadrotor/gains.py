"""The classical controllers' gains, and how they follow a robot's motor lag and agility.

Those for the stock motors are chosen from runs of benchmarks/tune_geometric.py, for the fewest crashes in the envelope.
Their model of the rotors is slower than the stock ones, since the envelope's are.
"""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.quadrotor.constants import MOTOR_LAG, PERIOD

SLOW_LAG = 1 / 6.887  # s: the motors of release 0.1.0
_SLUGGISH = 0.4  # of a Crazyflie's angular acceleration. With less, the full lead turns noise into saturated rotors.


class Gains(NamedTuple):
    """Per motor. Gains are accelerations per error."""

    lag: float  # s, of the rotors in the controller's model
    position: float
    velocity: float
    position_integral: float
    height: float
    climb: float
    height_integral: float
    # How many times over the gap between wanted and estimated rotor thrust is commanded.
    thrust_lead: float
    torque_lead: float
    tilt: float
    tilt_rate: float
    tilt_integral: float
    yaw: float
    yaw_rate: float
    max_error: float = 0.3  # m: a far reference is neared at a bounded speed
    max_integrated_error: float = 0.1  # m
    max_lift_integral: float = 5.0  # m/s^2
    max_sideways: float = 0.75  # tangent of the largest tilt asked for
    max_integrated_tilt: float = 2.0  # rad


class RateGains(NamedTuple):
    """By rates. The fields that `Gains` has too mean the same, but `tilt` and `yaw` are rates per error."""

    lag: float
    position: float
    velocity: float
    position_integral: float
    height: float
    climb: float
    height_integral: float
    thrust_lead: float
    tilt: float
    yaw: float
    give: float  # the share of the rate error that is added to the command. Arriving late, it damps the rate loop.
    lead: float  # seconds by which the reference's rates are sent early
    max_error: float = 0.3
    max_integrated_error: float = 0.1
    max_lift_integral: float = 5.0
    max_sideways: float = 0.75


Kind = TypeVar("Kind", Gains, RateGains)


def between(first: Kind, second: Kind, share: float) -> Kind:
    """Interpolate the gains' logarithms."""
    return type(first)(*(np.power(first, 1 - share) * np.power(second, share)).tolist())


class Schedule(Generic[Kind]):
    """Gains for the stock motors and for slow ones, from which those of any robot follow."""

    def __init__(self, stock: Kind, slow: Kind) -> None:
        self.stock: Kind = stock
        self.slow: Kind = slow

    def of(self, frame: Airframe) -> Kind:
        nearest = min(max(frame.motor_lag, MOTOR_LAG), SLOW_LAG)
        share = math.log(nearest / MOTOR_LAG) / math.log(SLOW_LAG / MOTOR_LAG)
        gains = between(self.stock, self.slow, share)
        lag = gains.lag * frame.motor_lag / nearest
        # Quicker rotors need less lead to close the same share of their gap in a period.
        less = min(1.0, math.expm1(-PERIOD / gains.lag) / math.expm1(-PERIOD / lag))
        leads = {name: gain * less for name, gain in gains._asdict().items() if name.endswith("_lead")}
        if "torque_lead" in leads:
            agility = _roll_and_pitch_authority(frame) / _roll_and_pitch_authority(CRAZYFLIE)
            leads["torque_lead"] = max(1.0, leads["torque_lead"] * min(1.0, agility / _SLUGGISH))
        return gains._replace(lag=lag, **leads)


def _roll_and_pitch_authority(frame: Airframe) -> float:
    return frame.levers[0] / max(frame.inertia[:2])


_SLOW = Gains(SLOW_LAG, 16.8, 5.0, 13.8, 26.5, 9.5, 31.7, 3.52, 17.6, 113.0, 13.3, 102.0, 59.9, 16.1)
_STOCK = Gains(
    lag=0.0691,
    position=22.1,
    velocity=5.39,
    position_integral=8.27,
    height=30.5,
    climb=14.0,
    height_integral=40.8,
    thrust_lead=1.39,
    torque_lead=8.0,
    tilt=154.0,
    tilt_rate=21.0,
    tilt_integral=101.0,
    yaw=45.0,
    yaw_rate=12.0,
    max_error=0.224,
    max_integrated_error=0.138,
    max_lift_integral=4.56,
    max_sideways=1.34,
    max_integrated_tilt=0.437,
)
BY_MOTORS = Schedule(_STOCK, _SLOW)
# For the monitor's landing, once those have failed: less accurate, but they tolerate more delay and noise.
LANDING_BY_MOTORS = Schedule(
    _STOCK._replace(
        velocity=3.6, height=20.0, climb=7.0, height_integral=10.0, tilt=90.0, tilt_rate=18.0, torque_lead=7.0
    ),
    _SLOW._replace(velocity=3.6, climb=8.0, tilt=70.0, yaw=25.0, yaw_rate=10.0, thrust_lead=2.3, torque_lead=9.0),
)

_SLOW_RATES = RateGains(SLOW_LAG, 18.4, 5.56, 19.7, 21.8, 4.6, 21.6, 3.4, 6.46, 1.5, 0.0941, 0.0115)
_STOCK_RATES = RateGains(
    lag=0.0669,
    position=19.4,
    velocity=6.06,
    position_integral=17.6,
    height=27.6,
    climb=9.85,
    height_integral=30.1,
    thrust_lead=2.64,
    tilt=6.93,
    yaw=1.5,
    give=0.08,
    lead=0.0122,
    max_error=0.263,
    max_integrated_error=0.0814,
    max_lift_integral=4.8,
    max_sideways=0.9,
)
BY_RATES = Schedule(_STOCK_RATES, _SLOW_RATES)
# A stronger integral would wind up as the descent begins, and double its speed.
LANDING_BY_RATES = Schedule(
    _STOCK_RATES._replace(velocity=3.5, height=16.0, climb=6.0, height_integral=6.0, thrust_lead=1.5, tilt=5.0),
    _SLOW_RATES._replace(velocity=3.5, height=12.0, climb=3.5, height_integral=2.0, thrust_lead=2.0, tilt=4.0),
)
