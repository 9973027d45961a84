"""The classical controller: geometric tracking with the reference's rates fed forward and the motor lag led.

A PID on position gives the thrust vector, and a PID on the rotation to that vector gives the torque.
It knows the nominal robot only, and senses what a policy senses.
"""

import math

import numpy as np

from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import speed_for, thrust_at
from entropy_sim.references import reference
from entropy_sim.rotations import Axes, axes_of, quaternion, to_world
from entropy_sim.vectors import Vector, clamp, cross, dot, minus, norm, plus, scaled, shortened, store, times, vector

MEMORY = np.dtype([("position_integral", float, 3), ("tilt_integral", float, 3), ("rotors", float, 4)])

_MIN_LIFT = 3.0  # m/s^2
_STEEP_MARGIN = 1.3  # times the sideways lift of a steep reference, which may always be asked for
_MAX_TILT_INTEGRAL = 100.0  # rad/s^2
_SPUN_UP = 0.3  # of the weight, in expected thrust. Rotors that are 1.8 times as strong hover on little over half.
_TRIM_TIME = 0.5


@kernel
def has_spun_up(frame: Airframe, thrust: float) -> bool:
    return thrust > _SPUN_UP * frame.mass * c.GRAVITY


@kernel
def follow_command(gains: Record, memory: Record, speeds: np.ndarray) -> None:
    """Estimate the rotors' speeds at the time that the next command will begin to act."""
    response = 1 - math.exp(-c.PERIOD / gains.lag)
    for rotor in range(4):
        memory.rotors[rotor] += response * (speeds[rotor] - memory.rotors[rotor])


@kernel
def wanted_lift(
    frame: Airframe, gains: Record, memory: Record, axes: Axes, sensed: np.ndarray, setpoint: np.ndarray, dt: float
) -> Vector:
    error = minus(vector(setpoint, reference.POSITION), vector(sensed, state.POSITION))
    velocity_error = minus(vector(setpoint, reference.VELOCITY), to_world(axes, vector(sensed, state.VELOCITY)))
    integral_gain = (gains.position_integral, gains.position_integral, gains.height_integral)
    integral = plus(
        vector(memory.position_integral), times(integral_gain, shortened(error, gains.max_integrated_error)), dt
    )
    store(memory.position_integral, 0, shortened(integral, gains.max_lift_integral))
    sideways = shortened((error[0], error[1], 0.0), gains.max_error)
    needed = interface.needed_lift(frame, setpoint)
    lift = plus(plus(needed, integral), sideways, gains.position)
    x, y, z = plus(lift, times((gains.velocity, gains.velocity, gains.climb), velocity_error))
    z = max(z + gains.height * clamp(error[2], -gains.max_error, gains.max_error), _MIN_LIFT)
    most = max(gains.max_sideways * min(z, c.GRAVITY), _STEEP_MARGIN * norm((needed[0], needed[1], 0.0)))
    x, y, _ = shortened((x, y, 0.0), most)
    return x, y, z


@kernel
def led_thrust(frame: Airframe, gains: Record, thrust: float, axes: Axes, lift: Vector, setpoint: np.ndarray) -> float:
    """The thrust to command, with lead compensation, for lagging rotors to go from `thrust` to giving `lift`."""
    thrust += gains.thrust_lead * (frame.mass * dot(lift, axes[2]) - thrust)
    return thrust + gains.lag * frame.mass * dot(interface.lift_derivative(frame, setpoint, 1), axes[2])


@kernel
def _allocate(frame: Airframe, lift: float, roll: float, pitch: float, yaw: float, command: np.ndarray) -> None:
    """From shares of one rotor's thrust to speeds. Staying upright comes first, then height, then heading."""
    room = (c.MAX_THRUST - frame.min_thrust) / 2
    share = min(1.0, room / (abs(roll) + abs(pitch) + 1e-12))
    reach = share * (abs(roll) + abs(pitch))
    lift = clamp(lift, frame.min_thrust + reach, c.MAX_THRUST - reach)
    for rotor in range(4):
        command[rotor] = lift + share * (c.ROLL_SIGNS[rotor] * roll + c.PITCH_SIGNS[rotor] * pitch)
        sign = c.YAW_SIGNS[rotor]
        yaw = sign * clamp(sign * yaw, frame.min_thrust - command[rotor], c.MAX_THRUST - command[rotor])
    for rotor in range(4):
        command[rotor] = speed_for(command[rotor] + c.YAW_SIGNS[rotor] * yaw)


