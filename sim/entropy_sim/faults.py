"""Faults to inject into a simulated robot, written NAME=SIZE[@SECONDS]."""

from collections.abc import Iterable
from typing import NamedTuple

from entropy_sim.errors import InputError


class FaultKind(NamedTuple):
    """What a fault's size means, and its limits. A robot's parameter table says what the fault does to it."""

    meaning: str
    lowest: float
    highest: float


LATEST_START = 7200  # s

KINDS = {
    "motor": FaultKind("the share of its thrust that one rotor keeps", 0, 1),
    "payload": FaultKind("added mass, as a share of the robot's own", -0.5, 3),
    "friction": FaultKind("the share of their grip that the tyres or paws keep", 0.05, 1.5),
    "steering": FaultKind("the share of the commanded angle that the wheels reach", 0, 1.5),
    "servo": FaultKind("the share of its torque that one hip servo keeps", 0, 1),
    "wind": FaultKind("wind along x, m/s", -30, 30),
    "latency": FaultKind("added delay of commands, s", 0, 0.3),
    "noise": FaultKind("a factor on sensor noise", 0, 50),
    "push": FaultKind("a sudden change of velocity along y (for a car, its own y), m/s", -10, 10),
}


class Fault(NamedTuple):
    name: str
    size: float
    start: float = 0.0  # seconds from arming


def parse_fault(text: str) -> Fault:
    """Read one fault, such as `motor=0.7@3`."""
    name, _, numbers = text.partition("=")
    name = name.strip().lower()
    if name not in KINDS:
        raise InputError(f"fault '{text}': unknown name; choose from {', '.join(KINDS)}")
    try:
        fault = Fault(name, *map(float, numbers.split("@", maxsplit=1)))
    except ValueError:
        raise InputError(f"fault '{text}': write it as NAME=SIZE[@SECONDS], such as motor=0.7@3") from None
    kind = KINDS[name]
    if not kind.lowest <= fault.size <= kind.highest:
        raise InputError(f"fault '{text}': the size ({kind.meaning}) must be from {kind.lowest} to {kind.highest}")
    if not 0 <= fault.start <= LATEST_START:
        raise InputError(f"fault '{text}': the start must be from 0 to {LATEST_START} s")
    return fault


def fault_list(*options: str | Iterable[str]) -> list[str]:
    """Join the `fault` and `faults` keywords of a command. Each is one text or several."""
    return [text for option in options for text in ([option] if isinstance(option, str) else option) if text]


def parse_faults(texts: Iterable[str]) -> tuple[Fault, ...]:
    """Read the faults in these texts. Each holds any number of them, separated by commas or spaces."""
    texts = [texts] if isinstance(texts, str) else texts
    return tuple(parse_fault(part) for text in texts for part in text.replace(",", " ").split())
