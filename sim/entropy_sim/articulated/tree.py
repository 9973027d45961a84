"""A model that MuJoCo has compiled, as a tree of links with one joint each. Bodies that are fixed together merge."""

from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from transforms3d.quaternions import mat2quat

from entropy_sim.articulated.description import HULL_VERTICES, MAX_JOINTS, Joint, Link, Placed, Shape, transform
from entropy_sim.articulated.source import Source

if TYPE_CHECKING:
    from mujoco import MjModel

# MuJoCo's numbers for the kinds of joint and of geom.
_FREE, _BALL, _SLIDE = 0, 1, 2
_PLANE, _ELLIPSOID = 0, 4
_KINDS = {2: "sphere", 3: "capsule", 5: "cylinder", 6: "box"}
_LEAST_MASS, _LEAST_INERTIA = 1e-7, 1e-10
_SPACER = 1e-4  # of a body's mass and inertia, for a link between two of its joints
_DIRECTIONS = np.array([one for one in product((-1, 0, 1), repeat=3) if any(one)], float)


@dataclass
class _Part:
    """A link while its bodies are gathered."""

    name: str
    parent: int = 0
    origin: np.ndarray = field(default_factory=lambda: np.eye(4))
    joint: Joint | None = None
    masses: list[tuple[float, np.ndarray, np.ndarray]] = field(default_factory=list)  # with a frame and its moments
    shapes: list[Shape] = field(default_factory=list)


