"""The base class of what each command returns."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any


class Result(dict[str, Any]):
    """The object that `--json` prints, as a dict whose keys are also typed attributes.

    `result.steps`, `result["steps"]`, `dict(result)` and `json.dumps(result)` all work. A key holds the JSON form of
    its attribute, so a `Path` there is a string. A key that does not apply to a result is absent in both forms.
    """

    # A subclass with fixed keys is a dataclass. Any other only annotates its keys, and is made as a dict is.
    def __post_init__(self) -> None:
        self.update(json.loads(json.dumps(asdict(self), default=str)))  # type: ignore[call-overload]

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self})

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt attribute

        def __getattr__(self, name: str) -> object:
            if name not in self:
                raise AttributeError(f"this {type(self).__name__} has no '{name}', only {', '.join(self)}")
            return self[name]
