"""A differential-drive rover for entropy_ctrl: its model, and a driver for its serial line."""

import os
from typing import ClassVar

import numpy as np
import serial

from entropy_ctrl.plugins import Actuator, Driver, Limits, Parameter, RobotModel, Situation, States, planar_state

TRACK = 0.25  # m between the wheels
BRAKING = 2.0  # m/s², in a controlled stop


class Rover(RobotModel):
    period = 0.02
    actuators = (Actuator("left", -1.0, 1.0, "m/s"), Actuator("right", -1.0, 1.0, "m/s"))
    speed = 0.5
    arena = ((-4, -4, 0), (4, 4, 0))
    tour = ((2, 0, 0), (2, 2, 0), (0, 2, 0), (0, 0, 0))
    limits: ClassVar = {
        "tracking_error_m": Limits(high=0.3, margin=0.1, patience=2),
        "turn_error_radps": Limits(high=1.5, margin=0.3, patience=40),  # a hard turn lags too, but not for as long
    }
    faults = ("motor",)  # the share of its speed that the left wheel keeps
    physical_parameters = (
        Parameter("gains", randomization=(0.9, 1.1)),  # each wheel's speed, over its command
        Parameter("lag", 0.1, "s", randomization=(0.06, 0.14), tolerance=0.5),
        Parameter("right_motor", effects={("gains", 1): 1}, tolerance=0.15, search=(0.002, 3)),
    )

    def start(self, states: States, random: np.random.Generator) -> dict[str, np.ndarray]:
        count = len(states)
        return {
            "wheels": np.zeros((count, 2)),  # m/s
            "gains": np.zeros((count, 2)),  # the world draws these two
            "lag": np.zeros((count, 1)),
            "motor": np.ones(count),
        }

    def move(self, states: States, own: dict[str, np.ndarray], commands: np.ndarray) -> None:
        own["wheels"] += (own["gains"] * commands - own["wheels"]) * self.period / own["lag"]
        left, right = own["wheels"][:, 0] * own["motor"], own["wheels"][:, 1]
        states.velocity[:, 0] = (left + right) / 2
        states.rates[:, 2] = (right - left) / TRACK

    def observe(self, now: Situation) -> dict[str, np.ndarray]:
        return {
            "target_ahead [m]": now.offset[:, 0],
            "target_left [m]": now.offset[:, 1],
            "target_speed_ahead [m/s]": now.target_velocity[:, 0],
            "target_speed_left [m/s]": now.target_velocity[:, 1],
            "speed [m/s]": now.velocity[:, 0],
            "yaw_rate [rad/s]": now.rates[:, 2],
        }

    def reward(self, now: Situation) -> np.ndarray:
        return np.exp(-now.distance / 0.2 - 0.05 * (now.command**2).sum(axis=1) - 0.05 * now.rates[:, 2] ** 2)

    def signals(self, now: Situation) -> dict[str, np.ndarray]:
        """A wheel that slips or stalls turns the rover otherwise than it was told."""
        left, right = now.command.T
        return {"turn_error_radps": np.abs(now.rates[:, 2] - (right - left) / TRACK)}

    def fallback(self, now: Situation) -> np.ndarray:
        """Ask for the target's velocity and a pull towards it; drive at the part ahead, and turn to the rest."""
        ahead, left, _ = (now.target_velocity + 2.0 * now.offset).T
        turn = np.clip(0.8 * left * np.where(ahead < -0.1, -1, 1), -0.4, 0.4)
        speed = np.clip(ahead, -0.6, 0.6)
        return np.column_stack([speed - turn, speed + turn])

    def stop(self, now: Situation) -> np.ndarray:
        """From the last command alone, since odometry that has gone wrong is a reason to stop."""
        return now.command - np.clip(now.command, -BRAKING * self.period, BRAKING * self.period)


class RoverSerial(Driver):
    """The board takes lines of `LEFT RIGHT`, and sends lines of `X Y YAW SPEED YAW_RATE`, in SI units.

    It must stop by itself when commands cease: that is all that is left if this process dies.
    """

    robots = ("rover",)

    def open(self, port: str) -> None:
        self.line = serial.Serial(port, 115200, timeout=0, exclusive=True)
        self.unread = b""

    def read(self) -> tuple[float, ...] | None:
        *lines, rest = (self.unread + self.line.read(65536)).split(b"\n")
        self.unread = rest[-200:]
        if not lines:
            return None
        x, y, yaw, speed, yaw_rate = map(float, lines[-1].split())
        return planar_state(x, y, yaw, speed, yaw_rate)

    def write(self, command: np.ndarray) -> None:
        os.write(self.line.fileno(), b"%.3f %.3f\n" % tuple(command))  # pyserial's own would wait on a full line

    def release(self) -> None:
        self.line.close()
