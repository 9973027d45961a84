"""What reading a storage file gives, whichever its format."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Message(NamedTuple):
    topic: str
    type_name: str
    time_ns: int  # when it was recorded, which need not be its stamp
    data: bytes


@dataclass
class Contents:
    """What a bag holds besides its messages. It fills as they are read."""

    types: dict[str, str] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)
