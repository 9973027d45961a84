"""The control step for any number of cars on one track: actor, monitor and fallback."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.control import CommandArrays, ControlStep, TaskAndLimits
from entropy_policies.monitor import Limits, Stages, ease
from entropy_policies.policy import Policy
from entropy_policies.vehicle.imitation import nearest_actions
from entropy_policies.vehicle.pursuit import FALLBACK, GAINS, PRECISE, Gains, pursue
from entropy_policies.vehicle.senses import CarSenses
from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.vehicle import interface
from entropy_sim.vehicle.chassis import Chassis, chassis

# Each lies beyond what a feasible track asks for. `_watch_all` fills them in, in this order.
LIMITS = {
    "state_age_s": Limits(high=0.105),
    "tracking_error_m": Limits(high=0.2, margin=0.08, patience=2),
    "heading_error_rad": Limits(high=0.5, margin=0.25, patience=2),
    "slip_rad": Limits(high=0.4, margin=0.15, patience=2),
    "yaw_rate_error_radps": Limits(high=1.5, margin=0.7, patience=3),
    "speed_mps": Limits(high=9.0, margin=0.5, patience=2),
    "action_size": Limits(),
    "invalid_states": Limits(high=0.0),
    "lookahead_error_m": Limits(),
}
FALLBACK_SHARE = 0.5  # of the track's speed, which the fallback brakes to
_SLIP_FLOOR = 1.0  # m/s, below which the direction of travel is mostly noise
_LOOKAHEAD = 0.4  # s, after which `lookahead_error_m` is the tracking error, if that goes on changing as it does
_ERROR_RATE = [channel.name for channel in interface.SPEC.library].index("lateral_error_rate")


class Control(ControlStep[np.ndarray]):
    """Without a policy, pure pursuit drives alone, with its precise gains and at the track's full speed."""

    task, limits = interface.SPEC, LIMITS
    senses = CarSenses
    stages = Stages(stops={"tracking_error_m": Limits(high=0.4, patience=3)}, easing=2)

    def __init__(
        self,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        gains: Gains | Sequence[Gains] | None = None,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        super().__init__(policy, self.task, self.limits, count, monitored, constants, robot)
        self.car = chassis(self.constants)
        self.memories = np.zeros(count, interface.MEMORY)
        self.gains = np.empty(count, GAINS)  # each car's own, for tuning
        self.gains[:] = gains or (FALLBACK if policy else PRECISE)

    def reset(self, speeds: float | np.ndarray = 0.0) -> None:
        """Begin a new episode at row 0 of a track, at these speeds (m/s)."""
        self.memories[:] = 0
        self.memories["speed"] = speeds
        super().reset()

    def replay(self, states: np.ndarray, reference: np.ndarray, commands: np.ndarray, fallback: bool) -> None:
        # Pure pursuit eases the ramp of speed in a slide, and a policy does not.
        self.gains[:] = FALLBACK if fallback else PRECISE._replace(slide_release=0.0)
        super().replay(states, reference, commands, fallback)
        if fallback:
            self.memories["integral"] = 0.0

    def actions_for(self, commands: np.ndarray) -> np.ndarray:
        return np.where(commands[:, 1:] >= 0, nearest_actions(self.car, self.memories, commands), np.nan)

    @property
    def _line_terms(self) -> np.ndarray:
        """The terms of the task `vehicle`, which follows a line."""
        return self.terms

    def _observe(self, states: np.ndarray, rows: np.ndarray) -> None:
        _observe_all(self.car, self.memories, states, rows, self.monitor.watches, self._line_terms)

    def _watch(self, states: np.ndarray, rows: np.ndarray, state_age: float, invalid: int) -> None:
        _watch_all(self.memories, self._line_terms, states, self.actions, state_age, invalid, self.monitor.signals)

    def _command(self, states: np.ndarray, rows: np.ndarray) -> None:
        _command_all(self.car, self.gains, self.memories, self._arrays, states, rows)


@kernel
def _observe_all(
    car: Chassis,
    memories: np.ndarray,
    states: np.ndarray,
    rows: np.ndarray,
    watches: np.ndarray,
    observations: np.ndarray,
) -> None:
    for robot in range(len(states)):
        share = 0.0 if watches[robot].stopping else FALLBACK_SHARE if watches[robot].fallback else 1.0
        interface.observe(car, memories[robot], states[robot], rows, share, observations[robot])


@kernel
def _watch_all(
    memories: np.ndarray,
    terms: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    age: float,
    invalid: int,
    signals: np.ndarray,
) -> None:
    for robot in range(len(states)):
        memory, forward, left = memories[robot], states[robot, state.VELOCITY], states[robot, state.VELOCITY + 1]
        signals[robot, 0] = age
        signals[robot, 1] = abs(memory.lateral_error)
        signals[robot, 2] = abs(memory.heading_error)
        signals[robot, 3] = math.atan(abs(left) / max(abs(forward), _SLIP_FLOOR))
        signals[robot, 4] = abs(memory.yaw_rate_error)
        signals[robot, 5] = math.sqrt(forward * forward + left * left)
        signals[robot, 6] = (abs(actions[robot, 0]) + abs(actions[robot, 1])) / 2
        signals[robot, 7] = invalid
        signals[robot, 8] = abs(memory.lateral_error + _LOOKAHEAD * terms[robot, _ERROR_RATE])


@kernel
def _command_all(
    car: Chassis, gains: np.ndarray, memories: np.ndarray, arrays: CommandArrays, states: np.ndarray, rows: np.ndarray
) -> None:
    watches, pursuing, actions, last_commands, commands = arrays
    for robot in range(len(states)):
        memory, command = memories[robot], commands[robot]
        if watches[robot].fallback:
            memory.integral = 0.0  # these errors are not the policy's
        if pursuing[robot]:
            pursue(car, gains[robot], memory, states[robot], rows, command)
        else:
            interface.apply_action(car, memory, actions[robot], command)
        ease(watches[robot], last_commands[robot], command)
        interface.remember_command(memory, command)
