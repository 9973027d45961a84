"""Editing a policy file, ours or imported: its monitor and its outputs. The actor's nodes are left unchanged."""

import onnx

from entropy_policies.metadata import ACTION, CHUNK, METADATA_KEY, NEXT_STATE, NOISE, PREDICTION, REACHABILITY, Metadata
from entropy_policies.policy import Policy, open_session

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


def with_bare_graph(policy: Policy) -> Policy:
    """The policy with a second graph that lacks its signals. They can take half its time, and are seldom read."""
    model, needed = onnx.load_from_string(policy.content), {ACTION, NEXT_STATE}
    graph = model.graph
    # A sampler is played in chunks, and a subgraph may read values that its node does not list.
    has_subgraphs = any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)
    if not policy.signals or has_subgraphs or NOISE in policy.metadata.samples or CHUNK in policy.outputs:
        return policy
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in needed:
            del graph.output[index]
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)
    other = policy.changed()
    other.bare = open_session(policy.name, model.SerializeToString())
    return other


def with_metadata(content: bytes, metadata: Metadata) -> bytes:
    """A policy file's content with its metadata replaced."""
    model = onnx.load_from_string(content)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, properties | {METADATA_KEY: metadata.model_dump_json()})
    return model.SerializeToString()
