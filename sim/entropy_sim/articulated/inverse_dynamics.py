"""The forces that a walking robot's measured motion took, with the base's velocity from leg odometry."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
    # The forces are linear in the masses, so each link is taken at 1 kg.
    model.body_inertia[1:] /= model.body_mass[1:, None].clip(min=1e-12)
    model.body_mass[1:] = 1
    none = np.zeros((len(states), 3))
    attitudes = (
        states[:, :4] * np.cumprod(np.where((states[:, :4] * _previous(states[:, :4])).sum(1) < 0, -1, 1))[:, None]
    )
    poses = np.hstack([none, attitudes, states[:, JOINT_TARGETS:][:, :count]])
    speeds = np.hstack([none, states[:, -3:], states[:, JOINT_TARGETS + count : -3]])

    feet, (heights, jacobians) = robot.feet, _feet(robot, model, poses)
    # A foot that is also down a period before and after is at rest.
    standing = softmax(-maximum_filter1d(heights[:, : len(feet)], 3, axis=0) / _STANDING, axis=1)
    speeds[:, :3] = -np.einsum("rf,rfac,rc->ra", standing, jacobians, speeds)

    changes, middles, means = speeds - _previous(speeds), _mean(poses), _mean(speeds)
    middles[:, 7:] -= robot.period / 12 * changes[:, 6:]  # the mean of the cubic through both ends
    means[:, 6:] = (poses - _previous(poses))[:, 7:] / robot.period
    per_kg = _link_forces(model, middles, means, changes / robot.period)
    own = model.dof_armature * changes / robot.period
    own[:, 6:] += model.jnt_stiffness[1:] * (middles - model.qpos_spring)[:, 7:]
    dissipated = model.dof_damping * means + model.dof_frictionloss * np.sign(means)

    touching = np.minimum(heights, _previous(heights)) < _TOUCHING
    contacts = (_mean(jacobians) * touching[:, : len(feet), None, None]).reshape(len(states), -1, model.nv)
    low, high = np.transpose([joint.limits or (-np.inf, np.inf) for joint in robot.joints])
    stopped = _mean(1.0 * (np.minimum(poses[:, 7:] - low, high - poses[:, 7:]) < _AT_LIMIT))
    constraints = np.hstack([contacts, stopped[..., None] * np.eye(model.nv)[6:]]).transpose(0, 2, 1)
    on_feet, stepping = ~touching[:, len(feet) :].any(axis=1), ~touching[:, : len(feet)].all(axis=1)
    return Steps(middles[:, 7:], means[:, 6:], own, per_kg, dissipated, constraints, on_feet, stepping)


def _feet(robot: Description, model: Any, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sphere's height over the lowest foot, in clearances, with the feet first; and the feet's Jacobians."""
    feet, support = np.array([(*foot.sphere, foot.link) for foot in robot.feet]), Kinematics(robot.links).support
    spheres = np.vstack([feet, support[~np.isin(support[:, 4], feet[:, 4])]])
    bodies = spheres[:, 4].astype(int) + 1
    origins, turns, axes, centres = _stepped(model, ("xpos", "xmat", "cdof", "subtree_com"), poses)
    upwards = np.einsum("rsa,sa->rs", turns[:, bodies, 6:], spheres[:, :3])
    heights, links = origins[:, bodies, 2] + upwards - spheres[:, 3], bodies[: len(feet)]
    bottoms = origins[:, links] + (turns[:, links].reshape(len(poses), -1, 3, 3) @ feet[:, :3, None])[..., 0]
    bottoms[..., 2] = heights[:, : len(feet)]
    # An axis is a turn, and the motion that it gives the tree's centre.
    levers = (bottoms - centres[:, model.body_rootid[links]])[:, :, None]
    motions = axes[:, None, :, 3:] + np.cross(axes[:, None, :, :3], levers)
    jacobians = (motions * _moved(model)[links, :, None]).swapaxes(2, 3)
    return (heights - heights[:, : len(feet)].min(axis=1, keepdims=True)) / robot.clearance, jacobians


def _link_forces(model: Any, *motion: np.ndarray) -> np.ndarray:
    """[link, row, coordinate]: what each link's share of these poses, speeds and accelerations took."""
    wrenches, axes = _stepped(model, ("cfrc_int", "cdof"), *motion)
    for link, parent in enumerate(model.body_parentid[1:], 1):  # each includes its children's, which come after it
        wrenches[:, parent] -= wrenches[:, link]
    return np.ascontiguousarray((wrenches @ axes.swapaxes(1, 2) * _moved(model)).swapaxes(0, 1)[1:])


def _moved(model: Any) -> np.ndarray:
    """[link, coordinate]: whether the one moves with the other."""
    moved = np.arange(model.nbody)[:, None] == model.dof_bodyid
    for link, parent in enumerate(model.body_parentid):
        moved[link] |= moved[parent]
    return moved


def _stepped(model: Any, names: Sequence[str], *motion: np.ndarray) -> list[np.ndarray]:
    """These arrays of MuJoCo's data for each row of the poses, and if given of the speeds and accelerations."""
    mujoco = require_mujoco()
    data, stages = mujoco.MjData(model), [mujoco.mj_kinematics, mujoco.mj_comPos]
    stages += [mujoco.mj_comVel, mujoco.mj_rnePostConstraint] * (len(motion) > 1)
    inputs, outputs = (data.qpos, data.qvel, data.qacc), [getattr(data, name) for name in names]
    found = [np.empty((len(motion[0]), *output.shape)) for output in outputs]
    for row in range(len(motion[0])):
        for target, rows in zip(inputs, motion, strict=False):
            target[:] = rows[row]
        for stage in stages:
            stage(model, data)
        for rows, output in zip(found, outputs, strict=True):
            rows[row] = output
    return found


def _previous(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[:1], rows[:-1]])


def _mean(rows: np.ndarray) -> np.ndarray:
    return (rows + _previous(rows)) / 2
