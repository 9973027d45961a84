"""A small YAML or JSON file that people write by hand, with errors that name the key and its line."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError, model_validator
from pydantic_core import PydanticCustomError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from entropy_sim.errors import InputError
from entropy_sim.yaml_text import read_yaml

MAX_BYTES = 2**18


def unknown(kind: str, name: object, known: Collection[str]) -> str:
    """The message for an unknown name, with the closest known one or else all of them."""
    spellings = {each.lower(): each for each in known}
    close = get_close_matches(str(name).lower(), spellings, 1)
    advice = f"did you mean '{spellings[close[0]]}'?" if close else f"choose from {', '.join(known)}"
    return f"unknown {kind} {name!r}; {advice}"


class Section(BaseModel, frozen=True):
    """A mapping that refuses unknown keys."""

    @model_validator(mode="before")
    @classmethod
    def _require_known_keys(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            raise ValueError(f"expected `key: value` entries, with the keys {', '.join(cls.model_fields)}")
        for key in fields:
            if key not in cls.model_fields:
                context = {"key": key, "cause": unknown("key", key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{cause}", context)
        return fields


SectionType = TypeVar("SectionType", bound=BaseModel)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._fields, self._root = read_yaml(path, MAX_BYTES)

    def read(self, model: type[SectionType]) -> SectionType:
        # YAML takes a value that was left out for null, which can mean "no limit". Only a section may be empty.
        sections = [(name,) for name, field in model.model_fields.items() if field.default == {}]
        for keys in _without_value(self._root):
            if keys not in sections:
                raise self.error(keys, f"{keys[-1]} has no value")
        return self.validate(model, self._fields)

    def validate(self, model: type[SectionType], fields: object, keys: Sequence[object] = ()) -> SectionType:
        """Check the `fields` that these keys lead to."""
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "unknown_key":
                raise self.error([*keys, *first["loc"], first["ctx"]["key"]], first["msg"]) from None
            if first["type"] == "dict_type" and not first["loc"]:
                raise self.error(keys, "expected `key: value` entries") from None
            raise self.error([*keys, *first["loc"]], first_cause(error)) from None

    @contextmanager
    def blame(self, *keys: object) -> Iterator[None]:
        """Add the line of these keys to an InputError."""
        try:
            yield
        except InputError as error:
            raise self.error(keys, str(error)) from None

    def error(self, keys: Sequence[object], cause: str) -> InputError:
        """Make an InputError for the line that these keys and indices lead to, as far as they exist."""
        node, where = self._root, ""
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


def _without_value(node: Node | None, keys: tuple[object, ...] = ()) -> Iterator[tuple[object, ...]]:
    if isinstance(node, SequenceNode):
        for index, value in enumerate(node.value):
            yield from _without_value(value, (*keys, index))
    elif isinstance(node, MappingNode):
        for name, value in node.value:
            if isinstance(value, ScalarNode) and not (value.value or value.style):
                yield (*keys, name.value)
            yield from _without_value(value, (*keys, name.value))


def first_cause(error: ValidationError) -> str:
    first = error.errors()[0]
    names = [key for key in first["loc"] if isinstance(key, str)]
    return ": ".join([*names, first["msg"].removeprefix("Value error, ")])
