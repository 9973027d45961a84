"""Exporting a learner to a policy file, and checking the file against it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from entropy_policies.metadata import ACTION, CHUNK, METADATA_KEY, NEXT_STATE, NOISE, OBSERVATION, STATE, Metadata
from entropy_policies.monitor import Limits
from entropy_policies.policy import Policy, row_gaps, varies
from entropy_sim.errors import CheckFailed
from entropy_sim.files import write_atomically
from entropy_training.graph import Graph
from entropy_training.learners.learner import Learner

TOLERANCE = 1e-5
# Large weights and strong guidance amplify rounding errors. They are measured as the change in the trainer's output
# when its input moves by one ulp, and the tolerance grows to a multiple of that. It stays below REPLAY_TOLERANCE, so
# that the file still loads.
_ROUNDING_FACTOR, _WIDEST_TOLERANCE = 4, 3e-4
# Signals pass through logarithms and critics, and only meet thresholds.
SIGNAL_TOLERANCE = 1e-4
_CHECKED_ROWS, _STORED_ROWS = 1024, 8


def export_policy(learner: Learner, path: Path, training: Mapping[str, object]) -> None:
    """Write the policy file, with `training` in its metadata. Raises CheckFailed if it differs from the learner."""
    recent = learner.recent_observations()
    features, examples = learner.history.example(recent[np.linspace(0, len(recent) - 1, _CHECKED_ROWS, dtype=int)])
    further = learner.further_inputs(len(features))
    expected = learner.act(features, **further)
    examples |= further | expected
    nudged = examples | learner.act(np.nextafter(features.astype(np.float32), np.float32(np.inf)), **further)
    signals = {name: values for name, values in expected.items() if name not in (ACTION, CHUNK, NEXT_STATE)}
    thresholds = {name: _limits(values) for name, values in signals.items() if varies(values)}
    graph = Graph()
    state_output = learner.history.build(graph)
    model = graph.model(learner.build(graph) | state_output, examples)

    def content(rows: np.ndarray) -> bytes:
        samples = {name: values[rows].tolist() for name, values in examples.items()}
        metadata = Metadata.for_task(
            learner.history.spec, training=training, thresholds=thresholds, playback=learner.playback, samples=samples
        )
        onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
        return model.SerializeToString()

    agreeing = np.ones(_CHECKED_ROWS, bool)
    policy = Policy(str(path), content(np.arange(0)), replay=False)
    for name, actual in policy(examples[OBSERVATION], examples.get(NOISE), examples.get(STATE)).items():
        # A continuous action near 0 is a difference of numbers as large as its largest, and has their rounding.
        unit = max(1.0, float(np.abs(actual).max())) if name == ACTION and actual.dtype.kind == "f" else 1.0
        gaps = row_gaps(actual, examples[name], unit)
        least, outliers = (SIGNAL_TOLERANCE, 0.0) if name in signals else (TOLERANCE, learner.outliers)
        rounding = np.quantile(row_gaps(nudged[name], examples[name], unit), 1 - outliers)
        tolerance = np.clip(_ROUNDING_FACTOR * rounding, least, _WIDEST_TOLERANCE)
        if not (gap := np.quantile(gaps, 1 - outliers)) <= tolerance:
            raise CheckFailed(f"{path}: not written: its output '{name}' is off by {gap:.2g} from the trainer's")
        agreeing &= gaps <= tolerance
    # A row that rounding upsets would make the file fail its replay on another processor.
    rows = np.flatnonzero(agreeing)
    write_atomically(path, content(rows[np.arange(_STORED_ROWS) * len(rows) // _STORED_ROWS]))


def _limits(values: np.ndarray) -> Limits:
    """Default thresholds for a signal, well outside its range at the end of training."""
    low, high = float(values.min()), float(values.max())
    slack = (high - low) / 2
    return Limits(low - slack, high + slack, margin=slack / 2, patience=5)
