"""A clip of one evaluation episode. Poses are noted during it and drawn afterwards, so any world can be filmed."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from entropy_policies.episodes import Episodes
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically

LONGEST_S = 60.0
MOST_EPISODES = 100  # that the clip's episode is chosen from
FRAME_RATE = 25
_MODES = (("policy", "#1f77b4"), ("fallback", "#ff7f0e"), ("crashed", "#d62728"))


class Scene(NamedTuple):
    urdf: Path
    path: np.ndarray | None
    joints: Sequence[str]


class Frame(NamedTuple):
    pose: np.ndarray
    caption: str
    colour: str


class Film:
    """Call `note` after each step of the episodes, then `save`."""

    def __init__(self, path: str | Path, robot: RobotSpec, reference: np.ndarray | None) -> None:
        """`reference` is rows of x, y and perhaps z to draw."""
        self.path = Path(path)
        if self.path.suffix.lower() != ".mp4":
            raise InputError(f"{path}: a video's name must end in .mp4")
        if self.path.exists() or self.path.is_symlink():
            raise InputError(f"{path}: already exists; a video is never overwritten")
        require_writable(self.path.parent)
        # Its libraries are slow to import, so only an evaluation that is filmed pays for them.
        self._encode = resolve_name("entropy_training.video_frames:encode")
        self._steps, self._stride = 0, max(1, round(1 / (FRAME_RATE * robot.period)))
        self._scene, self._frame_s = Scene(robot.urdf, reference, robot.state.joints), self._stride * robot.period
        self._poses: list[np.ndarray] = []
        self._modes: list[np.ndarray] = []  # by their place in _MODES

    def note(self, episodes: Episodes) -> None:
        control, robots, joints, stride = episodes.control, episodes.world.robots, self._scene.joints, self._stride
        if self._steps % stride == 0 and self._steps * control.period < LONGEST_S:
            seen = robots[:MOST_EPISODES]
            self._poses.append(np.hstack([seen["position"], seen["attitude"], *([seen["angles"]] if joints else [])]))
            self._modes.append(np.where(seen["crashed"], 2, control.monitor.fallback[:MOST_EPISODES]))
        self._steps += 1

    def save(self) -> dict[str, Any]:
        """It shows the first episode that crashed, or else the first with an alarm, or else the first."""
        episode = int(np.max(self._modes, axis=0).argmax())
        frames = []
        for index, (poses, modes) in enumerate(zip(self._poses, self._modes, strict=True)):
            mode, colour = _MODES[modes[episode]]
            frames.append(
                Frame(poses[episode], f"episode {episode}    {index * self._frame_s:.2f} s    {mode}", colour)
            )
        content = self._encode(self._scene, frames, self._frame_s)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, content)
        return {"video": str(self.path), "video_episode": episode}