class Tree:
    """The links of a model file.

    Args:
        source: The file.
        floating: Whether the base moves freely. It does anyway if the file gives it a free joint.
        keep_inertia: If not, each link gets the inertia of the box round its shapes.

    Attributes:
        links: In depth-first order. The first is the base.
        bodies: By each of the file's names for a link, the index of the link that it is part of and its own shapes.
        efforts: By joint, the largest effort that the file gives it, or 0.
        floor: Whether the file has one. The links are placed so that it is at z = 0.
    """

    def __init__(self, source: Source, floating: bool, keep_inertia: bool = True) -> None:
        self._source, self._model = source, (model := source.compile(keep_inertia))
        self._check()
        free = model.jnt_bodyid[model.jnt_type == _FREE].tolist()
        planes = model.geom_pos[(model.geom_type == _PLANE) & (model.geom_bodyid == 0), 2]
        self.floating, self.floor = floating or bool(free), bool(len(planes))
        self.bodies: dict[str, tuple[int, list[Shape]]] = {}
        self._parts, base = [_Part("world")], free[0] if free else 1
        # By body, its link and its pose in that link's frame.
        frames = {0: (0, transform((0, 0, -min(planes, default=0))))}
        for body in range(base if self.floating else 0, model.nbody):
            if self.floating and body == base:
                frames = {base: (0, np.eye(4))}
            elif body and model.body_parentid[body] in frames:
                link, parent = frames[model.body_parentid[body]]
                frames[body] = self._jointed(
                    body, link, parent @ transform(model.body_pos[body], model.body_quat[body])
                )
            if body in frames:
                self._gather(body, *frames[body])
        if len(self._parts) == 1:
            raise source.error("", "", "has no joint that moves")
        if self.floating and len(self._parts) - 1 + len(free) < model.njnt:
            raise source.error("", "", "has moving bodies besides the floating robot; remove them")
        self.links = [self._link(part, keep_inertia) for part in self._parts]
        self.efforts = self._efforts()

    def _check(self) -> None:
        model, error = self._model, self._source.error
        if model.njnt > MAX_JOINTS:
            raise error("", "", f"has {model.njnt} joints, and {MAX_JOINTS} are the most")
        for index in np.flatnonzero(model.jnt_type == _BALL):
            raise error("joint", model.joint(index).name, "a ball joint is not simulated; use three hinges")
        for index in model.dof_jntid[(model.dof_damping < 0) | (model.dof_frictionloss < 0) | (model.dof_armature < 0)]:
            raise error("joint", model.joint(index).name, "a joint's damping, friction and armature cannot be negative")
        if model.neq:
            raise error("connect weld joint", model.eq(0).name or "?", "equality constraints are not simulated")
        if model.tendon_stiffness.any() or model.tendon_limited.any() or model.tendon_damping.any():
            raise error("fixed spatial", model.tendon(0).name, "tendons with springs or limits are not simulated")
        if model.opt.density or model.opt.viscosity:
            raise error("", "", "sets the density or viscosity of a medium, which is not simulated")

    def _jointed(self, body: int, link: int, frame: np.ndarray) -> tuple[int, np.ndarray]:
        """Add a link for each joint of a body, and return the body's link and its pose in that."""
        model = self._model
        for index in np.flatnonzero(model.jnt_bodyid == body):
            axis, dof, slides = model.jnt_axis[index], model.jnt_dofadr[index], model.jnt_type[index] == _SLIDE
            if model.jnt_type[index] == _FREE:
                raise self._source.error("", "", "has several free bodies; remove all but the robot")
            joint = Joint(
                name=model.joint(index).name or f"joint_{index}",
                slides=slides,
                axis=axis.tolist(),
                limits=model.jnt_range[index].tolist() if model.jnt_limited[index] else None,
                damping=model.dof_damping[dof],
                friction=model.dof_frictionloss[dof],
                armature=model.dof_armature[dof],
                stiffness=model.jnt_stiffness[index],
                spring_rest=model.qpos_spring[model.jnt_qposadr[index]],
                pose=model.qpos0[model.jnt_qposadr[index]],
            )
            if index > model.body_jntadr[body]:
                mass = max(_SPACER * model.body_mass[body], 2 * _LEAST_MASS)
                moment = max(_SPACER * model.body_inertia[body].min(), 2 * _LEAST_INERTIA)
                self._parts[link].masses.append((mass, np.eye(4), np.full(3, moment)))
            # MuJoCo gives a body's place with the joint at its `ref`, and a URDF with it at 0.
            origin = frame @ transform(model.jnt_pos[index]) @ joint.motion(-joint.pose)
            self._parts.append(_Part(f"{joint.name}_link", link, origin, joint))
            link, frame = len(self._parts) - 1, transform(-model.jnt_pos[index])
        return link, frame

    def _gather(self, body: int, link: int, frame: np.ndarray) -> None:
        model, part = self._model, self._parts[link]
        name = model.body(body).name or f"body_{body}"
        if body and not part.masses and (part.joint or self.floating or self._source.is_urdf):
            part.name = name
        if body:
            centre = frame @ transform(model.body_ipos[body], model.body_iquat[body])
            part.masses.append((model.body_mass[body], centre, model.body_inertia[body]))
        geoms = [geom for geom in np.flatnonzero(model.geom_bodyid == body) if model.geom_type[geom] > 1]
        solid = [geom for geom in geoms if model.geom_contype[geom] or model.geom_conaffinity[geom]]
        shapes = [_shape(model, int(geom), frame, bool(solid)) for geom in solid or geoms]
        part.shapes += shapes
        self.bodies[name] = link, shapes

    def _link(self, part: _Part, keep_inertia: bool) -> Link:
        fields = {"name": part.name, "parent": part.parent, "joint": part.joint, "shapes": part.shapes}
        if not (part.joint or self.floating):
            return Link.model_validate(fields)
        total = sum(mass for mass, *_ in part.masses)
        if total < _LEAST_MASS:
            cause = f"the link '{part.name}' moves but has no mass; give it an <inertial>"
            raise self._source.error("link body", part.name, cause)
        centre, tensor = np.eye(4), np.zeros((3, 3))
        centre[:3, 3] = sum(mass * frame[:3, 3] for mass, frame, _ in part.masses) / total
        for mass, frame, moments in part.masses:  # by the parallel axis theorem
            arm, turn = frame[:3, 3] - centre[:3, 3], frame[:3, :3]
            tensor += turn * moments @ turn.T + mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        if part.shapes and not keep_inertia:
            centres, radii = np.hsplit(np.vstack([shape.support() for shape in part.shapes]), [3])
            squares = np.square((centres + radii).max(axis=0) - (centres - radii).min(axis=0))
            tensor = np.diag(total / 12 * (squares.sum() - squares))
        moments, axes = np.linalg.eigh(tensor)
        if moments[2] < _LEAST_INERTIA:
            cause = f"the link '{part.name}' has no inertia; give it one, or set `inertia: shapes` in the task file"
            raise self._source.error("link body", part.name, cause)
        centre[:3, :3] = axes * np.linalg.det(axes)
        moments[0] = max(moments[0], _LEAST_INERTIA, (moments[2] - moments[1]) * (1 + 1e-6))  # against rounding
        inertial = {
            "mass": float(f"{total:.9g}"),
            "centre": Placed(**_placed(centre)),
            "inertia": [float(f"{one:.9g}") for one in moments],
        }
        return Link.model_validate(fields | inertial | _placed(part.origin))

    def _efforts(self) -> dict[str, float]:
        model = self._model
        efforts = np.abs(model.jnt_actfrcrange).max(axis=1)
        for index in np.flatnonzero(model.actuator_trntype == 0):  # those that drive a joint
            motor = np.abs(model.actuator_ctrlrange[index] * model.actuator_gainprm[index, 0]).max()
            force = np.abs(model.actuator_forcerange[index]).max() or motor * (not model.actuator_biastype[index])
            joint = model.actuator_trnid[index, 0]
            efforts[joint] = efforts[joint] or force * abs(model.actuator_gear[index, 0])
        return {model.joint(index).name or f"joint_{index}": float(effort) for index, effort in enumerate(efforts)}


def _placed(pose: np.ndarray) -> dict[str, Any]:
    return {"position": pose[:3, 3].round(9).tolist(), "attitude": mat2quat(pose[:3, :3]).round(9).tolist()}


def _shape(model: "MjModel", geom: int, frame: np.ndarray, collides: bool) -> Shape:
    """A mesh or an ellipsoid becomes the hull of its outermost points in some directions."""
    kind, size = int(model.geom_type[geom]), model.geom_size[geom]
    placed = _placed(frame @ transform(model.geom_pos[geom], model.geom_quat[geom])) | {"collides": collides}
    if kind in _KINDS:
        return Shape.model_validate(placed | {"kind": _KINDS[kind], "size": size.tolist()})
    points = size * _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
    if kind != _ELLIPSOID:
        mesh = model.geom_dataid[geom]
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
        points = points[np.unique((points / (np.ptp(points, axis=0) + 1e-9) @ _DIRECTIONS.T).argmax(axis=0))]
    if np.linalg.matrix_rank(points - points[0], 1e-4) < 3:  # flat, so that it has no hull
        return Shape.model_validate(placed | {"kind": "box", "size": np.maximum(size, 1e-4).tolist()})
    return Shape.model_validate(placed | {"kind": "hull", "vertices": points[:HULL_VERTICES].round(5).tolist()})
