"""The nominal quadrotor that kernels are given: a Crazyflie 2, or one with a user's constants."""

from typing import NamedTuple

from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.forces import speed_for_thrust
from entropy_sim.robot_constants import STOCK, BadConstant, Constants, Range, chosen, require_names
from entropy_sim.vectors import Vector

_ARM = 0.046  # from the centre to a rotor
_HOVER_SHARES = 0.33, 0.72  # of full thrust. Above them, references ask for more than is left.


class Airframe(NamedTuple):
    """Rotors `power` times as strong move a body as stock ones move one that much lighter.

    So masses, inertias and forces are divided by it throughout. Only a command in newtons is not.
    """

    power: float
    mass: float
    inertia: Vector
    drag: Vector
    levers: Vector  # a rotor's torque about each body axis, for its thrust
    hover_speed: float


def airframe(constants: Constants = STOCK) -> Airframe:
    """What is not given grows as in a scale model, and drag with the mass."""
    require_names(constants, "quadrotor", ("mass", "arm", "max_thrust", "inertia_x", "inertia_y", "inertia_z"))
    mass = chosen(constants, "mass", c.MASS, Range(0.015, 0.25, "kg"))
    size = chosen(constants, "arm", _ARM, Range(0.03, 0.08, "m")) / _ARM
    power = chosen(constants, "max_thrust", c.MAX_THRUST, Range(0.05, 1.5, "N")) / c.MAX_THRUST
    share, (least, most) = mass * c.GRAVITY / (4 * power * c.MAX_THRUST), _HOVER_SHARES
    if not least <= share <= most:
        cause = f"hovering would take {share:.0%} of full thrust, and must take {least:.0%} to {most:.0%}"
        raise BadConstant(f"{cause}; check mass, and max_thrust, which is that of one rotor", "mass")
    usual = [inertia * (mass / c.MASS) * size**2 for inertia in c.INERTIA]
    x, y, z = (
        chosen(constants, f"inertia_{axis}", inertia, Range.around(inertia, "kg m^2")) / power
        for axis, inertia in zip("xyz", usual, strict=True)
    )
    load = mass / power / c.MASS
    drag = c.DRAG[0] * load, c.DRAG[1] * load, c.DRAG[2] * load
    levers = c.ROTOR_OFFSET * size, c.ROTOR_OFFSET * size, c.TORQUE_PER_THRUST * size
    return Airframe(power, mass / power, (x, y, z), drag, levers, speed_for_thrust(mass / power * c.GRAVITY / 4))


CRAZYFLIE = airframe()
