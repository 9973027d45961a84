"""Writing the monitor into a policy file, ours or imported. The actor's nodes are left unchanged."""

import onnx

from entropy_policies.metadata import METADATA_KEY, PREDICTION, REACHABILITY, Metadata

_PREFIX = "monitor/"


def without_heads(content: bytes) -> bytes:
    """A policy file's content, without the networks that an earlier release joined to its graph."""
    model = onnx.load_from_string(content)
    for field in ("node", "initializer", "output"):
        parts = getattr(model.graph, field)
        for index in reversed(range(len(parts))):
            if parts[index].name.startswith(_PREFIX) or parts[index].name in (PREDICTION, REACHABILITY):
                del parts[index]
    return model.SerializeToString()


def with_metadata(content: bytes, metadata: Metadata) -> bytes:
    """A policy file's content with its metadata replaced."""
    model = onnx.load_from_string(content)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {METADATA_KEY: metadata.model_dump_json()})
    return model.SerializeToString()
