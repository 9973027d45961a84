"""The two ways a command ends badly without a traceback."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it and the cause; commands exit with 2."""


class CheckFailed(RuntimeError):
    """The input was fine, but the result did not pass a check. Commands exit with 1."""
