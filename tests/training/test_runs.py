import errno
import json
import os
import signal
from types import SimpleNamespace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from entropy_sim.errors import InputError
from entropy_sim.terms import TaskConfig
from entropy_training import runs
from entropy_training.curves import Curves
from entropy_training.learners.ppo import Ppo
from entropy_training.train import train


def short(folder, **options):
    return train("CartPole-v1", **{"steps": 400, "settings": {"num_envs": 2, "rollout": 100}, "out": folder} | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if "tfevents" not in path.name}


@pytest.fixture
def run(tmp_path):
    return short(tmp_path / "run", seed=4).run


def test_a_run_records_its_settings_seed_versions_and_curves(run):
    config = json.loads((run / "config.json").read_text())
    assert (config["seed"], config["settings"]["rollout"], config["versions"]["torch"]) == (4, 100, torch.__version__)
    assert [point.step for point in EventAccumulator(str(run)).Reload().Scalars("return")] == [200, 400]


def test_runs_without_a_folder_get_one_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert short(None).run != short(None).run
    assert len(list(tmp_path.glob("runs/CartPole-v1-ppo-*/policy.onnx"))) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "already exists"),
        ({"resume": True, "steps": 100}, "has taken 400 steps"),
        ({"resume": True, "seed": 5}, "its seed is 4"),
        ({"resume": True, "settings": {"gamma": 0.5}}, "its gamma is 0.99"),
    ],
)
def test_an_existing_run_is_never_overwritten(run, options, cause):
    before = contents(run)
    with pytest.raises(InputError, match=cause):
        short(run, **options)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["config.json", "checkpoint.pt"])
@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:100]), os.remove])
def test_a_cut_or_missing_file_is_named_and_nothing_is_lost(run, name, damage):
    damage(run / name)
    before = contents(run)
    with pytest.raises(InputError, match=name):
        short(run, resume=True, steps=800)
    assert contents(run) == before


def test_a_checkpoint_holding_objects_is_not_unpickled(run):
    torch.save({"learner": InputError("an object")}, run / "checkpoint.pt")
    with pytest.raises(InputError, match="Weights only load failed"):
        short(run, resume=True)


def test_a_failed_checkpoint_write_leaves_the_earlier_one(run, monkeypatch):
    before, train_step = contents(run), Ppo.train_step

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Ppo, "train_step", lambda self: (train_step(self), patch.setattr(os, "fsync", full)))
        with pytest.raises(OSError, match=r"No space left.*checkpoint\.pt"):
            short(run, resume=True, steps=800)
    assert contents(run) | {"config.json": b""} == before | {"config.json": b""}
    assert short(run, resume=True, steps=800).steps == 800


def test_curves_that_cannot_be_written_cost_one_warning(tmp_path, caplog):
    Curves(tmp_path / "gone", 0).add(1, {"return": 1.0})
    assert len(caplog.records) == 1 and "gone/events.out" in caplog.text


def test_ctrl_c_stops_where_the_run_can_resume(tmp_path, monkeypatch):
    train_step = Ppo.train_step
    with monkeypatch.context() as patch:
        patch.setattr(Ppo, "train_step", lambda self: (signal.raise_signal(signal.SIGINT), train_step(self)))
        with pytest.raises(KeyboardInterrupt, match="stopped at step 200"):
            short(tmp_path)
    assert train("CartPole-v1", out=tmp_path, resume=True).steps == 400


def test_ctrl_c_while_calibrating_leaves_no_policy_until_the_run_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr("entropy_training.train.ROBOTS", {"CartPole-v1"})
    robot = SimpleNamespace(feedforward_config=TaskConfig(), off_policy_config=TaskConfig(), hyperparameters={})
    monkeypatch.setattr("entropy_training.train.robot_spec", lambda _: robot)
    monkeypatch.setattr("entropy_training.train.calibrate_in_place", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match="finish with --resume"):
        short(tmp_path)
    assert not (tmp_path / "policy.onnx").exists()
    monkeypatch.setattr("entropy_training.train.calibrate_in_place", lambda path, _: path.write_bytes(b"calibrated"))
    assert train("CartPole-v1", out=tmp_path, resume=True).policy.read_bytes() == b"calibrated"


def test_two_trainers_cannot_share_a_folder(run):
    with runs.lock_folder(run), pytest.raises(InputError, match="another process"):
        short(run, resume=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "quadcopter"}, "unknown task 'quadcopter'"),
        ({"task": "nowhere:Thing-v0"}, "cannot be made"),
        ({"algo": "dqn"}, "unknown learner 'dqn'"),
        ({"settings": {"gama": 0.9}}, "unknown setting 'gama'"),
        ({"settings": {"gamma": "nan"}}, "setting gamma=nan"),
        ({"settings": {"actor": "64,0"}}, "setting actor=0"),
        ({"settings": {"num_envs": 4096, "rollout": 4096}}, r"num_envs \* rollout"),
        ({"task": "vehicle", "settings": {"actor": "8"}}, "bptt, has no setting 'actor'; for PPO's, add --algo ppo"),
        ({"steps": 0}, "setting steps=0"),
        ({"seed": -1}, "seed"),
        ({"device": "cuda:99"}, "device 'cuda:99' is not available"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(**{"task": "CartPole-v1", "out": tmp_path / "run"} | options)
    assert not list(tmp_path.iterdir())
