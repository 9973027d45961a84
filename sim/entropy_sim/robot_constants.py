"""The constants in which a user's robot may differ from ours. They are given by name, and only where they differ."""

from collections.abc import Mapping
from typing import NamedTuple

from entropy_sim.errors import InputError

Constants = Mapping[str, float]
STOCK: Constants = {}


class Range(NamedTuple):
    lowest: float
    highest: float
    unit: str

    @classmethod
    def around(cls, usual: float, unit: str) -> "Range":
        return cls(usual / 2, usual * 2, unit)


class BadConstant(InputError):
    def __init__(self, cause: str, name: str = "") -> None:
        super().__init__(cause)
        self.name = name


def require_names(constants: Constants, robot: str, names: tuple[str, ...]) -> None:
    for name in constants:
        if name not in names:
            choice = f"choose from {', '.join(names)}" if names else "it has none to change"
            raise BadConstant(f"the {robot} has no constant '{name}'; {choice}", name)


def chosen(constants: Constants, name: str, usual: float, allowed: Range) -> float:
    value = float(constants.get(name, usual))
    if not allowed.lowest <= value <= allowed.highest:
        bounds = f"from {allowed.lowest:.3g} to {allowed.highest:.3g} {allowed.unit}"
        raise BadConstant(f"{name} must be {bounds}, not {value:g}", name)
    return value


def as_text(constants: Constants) -> str:
    return ",".join(f"{name}={value}" for name, value in constants.items())


def described(constants: Constants) -> str:
    return as_text(constants) or "the stock constants"


def from_text(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (pair.split("=") for pair in text.split(",") if pair)}
    except ValueError:
        raise InputError(f"constants '{text}': write them as NAME=VALUE, separated by commas") from None
