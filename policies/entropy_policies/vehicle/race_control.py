"""The control step of `vehicle-race`. Pure pursuit follows the centre line, and drives wherever there is no circuit."""

import math

import numpy as np
from typing_extensions import Self

from entropy_policies.control import CommandArrays, TaskAndLimits
from entropy_policies.monitor import Limits, ease
from entropy_policies.policy import Policy
from entropy_policies.vehicle import control
from entropy_policies.vehicle.control import FALLBACK_SHARE, Control
from entropy_policies.vehicle.pursuit import GAINS, RACING, pursue, steer
from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.tracks.track import SPACING, SPEED, value_at
from entropy_sim.vectors import clamp
from entropy_sim.vehicle import interface, race_interface
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.constants import SPEED_LAG

# `tracking_error_m` is the distance from the centre line. The errors of heading and yaw rate are from the frame.
LIMITS = control.LIMITS | {
    "tracking_error_m": Limits(),
    "heading_error_rad": Limits(high=1.0, margin=0.3, patience=2),
    "slip_rad": Limits(high=0.7, margin=0.25, patience=2),
    "yaw_rate_error_radps": Limits(high=4.0, margin=1.5, patience=3),
    "edge_distance_m": Limits(low=0.0, margin=0.05, patience=2),
}
_HEADING, _YAW_RATE, _EDGE = map(list(LIMITS).index, ("heading_error_rad", "yaw_rate_error_radps", "edge_distance_m"))
_BRAKING = 2.0, 6.5  # m/s^2 after a hand-over: the least, and the most that a bend ahead may ask for
_BEND_PREVIEW, _BEND_SHARE = 0.25, 0.85  # s, and the share of the frame's speed there that it slows to
_SLOWED = 0.5  # m/s over the fallback's speed, at which it makes for the centre line


class RaceControl(Control):
    """Its reference is the centre line's rows. `enter` gives it the frame of their circuit."""

    task, limits = race_interface.SPEC, LIMITS
    episode_arrays = "memories", "racers", "_slowing"
    stages = Control.stages._replace(stops={"heading_error_rad": Limits(high=1.3, patience=3)})

    def __init__(
        self,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        super().__init__(policy, count, monitored, constants=constants, robot=robot)
        self.racers = np.zeros(count, race_interface.MEMORY)
        self.frame: np.ndarray | None = None
        self._unobserved = np.zeros((count, len(interface.SPEC.observations)), np.float32)
        self._slowing, self.racing_gains = np.zeros(count, bool), np.array([RACING] * count, GAINS)

    def reset(self, speeds: float | np.ndarray = 0.0) -> None:
        super().reset(speeds)
        self.racers[:] = self._slowing[:] = 0
        self.racers["command"][:, 1], self.frame = speeds, None

    def continue_from(self, other: Self) -> None:
        super().continue_from(other)
        self.frame = other.frame

    def enter(self, frame: np.ndarray, progress: float | np.ndarray, top_speed: float) -> None:
        """Race from these rows of a circuit's frame, until `frame` is set to None."""
        self.frame, self.racers["progress"], self.racers["top_speed"] = frame, progress, top_speed

    @property
    def _line_terms(self) -> np.ndarray:
        return self._unobserved

    def _observe(self, states: np.ndarray, rows: np.ndarray) -> None:
        super()._observe(states, rows)
        if self.frame is None:  # the actor watches the line that pure pursuit drives, which keeps its state current
            self.racers["progress"], self.racers["top_speed"] = self.memories["progress"], self.memories["speed"]
        _observe_all(self.car, self.racers, states, rows if self.frame is None else self.frame, self.terms)

    def _watch(self, states: np.ndarray, rows: np.ndarray, state_age: float, invalid: int) -> None:
        super()._watch(states, rows, state_age, invalid)
        _watch_all(self.racers, self.monitor.signals)

    def _command(self, states: np.ndarray, rows: np.ndarray) -> None:
        racing, gains = self.frame is not None, (self.gains, self.racing_gains)
        lines, memories = (
            (rows, rows if self.frame is None else self.frame),
            (self.memories, self.racers, self._slowing),
        )
        _command_all(self.car, gains, memories, self._arrays, states, lines, racing)
        if not racing:
            self.overruled()


@kernel
def _observe_all(car: Chassis, racers: np.ndarray, states: np.ndarray, frame: np.ndarray, terms: np.ndarray) -> None:
    for robot in range(len(states)):
        race_interface.observe(car, racers[robot], states[robot], frame, terms[robot])


@kernel
def _watch_all(racers: np.ndarray, signals: np.ndarray) -> None:
    for robot in range(len(racers)):
        signals[robot, _HEADING] = abs(racers[robot].heading_error)
        signals[robot, _YAW_RATE] = abs(racers[robot].yaw_rate_error)
        signals[robot, _EDGE] = racers[robot].clearance


@kernel
def _slow_down(
    car: Chassis, gains: Record, racer: Record, sensed: np.ndarray, frame: np.ndarray, command: np.ndarray
) -> None:
    """Follow the frame and brake. At racing speed the centre line's bends would be too tight."""
    command[0], slide = steer(car, gains, racer.progress, racer.command[0], sensed, frame)
    allowed = _BEND_SHARE * value_at(frame, racer.progress + _BEND_PREVIEW * racer.speed / SPACING, SPEED)
    braking = clamp((racer.speed - allowed) / _BEND_PREVIEW, _BRAKING[0], _BRAKING[1])
    braking *= max(gains.least_braking, 1 - gains.slide_release * abs(slide))
    command[1] = clamp(racer.speed - SPEED_LAG * braking, 0.0, racer.top_speed)


@kernel
def _command_all(
    car: Chassis,
    gains: tuple[np.ndarray, np.ndarray],
    remembered: tuple[np.ndarray, np.ndarray, np.ndarray],
    arrays: CommandArrays,
    states: np.ndarray,
    lines: tuple[np.ndarray, np.ndarray],
    racing: bool,
) -> None:
    watches, pursuing, actions, last_commands, commands = arrays
    (memories, racers, slowing), (rows, frame) = remembered, lines
    for robot in range(len(states)):
        memory, racer, sensed, command = memories[robot], racers[robot], states[robot], commands[robot]
        too_fast = racer.speed > FALLBACK_SHARE * value_at(rows, memory.progress, SPEED) + _SLOWED
        slowing[robot] = racing and (not pursuing[robot] or (slowing[robot] and too_fast))
        if not slowing[robot]:
            pursue(car, gains[0][robot], memory, sensed, rows, command)
        else:
            if pursuing[robot]:
                _slow_down(car, gains[1][robot], racer, sensed, frame, command)
            else:
                race_interface.apply_action(car, racer, actions[robot], command)
            # Pure pursuit's ramp of speed starts from where the car is.
            memory.speed = math.hypot(sensed[state.VELOCITY], sensed[state.VELOCITY + 1])
        ease(watches[robot], last_commands[robot], command)
        interface.remember_command(memory, command)
        race_interface.remember_command(racer, command)
