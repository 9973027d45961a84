"""What the monitor reads of a car. Its cues are alike for left and right."""

import numpy as np

from entropy_policies.senses import Senses
from entropy_sim import state

_FAST = 5.0  # m/s
_AHEAD = ("reference_cornering", "cornering_change_200ms", "cornering_change_450ms")


class CarSenses(Senses):
    """Steering turns the car and makes it slip, each less or more with speed. The speed follows its command."""

    def _describe(self) -> None:
        self.responses = self.watched = ("yaw_rate", "lateral_speed", "acceleration")
        self.signed = ("acceleration",)
        self.couplings = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]], bool)
        names = self.control.term_names
        self._ahead = [names.index(name) for name in _AHEAD] if {*_AHEAD} <= {*names} else []
        own = ("steering_command", "speed_command", "cornering", "turning", "slide")
        # A task without a line to follow has its own view of the track.
        self.cues = (*own, *(_AHEAD if self._ahead else (f"{name} (observed)" for name in names)))

    def read_motion(self, before: np.ndarray, states: np.ndarray, commands: np.ndarray, elapsed: float) -> None:
        speed, drives, measured = states[:, state.VELOCITY], self.drives, self.measured
        measured[:, 0], measured[:, 1] = states[:, state.RATES + 2], states[:, state.VELOCITY + 1]
        measured[:, 2] = (speed - before[:, state.VELOCITY]) / elapsed
        drives[:, 0] = turning = speed * commands[:, 0]
        drives[:, 1], drives[:, 2] = turning * np.square(speed / _FAST), commands[:, 1] - speed
        self._steering = commands[:, 0]

    def read_cues(self, states: np.ndarray, reference: object) -> None:
        cued, yaw_rate = self.cued, self.measured[:, 0]
        side = np.sign(self._steering)
        cued[:, 0], cued[:, 1] = side * self._steering, self.drives[:, 2]
        cued[:, 2] = np.abs(yaw_rate * states[:, state.VELOCITY])
        # Less than the steering asks for in understeer, and more in oversteer.
        cued[:, 3], cued[:, 4] = side * yaw_rate, np.sign(yaw_rate) * self.measured[:, 1]
        if self._ahead:
            ahead = self.control.terms[:, self._ahead]
            ahead[:, 1:] += ahead[:, :1]
            np.abs(ahead, out=cued[:, 5:])
        else:
            cued[:, 5:] = self.control.terms
