"""Forward kinematics of a batch of robots, which is the same whatever simulates them."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim.articulated.description import Link
from entropy_sim.kernels import Record, kernel
from entropy_sim.rotations import axes_of, product, quaternion, to_world
from entropy_sim.vectors import Vector, plus, scaled, store, vector

_JOINT = np.dtype(
    [("position", float, 3), ("attitude", float, 4), ("axis", float, 3), ("parent", np.int64), ("slides", bool)], True
)


class Kinematics:
    """A robot's tree as arrays for kernels.

    Attributes:
        joints: A record for each joint.
        support: Rows of a sphere's centre and radius, and its link. The collision shapes are their hulls.
    """

    def __init__(self, links: Sequence[Link]) -> None:
        rows = [
            (one.position, one.attitude, one.joint.axis, one.parent, one.joint.slides) for one in links if one.joint
        ]
        self.joints = np.array(rows, _JOINT)
        spheres = [
            (shape.support(), index) for index, link in enumerate(links) for shape in link.shapes if shape.collides
        ]
        self.support = np.vstack([np.zeros((0, 5)), *(np.insert(rows, 4, link, axis=1) for rows, link in spheres)])


@kernel
def place_links(robot: Record, joints: np.ndarray) -> None:
    """Fill in `link_poses`: each link's position and quaternion in the world."""
    poses = robot.link_poses
    store(poses[0], 0, vector(robot.position) + quaternion(robot.attitude))
    for index in range(len(joints)):
        joint, travel = joints[index], robot.joint_positions[index]
        turned, axis = quaternion(poses[joint.parent], 3), vector(joint.axis)
        position = plus(vector(poses[joint.parent]), to_world(axes_of(turned), vector(joint.position)))
        attitude = product(turned, quaternion(joint.attitude))
        if joint.slides:
            position = plus(position, to_world(axes_of(attitude), axis), travel)
        else:
            x, y, z = scaled(axis, math.sin(travel / 2))
            attitude = product(attitude, (math.cos(travel / 2), x, y, z))
        store(poses[index + 1], 0, position + attitude)


@kernel
def bottom_of(robot: Record, sphere: np.ndarray) -> Vector:
    """The lowest point in the world of a sphere, given as a row of `Kinematics.support`."""
    pose = robot.link_poses[int(sphere[4])]
    x, y, z = plus(vector(pose), to_world(axes_of(quaternion(pose, 3)), vector(sphere)))
    return x, y, z - sphere[3]
