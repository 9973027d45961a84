from dataclasses import replace

import numpy as np
import pytest
import torch

import entropy_ctrl as ec
from entropy_policies.registry import robot_spec
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.worlds.linearization import Linearization
from entropy_training.learners.bptt.actor import RecurrentActor, Unrolled
from entropy_training.train import train


def test_the_actors_gradient_is_autograds():
    random, (length, count, inputs, state) = np.random.default_rng(0), (6, 3, 5, 4)
    actor = RecurrentActor(inputs, state, 7, 2, torch.Generator().manual_seed(0))
    actor.parameters.normal_(0, 0.5, generator=torch.Generator().manual_seed(1))
    given, errors = (random.normal(size=(length, size, count)).astype(np.float32) for size in (inputs, 2))
    ended = np.zeros((length, count), bool)
    ended[2, 1] = True

    window, last = Unrolled(actor, length, count), np.zeros((state, count))
    for step in range(length):
        window.inputs[step], window.last_states[step] = given[step], last
        window.forward(step)
        last = window.states[step] * ~ended[step]
    window.output_errors[:] = errors
    window.begin_backward(2)
    by_inputs = [window.backward(step, ended[step]) for step in reversed(range(length))][::-1]
    window.set_gradient(np.ones(count, np.float32))

    cell, layer, head = weights = [weight.clone().requires_grad_() for weight in actor.weights]
    rows, one, last, cost = torch.tensor(given, requires_grad=True), torch.ones(1, count), torch.zeros(state, count), 0
    for row, error, end in zip(rows, torch.from_numpy(errors), torch.from_numpy(ended), strict=True):
        gate, candidate = (cell @ torch.cat([last, row, one])).tanh().chunk(2)
        last = last + (1 + gate) / 2 * (candidate - last)
        gain, value = (layer @ torch.cat([row, one, last])).tanh().chunk(2)
        cost += (error * (head @ torch.cat([row, one, last, (1 + gain) * value]))).sum()
        last = last * ~end
    cost.backward()
    for own, weight in zip(actor.gradients, weights, strict=True):
        np.testing.assert_allclose(own, weight.grad, atol=1e-4)
    np.testing.assert_allclose(by_inputs, rows.grad, atol=1e-4)


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates", "vehicle"])
def test_the_gradient_through_the_simulator_predicts_the_change_of_cost(name):
    """The delay is not a whole number of periods, so the gradient is split between two commands."""
    config = replace(robot_spec(name).recurrent_config, randomization={}, inherit_randomization=False)
    if name != "vehicle":
        config = replace(config, start={"floor_share": 0, "thrown_share": 0})
    task, length = make_task(name, 8, 0, faults=["latency=0.025"], config=config), 16
    task.reset()
    start, model = task.snapshot(), Linearization(task, length, 1)
    random, size = np.random.default_rng(0), len(task.spec.actions)
    actions, direction = 0.02 * random.normal(size=(length, 8, size)), 1 + random.normal(size=(length, 8, size))

    def costs(actions):
        task.restore(start)
        for step, action in enumerate(actions):
            model.step(step, action)
        return length * model.begin_backward(1.0, 1e9)

    measured = (costs(actions + 1e-3 * direction) - costs(actions - 1e-3 * direction)) / 2e-3
    costs(actions)
    unobserved = np.zeros((len(task.spec.observations), 8), np.float32)
    gradient = [model.backward(step, unobserved, None).T.copy() for step in reversed(range(length))][::-1]
    predicted = (gradient * direction).sum(axis=(0, 2))
    assert np.median(np.abs(predicted / measured - 1)) < 0.05


@pytest.mark.slow
def test_it_learns_to_fly_in_wind_with_an_entropy_that_depends_on_the_state(tmp_path):
    trained = train("quadrotor-rates", steps=400_000, out=tmp_path, monitor=False, progress=False)
    options = {"episodes": 8, "world": "batched", "fault": "wind=5@3"}
    result = ec.evaluate(trained.policy, **options, trajectories=["observations"])
    assert trained.config["algo"] == "bptt" and result.fallback_share == 0 and result.rmse_m < 0.06
    entropy = ec.load_policy(trained.policy)(result.trajectories["observations"][0])["entropy"]
    assert entropy.std() > 0.1


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    options = {"monitor": False, "progress": False}
    settings = {"num_envs": 4, "rollout": 16, "decay_steps": 1280, "smoothness": "1,2,2,3"}
    train("quadrotor", steps=1280, out=tmp_path / "whole", settings=settings, **options)
    train("quadrotor", steps=640, out=tmp_path / "parts", settings=settings, **options)
    train("quadrotor", steps=1280, out=tmp_path / "parts", resume=True, **options)
    whole, parts = (torch.load(next((tmp_path / name).glob("*.pt")), weights_only=True) for name in ("whole", "parts"))
    torch.testing.assert_close(whole["learner"]["tensors"], parts["learner"]["tensors"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("task", "settings", "cause"),
    [
        ("Pendulum-v1", {}, "cannot differentiate"),
        ("quadrotor", {"smoothness": "1,2"}, "each of the 4 actions"),
        ("quadrotor", {"smoothness": -1}, "smoothness"),
        ("quadrotor", {"num_envs": 1024, "rollout": 1024}, "at most"),
    ],
)
def test_what_it_cannot_learn_is_refused_before_a_folder_is_made(tmp_path, task, settings, cause):
    with pytest.raises(InputError, match=cause):
        train(task, "bptt", out=tmp_path / "run", settings=settings)
    assert not (tmp_path / "run").exists()
