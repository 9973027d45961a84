"""Which robot a flight was recorded on, as far as its bag's notes say."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from entropy_policies.bags.flight import Recording
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import Constants, described, from_text


class _Stack(BaseModel):
    constants: str


def require_robot(path: str | Path, flight: Recording, task: str, constants: Constants | None) -> None:
    """None takes any constants."""
    if (recorded := flight.about.get("robot", task)) != task:
        raise InputError(f"{path}: was recorded on '{recorded}', not on '{task}'")
    if constants is not None and (noted := _noted_constants(flight)) not in (None, constants):
        raise InputError(f"{path}: was recorded with {described(noted or {})}, not with {described(constants)}")


def _noted_constants(flight: Recording) -> Constants | None:
    """A recorder that was started by hand, and given none, does not know that the robot is stock."""
    about = flight.about
    try:
        return from_text(about.get("constants") or _Stack.model_validate_json(about.get("stack", "")).constants)
    except (ValidationError, InputError):
        return None
