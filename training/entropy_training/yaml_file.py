"""A small YAML or JSON file that people write by hand, with errors that name the key and its line."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError, model_validator
from pydantic_core import PydanticCustomError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from entropy_sim.errors import InputError

MAX_BYTES = 2**18


def unknown(kind: str, name: object, known: Collection[str]) -> str:
    close = get_close_matches(str(name).lower(), known, 1)
    advice = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
    return f"unknown {kind} {name!r}; {advice}"


class Section(BaseModel, frozen=True):
    """A mapping whose keys are all known."""

    @model_validator(mode="before")
    @classmethod
    def _require_known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError(f"expected `key: value` entries, with the keys {', '.join(cls.model_fields)}")
        for key in fields:
            if key not in cls.model_fields:
                context = {"key": key, "cause": unknown("key", key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{cause}", context)
        return fields


SectionType = TypeVar("SectionType", bound=Section)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._content = file.read(MAX_BYTES + 1)
        if len(self._content) > MAX_BYTES:
            raise InputError(f"{path}: may hold {MAX_BYTES >> 10} KiB at most")
        # Text that was pasted from a web page looks right, but YAML takes these for letters.
        self._content = self._content.replace("\N{NO-BREAK SPACE}".encode(), b" ")

    def read(self, model: type[SectionType]) -> SectionType:
        try:
            fields = YAML(typ="safe", pure=True).load(self._content)
        except MarkedYAMLError as error:
            cause = " ".join(filter(None, (error.context, error.problem)))
            raise InputError(f"{self.path}: line {error.problem_mark.line + 1}: not valid YAML: {cause}") from None
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{self.path}: not YAML text in UTF-8: {str(error).splitlines()[0]}") from None
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "unknown_key":
                raise self.error([*first["loc"], first["ctx"]["key"]], first["msg"]) from None
            raise self.error(first["loc"], first_cause(error)) from None

    def error(self, keys: Sequence[object], cause: str) -> InputError:
        """An error at the line that these keys and indices lead to, as far as they exist."""
        node, where = YAML(typ="safe", pure=True).compose(self._content), ""
        for key in keys:
            if isinstance(node, MappingNode):
                found = [(name, value) for name, value in node.value if name.value == str(key)]
            elif isinstance(node, SequenceNode):
                found = [(value, value) for index, value in enumerate(node.value) if index == key]
            else:
                break
            if not found:
                break
            where, node = f" line {found[0][0].start_mark.line + 1}:", found[0][1]
        return InputError(f"{self.path}:{where} {cause}")


def first_cause(error: ValidationError) -> str:
    first = error.errors()[0]
    names = [key for key in first["loc"] if isinstance(key, str)]
    return ": ".join([*names, first["msg"].removeprefix("Value error, ")])
