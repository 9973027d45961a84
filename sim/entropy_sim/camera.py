"""Pictures of a robot over a grid, rendered without a display."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pybullet
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 640, 360
_SCALE = 2  # the supersampling factor, against aliasing
_FOCAL, _PATCH = 480 * _SCALE, 176 * _SCALE  # pixels
_DISTANCE = 4.5  # from the camera to the robot, as a multiple of the robot's size
_AZIMUTH, _ELEVATION = math.radians(-65), math.radians(25)  # of the camera, seen from the robot
_MOST_PATH_POINTS = 20_000


class Camera:
    """A camera that follows the robot. PyBullet's renderer is slow, so it renders only a patch around the robot."""

    def __init__(self, urdf: Path, path: np.ndarray | None, joints: Sequence[str]) -> None:
        self._client = client = pybullet.connect(pybullet.DIRECT)
        self._body = body = pybullet.loadURDF(str(urdf), physicsClientId=client)
        links = range(pybullet.getNumJoints(body, client))
        names = [pybullet.getJointInfo(body, link, client)[1].decode() for link in links]
        self._joints = [names.index(name) for name in joints]
        corners = np.vstack([pybullet.getAABB(body, link, client) for link in (-1, *links)])
        size = float(np.linalg.norm(np.ptp(corners, axis=0)))
        self._distance, self._cell = _DISTANCE * size, float(f"{2 * size:.1g}")
        level = math.cos(_ELEVATION)
        self._offset = self._distance * np.array(
            [level * math.cos(_AZIMUTH), level * math.sin(_AZIMUTH), math.sin(_ELEVATION)]
        )
        points = np.zeros((0, 3)) if path is None else path[:_MOST_PATH_POINTS]
        points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        self._path = np.stack([points[:-1], points[1:]], axis=1)
        grid = np.array([[(at, -40, 0), (at, 40, 0)] for at in range(-40, 41)])
        self._floor = self._cell * np.concatenate([grid, grid[..., [1, 0, 2]]])

    def close(self) -> None:
        pybullet.disconnect(self._client)

    def picture(self, pose: np.ndarray) -> Image.Image:
        """Render a pose: a position (m), a quaternion with w first, and the joint angles (rad)."""
        position, client = pose[:3], self._client
        view = pybullet.computeViewMatrix(position + self._offset, position, (0, 0, 1))
        image, foot = Image.new("RGB", (_SCALE * WIDTH, _SCALE * HEIGHT), "white"), position * (1, 1, 0)
        draw = ImageDraw.Draw(image)
        for segments, colour, width in (
            (self._floor + np.round(foot / self._cell) * self._cell, "#cccccc", _SCALE),
            (np.array([[foot, position]]), "#909090", _SCALE),
            (self._path, "#2ca02c", 2 * _SCALE),
        ):
            for ends in self._projected(segments, np.reshape(view, (4, 4))).reshape(-1, 4).tolist():
                draw.line(ends, colour, width)

        pybullet.resetBasePositionAndOrientation(self._body, position, pose[[4, 5, 6, 3]], client)
        for joint, angle in zip(self._joints, pose[7:], strict=True):
            pybullet.resetJointState(self._body, joint, angle, physicsClientId=client)
        field = math.degrees(2 * math.atan(_PATCH / 2 / _FOCAL))
        lens = pybullet.computeProjectionMatrixFOV(field, 1, self._distance / 2, 2 * self._distance)
        *_, colours, _, bodies = pybullet.getCameraImage(_PATCH, _PATCH, view, lens, physicsClientId=client)
        patch = Image.fromarray(np.asarray(colours, np.uint8).reshape(_PATCH, _PATCH, 4))
        mask = Image.fromarray(np.reshape(bodies, (_PATCH, _PATCH)) >= 0)
        image.paste(patch, ((image.width - _PATCH) // 2, (image.height - _PATCH) // 2), mask)
        return image.reduce(_SCALE)

    def _projected(self, segments: np.ndarray, view: np.ndarray) -> np.ndarray:
        """Project world segments [segment, end, xyz] to pixels, clipped at the near plane. The camera faces -z."""
        seen, near = segments @ view[:3, :3] + view[3, :3], -self._distance / 10
        seen = seen[(seen[..., 2] < near).any(axis=1)]
        back = seen[:, ::-1] - seen
        excess = np.maximum(0, seen[..., 2:] - near)
        seen = seen + back * np.divide(-excess, back[..., 2:], out=np.zeros_like(excess), where=excess > 0)
        return _FOCAL * seen[..., :2] / seen[..., 2:] * (-1, 1) + (_SCALE * WIDTH / 2, _SCALE * HEIGHT / 2)
