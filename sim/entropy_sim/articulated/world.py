"""What the simulators of a described robot share: its record, its start, its sensors and what counts as a crash."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim import state
from entropy_sim.articulated.description import Description
from entropy_sim.articulated.kinematics import Kinematics, bottom_of, place_links
from entropy_sim.articulated.parameters import mass_names, motor_names, table_of
from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.randomness import normal_vector, uniform
from entropy_sim.rotations import about_z, axes_of, quaternion, turned
from entropy_sim.vectors import clamp, plus, store, vector
from entropy_sim.worlds.injection import numbers_of
from entropy_sim.worlds.world import BODY, Fields, World, begin_episode, bookkeeping, delayed, hold_command

START_SPREAD = 0.1  # of each joint's span
_SHARED = ("kp", "kd", "damping", "friction", "link_delay")  # fields that are 1 if the table lacks them
_JOINT = np.dtype([(name, float) for name in ("pose", "span", "low", "high", "crash")])
_ACTUATOR = np.dtype([("joint", np.int64), ("by_position", bool)], True)
# For kernels: the tree, its support, the feet, a record for each joint and each actuator, and the sensed joints.
_Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# Whether it floats and whether it has an IMU, the cosine of a crash's tilt, the period and the sensors' noise.
_Constants = tuple[bool, bool, float, float, tuple[float, float, float, float]]


class ArticulatedWorld(World):
    """A command holds a position, velocity or effort for each actuator. With any NaN in it, the robot is limp.

    A subclass gives `_move`, which advances the base's motion, `joint_positions` and `joint_velocities`.

    Attributes:
        due: [robot, actuator]: the commands that act in this period.
    """

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), *, robot: Description) -> None:
        self.robot, self.parameters, self.period = robot, table_of(robot), robot.period
        noise, joints = robot.noise, robot.joints
        self.sigmas = noise.joint_position, noise.attitude, noise.joint_velocity, noise.rates
        self._drawn = [*mass_names(robot), *motor_names(robot), *_SHARED]
        own: Fields = [
            ("joint_positions", float, (len(joints),)),
            ("joint_velocities", float, (len(joints),)),
            ("angles", float, (len(robot.sensed),)),  # the true positions of the joints that are sensed
            ("speeds", float, (len(robot.sensed),)),  # and their velocities
            ("link_poses", float, (len(robot.links), 7)),
            ("feet", float, (len(robot.feet), 3)),  # the lowest point of each
            ("powered", float),
            *((name, float) for name in self._drawn),
        ]
        self.record = np.dtype([*BODY[:4], *bookkeeping(len(robot.actuators)), *own], align=True)
        super().__init__(count, seed, faults)
        self.states, self.due = np.zeros((count, len(robot.layout.names))), np.zeros((count, len(robot.actuators)))
        first = self.record.fields["powered"][1] // 8  # type: ignore[index]
        self._physical = numbers_of(self.robots)[:, first : first + 1 + len(self._drawn)]
        self._adopted = np.full(self._physical.shape, np.nan)
        self._limits, tree = robot.command_limits(), Kinematics(robot.links)
        rows = [
            (joint.pose, span, *(joint.limits or (-math.inf, math.inf)), joint.crash or math.inf)
            for joint, span in zip(joints, np.nan_to_num(robot.spans(), posinf=1), strict=True)
        ]
        self._arrays: _Arrays = (
            tree.joints,
            tree.support,
            np.array([(*foot.sphere, foot.link) for foot in robot.feet], float).reshape(-1, 5),
            np.array(rows, _JOINT),
            np.array([(one.joint, one.control == "position") for one in robot.actuators], _ACTUATOR),
            np.array(robot.sensed),
        )
        self._constants = robot.floating, robot.imu, math.cos(min(robot.crash_tilt, math.pi)), robot.period, self.sigmas
        # Of each actuator, the effort for a unit of its command, of its position and of its velocity.
        gains = {"position": lambda one: (one.kp, one.kp, one.kd), "velocity": lambda one: (one.kd, 0, one.kd)}
        self._gains = np.array([gains.get(one.control, lambda _: (1, 0, 0))(one) for one in robot.actuators], float)
        self._modes = np.array([one.control for one in robot.actuators])
        self._efforts = np.array([one.effort for one in robot.actuators])

    def reset(self) -> np.ndarray:
        self.restart(np.ones(len(self.robots), bool))
        return self.states

    def restart(
        self, which: np.ndarray, spread: float = START_SPREAD, speed: float = 0.0, heading: float = 0.0
    ) -> None:
        """Reset the robots of a mask. A floating one is stood on the floor.

        Args:
            which: The mask.
            spread: The largest distance of a joint from its pose, as a share of its span.
            speed: Its largest speed, in spans a second.
            heading: The largest yaw of a floating base, rad.
        """
        names = self.ranges.dtype.names
        ranges = np.array([self.ranges[name][0] if name in names else (1.0, 1.0) for name in self._drawn])
        start = float(spread), float(speed), float(heading)
        _restart_all(self.robots, which, self._physical, ranges, start, self._arrays, self._constants)
        _sense_all(self.robots, which, self._arrays, self._constants, self.states)

    def _take(self, commands: np.ndarray) -> None:
        _take_all(self.robots, np.clip(commands, *self._limits), self._arrays[4], self.due)

    def _sense(self) -> None:
        _sense_all(self.robots, np.ones(len(self.robots), bool), self._arrays, self._constants, self.states)

    def _changed(self) -> np.ndarray:
        """The indices of the robots whose physical parameters have changed since the last call."""
        changed = np.flatnonzero((self._physical != self._adopted).any(axis=1))
        self._adopted[changed] = self._physical[changed]
        return changed

    def masses(self, rows: np.ndarray | slice) -> np.ndarray:
        """[robot, moving link], in kg."""
        return self._physical[rows, 1 : 1 + len(self.robot.moving)].clip(min=1e-9)

    def actuation(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gains [robot, actuator, (command, position, velocity)], and the largest efforts [robot, actuator]."""
        physical, kp, kd = self._physical[rows], self.robots["kp"][rows, None], self.robots["kd"][rows, None]
        strengths = physical[:, :1] * physical[:, 1 + len(self.robot.moving) : -len(_SHARED)]
        leading = np.where(self._modes == "position", kp, np.where(self._modes == "velocity", kd, 1.0))
        factors = np.stack(np.broadcast_arrays(leading, kp, kd), axis=-1)
        return strengths[..., None] * factors * self._gains, strengths * self._efforts


