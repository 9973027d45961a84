import numpy as np
import pytest
from onnx import helper

from entropy_policies.controller import Controller
from entropy_policies.metadata import METADATA_KEY, Metadata, Playback
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.task import Channel
from entropy_sim.tracks.files import load_track
from entropy_training.graph import Graph

RAMP = np.arange(6, dtype=np.float32)


def ramp_policy(play, blend, **samples):
    """Its chunk is obs + noise / 1000 + (0, 1, ... 5)."""
    graph = Graph()
    start = graph.node("Add", "obs", graph.node("Mul", "noise", 1e-3))
    chunk = graph.node("Reshape", graph.node("Add", start, RAMP), np.array([-1, 6, 1]))
    examples = dict.fromkeys(("obs", "noise", "action"), np.zeros((1, 1), np.float32)) | {"chunk": RAMP[None, :, None]}
    model = graph.model({"action": start, "chunk": chunk}, examples)
    rows = {name: values.tolist() for name, values in (examples | samples).items() if values is not None}
    one, playback = (Channel("x"),), Playback(play=play, blend=blend)
    metadata = Metadata(task="ramp", period_s=None, observations=one, actions=one, playback=playback, samples=rows)
    helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    return Policy("ramp", model.SerializeToString())


def play(actor, observations):
    actions = []
    for observation in observations:
        actor.observations[:] = observation
        actor.run()
        actions.append(float(actor.outputs["action"][0, 0]))
    return actions


def test_chunks_follow_one_another_without_a_gap():
    assert play(ramp_policy(4, 0).bind(1), range(13)) == pytest.approx(list(range(13)), abs=0.01)
    assert play(ramp_policy(3, 0).bind(1), [0, 50, 50, 30]) == pytest.approx([0, 1, 2, 30], abs=0.01)


def test_a_chunk_that_disagrees_with_the_last_fades_in():
    actions = play(ramp_policy(3, 3).bind(1), [0, 0, 0, 43, 0, 0, 46])
    assert actions == pytest.approx([0, 1, 2, 3 + 10, 4 + 20, 5 + 30, 46], abs=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_chunk_that_is_not_finite_leaves_no_trace(bad):
    actions = play(ramp_policy(1, 1).bind(1), [0, bad, 7])
    assert not np.isfinite(actions[1]) and actions[2] == pytest.approx(7, abs=0.01)


def test_an_episode_repeats_its_noise_and_forgets_the_last_chunk():
    actor = ramp_policy(2, 1).bind(1)
    first = play(actor, [5] * 5)
    assert first[2] != first[4]
    actor.reset()
    assert play(actor, [5] * 5) == first != play(ramp_policy(2, 1).bind(1, seed=1), [5] * 5)
    actor.drop_chunk()
    assert play(actor, [90]) == pytest.approx([90], abs=0.01)


def test_a_chunk_is_no_signal_and_a_file_must_fit_its_playback():
    assert ramp_policy(3, 3).signals == ()
    with pytest.raises(InputError, match=r"ramp: damaged metadata: playback.*chunks of 6"):
        ramp_policy(5, 2)
    with pytest.raises(InputError, match="ramp: has no samples of noise"):
        ramp_policy(1, 0, noise=None)


def test_a_controller_armed_again_gives_the_same_commands():
    track = load_track("lap")
    controller, (x, y, yaw) = Controller("vehicle-efp", track), track.start
    sensed, episodes = [x, y + 0.1, 0.07, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2), 2, 0, 0, 0, 0, 0], []
    for _ in range(2):
        controller.reset()
        episodes.append([controller.step(sensed, step * 20_000_000).tolist() for step in range(5)])
    assert episodes[0] == episodes[1] and "reachability_entropy" in controller.signal_names
