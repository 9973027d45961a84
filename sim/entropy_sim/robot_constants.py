"""A robot config's constants: the parameters in which a user's robot differs from the stock one, by name."""

from collections.abc import Mapping

from entropy_sim.errors import InputError

Constants = Mapping[str, float]
STOCK: Constants = {}


class BadConstant(InputError):
    """A robot config cannot be used. `name` is the constant to blame, if there is one."""

    def __init__(self, cause: str, name: str = "") -> None:
        super().__init__(cause)
        self.name = name


def as_text(constants: Constants) -> str:
    return ",".join(f"{name}={value}" for name, value in constants.items())


def described(constants: Constants) -> str:
    return as_text(constants) or "the stock constants"


def from_text(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (pair.split("=") for pair in text.split(",") if pair)}
    except ValueError:
        raise InputError(f"constants '{text}': write them as NAME=VALUE, separated by commas") from None
