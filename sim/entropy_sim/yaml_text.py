"""Parsing YAML within a limit. Aliases count in full: a few lines of them can stand for gigabytes."""

import math
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from entropy_sim.errors import InputError


class Document(NamedTuple):
    value: Any
    root: Node | None  # which knows the lines


def read_yaml(path: Path, max_bytes: int) -> Document:
    with path.open("rb") as file:
        content = b"".join(islice(iter(partial(file.read, 1024), b""), max_bytes // 1024 + 1))
    too_large = f"{path}: may hold {max_bytes >> 10:,} KiB at most"
    if len(content) > max_bytes:
        raise InputError(too_large)
    yaml = YAML(typ="safe", pure=True)
    try:
        # Text that was pasted from a web page looks right, but YAML takes these for letters.
        root = yaml.compose(content.replace("\N{NO-BREAK SPACE}".encode(), b" "))
        if root is None:
            return Document(None, None)
        if _size(root, {}) <= max_bytes:
            return Document(yaml.constructor.construct_document(root), root)
    except MarkedYAMLError as error:
        cause = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}: line {error.problem_mark.line + 1}: not valid YAML: {cause}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        raise InputError(f"{path}: not YAML text in UTF-8: {str(error).partition(chr(10))[0]}") from None
    raise InputError(f"{too_large}, with its aliases written out")


def _size(node: Node, known: dict[int, float]) -> float:
    """About as many characters as it takes without aliases."""
    if isinstance(node, ScalarNode):
        return max(1, len(node.value))
    if id(node) not in known:
        known[id(node)] = math.inf  # if it holds itself
        parts = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
        known[id(node)] = 1 + sum(_size(part, known) for part in parts)
    return known[id(node)]
