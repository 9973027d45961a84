import json
import shutil
import tracemalloc

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
import zarr

from entropy_sim.errors import InputError
from entropy_sim.study.navigation import OpenGap
from entropy_sim.study.pusht import PushT, simulator
from entropy_training.demonstrations import datasets
from entropy_training.demonstrations.episodes import Outcome
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.settings import ImitationSettings

SPEC = OpenGap.spec
STATE, ENDS = np.arange(20, dtype=np.float32).reshape(10, 2) / 16, np.array([4, 10])
ARRAYS = {"state": STATE, "action": -STATE, "episode_ends": ENDS}


def npz(folder, name="demos.npz", **changes):
    with (folder / name).open("wb") as file:
        np.savez(file, **{key: value for key, value in (ARRAYS | changes).items() if value is not None})
    return folder / name


def diffusion_policy(folder, version=2):
    zarr_2 = zarr.__version__.startswith("2.")
    if zarr_2 and version == 3:
        pytest.skip("format 3 needs zarr 3, and so Python 3.11")
    root = zarr.open_group(folder / "replay.zarr", mode="w", **({} if zarr_2 else {"zarr_format": version}))
    for name, values in {"data/state": STATE, "data/action": -STATE, "meta/episode_ends": ENDS}.items():
        (root.array if zarr_2 else root.create_array)(name, data=values, chunks=(3, *values.shape[1:]))
    return folder / "replay.zarr"


def lerobot(folder, split=False, fps=10, times=None, vectors=None):
    """Version 2 has a file for each episode, and version 3 one for many."""
    vectors = vectors or {"observation.state": STATE, "action": -STATE}
    frames = np.r_[0:4, 0:6]
    columns = {
        name: pyarrow.array(list(rows), pyarrow.list_(pyarrow.float32(), rows.shape[1] if split else -1))
        for name, rows in vectors.items()
    }
    stamps = np.float32(frames / fps if times is None else times)
    table = pyarrow.table(
        columns | {"timestamp": stamps, "frame_index": frames, "episode_index": np.repeat([3, 7], [4, 6])}
    )
    for part in ("meta", "data/chunk-000"):
        (folder / "set" / part).mkdir(parents=True)
    for name, part in (
        {"episode_000003": table[:4], "episode_000007": table[4:]} if split else {"file-000": table}
    ).items():
        pyarrow.parquet.write_table(part, folder / "set/data/chunk-000" / f"{name}.parquet")
    features = {name: {"dtype": "float32", "shape": [rows.shape[1]]} for name, rows in vectors.items()}
    (folder / "set/meta/info.json").write_text(json.dumps({"fps": fps, "features": features}))
    return folder / "set"


@pytest.mark.parametrize(
    "write",
    [
        npz,
        lambda folder: npz(
            folder, "DEMOS.NPZ", state=None, obs=np.asfortranarray(STATE, ">f8"), episode_ends=[4.0, 10.0]
        ),
        diffusion_policy,
        lambda folder: diffusion_policy(folder, 3),
        lambda folder: shutil.make_archive(path := diffusion_policy(folder), "zip", path),
        lambda folder: shutil.make_archive(folder / "all", "zip", folder, diffusion_policy(folder).name),
        lerobot,
        lambda folder: lerobot(folder, split=True),
        lambda folder: lerobot(
            folder,
            vectors={
                "observation.state": STATE[:, :1],
                "observation.environment_state": STATE[:, 1:],
                "action": -STATE,
            },
        ),
    ],
)
def test_every_format_gives_the_same_episodes(tmp_path, write):
    first, second = read_demonstrations(SPEC, [write(tmp_path)])
    assert np.array_equal(first.observations, STATE[:4]) and np.array_equal(second.actions, -STATE[4:])
    assert first.outcome is second.outcome is Outcome.GOOD


def test_the_outcome_is_the_files_own_or_the_options(tmp_path):
    episodes = read_demonstrations(SPEC, [npz(tmp_path, failed=[False, True])], [npz(tmp_path, "bad.npz")])
    assert [episode.outcome for episode in episodes] == [Outcome.GOOD, *[Outcome.FAILED] * 3]
    datasets.write_npz(tmp_path / "again.npz", episodes, 0.1)
    assert [again.outcome for again in read_demonstrations(SPEC, [tmp_path / "again.npz"])] == [
        episode.outcome for episode in episodes
    ]


