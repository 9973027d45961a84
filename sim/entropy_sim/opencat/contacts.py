"""The stiff world's contact solver: the impulses of a flat floor at a few points, over one pass of the firmware."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.masses import Masses
from entropy_sim.opencat.world import PASS
from entropy_sim.rotations import Axes, to_world
from entropy_sim.vectors import Vector, cross, dot, minus, plus, store, vector

Pair = tuple[float, float]
CONTACT = np.dtype(
    [
        ("near", bool),
        ("friction", float),
        ("place", float, 3),  # in the torso's frame
        # For each of the world's axes:
        ("lever", float, (3, 3)),  # from the body's rates to the point's speed
        ("turn", float, (3, 3)),  # from an impulse to the body's rates
        ("mass", float, 3),  # that an impulse meets
        ("bias", float, 3),  # the point's own speed, and along z the spring's
    ],
    align=True,
)
_SWEEPS = 5
_NEAR = 0.004  # m, further than a point falls in a pass
# A spring and damper, integrated implicitly, are a soft constraint.
_SOFTNESS = 1 / (PASS * (PASS * c.PAW_STIFFNESS + c.PAW_DAMPING))
_RECOVERY = _SOFTNESS * PASS * c.PAW_STIFFNESS


@kernel
def touch(
    contact: Record, robot: Record, axes: Axes, masses: Masses, place: Vector, motion: Vector, friction: float
) -> None:
    """Describe a point that has this place and motion in the torso's frame."""
    store(contact.place, 0, place)
    height = robot.position[2] + to_world(axes, place)[2]
    contact.near, contact.friction = height < _NEAR, friction
    if contact.near:
        for axis in range(3):
            direction = (axes[0][axis], axes[1][axis], axes[2][axis])
            lever = cross(minus(place, masses.centre), direction)
            turn = to_world(masses.mobility, lever)
            store(contact.lever[axis], 0, lever)
            store(contact.turn[axis], 0, turn)
            contact.mass[axis] = 1 / (1 / masses.total + dot(lever, turn) + (_SOFTNESS if axis == 2 else 0.0))
            contact.bias[axis] = dot(minus(motion, masses.drift), direction)
        contact.bias[2] += height * (1 / PASS if height > 0 else _RECOVERY)


@kernel
def _slip(contact: Record, axis: int, velocity: Vector, rates: Vector) -> float:
    return velocity[axis] + dot(vector(contact.lever[axis]), rates) + contact.bias[axis]


@kernel
def _after_impulse(
    contact: Record, impulse: Vector, mass: float, velocity: Vector, rates: Vector
) -> tuple[Vector, Vector]:
    turns = vector(contact.turn[0]), vector(contact.turn[1]), vector(contact.turn[2])
    return plus(velocity, impulse, 1 / mass), plus(rates, to_world(turns, impulse))


@kernel
def anisotropy_along_axes(robot: Record, axes: Axes) -> Pair:
    """How much slip along the world's x and y counts towards the direction of friction. By Coulomb's law, 1 and 1."""
    x, y = axes[0][0] ** 2, axes[0][1] ** 2
    x, y = x + robot.anisotropy * y + 1e-9, y + robot.anisotropy * x + 1e-9
    return x / max(x, y), y / max(x, y)


@kernel
def _friction_impulse(contact: Record, impulse: Pair, slip: Pair, anisotropy: Pair, most: float) -> Pair:
    """The friction impulse that stops the slip, or else the most that there is against it."""
    mass = min(contact.mass[0], contact.mass[1])  # one for both directions, or it would be anisotropic itself
    x, y = impulse[0] - mass * slip[0], impulse[1] - mass * slip[1]
    if x * x + y * y <= most * most:
        return x, y
    x, y = impulse[0] - mass * anisotropy[0] * slip[0], impulse[1] - mass * anisotropy[1] * slip[1]
    share = min(1.0, most / math.sqrt(x * x + y * y + 1e-30))
    return share * x, share * y


@kernel
def solve(
    contacts: np.ndarray, impulses: np.ndarray, mass: float, anisotropy: Pair, velocity: Vector, rates: Vector
) -> tuple[Vector, Vector]:
    """Return the centre's world-frame velocity and the body's rates after the impulses, warm-started from the last."""
    for index in range(len(contacts)):
        if contacts[index].near:
            velocity, rates = _after_impulse(contacts[index], vector(impulses[index]), mass, velocity, rates)
        else:
            store(impulses[index], 0, (0.0, 0.0, 0.0))
    for _ in range(_SWEEPS):
        for index in range(len(contacts)):
            contact, (x, y, z) = contacts[index], vector(impulses[index])
            if not contact.near:
                continue
            load = max(0.0, z - contact.mass[2] * (_slip(contact, 2, velocity, rates) + _SOFTNESS * z))
            if load == 0 and z == 0:  # in the air
                continue
            velocity, rates = _after_impulse(contact, (0.0, 0.0, load - z), mass, velocity, rates)
            slip = _slip(contact, 0, velocity, rates), _slip(contact, 1, velocity, rates)
            new_x, new_y = _friction_impulse(contact, (x, y), slip, anisotropy, contact.friction * load)
            velocity, rates = _after_impulse(contact, (new_x - x, new_y - y, 0.0), mass, velocity, rates)
            store(impulses[index], 0, (new_x, new_y, load))
    return velocity, rates
