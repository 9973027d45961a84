"""A JSON file that a program wrote, and that someone may have edited or cut since."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from entropy_sim.errors import InputError

MAX_BYTES = 8_000_000

Model = TypeVar("Model", bound=BaseModel)


def read_json(path: Path, model: type[Model], kind: str) -> Model:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES // 10**6} MB")
    try:
        return model.model_validate_json(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path}: not a {kind}: {problem}") from None
