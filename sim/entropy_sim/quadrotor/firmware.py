"""What a Crazyflie makes of thrust and rates: its PID controller and power distribution, with the frame's gains.

The facts are from bitcraze/crazyflie-firmware 2026.08 (controller_pid.c, pid.c, power_distribution_quadrotor.c,
motors.c, platform_defaults_cf2.h). It runs here once a substep, at 200 Hz and on the true motion; the real one at 500.
"""

import math

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import SUBSTEP, speed_for
from entropy_sim.rotations import yaw_of
from entropy_sim.vectors import clamp, store
from entropy_sim.worlds.world import Fields

# A command is the collective thrust (N), the roll and pitch rates of the body, and the rate of the heading (rad/s).
COMMANDS = ("thrust", "roll_rate", "pitch_rate", "yaw_rate")
MIN_THRUST, MAX_THRUST = c.LEAST_COLLECTIVE, c.MOST_COLLECTIVE
_LARGEST_OUTPUT = 32767.0
_DEGREES = 180 / math.pi

FIELDS: Fields = [
    ("setpoint", float, 4),  # the command that has arrived
    ("integrals", float, 4),  # of the three rates' errors, and of the heading's
    ("last_rates", float, 3),
    ("last_yaw", float),
    ("yaw_error", float),
    ("detuning", float, 2),  # the relative changes of the roll and pitch loops' proportional and derivative gains
]


@kernel
def restart(robot: Record) -> None:
    store(robot.integrals, 0, (0.0, 0.0, 0.0, 0.0))
    for axis in range(3):
        robot.last_rates[axis] = robot.rates[axis]
    robot.last_yaw, robot.yaw_error = yaw_of(robot), 0.0


@kernel
def _pid(robot: Record, index: int, gains: tuple[float, float, float, float], error: float, change: float) -> float:
    """Step one PID loop. Its derivative is of the measurement, which has moved by `change` in the last substep."""
    kp, ki, kd, limit = gains
    robot.integrals[index] = clamp(robot.integrals[index] + _DEGREES * error * SUBSTEP, -limit, limit)
    return _DEGREES * (kp * error - kd * change / SUBSTEP) + ki * robot.integrals[index]


@kernel
def _follow_rate(robot: Record, axis: int, gains: tuple[float, float, float, float], wanted: float) -> float:
    rate = robot.rates[axis]
    output = _pid(robot, axis, gains, wanted - rate, rate - robot.last_rates[axis])
    robot.last_rates[axis] = rate
    return c.THRUST_PER_COUNT * clamp(output, -_LARGEST_OUTPUT, _LARGEST_OUTPUT)


@kernel
def _wrapped(angle: float) -> float:
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@kernel
def regulate(frame: Airframe, robot: Record) -> None:
    """Set the rotors' targets for one substep."""
    if robot.setpoint[0] <= 0 or robot.crashed:
        restart(robot)
        store(robot.targets, 0, (0.0, 0.0, 0.0, 0.0))
        return
    # The yaw rate is not followed as such. It moves a wanted heading, which an outer loop follows.
    heading = yaw_of(robot)
    turn, robot.last_yaw = _wrapped(heading - robot.last_yaw), heading
    robot.yaw_error = _wrapped(robot.yaw_error + robot.setpoint[3] * SUBSTEP - turn)
    yaw = _follow_rate(robot, 2, frame.yaw_rate_pid, _pid(robot, 3, c.YAW_PID, robot.yaw_error, turn) / _DEGREES)
    kp, ki, kd, limit = frame.tilt_rate_pid
    gains = kp * (1 + robot.detuning[0]), ki, kd * (1 + robot.detuning[1]), limit
    roll = _follow_rate(robot, 0, gains, robot.setpoint[1]) / 2
    pitch = _follow_rate(robot, 1, gains, robot.setpoint[2]) / 2
    excess = 0.0
    for rotor in range(4):
        turning = c.ROLL_SIGNS[rotor] * roll + c.PITCH_SIGNS[rotor] * pitch + c.YAW_SIGNS[rotor] * yaw
        robot.targets[rotor] = robot.setpoint[0] / 4 + turning
        excess = max(excess, robot.targets[rotor] - c.MAX_THRUST)
    for rotor in range(4):
        thrust = robot.targets[rotor] - excess
        robot.targets[rotor] = speed_for(thrust) if thrust >= frame.min_thrust else 0.0
