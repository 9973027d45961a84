"""Which robot a run was recorded on, as far as its bag's notes say."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from entropy_policies.bags.flight import Recording
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import Constants, described, from_text


class _Stack(BaseModel):
    constants: str


def require_robot(path: str | Path, recording: Recording, task: str, constants: Constants | None) -> None:
    """Refuse a bag of another robot, or of one with other `constants`. None accepts any constants."""
    if (recorded := recording.about.get("robot", task)) != task:
        raise InputError(f"{path}: was recorded on '{recorded}', not on '{task}'")
    if constants is not None and (noted := _noted_constants(recording)) not in (None, constants):
        raise InputError(f"{path}: was recorded with {described(noted or {})}, not with {described(constants)}")


def _noted_constants(recording: Recording) -> Constants | None:
    """The constants in the bag's notes, or None if it does not say, as when the recorder was started by hand."""
    about = recording.about
    try:
        return from_text(about.get("constants") or _Stack.model_validate_json(about.get("stack", "")).constants)
    except (ValidationError, InputError):
        return None