def test_keypoints_give_the_blocks_pose(tmp_path):
    environment, states, keypoints = simulator(), [], []
    for seed in range(10):
        states.append(environment.reset(seed=seed)[0])
        keypoints.append(environment.get_keypoints(environment._block_shapes).ravel())
    pushers = np.array(states)[:, :2]
    vectors = {"observation.state": pushers, "observation.environment_state": np.array(keypoints), "action": pushers}
    episode = read_demonstrations(PushT.spec, [lerobot(tmp_path, vectors=vectors)])[1]
    assert episode.observations[:, :5] == pytest.approx(np.array(states[4:]), abs=1e-3)
    assert episode.observations[:2, 5:] == pytest.approx(np.array([[0, 0], pushers[5] - pushers[4]]))


def spoilt(value):
    rows = STATE.copy()
    rows[6, 1] = value
    return rows


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"state": np.zeros((10, 3))}, "episode 0: each state has 3 numbers, and 'nav-open' has 2"),
        ({"action": np.zeros(10)}, "episode 0: each action has 1 numbers"),
        ({"action": STATE[:9]}, "has 10 states and 9 actions"),
        ({"state": spoilt(np.nan)}, "episode 1: step 2: number 1 of its state is nan"),
        ({"action": spoilt(np.inf)}, "episode 1: step 2: number 1 of its action is inf"),
        ({"action": spoilt(150)}, "episode 1: step 2: its velocity_y is 150, far outside -1.5 to 1.5"),
        ({"episode_ends": [4, 6]}, "must be whole numbers that end with 10"),
        ({"episode_ends": [6, 4, 10]}, "episode 1: runs from row 6 to row 4"),
        ({"episode_ends": None}, "has no array named episode_ends; it has state, action"),
        ({"state": np.array([{}] * 10)}, "Object arrays cannot be loaded"),
        ({"failed": [True, True]}, "none of the 2 episodes is a success"),
        ({"failed": [True]}, "for each of its 2 episodes"),
        ({"period_s": 0.05}, "control period is 0.05 s, and that of task 'nav-open' is 0.1 s"),
        ({"period_s": 0}, "not a positive number"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_episode(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"demos.npz: .*{cause}"):
        read_demonstrations(SPEC, [npz(tmp_path, **changes)])


def test_mixed_periods_are_refused_between_files_and_within_one(tmp_path):
    with pytest.raises(InputError, match=r"set: its control period is 0.2 s, and that of .*demos.npz is 0.1 s"):
        read_demonstrations(SPEC._replace(period=None), [npz(tmp_path, period_s=0.1), lerobot(tmp_path, fps=5)])
    with pytest.raises(InputError, match=r"set: episode 7: has a step of 0.2 s among those of 0.1 s"):
        read_demonstrations(SPEC, [lerobot(tmp_path / "other", times=np.r_[0:4, 0:12:2] / 10)])


def test_what_is_no_demonstration_is_refused(tmp_path, monkeypatch):
    whole = npz(tmp_path)
    (tmp_path / "cut.npz").write_bytes(whole.read_bytes()[:300])
    (tmp_path / "notes.csv").write_text("x,y\n")
    (tmp_path / "notes.md").write_text("# Notes")
    (tmp_path / "empty.zarr").mkdir()
    causes = {
        "cut.npz": "cannot be read",
        "notes.csv": "bags cannot be replayed for 'nav-open'; give its demonstrations as arrays",
        "notes.md": "not a bag",
        "empty.zarr": "cannot be read",
        "gone": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read_demonstrations(SPEC, [tmp_path / name])
    with pytest.raises(InputError, match="both as good and as failed"):
        read_demonstrations(SPEC, [whole], [whole])
    monkeypatch.setattr(datasets, "MAX_NUMBERS", 30)
    with pytest.raises(InputError, match=r"demos\.npz: too large"):
        read_demonstrations(SPEC, [whole])


def test_a_zarr_array_is_never_unpickled(tmp_path):
    description = diffusion_policy(tmp_path) / "data/state/.zarray"
    objects = {"dtype": "|O", "fill_value": None, "filters": [{"id": "vlen-bytes"}, {"id": "pickle"}]}
    description.write_text(json.dumps(json.loads(description.read_text()) | objects))
    with pytest.raises(InputError, match=r"replay\.zarr: data/state is pickled"):
        read_demonstrations(SPEC, [tmp_path / "replay.zarr"])


def test_ten_times_the_data_takes_about_ten_times_the_memory(tmp_path):
    peaks = []
    for count in (100, 1000):
        rows = np.zeros((50 * count, 2), np.float32)
        path = npz(tmp_path, state=rows, action=rows, episode_ends=50 * np.arange(1, count + 1))
        tracemalloc.start()
        DemonstrationDataset(SPEC, read_demonstrations(SPEC, [path]), ImitationSettings(chunk=8), torch.device("cpu"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 11 * peaks[0]