@kernel
def _restart_all(
    robots: np.ndarray,
    which: np.ndarray,
    physical: np.ndarray,
    ranges: np.ndarray,
    start: tuple[float, float, float],
    arrays: _Arrays,
    constants: _Constants,
) -> None:
    tree, support, _, joints, actuators, _ = arrays
    spread, speed, heading = start
    for index in range(len(robots)):
        if not which[index]:
            continue
        robot = robots[index]
        begin_episode(robot)
        for column in range(len(ranges)):
            physical[index, column + 1] = uniform(robot, ranges[column, 0], ranges[column, 1])
        robot.powered, robot.delay = 1.0, 1 + robot.link_delay / constants[3]
        for at in range(len(joints)):
            joint = joints[at]
            position = joint.pose + joint.span * uniform(robot, -spread, spread)
            robot.joint_positions[at] = clamp(position, joint.low, joint.high)
            robot.joint_velocities[at] = joint.span * uniform(robot, -speed, speed)
        for at in range(len(actuators)):
            hold_command(robot, at, joints[actuators[at].joint].pose if actuators[at].by_position else 0.0)
        robot.position[:] = robot.velocity[:] = robot.rates[:] = 0.0
        store(robot.attitude, 0, about_z(uniform(robot, -heading, heading) if constants[0] else 0.0))
        if constants[0]:
            place_links(robot, tree)
            lowest = math.inf
            for sphere in support:
                lowest = min(lowest, bottom_of(robot, sphere)[2])
            robot.position[2] = -lowest


@kernel
def _take_all(robots: np.ndarray, commands: np.ndarray, actuators: np.ndarray, due: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        robot.powered = 1.0
        for at in range(len(actuators)):
            if math.isnan(commands[index, at]):
                robot.powered = 0.0
        for at in range(len(actuators)):
            idle = robot.joint_positions[actuators[at].joint] if actuators[at].by_position else 0.0
            due[index, at] = delayed(robot, at, commands[index, at] if robot.powered else idle)
        robot.steps += 1


@kernel
def _sense(robot: Record, arrays: _Arrays, constants: _Constants, row: np.ndarray) -> None:
    tree, _, feet, joints, _, sensed = arrays
    _, has_imu, upright, _, sigmas = constants
    place_links(robot, tree)
    for at in range(len(feet)):
        store(robot.feet[at], 0, bottom_of(robot, feet[at]))
    attitude, noise, count = quaternion(robot.attitude), robot.noise, len(sensed)
    robot.crashed |= axes_of(attitude)[2][2] < upright
    for at in range(len(joints)):
        robot.crashed |= abs(robot.joint_positions[at] - joints[at].pose) > joints[at].crash
    for at in range(count):
        first, second, _ = normal_vector(robot, noise)
        robot.angles[at], robot.speeds[at] = robot.joint_positions[sensed[at]], robot.joint_velocities[sensed[at]]
        row[state.JOINT_TARGETS + at] = robot.angles[at] + sigmas[0] * first
        row[state.JOINT_TARGETS + count + at] = robot.speeds[at] + sigmas[2] * second
    store(row, 0, turned(attitude, normal_vector(robot, noise * sigmas[1])) if has_imu else (1.0, 0.0, 0.0, 0.0))
    if has_imu:
        store(row, len(row) - 3, plus(vector(robot.rates), normal_vector(robot, noise * sigmas[3])))


@kernel
def _sense_all(
    robots: np.ndarray, which: np.ndarray, arrays: _Arrays, constants: _Constants, states: np.ndarray
) -> None:
    for index in range(len(robots)):
        if which[index]:
            _sense(robots[index], arrays, constants, states[index])
