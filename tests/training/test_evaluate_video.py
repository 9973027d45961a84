import av
import pytest

from entropy_training import video
from entropy_training.evaluate import evaluate


@pytest.mark.parametrize("policy", ["quadrotor-ppo", "vehicle-ppo"])
def test_a_video_changes_no_figure(policy, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "LONGEST_S", 0.2)
    path = tmp_path / "clip.mp4"
    plain, filmed = (evaluate(policy, world="batched", episodes=2, video=name) for name in (None, path))
    assert filmed == plain | {"video": str(path), "video_episode": 0}
    with av.open(path) as file:
        assert file.streams.video[0].frames == 5
