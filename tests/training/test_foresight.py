from contextlib import closing

import numpy as np
import pytest
from onnx import helper

from entropy_policies.metadata import METADATA_KEY, Metadata, Playback
from entropy_policies.policy import Policy, load_policy
from entropy_sim.errors import InputError
from entropy_sim.study import pusht
from entropy_training.foresight.forecaster import Forecaster
from entropy_training.foresight.push_model import Moment, PushModel
from entropy_training.goals import controller_of, open_goal_task, roll_out
from entropy_training.graph import Graph

COUNT, STEPS = 12, 30
AXIS = np.array([-1, 1]) / np.sqrt(2)  # from the goal's origin along its stem


@pytest.fixture(scope="module")
def policy():
    """It pushes along the goal's axis, at a speed that its noise sets anew for each chunk."""
    graph, spec = Graph(), pusht.PushT.spec
    along = graph.node("MatMul", "obs", np.eye(7, 2, dtype=np.float32))
    speed = graph.node("Add", graph.node("Mul", graph.node("Tanh", "noise"), 4.0), 4.0)
    action = graph.node("Add", along, graph.node("Mul", speed, AXIS.astype(np.float32)))
    chunk = graph.node("Reshape", graph.node("Concat", *[action] * 4, axis=1), np.array([-1, 4, 2]))
    first = (4 * AXIS[None]).astype(np.float32)
    samples = {"obs": np.zeros((1, 7), np.float32), "noise": np.zeros((1, 1), np.float32), "action": first}
    samples["chunk"] = np.stack([first] * 4, axis=1)
    model = graph.model({"action": action, "chunk": chunk}, samples)
    metadata = Metadata(
        task=spec.name,
        period_s=spec.period,
        observations=spec.observations,
        actions=spec.actions,
        playback=Playback(play=4),
        samples={name: rows.tolist() for name, rows in samples.items()},
    )
    helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    return Policy("straight", model.SerializeToString())


def push(controller, steps=STEPS):
    """From one start, with the block 20 px short of its goal and the pusher just behind it."""

    def begin(index):
        simulator, (block, pusher) = task._simulators[index], (pusht.GOAL[:2] - AXIS * back for back in (20, 37))
        simulator.reset(options={"reset_to_state": [*pusher, 100, 100, pusht.GOAL[2]]})
        simulator.block.position = tuple(block)
        return simulator.get_obs()

    with closing(open_goal_task("pusht", COUNT, 0)) as task:
        task._begin = begin
        return roll_out(task, controller, steps)


@pytest.fixture(scope="module")
def model(policy):
    return PushModel(push(controller_of(policy, COUNT, 100)), updates=150)


def test_the_forecast_knows_which_noise_will_be_quick_and_leaves_the_actions_alone(policy, model):
    forecaster, forecasts = Forecaster(policy, model, COUNT, 0), []

    def act(observations):
        actions = forecaster(observations)
        forecasts.append(forecaster.steps_left(STEPS, futures=2) if len(forecasts) in (0, 6) else None)
        return actions

    watched, plain = push(act), push(controller_of(policy, COUNT, 0))
    assert all(np.array_equal(one.actions, other.actions) for one, other in zip(watched, plain, strict=True))
    steps = np.array([len(each.actions) for each in plain])
    assert steps.std() > 3  # though all began alike
    assert forecasts[0] == pytest.approx(steps, abs=1)
    assert forecasts[6] == pytest.approx(np.maximum(steps - 6, 0), abs=1)


def test_a_forecast_is_nothing_at_the_goal_and_the_horizon_out_of_reach(policy, model):
    forecaster = Forecaster(policy, model, 2, 0)
    forecaster(np.array([[50, 50, *pusht.GOAL, 0, 0], [50, 50, 400, 400, 0, 0, 0]]))
    assert forecaster.steps_left(5).tolist() == [0, 5]


def test_the_model_moves_the_pusher_as_the_simulator_does_and_leaves_an_untouched_block(model):
    simulator, actions = pusht.simulator(), np.random.default_rng(0).uniform(40, 140, (8, 2))
    simulator.reset(options={"reset_to_state": [90, 90, 350, 350, 1]})
    seen = pusht.with_moves(np.array([simulator.step(action)[0] for action in actions]))
    assert model(Moment(seen[:-2], actions[1:-1], seen[1:-1], actions[2:])) == pytest.approx(seen[2:], abs=0.05)


def test_what_cannot_be_forecast_is_refused(policy, model):
    with pytest.raises(InputError, match="touch the block in 0 steps"):
        PushModel(push(lambda observations: observations[:, :2], 3))
    with pytest.raises(InputError, match="episodes of the task 'pusht'"):
        PushModel([])
    with pytest.raises(InputError, match="does not fit the task 'pusht'"):
        Forecaster(load_policy("vehicle-efp"), model, 1, 0)
    with pytest.raises(InputError, match="until the first action"):
        Forecaster(policy, model, 1, 0).steps_left(5)


def test_coverage_is_the_simulators_own():
    simulator, poses = pusht.simulator(), np.random.default_rng(0).normal(pusht.GOAL, (15, 15, 0.5), (10, 3))
    simulator.reset()
    for pose, coverage in zip(poses, pusht.coverages(poses), strict=True):
        simulator.block.angle = pose[2]
        simulator.block.position = tuple(pose[:2])
        assert coverage == pytest.approx(simulator._get_coverage())
