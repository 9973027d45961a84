"""A video of one evaluation episode. Poses are stored during it and rendered afterwards, so any simulator will do."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from entropy_policies.episodes import Episodes
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically

LONGEST_S = 60.0
MOST_EPISODES = 100  # the video's episode is chosen from the first so many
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


class VideoRecorder:
    """Records a rollout as an MP4 file. Call `capture` at each step, and then `save`.

    Args:
        path: A new file, whose name ends in `.mp4`.
        robot: The robot to draw.
        reference: A line to draw, as rows of x, y and optionally z, in metres.
    """

    def __init__(self, path: str | Path, robot: RobotSpec, reference: np.ndarray | None) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() != ".mp4":
            raise InputError(f"{path}: a video's name must end in .mp4")
        if self.path.exists() or self.path.is_symlink():
            raise InputError(f"{path}: already exists; a video is never overwritten")
        require_writable(self.path.parent)
        from entropy_training.video_frames import encode  # slow to import, and from the `train` extra

        self._encode = encode
        self._steps, self._stride = 0, max(1, round(1 / (FRAME_RATE * robot.period)))
        self._scene, self._frame_s = Scene(robot.urdf, reference, robot.state.joints), self._stride * robot.period
        self._poses: list[np.ndarray] = []
        self._modes: list[np.ndarray] = []  # indices into _MODES

    def capture(self, episodes: Episodes) -> None:
        """Store the robots' poses, if a frame is due."""
        control, robots, joints, stride = episodes.control, episodes.world.robots, self._scene.joints, self._stride
        if self._steps % stride == 0 and self._steps * control.period < LONGEST_S:
            seen = robots[:MOST_EPISODES]
            self._poses.append(np.hstack([seen["position"], seen["attitude"], *([seen["angles"]] if joints else [])]))
            self._modes.append(np.where(seen["crashed"], 2, control.monitor.fallback[:MOST_EPISODES]))
        self._steps += 1

    def save(self) -> dict[str, object]:
        """Write the video of the first episode that crashed, or else the first with an alarm, or else the first."""
        episode = int(np.max(self._modes, axis=0).argmax())
        frames = []
        for index, (poses, modes) in enumerate(zip(self._poses, self._modes, strict=True)):
            mode, colour = _MODES[modes[episode]]
            frames.append(
                Frame(poses[episode], f"episode {episode}    {index * self._frame_s:.2f} s    {mode}", colour)
            )
        content = self._encode(self._scene, frames, self._frame_s)
        write_atomically(self.path, content)
        return {"video": str(self.path), "video_episode": episode}
