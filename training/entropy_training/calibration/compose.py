"""Adding the monitor's heads to a policy's ONNX graph, ours or imported. The actor's nodes are left unchanged."""

import numpy as np
import onnx
import torch

from entropy_policies.metadata import ACTION, METADATA_KEY, OBSERVATION, PREDICTION, REACHABILITY, Metadata
from entropy_policies.policy import Policy
from entropy_training.calibration.heads import FittedHeads
from entropy_training.graph import Graph
from entropy_training.learners.imitation.tracing import name_of, stand_in

_PREFIX = "monitor/"
_OUTPUTS = (PREDICTION, REACHABILITY)


def with_heads(policy: Policy, content: bytes, heads: FittedHeads) -> bytes:
    """The policy's file with these heads in place of any that it had. Loading it checks them against the trainer's."""
    samples = policy.metadata.samples
    inputs = {name: np.array(samples[name], np.float32) for name in (OBSERVATION, ACTION)}
    expected = {name: rows.numpy() for name, rows in heads(*map(torch.as_tensor, inputs.values())).items()}
    model = onnx.load_from_string(content)
    # An imported actor keeps its own opset, and a model has only one.
    builder = Graph(max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")))
    outputs = heads(stand_in(builder, OBSERVATION), stand_in(builder, ACTION))
    added = builder.model({name: name_of(value) for name, value in outputs.items()}, inputs | expected).graph

    def private(name: str) -> str:
        return name if name in (*inputs, *_OUTPUTS) else _PREFIX + name

    for number, node in enumerate(added.node):
        node.name = f"{_PREFIX}{number}"
        node.input[:], node.output[:] = list(map(private, node.input)), list(map(private, node.output))
    for constant in added.initializer:
        constant.name = private(constant.name)
    for field in ("node", "initializer", "output"):
        parts = getattr(model.graph, field)
        for index in reversed(range(len(parts))):
            if parts[index].name.startswith(_PREFIX) or parts[index].name in _OUTPUTS:
                del parts[index]
        parts.extend(getattr(added, field))
    changes = {
        "heads": heads.description,
        "samples": samples | {name: rows.tolist() for name, rows in expected.items()},
    }
    return with_metadata(model.SerializeToString(), policy.metadata.model_copy(update=changes))


def with_metadata(content: bytes, metadata: Metadata) -> bytes:
    """A policy file's content with its metadata replaced."""
    model = onnx.load_from_string(content)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {METADATA_KEY: metadata.model_dump_json()})
    return model.SerializeToString()
