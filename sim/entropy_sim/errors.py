"""The two ways a command ends badly without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it and the cause; commands exit with 2."""


class CheckFailed(RuntimeError):
    """The input was fine, but the result did not pass a check. Commands exit with 1."""


def require_choice(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"unknown {kind} '{name}'; choose from {', '.join(known)}")
