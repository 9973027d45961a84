"""From a learner to a policy file that has been checked against it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from entropy_policies.metadata import ACTION, CHUNK, METADATA_KEY, OBSERVATION, Metadata
from entropy_policies.monitor import Limits
from entropy_policies.policy import Policy, largest_gap, varies
from entropy_sim.errors import CheckFailed
from entropy_sim.files import write_atomically
from entropy_training.graph import Graph
from entropy_training.learners.learner import Learner

# Signals pass through logarithms and critics, and only meet thresholds.
SIGNAL_TOLERANCE = 1e-4
_CHECKED_ROWS, _STORED_ROWS = 1024, 8


def export_policy(learner: Learner, path: Path, training: dict[str, Any]) -> None:
    """Write the file only if it gives what the learner gives."""
    recent = learner.recent_observations()
    observations = recent[np.linspace(0, len(recent) - 1, _CHECKED_ROWS, dtype=int)]
    further = learner.further_inputs(len(observations))
    expected = learner.act(observations, **further)
    examples = {OBSERVATION: observations, **further, **expected}
    signals = {name: values for name, values in expected.items() if name not in (ACTION, CHUNK)}
    metadata = Metadata.for_task(
        learner.task.spec,
        training=training,
        thresholds={name: _limits(values) for name, values in signals.items() if varies(values)},
        playback=learner.playback,
        samples={name: rows[:: _CHECKED_ROWS // _STORED_ROWS].tolist() for name, rows in examples.items()},
    )
    graph = Graph()
    model = graph.model(learner.build(graph), examples)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    content = model.SerializeToString()
    for name, actual in Policy(str(path), content, replay=False)(observations, **further).items():
        gap = largest_gap(actual, expected[name])
        if not gap <= (SIGNAL_TOLERANCE if name in signals else learner.tolerance):
            raise CheckFailed(f"{path}: not written: its output '{name}' is off by {gap:.2g} from the trainer's")
    write_atomically(path, content)


def _limits(values: np.ndarray) -> Limits:
    """Well outside what the end of training saw."""
    low, high = float(values.min()), float(values.max())
    slack = (high - low) / 2
    return Limits(low - slack, high + slack, margin=slack / 2, patience=5)
