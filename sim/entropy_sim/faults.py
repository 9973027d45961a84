"""Faults to inject into a simulated robot, written NAME=SIZE[@START[..END]]."""

import math
import re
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
    "thrust": FaultKind("the thrust for a command, over what is expected", 0, 3),
    "lag": FaultKind("the time constant of the motors or the steering, s", 0.005, 1),
    "payload": FaultKind("added mass, as a share of the robot's own", -0.5, 3),
    "friction": FaultKind("the share of their grip that the tyres or paws keep", 0.05, 1.5),
    "steering": FaultKind("the share of the commanded angle that the wheels reach", 0, 1.5),
    "servo": FaultKind("the share of its torque that one hip servo keeps", 0, 1),
    "wind": FaultKind("wind along x, m/s", -30, 30),
    "gust": FaultKind("the RMS speed of gusts, m/s", 0, 15),
    "latency": FaultKind("added delay of commands, s", 0, 0.3),
    "noise": FaultKind("a factor on sensor noise", 0, 50),
    "drift": FaultKind("the RMS of a slowly varying error in the estimated position, m", 0, 1),
    "push": FaultKind("a sudden change of velocity along y (for a car, its own y), m/s", -10, 10),
}
# A robot from a URDF or an MJCF also has a fault for each of these parameters.
_FACTORS = re.compile(r"(mass|motor)_\w+|kp|kd|damping")
_FACTOR = FaultKind("a factor on the parameter", 0, 30)


def kind_of(name: str) -> FaultKind | None:
    return KINDS.get(name, _FACTOR if _FACTORS.fullmatch(name) else None)


class Fault(NamedTuple):
    name: str
    size: float
    start: float = 0.0  # seconds from arming
    end: float = math.inf

    def __str__(self) -> str:
        end = f"..{self.end:g}" * (self.end < math.inf)
        return f"{self.name}={self.size:g}" + f"@{self.start:g}{end}" * bool(self.start or end)

    @property
    def last_change(self) -> float:
        """The time at which it ends, or else at which it starts."""
        return self.start if self.end == math.inf else self.end


def parse_fault(text: str) -> Fault:
    """Read one fault, such as `motor=0.7@3` or `wind=5@2..4`."""
    name, _, numbers = text.partition("=")
    name = name.strip().lower()
    if not (kind := kind_of(name)):
        own = "or for a robot from a URDF, mass_LINK, motor_JOINT, kp, kd and damping"
        raise InputError(f"fault '{text}': unknown name; choose from {', '.join(KINDS)}, {own}")
    size, timed, times = numbers.partition("@")
    try:
        fault = Fault(
            name, float(size), *map(float, re.split(r"(?<!\.)\.\.(?!\.)", times, maxsplit=1) if timed else ())
        )
    except ValueError:
        raise InputError(f"fault '{text}': write it as NAME=SIZE[@START[..END]], such as motor=0.7@3") from None
    if not kind.lowest <= fault.size <= kind.highest:
        raise InputError(f"fault '{text}': the size ({kind.meaning}) must be from {kind.lowest} to {kind.highest}")
    if not 0 <= fault.start <= LATEST_START:
        raise InputError(f"fault '{text}': the start must be from 0 to {LATEST_START} s")
    if not (fault.start < fault.end <= LATEST_START or fault.end == math.inf):
        raise InputError(f"fault '{text}': the end must be after the start, and {LATEST_START} s at most")
    return fault


def fault_list(*options: str | Iterable[str]) -> list[str]:
    """Join the `fault` and `faults` keywords of a command. Each is one text or several."""
    return [text for option in options for text in ([option] if isinstance(option, str) else option) if text]


def parse_faults(texts: Iterable[str]) -> tuple[Fault, ...]:
    """Read the faults in these texts. Each holds any number of them, separated by commas or spaces."""
    texts = [texts] if isinstance(texts, str) else texts
    return tuple(parse_fault(part) for text in texts for part in text.replace(",", " ").split())
