"""The nominal quadrotor that kernels are given: a Crazyflie 2, or one with a user's constants."""

from typing import NamedTuple

from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.forces import speed_for_thrust
from entropy_sim.quadrotor.parameters import RATES_PARAMETERS
from entropy_sim.robot_constants import STOCK, BadConstant, Constants
from entropy_sim.vectors import Vector

_HOVER_SHARES = 0.33, 0.72  # of full thrust. Above them, references ask for more than is left.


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


def airframe(constants: Constants = STOCK) -> Airframe:
    """Return the nominal quadrotor of a robot config. What is not given grows as in a scale model, drag with mass."""
    values = RATES_PARAMETERS.configured(constants)  # the table that has the names of both
    mass, size, power = values["mass"], values["arm"] / c.ARM, values["max_thrust"] / c.MAX_THRUST
    share, (least, most) = mass * c.GRAVITY / (4 * power * c.MAX_THRUST), _HOVER_SHARES
    if not least <= share <= most:
        cause = f"hovering would take {share:.0%} of full thrust, and must take {least:.0%} to {most:.0%}"
        raise BadConstant(f"{cause}; check mass, and max_thrust, which is that of one rotor", "mass")
    x, y, z = (values[f"inertia_{axis}"] / power for axis in "xyz")
    load = mass / power / c.MASS
    drag = c.DRAG[0] * load, c.DRAG[1] * load, c.DRAG[2] * load
    levers = c.ROTOR_OFFSET * size, c.ROTOR_OFFSET * size, c.TORQUE_PER_THRUST * size
    return Airframe(power, mass / power, (x, y, z), drag, levers, speed_for_thrust(mass / power * c.GRAVITY / 4))


CRAZYFLIE = airframe()