@kernel
def rotor_sums(rotors: np.ndarray) -> tuple[float, Vector]:
    """The total thrust, and its signed sums about each axis."""
    thrust, torque = 0.0, (0.0, 0.0, 0.0)
    for rotor in range(4):
        force = thrust_at(rotors[rotor])
        thrust += force
        torque = plus(torque, (c.ROLL_SIGNS[rotor], c.PITCH_SIGNS[rotor], c.YAW_SIGNS[rotor]), force)
    return thrust, torque


@kernel
def shadow(frame: Airframe, gains: Record, memory: Record, sensed: np.ndarray, setpoint: np.ndarray) -> None:
    """While another controller flies, keep the integrals at the trim that it holds, so that a handover is smooth."""
    thrust, (roll, pitch, _) = rotor_sums(memory.rotors)
    if has_spun_up(frame, thrust):
        lift = scaled(axes_of(quaternion(sensed, state.ATTITUDE))[2], thrust / frame.mass)
        trim = shortened(minus(lift, interface.needed_lift(frame, setpoint)), gains.max_lift_integral)
        store(memory.position_integral, 0, _smoothed(vector(memory.position_integral), trim))
        trim = (roll * frame.levers[0] / frame.inertia[0], pitch * frame.levers[1] / frame.inertia[1], 0.0)
        store(memory.tilt_integral, 0, _smoothed(vector(memory.tilt_integral), trim))


@kernel
def _smoothed(old: Vector, new: Vector) -> Vector:
    return plus(old, minus(new, old), c.PERIOD / _TRIM_TIME)


@kernel
def control(
    frame: Airframe,
    gains: Record,
    memory: Record,
    share: float,
    sensed: np.ndarray,
    setpoint: np.ndarray,
    command: np.ndarray,
) -> None:
    """Fill in rotor speeds for one period. `share` scales the feedback on tilt and rates."""
    thrust, torque = rotor_sums(memory.rotors)
    dt = c.PERIOD if has_spun_up(frame, thrust) else 0.0  # errors are not integrated while the rotors spin up

    axes, rates = axes_of(quaternion(sensed, state.ATTITUDE)), vector(sensed, state.RATES)
    lift = wanted_lift(frame, gains, memory, axes, sensed, setpoint, dt)
    tilt_error = interface.tilt_towards(axes, lift)
    integral = plus(
        vector(memory.tilt_integral), shortened(tilt_error, gains.max_integrated_tilt), gains.tilt_integral * dt
    )
    store(memory.tilt_integral, 0, shortened(integral, _MAX_TILT_INTEGRAL))

    rate_gains = gains.tilt_rate, gains.tilt_rate, gains.yaw_rate
    spin_up = plus(
        times(rate_gains, minus(interface.needed_rates(frame, axes, setpoint), rates)), tilt_error, gains.tilt
    )
    spin_up = plus(
        plus(scaled(spin_up, share), (0.0, 0.0, gains.yaw), interface.heading_error(axes, setpoint)), integral
    )
    spin_up = plus(
        spin_up, interface.tilt_following(frame, axes, interface.lift_derivative(frame, setpoint, 2), setpoint)
    )
    wanted_torque = plus(times(frame.inertia, spin_up), cross(rates, times(frame.inertia, rates)))
    wanted_torque = times(wanted_torque, (1 / frame.levers[0], 1 / frame.levers[1], 1 / frame.levers[2]))

    thrust = led_thrust(frame, gains, thrust, axes, lift, setpoint)
    roll, pitch, yaw = plus(torque, minus(wanted_torque, torque), gains.torque_lead)
    _allocate(frame, thrust / 4, roll / 4, pitch / 4, yaw / 4, command)
