import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_training.diagnosis.diagnose import diagnose
from entropy_training.evaluate import evaluate
from entropy_training.gym_object import identify_env
from entropy_training.gym_task import open_task
from entropy_training.train import train

SMALL = {"settings": {"num_envs": 2, "rollout": 32, "actor": 8, "critic": 8}, "progress": False}


class Walk(gymnasium.Env):
    observation_space, action_space = Box(-9, 9, (1,), np.float64), Discrete(2)
    pay, steps, closed = 1.0, 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1)
        return self.place, {}

    def step(self, action):
        self.place, self.steps = self.place + action - 0.5, self.steps + 1
        return self.place, self.pay, bool(abs(self.place) > 2), False, {}

    def close(self):
        self.closed = True


class Locked(Walk):
    def __init__(self):
        self.lock = threading.Lock()


class Rebuilt(Walk, EzPickle):
    pass


def weights(trained):
    return load_policy(trained.policy).metadata.samples


@pytest.mark.parametrize("call", [True, False])
def test_a_registered_environment_trains_as_its_id_does(tmp_path, call):
    def make():
        return gymnasium.make("Pendulum-v1", g=5.0, max_episode_steps=20)

    by_object = train(make() if call else make, steps=128, out=tmp_path / "object", **SMALL)
    arguments = {"g": 5.0, "max_episode_steps": 20}
    by_id = train("Pendulum-v1", env_kwargs=arguments, steps=128, out=tmp_path / "id", **SMALL)
    assert by_object.config == by_id.config and weights(by_object) == weights(by_id)
    assert evaluate(by_object.policy, episodes=1)["return_mean"] == evaluate(by_id.policy, episodes=1)["return_mean"]


def test_a_changed_or_wrapped_environment_is_not_taken_for_its_id():
    changed = gymnasium.make("CartPole-v1")
    changed.unwrapped.gravity = 1.0
    wrapped = gymnasium.wrappers.ClipReward(gymnasium.make("CartPole-v1"), 0, 5)
    unseen = gymnasium.make("MountainCar-v0")
    unseen.unwrapped.goal_position = 0.55  # random actions never get that far
    assert identify_env(unseen) == ("object:MountainCarEnv", {})
    used = gymnasium.make("MountainCar-v0")
    used.reset(), used.step(0)
    assert identify_env(used) == ("MountainCar-v0", {})
    assert identify_env(changed) == identify_env(wrapped) == ("object:CartPoleEnv", {})


@pytest.mark.parametrize("kind", [Walk, Locked, Rebuilt])
def test_copies_keep_the_objects_changes_and_leave_it_alone(kind):
    env = kind()
    env.pay = 3.0
    task = open_task("object:Walk", 3, 0, env=env)
    starts = task.reset().copy()
    step = task.step(np.array([0, 1, 1]))
    task.close()
    assert len(set(starts.ravel())) == 3 and (step.observations - starts).ravel() == pytest.approx([-0.5, 0.5, 0.5])
    assert step.rewards.tolist() == [3, 3, 3] and env.steps == 0 and not env.closed


def test_a_relative_path_among_the_arguments_works_from_another_folder(tmp_path, monkeypatch):
    def make(file, name):
        assert Path(file).read_text() == name
        return Walk()

    monkeypatch.setitem(
        gymnasium.registry, "File-v0", gymnasium.envs.registration.EnvSpec("File-v0", make, max_episode_steps=50)
    )
    monkeypatch.chdir(tmp_path)
    Path("map.txt").write_text("maps"), Path("maps").mkdir()
    train("File-v0", env_kwargs={"file": "map.txt", "name": "maps"}, steps=64, out="run", **SMALL)
    monkeypatch.chdir("maps")
    assert evaluate(tmp_path / "run", episodes=1)["return_mean"] > 0


def test_one_copy_is_the_object_itself(tmp_path):
    env = Locked()
    train(env, steps=64, out=tmp_path, settings={"num_envs": 1, "rollout": 32}, progress=False)
    assert env.steps == 64 and not env.closed


@pytest.mark.slow
def test_a_run_resumes_exactly_when_given_its_environment_again(tmp_path):
    whole = train(Walk, steps=192, out=tmp_path / "whole", **SMALL)
    train(Walk(), steps=64, out=tmp_path / "halves", **SMALL)
    halves = train(Walk(), steps=192, out=tmp_path / "halves", resume=True, progress=False)
    assert weights(halves) == weights(whole) and whole.config["task"] == "object:Walk"
    assert diagnose(whole.run, env=Walk()).verdict == "clear"
    for without in (lambda: evaluate(whole.policy), lambda: train("object:Walk", out=whole.run, resume=True)):
        with pytest.raises(InputError, match="give it again, from Python"):
            without()
    with pytest.raises(InputError, match="its task is object:Walk"):
        train(Locked(), out=whole.run, resume=True)


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        (gymnasium.make_vec("CartPole-v1", 2), {}, "not CartPoleVectorEnv; the setting num_envs"),
        (lambda: None, {}, "not NoneType"),
        (Walk(), {"env_kwargs": {"pay": 2}}, "env_kwargs are for a Gymnasium id"),
    ],
)
def test_what_is_not_one_environment_is_refused(tmp_path, task, options, cause):
    with pytest.raises(InputError, match=cause):
        train(task, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
