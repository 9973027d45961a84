"""What the monitor reads of a quadrotor. Its cues are alike for every heading, and whichever rotor is weak."""

import math
from typing import TYPE_CHECKING

import numpy as np

from entropy_policies.senses import ACTIVE, JUDGED, MEASURED, Senses
from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import thrust_at
from entropy_sim.references import reference
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world
from entropy_sim.vectors import clamp, minus, plus, scaled, store, vector

if TYPE_CHECKING:
    from entropy_policies.quadrotor.control import Control

_AIRBORNE = 0.15  # m. Lower, the floor may be what holds it up.
_HIGH, _FAST = 2.5, 3.0  # m and m/s, above which all heights and speeds are alike


class MotorSenses(Senses):
    """The responses are the specific force along each body axis, and the angular acceleration about each."""

    control: "Control"
    by_rates = False
    # A reference may ask for more tilt and speed than calibration flies. The last two have limits of their own.
    ignored = (*Senses.ignored, "tilt_rad", "speed_mps", "command_delay_s", "thrust_shortfall")

    def _describe(self) -> None:
        self.responses = ("lift", "drag_x", "drag_y", "roll", "pitch", "yaw")
        # Real logs show that commands explain the lift well, and the turning hardly at all.
        self.watched = self.signed = ("lift",)
        self.couplings = np.eye(6, 7, dtype=bool)
        self.couplings[0, 6] = True  # the drag along z
        self.cues = (
            *("height", "climb", "height_error", "ground_speed"),
            *("thrust_command", "turning_command", "largest_command"),
        )

    def read_motion(self, before: np.ndarray, states: np.ndarray, commands: np.ndarray, elapsed: float) -> None:
        self._commands = commands
        _motion_all(self.control.frame, self.by_rates, before, states, commands, elapsed, self.rows)

    def read_cues(self, states: np.ndarray, reference: object) -> None:
        _cues_all(self.by_rates, states, np.asarray(reference), self._commands, self.rows)


class RateSenses(MotorSenses):
    """The angular responses are the body rates themselves."""

    by_rates = True


_DRIVES, _CUES = MEASURED + 6, MEASURED + 13  # columns of a row


@kernel
def _motion_all(
    frame: Airframe,
    by_rates: bool,
    before: np.ndarray,
    states: np.ndarray,
    commands: np.ndarray,
    elapsed: float,
    rows: np.ndarray,
) -> None:
    for robot in range(len(states)):
        old, new, command, row = before[robot], states[robot], commands[robot], rows[robot]
        old_axes, axes = axes_of(quaternion(old, state.ATTITUDE)), axes_of(quaternion(new, state.ATTITUDE))
        velocity, rates = vector(new, state.VELOCITY), vector(new, state.RATES)
        gained = minus(to_world(axes, velocity), to_world(old_axes, vector(old, state.VELOCITY)))
        force = plus((0.0, 0.0, c.GRAVITY), gained, 1 / elapsed)
        x, y, z = scaled(plus(to_body(old_axes, force), to_body(axes, force)), 0.5)
        thrust, turning = command[0] / frame.power, vector(command, 1)
        if not by_rates:
            thrust, turning = 0.0, (0.0, 0.0, 0.0)
            for rotor in range(4):
                own = thrust_at(command[rotor])
                thrust += own
                turning = plus(turning, (c.ROLL_SIGNS[rotor], c.PITCH_SIGNS[rotor], c.YAW_SIGNS[rotor]), own)
            turning, rates = (
                scaled(turning, 1 / frame.mass),
                scaled(minus(rates, vector(old, state.RATES)), 1 / elapsed),
            )
        row[ACTIVE] = new[state.POSITION + 2] > _AIRBORNE and thrust > 0
        store(row, MEASURED, (z, x, y))
        store(row, MEASURED + 3, rates)
        store(row, _DRIVES, (thrust / frame.mass, velocity[0], velocity[1]))
        store(row, _DRIVES + 3, turning)
        row[_DRIVES + 6] = velocity[2]


@kernel
def _cues_all(
    by_rates: bool, states: np.ndarray, setpoints: np.ndarray, commands: np.ndarray, rows: np.ndarray
) -> None:
    for robot in range(len(states)):
        sensed, setpoint, command, row = states[robot], setpoints[robot], commands[robot], rows[robot]
        x, y, climb = to_world(axes_of(quaternion(sensed, state.ATTITUDE)), vector(sensed, state.VELOCITY))
        height, wanted = sensed[state.POSITION + 2], setpoint[reference.POSITION + 2]
        row[JUDGED] = max(height, wanted) > _AIRBORNE
        store(
            row, _CUES, (min(height, _HIGH), clamp(climb, -_FAST, _FAST), wanted - height, min(math.hypot(x, y), _FAST))
        )
        row[_CUES + 4], row[_CUES + 5] = row[_DRIVES], math.hypot(row[_DRIVES + 3], row[_DRIVES + 4])
        row[_CUES + 6] = abs(command[3]) if by_rates else max(command[0], command[1], command[2], command[3])
