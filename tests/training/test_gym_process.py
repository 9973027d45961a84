import os
import signal

import gymnasium
import numpy as np
import pybullet
import pytest
from gymnasium.spaces import Box
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_training import gym_process
from entropy_training.diagnosis.diagnose import diagnose
from entropy_training.evaluate import evaluate
from entropy_training.gym_task import open_task
from entropy_training.train import train

FALL = 0.05198  # m in 24 of PyBullet's steps, with its damping
QUICK = {"steps": 384, "settings": {"rollout": 48}, "progress": False}


class Base(gymnasium.Env):
    observation_space, action_space = Box(-1e9, 1e9, (1,), np.float64), Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.array([self.observe()], float), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


class Drop(Base):
    """A ball that falls in PyBullet's default client, as most tutorials write it."""

    def __init__(self):
        pybullet.connect(pybullet.DIRECT)

    def reset(self, seed=None, options=None):
        pybullet.resetSimulation()
        pybullet.setGravity(0, 0, -10)
        self.ball, self.steps = pybullet.createMultiBody(1, pybullet.createCollisionShape(pybullet.GEOM_SPHERE)), 0
        return np.zeros(1), {}

    def step(self, action):
        pybullet.stepSimulation()
        self.steps += 1
        fall, done = -pybullet.getBasePositionAndOrientation(self.ball)[0][2], self.steps == 24
        return np.array([fall]), fall * done, False, done, {}


class DropAndClose(Drop):
    def close(self):
        pybullet.disconnect()


class Paid(Base):
    def __init__(self, pay):
        self.pay = pay

    def observe(self):
        return 0

    def step(self, action):
        return np.zeros(1), self.pay, True, False, {}


class Where(Base):
    def observe(self):
        return os.getpid()


class InTrainer(Base):
    trainer = os.getpid()

    def observe(self):
        return os.getpid() == self.trainer


class Noisy(Base):
    def observe(self):
        return np.random.random()


class Fragile(Noisy):
    def step(self, action):
        if action[0] == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        raise KeyError("no such joint")


class LateSharer(Base):
    """Its copies share a clock, which shows only at the end of a long episode."""

    def reset(self, seed=None, options=None):
        LateSharer.clock = 0
        return np.zeros(1), {}

    def step(self, action):
        LateSharer.clock += 1
        return np.zeros(1), 0.0, False, LateSharer.clock >= 500, {}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(gym_process, "_PROBE_BUDGET", 60)  # a busy machine must not decide the outcome
    kinds = (Drop, DropAndClose, Paid, Where, InTrainer, Noisy, Fragile, LateSharer)
    for kind in kinds:
        gymnasium.register(f"{kind.__name__}-v0", kind)
    yield
    for kind in kinds:
        del gymnasium.registry[f"{kind.__name__}-v0"]


@pytest.mark.parametrize("task", ["Drop-v0", "DropAndClose-v0"])
def test_copies_that_would_share_a_pybullet_client_earn_what_one_does(tmp_path, task):
    run = train(task, out=tmp_path / "run", **QUICK).run
    returns = [point.value for point in EventAccumulator(str(run)).Reload().Scalars("return")]
    assert returns == pytest.approx([FALL], abs=1e-5)
    assert evaluate(run, episodes=2)["return_mean"] == pytest.approx(FALL, abs=1e-5)


def test_a_pybullet_client_that_the_caller_has_open_changes_nothing(tmp_path):
    client = pybullet.connect(pybullet.DIRECT)
    pybullet.setTimeStep(0.02, physicsClientId=client)
    run = train("Drop-v0", out=tmp_path / "run", **QUICK).run
    assert evaluate(run, episodes=2)["return_mean"] == pytest.approx(FALL, abs=1e-5) and pybullet.isConnected(client)
    pybullet.disconnect(client)


@pytest.mark.slow
def test_resuming_and_diagnosing_keep_the_copies_apart(tmp_path, caplog):
    run = train("Drop-v0", out=tmp_path / "run", steps=60, settings={"num_envs": 2, "rollout": 30}).run
    assert train("Drop-v0", out=run, steps=120, resume=True).steps == 120 and "not exact" not in caplog.text
    assert diagnose(run).return_mean == pytest.approx(FALL, abs=1e-5)


def test_two_tasks_of_one_copy_do_not_meet():
    tasks = [open_task("LateSharer-v0", 1, seed) for seed in range(2)]
    for task in tasks:
        task.reset()
    ends = [[task.step(np.zeros((1, 1))).truncated[0] for task in tasks] for _ in range(500)]
    for task in tasks:
        task.close()
    assert np.argmax(ends, axis=0).tolist() == [499, 499]


def test_only_an_environment_that_needs_them_gets_processes_and_none_is_left(monkeypatch):
    shared, apart = open_task("InTrainer-v0", 2, 0), open_task("Where-v0", 2, 0, probe=False)
    assert shared.reset().all()
    processes = set(apart.reset().ravel().astype(int)) - {os.getpid()}
    for process in processes:  # as Ctrl-C in a terminal does
        os.kill(process, signal.SIGINT)
    assert set(apart.reset().ravel()) == processes and len(processes) == 2
    apart.close()
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)
    monkeypatch.delattr(os, "fork")
    open_task("CartPole-v1", 2, 0).close()


@pytest.mark.slow
def test_numpys_global_generator_differs_between_copies_and_follows_the_seed():
    def draws(seed):
        task = open_task("Noisy-v0", 2, seed)
        drawn = task.reset().ravel().tolist()
        task.close()
        return drawn

    assert draws(0) == draws(0) and len({*draws(0), *draws(1)}) == 4


@pytest.mark.parametrize(("action", "error", "cause"), [(0, RuntimeError, "no such joint"), (1, CheckFailed, "died")])
def test_a_failure_in_a_process_is_reported(action, error, cause):
    task = open_task("Fragile-v0", 2, 0)
    task.reset()
    with pytest.raises(error, match=cause):
        task.step(np.full((2, 1), action))
    task.close()


def test_constructor_arguments_are_kept_for_resuming_and_scoring(tmp_path):
    run = train("Paid-v0", env_kwargs={"pay": 2.5}, out=tmp_path / "run", **QUICK).run
    assert train("Paid-v0", out=run, resume=True, steps=768).config["env_kwargs"] == {"pay": 2.5}
    with pytest.raises(InputError, match="cannot change it"):
        train("Paid-v0", env_kwargs={"pay": 1}, out=run, resume=True)
    assert load_policy(run).metadata.training["env_kwargs"] == {"pay": 2.5}
    assert evaluate(run, episodes=1)["return_mean"] == 2.5


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("Paid-v0", {}, "missing 1 required .* 'pay'; .*--env-arg KEY=VALUE$"),
        ("CartPole-v1", {"env_kwargs": {"pey": 1}}, "unexpected keyword argument 'pey'"),
        ("Paid-v0", {"env_kwargs": {"pay": (1, 2)}}, "stored as JSON"),
        ("toy", {"env_kwargs": {"pay": 1}}, "takes no --env-arg"),
        ("Noisy-v0", {"settings": {"num_envs": 257}}, "256 environments at most"),
    ],
)
def test_an_environment_that_cannot_be_made_is_refused_in_one_line(tmp_path, task, options, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        train(task, out=tmp_path / "run", **options)
    assert "\n" not in str(refusal.value) and not list(tmp_path.iterdir())
