"""The force model: how rotors follow commands, and the force and torque on the body. Both worlds apply it."""

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.constants import speed_for_thrust
from entropy_sim.rotations import Axes, to_body, to_world
from entropy_sim.vectors import Vector, minus, plus, times, vector
from entropy_sim.worlds.world import BODY, bookkeeping

SUBSTEP = c.PERIOD / c.SUBSTEPS
_CURVE_PIVOT = 0.65  # the share of full thrust that `curve` leaves as it is

ROBOT = np.dtype(
    [
        *BODY,
        ("rotors", float, 4),  # rad/s
        ("targets", float, 4),  # the rotor speeds being commanded now, after the delay
        ("motor_lag", float),  # s
        ("thrust_scale", float),  # the thrust that it gets on a full battery, over what is expected
        ("strength", float, 4),  # the share of its thrust that each rotor gives
        ("wind", float, 3),
        ("gust", float),  # m/s RMS
        ("gusting", float, 3),  # what the gusts add to the wind now
        ("sag", float),  # the share of the thrust that the battery loses in the end
        ("sag_time", float),
        ("load_time", float),  # s of hovering that would have used as much charge
        ("curve", float),  # how much faster than expected the thrust grows with the command
        ("top_speed", float),  # of a rotor's command
        ("lean", float, 12),  # for each rotor in turn, a further force along the body's axes, over its thrust
        ("drag_height", float),  # m above the centre of mass
        ("damping", float),  # the share of the drag that acts at the rotors, and so resists turning
        ("drag_scale", float, 3),
        ("yaw_scale", float),  # on the rotors' torque about z
        *bookkeeping(len(c.ROTORS)),
    ],
    align=True,
)


@kernel
def thrust_at(speed: float) -> float:
    """The thrust of one healthy rotor in N, at a speed in rad/s. The fitted curve dips below zero near standstill."""
    return max(0.0, (c.THRUST_QUADRATIC * speed + c.THRUST_LINEAR) * speed)


speed_for = kernel(speed_for_thrust)
MIN_SPEED, MAX_SPEED = speed_for_thrust(c.MIN_THRUST), speed_for_thrust(c.MAX_THRUST)


@kernel
def reachable(speed: float, least: float = MIN_SPEED, most: float = MAX_SPEED) -> float:
    """Limit a rotor's command: it is off, or between these speeds."""
    return min(max(speed, least), most) if speed > 0 else 0.0


@kernel
def spin_rotors(robot: Record) -> None:
    step = SUBSTEP / robot.motor_lag
    response = min(1.0, step / (1 + step * (0.5 + step / 12)))  # 1 - exp(-step), as a Pade approximant
    for rotor in range(4):
        robot.rotors[rotor] += response * (robot.targets[rotor] - robot.rotors[rotor])


@kernel
def wrench(frame: Record, robot: Record, axes: Axes) -> tuple[Vector, Vector]:
    """Return the force in the world frame, without gravity, and the torque in the body frame."""
    lift = roll = pitch = yaw = 0.0
    scale = robot.thrust_scale * (1 - robot.sag * robot.load_time / (robot.load_time + robot.sag_time))
    side = 0.0, 0.0, 0.0
    for rotor in range(4):
        thrust = thrust_at(robot.rotors[rotor])
        thrust *= scale * robot.strength[rotor] * (1 + robot.curve * (thrust / c.MAX_THRUST - _CURVE_PIVOT))
        lift += thrust
        side = plus(side, vector(robot.lean, 3 * rotor), thrust)
        roll += c.ROLL_SIGNS[rotor] * thrust
        pitch += c.PITCH_SIGNS[rotor] * thrust
        yaw += c.YAW_SIGNS[rotor] * thrust
    airflow = to_body(axes, minus(plus(vector(robot.wind), vector(robot.gusting)), vector(robot.velocity)))
    along = times(frame.drag, vector(robot.drag_scale))
    drag = times(along, airflow)
    torque = plus(
        times(frame.levers, (roll, pitch, robot.yaw_scale * yaw)), (-drag[1], drag[0], 0.0), robot.drag_height
    )
    resistance = times((along[2], along[2], along[0] + along[1]), vector(robot.rates))
    torque = plus(torque, resistance, -robot.damping * frame.levers[0] ** 2)
    return to_world(axes, plus(plus((0.0, 0.0, lift), side), drag)), torque
