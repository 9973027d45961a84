from types import SimpleNamespace

import av
import numpy as np
import pytest

from entropy_policies.opencat.spec import OPENCAT
from entropy_policies.quadrotor.spec import QUADROTOR
from entropy_sim.errors import InputError
from entropy_sim.opencat import constants as opencat
from entropy_sim.worlds.world import BODY
from entropy_training import video
from entropy_training.video import VideoRecorder


@pytest.fixture
def robots():
    records = np.zeros(3, [*BODY, ("crashed", bool), ("angles", float, 8)])
    records["position"][:, 2], records["attitude"][:, 0] = 1, 1
    return records


@pytest.fixture
def episodes(robots):
    control = SimpleNamespace(period=0.01, monitor=SimpleNamespace(fallback=np.zeros(3, bool)))
    return SimpleNamespace(control=control, world=SimpleNamespace(robots=robots))


def frames_of(path):
    with av.open(path) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in file.decode(video=0)]


def centre_of(image, channel):
    """Row and column of what has mostly this colour, below the caption."""
    scene = image[30:]
    return np.argwhere(scene[..., channel] > np.delete(scene, channel, 2).max(axis=2) + 30).mean(axis=0) + np.array(
        [30, 0]
    )


def test_the_clip_shows_the_episode_that_crashed_at_its_own_pace(tmp_path, robots, episodes):
    recorder = VideoRecorder(tmp_path / "new/clip.mp4", QUADROTOR, np.array([[0, 0, 0.88], [0, 0, 0.92]]))
    for step in range(12):
        episodes.control.monitor.fallback[1:], robots["crashed"][2] = step >= 4, step >= 8
        robots["attitude"][2] = (1, 0, 0, 0) if step < 8 else (0, 0, 0, 1)
        recorder.capture(episodes)
    assert recorder.save() == {"video": str(tmp_path / "new/clip.mp4"), "video_episode": 2}
    times, images = zip(*frames_of(recorder.path), strict=True)
    assert times == pytest.approx([0, 0.04, 0.08])
    captions = [(31, 119, 180), (255, 127, 14), (214, 39, 40)]
    np.testing.assert_allclose([image[10, -10] for image in images], captions, atol=12)
    # The red rotors are in front, and the camera is to the right of x. The reference is below the robot.
    assert centre_of(images[0], 0)[1] > 335 and centre_of(images[2], 0)[1] < 305
    row, column = centre_of(images[0], 1)
    assert row > 230 and column == pytest.approx(320, abs=2)


def test_joints_move_and_a_long_episode_is_cut(tmp_path, robots, episodes, monkeypatch):
    monkeypatch.setattr(video, "LONGEST_S", 0.08)
    recorder, episodes.control.period = VideoRecorder(tmp_path / "clip.mp4", OPENCAT, None), 0.04
    for pose in (opencat.REST, opencat.STAND, opencat.STAND):
        robots["angles"] = pose
        recorder.capture(episodes)
    recorder.save()
    resting, standing = (np.argwhere(image[..., 0] > image[..., 2] + 60)[:, 0] for _, image in frames_of(recorder.path))
    assert standing.max() > resting.max() + 8


@pytest.mark.parametrize(
    ("name", "cause"), [("mine.mp4", "already exists"), ("clip.avi", "end in .mp4"), ("mine.mp4/a.mp4", "written")]
)
def test_a_bad_name_is_refused_before_any_episode(tmp_path, name, cause):
    (tmp_path / "mine.mp4").write_text("mine")
    with pytest.raises(InputError, match=cause):
        VideoRecorder(tmp_path / name, QUADROTOR, None)
