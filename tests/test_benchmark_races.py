"""What the on-policy races judge: a copy of an actor, and which copy crosses a line."""

import math
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from entropy_policies.metadata import ACTION, NEXT_STATE

with patch.object(sys, "path", [str(Path(__file__).parents[1]), *sys.path]):
    from benchmarks.peers import ppo_envelope
from benchmarks.peers.ppo_common import PeerSettings, PeerTask
from benchmarks.peers.ppo_runs import Copy, first_passing


@pytest.mark.parametrize(
    ("passes", "seconds"), [("00011", 3), ("11111", 0), ("00001", 4), ("01110", math.inf), ("", math.inf)]
)
def test_the_first_copy_to_pass_counts_only_if_the_last_does(passes, seconds):
    copies = [Copy(at, at, b"") for at in range(len(passes))]
    assert first_passing(copies, lambda copy: passes[copy.steps] == "1").seconds == seconds


def test_a_peers_policy_file_acts_as_its_actor_did_in_training():
    task = PeerTask(ppo_envelope.heat_of("sb3", 1).open_task(8, 0), PeerSettings(**ppo_envelope.PEER_START))
    seen, raw = task.reset(), task.task.task.reset(np.zeros(8, bool))  # the second is the task's live array
    weight = np.random.default_rng(0).normal(0, 0.02, task.mask.shape).astype(np.float32)
    policy, state = Copy(0, 0, task.policy_file([(weight, np.zeros(4, np.float32))])).policy, None
    for _ in range(10):
        outputs, actions = policy(raw, None, state), (seen @ weight.T).clip(-1, 1)
        assert outputs[ACTION] == pytest.approx(actions, abs=1e-4)
        seen, state = task.step(actions).observations, outputs[NEXT_STATE]
