"""Reading JSON files that a program wrote, and that may have been edited or truncated since."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from entropy_policies.hyperparameters import migrate_settings
from entropy_sim.errors import InputError

MAX_BYTES = 8_000_000

Json = dict[str, Any]  # a JSON object
StoredSettings = Annotated[Json, AfterValidator(migrate_settings)]  # a learner's, from a file of any release
Model = TypeVar("Model", bound=BaseModel)


def read_json(path: Path, model: type[Model], kind: str) -> Model:
    """Read and validate a file. Raises InputError, which says that it is not a `kind`."""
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
