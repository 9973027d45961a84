"""Drawing a robot, its reference and its trail with viser."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from transforms3d.euler import quat2euler
from transforms3d.quaternions import mat2quat, quat2mat
from viser import SceneApi

from entropy_ctrl.snapshot import Snapshot
from entropy_ctrl.viewer.panel import GREEN, colour_of, panel_html
from entropy_ctrl.viewer.server import Server
from entropy_policies.bags.layout import Source
from entropy_sim.geometry import Geometry, Shape

FRAME_S = 0.04
TRAIL_POINTS = 500
_PANEL_S = 0.15  # numbers that change more often cannot be read
_ARC_S = 2.0  # how far ahead a reference of speed and yaw rate is drawn
_EYE = np.array([-0.45, -0.75, 0.48])  # the direction from the robot to the camera
_ROBOT = "/world/robot"

logger = logging.getLogger(__name__)


class Scene:
    """It creates its nodes once and then only changes them.

    viser keeps just the newest value of each property, so a browser that stops reading costs no memory.
    """

    def __init__(self, server: Server, urdf: Path) -> None:
        self._server, scene = server, server.scene
        self._geometry = geometry = Geometry(urdf)
        # To follow the robot the world moves, which leaves the camera to the user.
        self._world = scene.add_frame("/world", show_axes=False)
        self._robot = scene.add_frame(_ROBOT, show_axes=False)
        rest = geometry.link_poses({})
        # By number, since a slash in a link's name would nest it.
        self._links = {name: scene.add_frame(f"{_ROBOT}/{index}", show_axes=False) for index, name in enumerate(rest)}
        points = []
        for index, shape in enumerate(geometry.shapes):
            placed = rest[shape.link] @ shape.origin
            corners = _add_shape(scene, f"{self._links[shape.link].name}/{index}", shape)
            points += [] if geometry.is_rail(shape) else list(corners @ placed[:3, :3].T + placed[:3, 3])
        size = float(np.linalg.norm(np.ptp(points, axis=0))) if points else 0.5  # m
        self._robot.show_axes = not points

        cell = 10.0 ** round(math.log10(size))
        lines = {"cell_size": cell, "section_size": 10 * cell, "fade_distance": 60 * size}
        scene.add_grid("/world/floor", infinite_grid=True, section_color=(170, 170, 170), **lines)  # type: ignore[arg-type]
        self._target = scene.add_icosphere(
            "/world/target", min(size / 12, 0.06), _rgb(GREEN), cast_shadow=False, visible=False
        )
        self._plan, self._height, self._trail = (
            scene.add_line_segments(f"/world/{name}", np.zeros((1, 2, 3)), rgb, thickness=px, thickness_units="screen")
            for name, rgb, px in (
                ("plan", _rgb(GREEN), 2.0),
                ("height", (150, 150, 150), 1.0),
                ("trail", (0, 0, 0), 3.0),
            )
        )
        self._lift = size / 200  # of lines, which would flicker in the plane of the floor
        jointed = any(joint.kind != "fixed" for joint in geometry.joints)  # limbs need a closer look
        distance = 2.5 * size if jointed else max(6 * size, 1.6)  # m
        server.initial_camera.position, server.initial_camera.look_at = distance * _EYE, (0, 0, 0)
        self._follow = server.gui.add_checkbox("Follow", True, hint=f"The floor's cells are {cell:g} m wide")
        self._panel, self._panel_due = server.gui.add_html(""), 0.0
        self._joints: object = None
        self._poses, self._focus, self._size, self._drives = rest, np.zeros(3), size, False

    def draw(self, now: Snapshot, trail: np.ndarray, sources: Sequence[str], plan: np.ndarray) -> None:
        """Show a moment.

        Args:
            now: The robot and its signals.
            trail: Its recent positions [n, 3] in m, oldest first.
            sources: Who was in control at each.
            plan: Points [n, 3] along its reference.
        """
        with self._server.atomic():
            position = self._place(now)
            located = bool(np.isfinite(now.target).all())
            target = np.array(now.target) if located else self._joint_target(now)
            self._target.visible = bool(np.isfinite(target).all())
            if self._target.visible:
                self._target.position = target
            elif "reference_yaw_rate" in now.signals:
                plan = _arc(position, quat2euler(self._robot.wxyz)[2], now)
            self._plan.points = self._segments(plan)
            self._height.points = self._segments(np.array([position, position * (1, 1, 0)]))
            self._height.visible = bool(position[2] > self._size)
            # Its reference is on the floor, and a trail at its own height would seem to lie beside that.
            self._drives |= located and "reference_z" not in now.signals
            self._draw_trail(trail * (1, 1, not self._drives), sources)
            if self._follow.value:  # the height is smoothed, or the floor would shake with every step
                self._focus += (position - self._focus) * (1, 1, 0.2)
                self._world.position = -self._focus.round(5)
            if time.monotonic() >= self._panel_due:
                self.show_panel(now)

    def show_panel(self, now: Snapshot) -> None:
        self._panel.content, self._panel_due = panel_html(now), time.monotonic() + _PANEL_S

    def _place(self, now: Snapshot) -> np.ndarray:
        """Pose the robot, and return its position. A part of the state that is invalid keeps its last value."""
        if now.joints != self._joints and all(map(math.isfinite, now.joints.values())):
            self._joints, self._poses = now.joints, self._geometry.link_poses(now.joints)
            for name, pose in self._poses.items():
                self._links[name].wxyz, self._links[name].position = mat2quat(pose[:3, :3]), pose[:3, 3]
        if 0.5 < (norm := math.hypot(*now.attitude)) < 2:
            self._robot.wxyz = np.array(now.attitude) / norm
        if len(now.position):
            if math.hypot(*now.position) < 1e6:
                self._robot.position = np.array(now.position)
        elif len(now.attitude):  # it senses no position, so it stands at the origin
            self._robot.position = 0, 0, -float(self._geometry.lowest(quat2mat(self._robot.wxyz), self._poses))
        return np.array(self._robot.position)

    def _joint_target(self, now: Snapshot) -> np.ndarray:
        """Where the last shape would be with the joints at their reference, or NaN if they have none."""
        geometry, names = self._geometry, {f"reference_{joint.name}": joint.name for joint in self._geometry.joints}
        if not (
            geometry.shapes and (targets := {names[name]: now.signals[name] for name in names.keys() & now.signals})
        ):
            return np.full(3, np.nan)
        placed = geometry.link_poses(targets)[geometry.shapes[-1].link] @ geometry.shapes[-1].origin
        return self._robot.position + quat2mat(self._robot.wxyz) @ placed[:3, 3]

    def _draw_trail(self, trail: np.ndarray, sources: Sequence[str]) -> None:
        # Points and colours travel apart, so both keep one length. Rows before the first repeat it.
        rows = np.arange(len(trail) - TRAIL_POINTS, len(trail)).clip(0)
        self._trail.visible = len(trail) > 1
        if len(trail) > 1:
            names, kinds = np.unique(np.asarray(sources)[rows[1:]], return_inverse=True)
            # A reset moves the robot while it is idle.
            self._trail.points = self._segments(trail[rows], skipped=(names == Source.IDLE.value)[kinds])
            # The colours of vertices are linear, where all others are sRGB.
            self._trail.colors = (np.array([[_rgb(colour_of(name))] * 2 for name in names]) / 255)[kinds] ** 2.2

    def _segments(self, points: np.ndarray, skipped: np.ndarray | bool = False) -> np.ndarray:
        """The segments [n - 1, 2, 3] between points. Those that are skipped or not finite shrink to a far point."""
        segments = np.stack([points[:-1], points[1:]], axis=1) if len(points) > 1 else np.full((1, 2, 3), np.nan)
        segments[..., 2] += self._lift
        segments[skipped | ~(np.abs(segments) < 1e6).all(axis=(1, 2))] = 0, 0, -1e4
        return segments


def _arc(position: np.ndarray, yaw: float, now: Snapshot) -> np.ndarray:
    """The path on the floor that the reference's speed and yaw rate would give."""
    steps = 20
    headings = yaw + now.signals["reference_yaw_rate"] * np.linspace(0, _ARC_S, steps)
    moves = now.signals.get("reference_speed", 0) * _ARC_S / steps * np.exp(1j * headings)
    path = complex(*position[:2]) + np.append(0, moves.cumsum())
    return np.column_stack([path.real, path.imag, np.zeros(len(path))])


