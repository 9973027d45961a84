"""Checking that the car moves as it is told to."""

import math

from entropy_sim.tracks.speeds import MOST_ACCELERATION

_LEAST_COMMAND = 0.15  # m/s, below which a sensorless motor need not turn
_STALLED_SHARE = 0.25  # of the commanded speed
_REACTION_TIME, _HELD_TIME = 0.1, 1.0  # s
_STARTING_SPEED = 0.5  # m/s: enough to start a sensorless motor
_WRONG_WAY, _WRONG_WAY_STEPS = 0.2, 2  # m/s gained against the command


class Response:
    """Call `limit` once a period. `problem` says why the car must stop."""

    def __init__(self) -> None:
        self._time = 0.0
        self.reset()

    def reset(self) -> None:
        self.problem: str | None = None
        self._ceiling, self._stalled_for = math.inf, 0.0
        self._direction, self._best, self._wrong_steps = 0, 0.0, 0

    def limit(self, wanted: float, speed: float, now: float) -> float:
        """The speed to send. A car that is held gets a low one, so that it starts from rest when it is let go."""
        seconds, self._time = min(max(now - self._time, 0.0), _REACTION_TIME / 2), now
        direction = int(math.copysign(1, wanted)) if abs(wanted) >= _LEAST_COMMAND else 0
        along, sent = direction * speed, min(abs(wanted), self._ceiling)
        if direction != self._direction:
            self._direction, self._best = direction, -math.inf
        # A car that is still rolling the old way only slows down. One whose sign is wrong gains speed.
        self._best = min(0.0, max(self._best, along))
        self._wrong_steps = self._wrong_steps + 1 if along < self._best - _WRONG_WAY else 0
        stalled = direction and abs(speed) < _STALLED_SHARE * sent
        self._stalled_for = self._stalled_for + seconds if stalled else 0.0
        if self._stalled_for > _REACTION_TIME:
            self._ceiling = _STARTING_SPEED
        else:
            self._ceiling += MOST_ACCELERATION * seconds
        if self._wrong_steps >= _WRONG_WAY_STEPS:
            self.problem = self.problem or (
                f"the speed is reversed: odometry says {speed:+.1f} m/s for a command of {wanted:+.1f}. "
                "Either the odometry has the wrong sign, as vesc_to_odom's does, or the motor runs backwards"
            )
        elif self._stalled_for > _HELD_TIME:
            self.problem = self.problem or (
                "it is commanded and not moving: the deadman button is not held, or the car is blocked or unpowered"
            )
        return math.copysign(min(abs(wanted), self._ceiling), wanted)
