"""What the Bittle's worlds share: the stock firmware between a command and the servos, and its slow IMU."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import JOINT_COUNT, ROBOT, renew, tilt
from entropy_sim.opencat.imu import read_imu, settle
from entropy_sim.opencat.parameters import PARAMETERS
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, IMU_PERIOD, LARGEST_STEP, PERIOD, STATE_SIZE, TARGETS
from entropy_sim.randomness import uniform
from entropy_sim.rotations import quaternion
from entropy_sim.vectors import clamp, store
from entropy_sim.worlds.world import COMMAND_HISTORY, World, hold_command

# A BiBoard moves to a frame along a half cosine, in passes of this length and of 2° each on average.
PASS, _PASS_ANGLE = 0.008, math.radians(2)
PASSES = round(PERIOD / PASS)
_DEGREE = math.radians(1)
_IMU_PERIODS = round(IMU_PERIOD / PERIOD)
_LATE_RECORDS = 0.2  # the board waits 200 ms or a little more, which now and then costs another period


class OpenCatWorld(World):
    """Robots start limp in REST. A command is eight angles, or NaN to go limp. States follow `opencat.state`."""

    record, parameters, period = ROBOT, PARAMETERS, PERIOD

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        super().__init__(count, seed, faults)
        self.robots["slot_mask"] = COMMAND_HISTORY - 1
        self.states = np.zeros((count, STATE_SIZE))
        self._targets = np.zeros((count, JOINT_COUNT))

    def reset(self) -> np.ndarray:
        _renew_all(self.ranges, self.robots, self.states)
        return self.states

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.robots, commands, self.states)

    def _sense(self) -> None:
        _end_period(self.robots, self.states)


@kernel
def whole_degrees(angle: float) -> float:
    return np.rint(angle / _DEGREE) * _DEGREE


@kernel
def next_target(joint: int, last: float, wanted: float) -> float:
    """Return the angle nearest to `wanted` that one frame can reach from `last`, in rad."""
    wanted = clamp(wanted, c.LOWEST[joint], c.HIGHEST[joint])
    return whole_degrees(clamp(wanted, last - LARGEST_STEP, last + LARGEST_STEP))


@kernel
def engage(robot: Record, targets: np.ndarray) -> None:
    """Apply backlash to `targets`: after a reversal, a joint waits until its gears have crossed their play."""
    half = robot.backlash / 2
    for joint in range(JOINT_COUNT):
        targets[joint] = clamp(robot.engaged[joint], targets[joint] - half, targets[joint] + half)
        robot.engaged[joint] = targets[joint]


@kernel
def ramp(robot: Record, this_pass: int, targets: np.ndarray) -> None:
    """Fill in the joints' `targets`, from what the firmware writes at the start of this pass of the period."""
    time = robot.steps + this_pass / PASSES - robot.delay
    frame = math.floor(time)
    start, end = robot.commands[(frame - 1) & robot.slot_mask], robot.commands[frame & robot.slot_mask]
    furthest = 0.0
    for joint in range(JOINT_COUNT):
        furthest = max(furthest, abs(end[joint] - start[joint]))
    passes, done = int(furthest / _PASS_ANGLE + 0.501), int((time - frame) * PASSES)
    left = (1 + math.cos(math.pi * done / passes)) / 2 if done < passes else 0.0
    for joint in range(JOINT_COUNT):
        targets[joint] = end[joint] + left * (start[joint] - end[joint])
    engage(robot, targets)


@kernel
def _record(robot: Record, sensed: np.ndarray) -> None:
    roll, pitch, yaw = read_imu(robot)
    cr, cp, cy = math.cos(roll / 2), math.cos(pitch / 2), math.cos(yaw / 2)
    sr, sp, sy = math.sin(roll / 2), math.sin(pitch / 2), math.sin(yaw / 2)
    w, z = cr * cp * cy + sr * sp * sy, cr * cp * sy - sr * sp * cy
    store(sensed, ATTITUDE, (w, sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy, z))
    sensed[IMU_AGE] = 0.0
    robot.imu_wait = _IMU_PERIODS + (uniform(robot, 0.0, 1.0) < _LATE_RECORDS)


@kernel
def hold(robot: Record, pose: tuple[float, ...], sensed: np.ndarray) -> None:
    """Set the queued commands and the IMU as they are after a long time in this pose."""
    for joint in range(JOINT_COUNT):
        hold_command(robot, joint, pose[joint])
    store(robot.engaged, 0, pose)
    store(sensed, TARGETS, pose)
    settle(robot)
    _record(robot, sensed)


@kernel
def _renew_all(ranges: Record, robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(ranges, robots[index])
        robots[index].position[1] = index  # PyBullet is slow with robots that overlap, even if they cannot touch
        hold(robots[index], c.REST, states[index])


@kernel
def _begin_period(robots: np.ndarray, commands: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        robot, command, sensed = robots[index], commands[index], states[index]
        robot.limp = robot.crashed
        for joint in range(JOINT_COUNT):
            robot.limp |= not math.isfinite(command[joint])
        for joint in range(JOINT_COUNT):
            if not robot.limp:
                sensed[TARGETS + joint] = next_target(joint, sensed[TARGETS + joint], command[joint])
            robot.commands[robot.steps & robot.slot_mask, joint] = sensed[TARGETS + joint]


@kernel
def _end_period(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        robot.crashed |= tilt(quaternion(robot.attitude)) > c.FALLEN_TILT
        robot.steps += 1
        robot.imu_wait -= 1
        states[index, IMU_AGE] += PERIOD
        if robot.imu_wait <= 0:
            _record(robot, states[index])
