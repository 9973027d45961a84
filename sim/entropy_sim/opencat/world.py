"""What all worlds share: the stock firmware between a command and the servos, and its slow IMU."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import FAULTS, JOINT_COUNT, ROBOT, inject, renew, tilt
from entropy_sim.opencat.imu import read_imu, settle
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, IMU_PERIOD, LARGEST_STEP, PERIOD, STATE_SIZE, TARGETS
from entropy_sim.randomness import uniform
from entropy_sim.vectors import clamp, quaternion, store
from entropy_sim.worlds.world import COMMAND_HISTORY, World, hold_command

# A BiBoard moves to a frame along a half cosine, in passes of this length and of 2° each on average.
PASS, _PASS_ANGLE = 0.008, math.radians(2)
PASSES = round(PERIOD / PASS)
_DEGREE = math.radians(1)
_IMU_PERIODS = round(IMU_PERIOD / PERIOD)
_LATE_RECORDS = 0.2  # the board waits 200 ms or a little more, which now and then costs another period


class OpenCatWorld(World):
    """Robots start limp in REST. A command is eight angles, or NaN to go limp. States follow `opencat.state`."""

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        super().__init__(np.zeros(count, ROBOT), seed, PERIOD, faults, "opencat", FAULTS)
        self.robots["slot_mask"] = COMMAND_HISTORY - 1
        self.states = np.zeros((count, STATE_SIZE))
        self._targets = np.zeros((count, JOINT_COUNT))

    def reset(self) -> np.ndarray:
        _renew_all(self.robots, self.states)
        return self.states

    def step(self, commands: np.ndarray) -> np.ndarray:
        _begin_period(self.robots, commands, self._faults, self.states)
        self._move()
        _end_period(self.robots, self.states)
        return self.states


@kernel
def whole_degrees(angle: float) -> float:
    return np.rint(angle / _DEGREE) * _DEGREE


@kernel
def next_target(joint: int, last: float, wanted: float) -> float:
    """As near to `wanted` as one frame can go."""
    wanted = clamp(wanted, c.LOWEST[joint], c.HIGHEST[joint])
    return whole_degrees(clamp(wanted, last - LARGEST_STEP, last + LARGEST_STEP))


@kernel
def ramp(robot: Any, this_pass: int, targets: np.ndarray) -> None:
    """What the firmware writes to the servos at the start of this pass of the period."""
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


@kernel
def _record(robot: Any, sensed: np.ndarray) -> None:
    roll, pitch, yaw = read_imu(robot)
    cr, cp, cy = math.cos(roll / 2), math.cos(pitch / 2), math.cos(yaw / 2)
    sr, sp, sy = math.sin(roll / 2), math.sin(pitch / 2), math.sin(yaw / 2)
    w, z = cr * cp * cy + sr * sp * sy, cr * cp * sy - sr * sp * cy
    store(sensed, ATTITUDE, (w, sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy, z))
    sensed[IMU_AGE] = 0.0
    robot.imu_wait = _IMU_PERIODS + (uniform(robot, 0.0, 1.0) < _LATE_RECORDS)


@kernel
def hold(robot: Any, pose: tuple[float, ...], sensed: np.ndarray) -> None:
    """As if this pose had long been commanded."""
    for joint in range(JOINT_COUNT):
        hold_command(robot, joint, pose[joint])
    store(sensed, TARGETS, pose)
    settle(robot)
    _record(robot, sensed)


@kernel
def _renew_all(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(robots[index])
        robots[index].position[1] = index  # PyBullet is slow with robots that overlap, even if they cannot touch
        hold(robots[index], c.REST, states[index])


@kernel
def _begin_period(robots: np.ndarray, commands: np.ndarray, faults: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        robot, command, sensed = robots[index], commands[index], states[index]
        for kind, size, start in faults:
            if start == robot.steps:
                inject(robot, int(kind), size)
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
