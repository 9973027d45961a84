"""The forces that a walking robot's measured motion took, with the base's velocity from leg odometry."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import softmax

from entropy_sim.articulated.description import Description
from entropy_sim.articulated.kinematics import Kinematics
from entropy_sim.articulated.mjcf import mjcf_text, require_mujoco
from entropy_sim.state import JOINT_TARGETS

_TOUCHING = 0.25  # of the gait's clearance: the height above the lowest foot within which a shape may touch the floor
_STANDING = 0.05  # of it: the height over which a foot's share in the odometry falls by e
_AT_LIMIT = 0.02  # rad or m


class Steps(NamedTuple):
    """Means over the period before each state. The coordinates are the base's translation and turn, and the joints.

    Attributes:
        positions: Of the joints, as [row, joint].
        velocities: The same.
        forces: [row, coordinate]: what the joints' armature and springs took.
        per_kg: [link, row, coordinate]: what the inertia and the weight of each kg took.
        dissipated: What the joints' nominal damping and friction took.
        constraints: [row, coordinate, constraint]: the ways that the floor or a joint's limit may have pushed.
        on_feet: Whether nothing but the feet was near the floor.
        stepping: Whether a foot was up.
    """

    positions: np.ndarray
    velocities: np.ndarray
    forces: np.ndarray
    per_kg: np.ndarray
    dissipated: np.ndarray
    constraints: np.ndarray
    on_feet: np.ndarray
    stepping: np.ndarray


def inverse_dynamics(robot: Description, states: np.ndarray) -> Steps:
    """Of a robot that `walks`, on point feet and a level floor."""
    mujoco, count = require_mujoco(), len(robot.joints)
    model = mujoco.MjModel.from_xml_string(mjcf_text(robot))
    data, none = mujoco.MjData(model), np.zeros((len(states), 3))
    attitudes = (
        states[:, :4] * np.cumprod(np.where((states[:, :4] * _previous(states[:, :4])).sum(1) < 0, -1, 1))[:, None]
    )
    poses = np.hstack([none, attitudes, states[:, JOINT_TARGETS:][:, :count]])
    speeds = np.hstack([none, states[:, -3:], states[:, JOINT_TARGETS + count : -3]])

    def place(pose: np.ndarray) -> None:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)

    feet, support = np.array([(*foot.sphere, foot.link) for foot in robot.feet]), Kinematics(robot.links).support
    spheres = np.vstack([feet, support[~np.isin(support[:, 4], feet[:, 4])]])
    bodies = spheres[:, 4].astype(int) + 1
    heights, jacobians = np.zeros((len(states), len(spheres))), np.zeros((len(states), len(feet), 3, model.nv))
    for row, pose in enumerate(poses):
        place(pose)
        bottoms = data.xpos[bodies] + (data.xmat[bodies].reshape(-1, 3, 3) @ spheres[:, :3, None])[..., 0]
        heights[row] = bottoms[:, 2] = bottoms[:, 2] - spheres[:, 3]
        for jacobian, bottom, body in zip(jacobians[row], bottoms, bodies, strict=False):
            mujoco.mj_jac(model, data, jacobian, None, bottom, body)
    heights = (heights - heights[:, : len(feet)].min(axis=1, keepdims=True)) / robot.clearance
    # A foot that is also down a period before and after is at rest.
    standing = softmax(-maximum_filter1d(heights[:, : len(feet)], 3, axis=0) / _STANDING, axis=1)
    speeds[:, :3] = -np.einsum("rf,rfac,rc->ra", standing, jacobians, speeds)

    changes, middles, means = speeds - _previous(speeds), _mean(poses), _mean(speeds)
    middles[:, 7:] -= robot.period / 12 * changes[:, 6:]  # the mean of the cubic through both ends
    means[:, 6:] = (poses - _previous(poses))[:, 7:] / robot.period
    # The forces are linear in the masses, so each link is taken alone, at 1 kg.
    inertias, per_kg = model.body_inertia / model.body_mass[:, None].clip(min=1e-12), []
    for alone in np.eye(model.nbody)[1:]:
        model.body_mass[:], model.body_inertia[:] = alone, alone[:, None] * inertias
        per_kg.append(forces := np.zeros_like(speeds))
        for pose, speed, acceleration, found in zip(middles, means, changes / robot.period, forces, strict=True):
            place(pose)
            data.qvel, data.qacc = speed, acceleration
            mujoco.mj_comVel(model, data)
            mujoco.mj_rne(model, data, 1, found)
    own = model.dof_armature * changes / robot.period
    own[:, 6:] += model.jnt_stiffness[1:] * (middles - model.qpos_spring)[:, 7:]
    dissipated = model.dof_damping * means + model.dof_frictionloss * np.sign(means)

    touching = np.minimum(heights, _previous(heights)) < _TOUCHING
    contacts = (_mean(jacobians) * touching[:, : len(feet), None, None]).reshape(len(states), -1, model.nv)
    low, high = np.transpose([joint.limits or (-np.inf, np.inf) for joint in robot.joints])
    stopped = _mean(1.0 * (np.minimum(poses[:, 7:] - low, high - poses[:, 7:]) < _AT_LIMIT))
    constraints = np.hstack([contacts, stopped[..., None] * np.eye(model.nv)[6:]]).transpose(0, 2, 1)
    on_feet, stepping = ~touching[:, len(feet) :].any(axis=1), ~touching[:, : len(feet)].all(axis=1)
    return Steps(middles[:, 7:], means[:, 6:], own, np.array(per_kg), dissipated, constraints, on_feet, stepping)


def _previous(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[:1], rows[:-1]])


def _mean(rows: np.ndarray) -> np.ndarray:
    return (rows + _previous(rows)) / 2
