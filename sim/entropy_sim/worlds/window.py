"""PyBullet's window, in a process of its own that only draws.

A simulation inside the window could be held up by the renderer, and would end when the window is closed.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pybullet
from transforms3d.affines import compose
from transforms3d.quaternions import mat2quat, quat2mat

from entropy_sim.display import require_display
from entropy_sim.errors import InputError
from entropy_sim.geometry import Geometry, Shape

_FRAME_S = 1 / 30
_MOST_POSES = 2000  # read at once; more than a pipe holds
_DISTANCE, _YAW, _PITCH = 2.5, -30, -25  # of the camera at first: in sizes of the robot, and in degrees
_SMALLEST = 0.15  # m, the size that is taken for a smaller robot, or one of meshes


class Window:
    """Shows one robot. `joints` names the positions that `show` takes."""

    def __init__(self, urdf: Path, joints: Sequence[str] = ()) -> None:
        require_display()
        line, pipe = [sys.executable, __file__, str(urdf), *joints], subprocess.PIPE
        self._process = process = subprocess.Popen(line, 0, stdin=pipe, stdout=pipe, start_new_session=True)
        assert process.stdin and process.stdout
        self._poses = process.stdin
        os.set_blocking(self._poses.fileno(), False)
        with process.stdout:
            if not process.stdout.read(1):
                self.close()
                raise InputError(f"gui: PyBullet could not open an OpenGL window on DISPLAY={os.environ['DISPLAY']}")

    def show(self, position: np.ndarray, attitude: np.ndarray, joints: np.ndarray | Sequence[float] = ()) -> None:
        """Send a pose, with the quaternion's w first. It never waits: a pose that the pipe cannot take is dropped."""
        with suppress(BrokenPipeError):  # the user has closed the window
            self._poses.write(np.concatenate([position, attitude, joints], dtype=float).tobytes())

    def close(self) -> None:
        self._poses.close()
        self._process.kill()
        self._process.wait()


def _newest_poses(size: int) -> Iterator[np.ndarray]:
    """For each frame, the last pose of `size` numbers that has come on stdin, until that is closed."""
    pose = np.eye(1, size, 3)[0]
    os.set_blocking(0, False)
    while True:
        with suppress(BlockingIOError):
            if not (data := os.read(0, _MOST_POSES * 8 * size)):  # whole poses, since short writes to a pipe are atomic
                return
            pose = np.frombuffer(data[-8 * size :])
        yield pose
        time.sleep(_FRAME_S - time.monotonic() % _FRAME_S)


def _add(shape: Shape) -> int:
    """A body for one shape. Loaded from the URDF, all the shapes of a link would get one colour."""
    width, _, length = shape.size
    kind, sizes = {
        "box": (pybullet.GEOM_BOX, {"halfExtents": shape.size / 2}),
        "cylinder": (pybullet.GEOM_CYLINDER, {"radius": width / 2, "length": length}),
        "capsule": (pybullet.GEOM_CAPSULE, {"radius": width / 2, "length": length - width}),
        "sphere": (pybullet.GEOM_SPHERE, {"radius": width / 2}),
        "mesh": (pybullet.GEOM_MESH, {"fileName": str(shape.mesh), "meshScale": shape.size}),
    }[shape.kind]
    return pybullet.createMultiBody(0, -1, pybullet.createVisualShape(kind, rgbaColor=shape.rgba, **sizes))


def _draw(urdf: Path, joints: Sequence[str]) -> None:
    geometry, ready = Geometry(urdf), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # PyBullet prints some fifty lines about threads and OpenGL
    pybullet.connect(pybullet.GUI)
    for flag in pybullet.COV_ENABLE_GUI, pybullet.COV_ENABLE_MOUSE_PICKING, pybullet.COV_ENABLE_RENDERING:
        pybullet.configureDebugVisualizer(flag, False)
    floor = pybullet.createMultiBody(0, pybullet.createCollisionShape(pybullet.GEOM_PLANE))
    pybullet.changeVisualShape(floor, -1, specularColor=(0, 0, 0))
    bodies = [_add(shape) for shape in geometry.shapes]
    corners = geometry.corners(geometry.link_poses({}))[[not geometry.is_rail(shape) for shape in geometry.shapes]]
    size = np.linalg.norm(np.ptp(corners.reshape(-1, 3), axis=0))
    pybullet.resetDebugVisualizerCamera(_DISTANCE * max(float(size), _SMALLEST), _YAW, _PITCH, (0, 0, 0))
    pybullet.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, True)
    os.write(ready, b"\n")
    for thread in Path("/proc/self/task").iterdir():
        os.setpriority(os.PRIO_PROCESS, int(thread.name), max(10, os.getpriority(os.PRIO_PROCESS, int(thread.name))))
    for pose in _newest_poses(7 + len(joints)):
        if np.isfinite(pose).all():
            base = compose(pose[:3], quat2mat(pose[3:7]), np.ones(3))
            links = geometry.link_poses(dict(zip(joints, pose[7:], strict=True)))
            for body, shape in zip(bodies, geometry.shapes, strict=True):
                placed = base @ links[shape.link] @ shape.origin
                pybullet.resetBasePositionAndOrientation(body, placed[:3, 3], np.roll(mat2quat(placed[:3, :3]), -1))
            *_, yaw, pitch, distance, _ = pybullet.getDebugVisualizerCamera()  # as the user has turned and zoomed it
            pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, pose[:3])
        pybullet.configureDebugVisualizer(pybullet.COV_ENABLE_SINGLE_STEP_RENDERING, True)  # one frame, and no more


if __name__ == "__main__":
    with suppress(pybullet.error):  # the window has been closed
        _draw(Path(sys.argv[1]), sys.argv[2:])
    os._exit(0)  # PyBullet's own exit would wait for its renderer
