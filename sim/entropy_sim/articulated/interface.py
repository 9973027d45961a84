"""What a described robot's policy observes and commands. Training and the controller share it."""

import math

import numpy as np
from gymnasium.spaces import Box

from entropy_sim import state
from entropy_sim.articulated.description import Description, frames_in_pose
from entropy_sim.task import Channel, Part, TaskSpec, xyz

_STANDING = 0.05  # of the top speed and yaw rate, below which the feet stay down


class Interface:
    """Works on a batch of robots, each with a record of `memory`.

    Attributes:
        spec: The task's.
        positions: The columns of a state that hold the joints' positions.
        velocities: And their velocities.
        actuated: Where each actuator's joint lies among those.
        pose: That of the sensed joints.
        has_position: Which of those have a position that means anything, as a wheel's does not.
        neutral: The command for an action of 0.
        scales: What an action of 1 adds to that.
        limits: The lowest and the highest command, as [2, actuator].
        asked: By name, the range of each number of a reference: a speed and yaw rate, or joints' targets, or none.
        asked_limits: The same, as [2, number].
        at_rest: The reference that keeps the robot as it starts.
    """

    def __init__(self, robot: Description) -> None:
        self.robot, joints, count = robot, [robot.joints[index] for index in robot.sensed], len(robot.sensed)
        self.positions = slice(state.JOINT_TARGETS, state.JOINT_TARGETS + count)
        self.velocities = slice(self.positions.stop, self.positions.stop + count)
        self.actuated = [robot.sensed.index(one.joint) for one in robot.actuators]
        self.pose, self.limits = np.array([joint.pose for joint in joints]), robot.command_limits()
        self.by_position = np.array([one.control == "position" for one in robot.actuators])
        self.neutral = self.by_position * self.pose[self.actuated]
        self.scales = np.array([one.scale for one in robot.actuators])
        self.has_position = np.isfinite(robot.spans()[robot.sensed])
        self._placed = np.flatnonzero(self.has_position)
        self._turning = np.array([not (joint.slides or joint.limits) for joint in joints])
        self._leads, self._lifts = np.array([foot.phase for foot in robot.feet]), _lifts(robot)
        self._targeted = [robot.sensed.index(index) for index in robot.targeted]
        self.asked = {joint.name: joint.targets for joint in joints if joint.targets}
        if robot.speeds:
            self.asked = {"speed": robot.speeds, "yaw_rate": (-robot.top_yaw_rate, robot.top_yaw_rate)}
        self.asked_limits = np.array([*self.asked.values()], float).reshape(-1, 2).T.copy()
        self.at_rest = np.zeros(2) if robot.speeds else self.pose[self._targeted]
        sizes = {"asked": (len(self.asked),), "phase": (), "action": (len(robot.actuators),)}
        self.memory = np.dtype([(name, float, shape) for name, shape in sizes.items()])
        actions = tuple(Channel(joint.name) for joint in robot.actuated)
        observations = (
            *(*xyz("gravity"), *xyz("rates", "rad/s")) * robot.imu,
            *(Channel("cmd_vel[speed]", "m/s"), Channel("cmd_vel[yaw_rate]", "rad/s")) * bool(robot.speeds),
            *(Channel("gait_phase[sin]"), Channel("gait_phase[cos]")) * bool(robot.feet),
            *(Channel(f"target_errors[{joints[at].name}]", joints[at].unit) for at in self._targeted),
            *(Channel(f"joint_positions[{joints[at].name}]", joints[at].unit) for at in self._placed),
            *(Channel(f"joint_velocities[{joint.name}]", f"{joint.unit}/s") for joint in joints),
            *(Channel(f"last_action[{name}]") for name, _ in actions),
        )
        sensed = (Part("attitude" * robot.imu, 4), Part("", 1), Part("measured_positions", count))
        space, text = Box(-1, 1, (len(actions),)), robot.model_dump_json()
        self.spec = TaskSpec(robot.name, observations, actions, space, robot.period, sensed=sensed, description=text)

    def ask(self, memories: np.ndarray, asked: np.ndarray) -> None:
        """Take a reference, for each robot or one for all, within the range that the robot is trained for."""
        memories["asked"] = np.clip(asked, *self.asked_limits)

    def is_moving(self, memories: np.ndarray) -> np.ndarray:
        return (np.abs(memories["asked"]) > _STANDING * self.asked_limits[1]).any(axis=1)

    def swings(self, memories: np.ndarray, ahead_s: float = 0.0) -> np.ndarray:
        """[robot, foot]: the height that the gait asks for, in clearances: half a sine, and then 0 for as long."""
        waves = np.sin(math.tau * (memories["phase"][:, None] + self._leads + ahead_s / self.robot.gait_period)).clip(
            min=0
        )
        return waves * self.is_moving(memories)[:, None]

    def offsets(self, states: np.ndarray) -> np.ndarray:
        """Each sensed joint's distance from its pose. That of a joint without limits is within half a turn."""
        offsets = states[:, self.positions] - self.pose
        return np.where(self._turning, (offsets + math.pi) % math.tau - math.pi, offsets)

    def observe(self, memories: np.ndarray, states: np.ndarray, terms: np.ndarray) -> None:
        """Fill in the observation terms."""
        robot, parts = self.robot, []
        if robot.imu:
            parts += [gravity(states[:, :4]), states[:, -3:]]
        if robot.speeds:
            parts.append(memories["asked"])
        if robot.feet:
            angles = math.tau * memories["phase"][:, None] + (0, math.pi / 2)
            parts.append(np.sin(angles) * self.is_moving(memories)[:, None])
        if self._targeted:
            parts.append(memories["asked"] - states[:, self.positions][:, self._targeted])
        parts += [self.offsets(states)[:, self._placed], states[:, self.velocities], memories["action"]]
        np.concatenate(parts, axis=1, out=terms[:, : len(self.spec.observations)], casting="same_kind")

    def command(self, memories: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The commands for these actions. It remembers them, and advances the gait by a period.

        With a gait, actions are added to stepping on the spot. Left to find that itself, a policy shuffles for long.
        """
        memories["action"] = np.clip(actions, -1, 1)
        commands = self.neutral + self.scales * memories["action"]
        if self.robot.feet:
            memories["phase"] = (memories["phase"] + self.robot.period / self.robot.gait_period) % 1
            memories["phase"] *= self.is_moving(memories)
            commands += self.swings(memories, 2 * self.robot.period) @ self._lifts  # early, for the delay and the lag
        return np.clip(commands, *self.limits)


def _lifts(robot: Description) -> np.ndarray:
    """[foot, actuator]: the change of positions that raises a foot by the clearance, by damped least squares."""
    frames, lifts = frames_in_pose(robot.links), np.zeros((len(robot.feet), len(robot.actuators)))
    columns = {one.joint + 1: at for at, one in enumerate(robot.actuators) if one.control == "position"}
    for lift, foot in zip(lifts, robot.feet, strict=True):
        point, jacobian, link = (frames[foot.link] @ (*foot.sphere[:3], 1))[:3], np.zeros((3, len(lift))), foot.link
        while joint := robot.links[link].joint:
            if link in columns:
                axis = frames[link][:3, :3] @ joint.axis
                jacobian[:, columns[link]] = axis if joint.slides else np.cross(axis, point - frames[link][:3, 3])
            link = robot.links[link].parent
        damped = jacobian @ jacobian.T + (robot.clearance / 2) ** 2 * np.eye(3)
        lift[:] = jacobian.T @ np.linalg.solve(damped, (0, 0, robot.clearance))
    return lifts


def gravity(attitudes: np.ndarray) -> np.ndarray:
    """Its direction in the body frame, for quaternions [robot, 4]."""
    w, x, y, z = attitudes.T
    return np.column_stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1])
