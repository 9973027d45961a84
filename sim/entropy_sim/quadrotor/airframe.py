"""The nominal quadrotor that kernels are given: a Crazyflie 2, or one with a user's constants."""

from typing import NamedTuple

from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.constants import speed_for_thrust
from entropy_sim.quadrotor.parameters import RATES_PARAMETERS
from entropy_sim.robot_constants import STOCK, BadConstant, Constants

Vector = tuple[float, float, float]  # as in `vectors`, which would import numba
Pid = tuple[float, float, float, float]  # kp, ki, kd and the integral's limit
_HOVER_SHARES = 0.195, 0.72  # of full thrust. Above them, too little is left to steer with.
_STOCK_IDLE_SHARE = 0.33  # a robot that hovers on less of its full thrust must idle lower than a Crazyflie


class Airframe(NamedTuple):
    """A quadrotor's nominal constants, scaled to stock rotors.

    Rotors that are `power` times as strong move a body as stock rotors move one that is that much lighter. So masses,
    inertias and forces are divided by `power` throughout. Only a command in newtons is not.
    """

    power: float
    mass: float
    inertia: Vector
    drag: Vector
    levers: Vector  # a rotor's torque about each body axis, for its thrust
    hover_speed: float
    motor_lag: float  # s
    drag_per_mass: Vector  # 1/s
    min_thrust: float  # of one running rotor
    min_speed: float
    min_collective: float  # the least thrust that a command by rates can ask for
    stretch: float  # on the range of a policy's collective action, so that it reaches a strong robot's full thrust
    max_rates: Vector  # of roll, pitch and yaw, that may be asked for
    tilt_rate_pid: Pid
    yaw_rate_pid: Pid


def airframe(constants: Constants = STOCK) -> Airframe:
    """Return the nominal quadrotor of a robot config. What is not given grows as in a scale model, drag with mass."""
    values = RATES_PARAMETERS.configured(constants)  # the table that has the names of both
    mass, power = values["mass"], values["max_thrust"] / c.MAX_THRUST
    share, (least, most) = mass * c.GRAVITY / (4 * power * c.MAX_THRUST), _HOVER_SHARES
    if not least <= share <= most:
        cause = f"hovering would take {share:.0%} of full thrust, and must take {least:.0%} to {most:.0%}"
        raise BadConstant(f"{cause}; check mass, and max_thrust, which is that of one rotor", "mass")
    x, y, z = (values[f"inertia_{axis}"] / power for axis in "xyz")
    flat, upward = values["drag_xy"], values["drag_z"]
    offset, stretch = c.ROTOR_OFFSET * (values["arm"] / c.ARM), max(1.0, _STOCK_IDLE_SHARE / share)
    idle = stretch**-2
    return Airframe(
        power=power,
        mass=mass / power,
        inertia=(x, y, z),
        drag=(flat * mass / power, flat * mass / power, upward * mass / power),
        levers=(offset, offset, values["torque_per_thrust"]),
        hover_speed=speed_for_thrust(mass / power * c.GRAVITY / 4),
        motor_lag=values["motor_lag"],
        drag_per_mass=(flat, flat, upward),
        min_thrust=idle * c.MIN_THRUST,
        min_speed=speed_for_thrust(idle * c.MIN_THRUST),
        min_collective=idle * c.LEAST_COLLECTIVE,
        stretch=stretch,
        max_rates=(values["max_rate"], values["max_rate"], values["max_yaw_rate"]),
        tilt_rate_pid=(values["rate_kp"], values["rate_ki"], values["rate_kd"], c.TILT_RATE_PID[3]),
        yaw_rate_pid=(values["yaw_rate_kp"], values["yaw_rate_ki"], values["yaw_rate_kd"], c.YAW_RATE_PID[3]),
    )


CRAZYFLIE = airframe()
