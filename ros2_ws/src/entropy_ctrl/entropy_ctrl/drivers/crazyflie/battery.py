"""Whether the battery will carry a flight, going by how far it sags under load."""

from collections.abc import Sequence
from statistics import median

LANDING_VOLTS = 3.2  # under load: the firmware's own "low", here for a whole second
_RESERVE = 0.05
_EMPTY = 3.7  # at rest, a cell has little charge left below this
_USUAL_SAG = 0.65  # of a laden Crazyflie 2.1 in the NanoBench flights


class Battery:
    """Measures the sag at take-off. It stays valid, since changing the battery restarts the board and the driver."""

    def __init__(self) -> None:
        self.sag = _USUAL_SAG
        self._resting = self._lowest = 0.0

    @property
    def arming_volts(self) -> float:
        return round(max(_EMPTY, LANDING_VOLTS + _RESERVE + self.sag), 2)

    def begin_take_off(self, volts: Sequence[float]) -> None:
        """Note the voltage at rest. `volts` are the last second's readings."""
        self._resting = self._lowest = max(volts, default=0.0)

    def watch_take_off(self, volts: Sequence[float], complete: bool) -> None:
        """Update the sag from the last second's readings. Only a complete take-off may lower it."""
        self._lowest = min(self._lowest, median(volts))  # their highest is from slowing the climb
        self.sag = max(self._resting - self._lowest, 0.0 if complete else self.sag)
