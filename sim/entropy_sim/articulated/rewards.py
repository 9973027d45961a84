"""The built-in reward terms of a described robot. They follow those of legged_gym and MuJoCo Playground."""

import numpy as np

from entropy_sim.articulated.description import Description, frames_in_pose
from entropy_sim.articulated.interface import Interface, gravity
from entropy_sim.articulated.kinematics import Kinematics

FALLEN = 0.5  # of its standing height, below which a robot has fallen


def default_weights(robot: Description) -> dict[str, float]:
    """The terms that apply to a robot. `alive` and the two tracking terms are rewards, and the others costs."""
    weights = {"alive": 1.0, "pose": 0.5, "joint_velocity": 0.002, "action": 0.02, "action_rate": 0.05, "crash": 5.0}
    if robot.floating:
        weights |= {"pose": 0.2, "joint_velocity": 0.001, "action": 0.0, "action_rate": 0.3}
        weights |= {"tilt": 5.0, "rocking": 0.03, "vertical_speed": 1.0, "height": 5.0}
    if robot.targeted:
        weights |= {"pose": 0.1, "target_error": 0.5}
    if robot.speeds:
        weights |= {"alive": 0.5, "speed_tracking": 1.5, "yaw_rate_tracking": 0.7}
    if robot.feet:
        weights |= {"gait": 2.0, "foot_slip": 0.3}
    return weights


def standing_height(robot: Description) -> float:
    """That of a floating base, with the joints in their pose."""
    support = Kinematics(robot.links).support
    ups = np.array(frames_in_pose(robot.links))[support[:, 4].astype(int), 2]
    return -float(((ups[:, :3] * support[:, :3]).sum(axis=1) + ups[:, 3] - support[:, 3]).min())


def heading_velocity(robots: np.ndarray) -> np.ndarray:
    """The base's true horizontal velocity as a complex number: ahead, and to the left."""
    w, x, y, z = robots["attitude"].T
    ahead = 1 - 2 * (y * y + z * z) + 2j * (x * y + w * z)
    return (robots["velocity"][:, 0] + 1j * robots["velocity"][:, 1]) * np.exp(-1j * np.angle(ahead))


class Rewards:
    """Computes the terms from the true state, before their weights."""

    def __init__(self, interface: Interface) -> None:
        self._interface, self._robot = interface, (robot := interface.robot)
        self._pose, self._spans = np.array([joint.pose for joint in robot.joints]), robot.spans()
        self._targeted, posed = robot.targeted, np.array([not joint.targets for joint in robot.joints])
        self._shares = posed / max(1, posed.sum())
        self.height = standing_height(robot) if robot.floating else 0.0

    def pose_errors(self, robots: np.ndarray) -> np.ndarray:
        """The RMS distance from their pose of the joints that have no target, in spans."""
        return np.sqrt(np.square((robots["joint_positions"] - self._pose) / self._spans) @ self._shares)

    def target_errors(self, robots: np.ndarray, memories: np.ndarray) -> np.ndarray:
        """[robot, target], in rad or m."""
        return robots["joint_positions"][:, self._targeted] - memories["asked"]

    def __call__(
        self, robots: np.ndarray, memories: np.ndarray, last_actions: np.ndarray, last_feet: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The terms after a step. The last two arguments are from before it."""
        robot, actions = self._robot, memories["action"]
        terms = {
            "alive": 1.0 - robots["crashed"],
            "pose": -self.pose_errors(robots),
            "joint_velocity": -np.square(robots["joint_velocities"] / self._spans).mean(axis=1),
            "action": -np.square(actions).mean(axis=1),
            "action_rate": -np.square(actions - last_actions).mean(axis=1),
            "crash": -1.0 * robots["crashed"],
        }
        if robot.floating:
            terms["tilt"] = -np.square(gravity(robots["attitude"])[:, :2]).sum(axis=1)
            terms["rocking"] = -np.square(robots["rates"][:, :2]).sum(axis=1)
            terms["vertical_speed"] = -np.square(robots["velocity"][:, 2])
            terms["height"] = -np.square(robots["position"][:, 2] / self.height - 1)
        if self._targeted:
            reaches = np.ptp(self._interface.asked_limits, axis=0) / 2
            terms["target_error"] = -np.abs(self.target_errors(robots, memories) / reaches).mean(axis=1)
        if robot.speeds:
            speed, yaw_rate = memories["asked"].T
            terms["speed_tracking"] = np.exp(-np.abs(heading_velocity(robots) - speed) / (robot.speeds[1] / 2))
            terms["yaw_rate_tracking"] = np.exp(
                -np.abs(robots["rates"][:, 2] - yaw_rate) / max(robot.top_yaw_rate / 2, 0.5)
            )
        if robot.feet:
            heights = robots["feet"][..., 2] / robot.clearance
            misses = np.abs(heights - self._interface.swings(memories))
            terms["gait"] = -np.minimum(misses, 1).mean(axis=1)
            speeds = np.linalg.norm((robots["feet"] - last_feet)[..., :2], axis=2) / robot.period
            terms["foot_slip"] = -(speeds * (heights < 0.1)).mean(axis=1)
        return terms