def _rgb(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def _add_shape(scene: SceneApi, name: str, shape: Shape) -> np.ndarray:
    """Add a shape, and return two opposite corners of its box. A mesh that cannot be read is left out, with none."""
    (width, _, length), corners = shape.size, np.outer((-0.5, 0.5), shape.size)
    look = {"color": shape.rgba[:3], "wxyz": mat2quat(shape.origin[:3, :3]), "position": shape.origin[:3, 3]}
    if shape.kind == "box":
        scene.add_box(name, dimensions=shape.size, **look)
    elif shape.kind == "cylinder":
        scene.add_cylinder(name, width / 2, length, **look)
    elif shape.kind == "sphere":
        scene.add_icosphere(name, width / 2, **look)
    else:
        import trimesh  # it comes with viser, and is slow to load

        try:
            mesh = trimesh.load_mesh(shape.mesh) if shape.mesh else trimesh.creation.capsule(length - width, width / 2)
            vertices = mesh.vertices * (shape.size if shape.mesh else 1)
            corners = np.array([vertices.min(axis=0), vertices.max(axis=0)])
        except Exception as error:  # each format's reader has errors of its own
            logger.warning("%s: is not drawn: %s", shape.mesh, error)
            return np.empty((0, 3))
        scene.add_mesh_simple(name, vertices, mesh.faces, side="double", flat_shading=bool(shape.mesh), **look)
    return corners
