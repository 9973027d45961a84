"""The control step for any number of quadrotors: actor, monitor and fallback. Also their controlled stop."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from entropy_policies.control import CommandArrays, ControlStep, TaskAndLimits
from entropy_policies.monitor import SENSOR_NOISE, Limits, Stages, ease
from entropy_policies.policy import Policy
from entropy_policies.quadrotor import delay, geometric
from entropy_policies.quadrotor.gains import BY_MOTORS, LANDING_BY_MOTORS, Schedule, between
from entropy_policies.quadrotor.landing import GENTLE, PROMPT, Landings
from entropy_policies.quadrotor.senses import MotorSenses
from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import interface
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.constants import GRAVITY, MAX_THRUST, PERIOD
from entropy_sim.references import reference
from entropy_sim.references.reference import SETPOINT_SIZE
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.rotations import axes_of, quaternion, to_world
from entropy_sim.vectors import clamp, dot, minus, norm, vector

# Each lies beyond what the envelope brings about, and is relative to what the reference asks for.
# `_watch_all` fills them in, in this order.
LIMITS = {
    "state_age_s": Limits(high=0.055),
    "tracking_error_m": Limits(high=0.4, margin=0.15, patience=2),
    "heading_error_rad": Limits(high=1.2, margin=0.5, patience=5),
    "tilt_rad": Limits(),
    "rate_error_radps": Limits(high=5.0, margin=2.0, patience=10),
    "speed_mps": Limits(),
    "action_size": Limits(),
    "invalid_states": Limits(high=0.0),
    "tilt_error_rad": Limits(high=1.0, margin=0.3, patience=5),
    "velocity_error_mps": Limits(high=2.0, margin=0.8, patience=5),
    "command_delay_s": Limits(),
    "thrust_shortfall": Limits(),
}
_RESERVE = 1.05  # times its weight: the thrust that it needs to hover and still steer
_SINKING = 0.3  # m/s below the reference's climb. Without that, a shortfall of thrust is the estimate's noise.
# The fallback's gains, and each robot's memories: of its observation, its fallback and its delay estimate.
OwnArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_FIRST_SHARES = {"velocity": 0.25, "tilt": 0.6}  # of these gains, as a driver's stop begins
_UNUSED = np.zeros((1, SETPOINT_SIZE))


class Control(ControlStep[np.ndarray]):
    """The per-motor control step. Its fallback is the geometric controller, which flies alone without a policy."""

    spec, memory = interface.SPEC, interface.MEMORY
    _mixer = staticmethod(interface.mix_action)
    flight_gains: Schedule = BY_MOTORS
    landing_gains: Schedule = LANDING_BY_MOTORS
    stop_ramp = 1  # periods over which a driver's stop raises its sideways gains, while it finds the delay
    senses = MotorSenses
    episode_arrays: tuple[str, ...] = (
        "memories",
        "fallback_memories",
        "_delays",
        *map("landings.{}".format, Landings.ARRAYS),
    )
    stages = Stages(
        stops={
            # Any sooner, and it would land before it has found the trim for a weak rotor or a wind.
            "rate_error_radps": Limits(high=3.0, patience=50),
            "tracking_error_m": Limits(high=0.5, patience=100),
            # The fallback's gains turn such noise into saturated rotors, and it sinks too fast to wait for the others.
            SENSOR_NOISE: Limits(high=5.5, patience=15),
            # It will reach the floor anyway, and does so most gently if it gives up the reference at once.
            "thrust_shortfall": Limits(high=0.01, patience=2),
        },
        easing=3,
    )

    def __init__(
        self,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        gains: tuple[float, ...] | None = None,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        super().__init__(policy, self.spec, LIMITS, count, monitored, constants, robot)
        self.frame = airframe(self.constants)
        flight, landing = (schedule.of(self.frame) for schedule in (self.flight_gains, self.landing_gains))
        if policy is None:  # a driver's stop, which has yet to find the robot's trim
            landing = between(flight, landing, 0.5)
        both = np.array([gains or flight, landing], [(name, float) for name in flight._fields])
        self.gains = np.tile(both, (count, 1))  # [robot, (flight, landing)]
        self.landings = Landings(count, GENTLE if policy else PROMPT)
        self.memories = np.zeros(count, self.memory)
        self.fallback_memories = np.zeros(count, geometric.MEMORY)
        self._delays = np.zeros(count, delay.MEMORY)
        self._monitored = monitored
        self._own = self.gains, self.memories, self.fallback_memories, self._delays
        self._prepare()

    def _prepare(self) -> None:
        """Set up what a subclass adds."""

    @property
    def _seeks_delay(self) -> bool:
        """Whether to estimate the delay under the policy too: for the monitor to read, and ahead of a handover."""
        return self._monitored or self._reader is not None

    def reset(self, rotor_speeds: float | np.ndarray = 0.0) -> None:
        self.memories[:] = self.fallback_memories[:] = self._delays[:] = 0
        self.memories["rotors"] = self.fallback_memories["rotors"] = rotor_speeds
        self.landings.reset()
        super().reset()

    def take_over(self, settled: np.ndarray) -> None:
        """Begin in flight, from the command that the rotors have settled at."""
        self.reset(settled)

    def actions_for(self, commands: np.ndarray) -> np.ndarray:
        hover, matrix = unmixing(self.frame, self._mixer)
        return ((commands - hover) @ matrix).clip(-1, 1)

    def _watch(self, states: np.ndarray, setpoints: np.ndarray, state_age: float, invalid: int) -> None:
        known = states, setpoints, self.actions, self._delays, self.monitor.watches
        _watch_all(self.frame, *known, state_age, invalid, self.monitor.signals)

    def _command(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        if landing := self.monitor.stopping.any():
            setpoints = self.landings.replace(setpoints, states, self.monitor.stopping)
        self._mix(states, setpoints)
        if landing:
            self.commands[self.landings.down] = 0.0

    def _observe(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        _observe_all(self.frame, self.memories, states, setpoints, self.terms)

    def _mix(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        _command_all(self.frame, self._seeks_delay, self._own, self._arrays, states, setpoints)


@cache
def unmixing(frame: Airframe, mixer: Callable[..., None]) -> tuple[np.ndarray, np.ndarray]:
    """The command for an action of 0, and the inverse of the mixer's Jacobian there."""
    probe, commands = 0.125, np.zeros((5, 4))  # too small to saturate a command
    for action, command in zip(np.vstack([np.zeros(4), probe * np.eye(4)]), commands, strict=True):
        mixer(frame, action, command)
    return commands[0], np.linalg.inv((commands[1:] - commands[0]) / probe)


@kernel
def _observe_all(
    frame: Airframe, memories: np.ndarray, states: np.ndarray, setpoints: np.ndarray, observations: np.ndarray
) -> None:
    for robot in range(len(states)):
        interface.observe(frame, memories[robot], states[robot], setpoints[robot], observations[robot])


@kernel
def _watch_all(
    frame: Airframe,
    states: np.ndarray,
    setpoints: np.ndarray,
    actions: np.ndarray,
    delays: np.ndarray,
    watches: np.ndarray,
    age: float,
    invalid: int,
    signals: np.ndarray,
) -> None:
    for robot in range(len(states)):
        sensed, setpoint, action = states[robot], setpoints[robot], actions[robot]
        axes = axes_of(quaternion(sensed, state.ATTITUDE))
        signals[robot, 0] = age
        signals[robot, 1] = norm(minus(vector(setpoint, reference.POSITION), vector(sensed, state.POSITION)))
        signals[robot, 2] = 2 * math.asin(min(1.0, abs(interface.heading_error(axes, setpoint)) / 2))
        signals[robot, 3] = math.acos(clamp(axes[2][2], -1.0, 1.0))
        signals[robot, 4] = norm(minus(interface.needed_rates(frame, axes, setpoint), vector(sensed, state.RATES)))
        signals[robot, 5] = norm(vector(sensed, state.VELOCITY))
        signals[robot, 6] = (abs(action[0]) + abs(action[1]) + abs(action[2]) + abs(action[3])) / 4
        signals[robot, 7] = invalid
        lift, velocity = interface.needed_lift(frame, setpoint), to_world(axes, vector(sensed, state.VELOCITY))
        signals[robot, 8] = math.acos(clamp(dot(axes[2], lift) / norm(lift), -1.0, 1.0))
        signals[robot, 9] = norm(minus(vector(setpoint, reference.VELOCITY), velocity))
        # The fallback flies too smoothly to show a delay again, so one that was seen stands until it is refuted.
        seen = min(signals[robot, 10], PERIOD * delays[robot].delay) if watches[robot].fallback else 0.0
        signals[robot, 10] = max(seen, delay.at_least(delays[robot]))
        carried = delay.efficiency(delays[robot]) * 4 * MAX_THRUST / (_RESERVE * frame.mass * GRAVITY)
        is_sinking = velocity[2] < setpoint[reference.VELOCITY + 2] - _SINKING
        signals[robot, 11] = clamp(1 - carried, 0.0, 1.0) if is_sinking else 0.0


@kernel
def _command_all(
    frame: Airframe, seeks_delay: bool, own: OwnArrays, arrays: CommandArrays, states: np.ndarray, setpoints: np.ndarray
) -> None:
    gains, memories, fallback_memories, delays = own
    watches, fallback, actions, last_commands, commands = arrays
    for robot in range(len(states)):
        flight, fallback_memory, command = gains[robot, 0], fallback_memories[robot], commands[robot]
        if seeks_delay or fallback[robot]:
            delay.learn_by_rotors(frame, delays[robot], fallback_memory.rotors, states[robot])
        else:
            delays[robot].steps = 0
        if fallback[robot]:
            delay.foresee(delays[robot], states[robot], False)
            chosen, ahead = gains[robot, int(watches[robot].stopping)], delays[robot].ahead
            share = delay.feedback_share(delays[robot])
            geometric.control(frame, chosen, fallback_memory, share, ahead, setpoints[robot], command)
        else:
            geometric.shadow(frame, flight, fallback_memory, states[robot], setpoints[robot])
            interface.mix_action(frame, actions[robot], command)
        ease(watches[robot], last_commands[robot], command)
        interface.remember_command(memories[robot], command)
        geometric.follow_command(flight, fallback_memory, command)


class Descent:
    """Levels out, descends, and cuts the motors on the floor. A driver holds one, to land without the policy node."""

    def __init__(self, kind: type[Control] = Control, constants: Constants = STOCK) -> None:
        self._control = kind(None, constants=constants)
        self._gains, self._steps = self._control.gains[0, 1].copy(), 0

    def note_floor(self, sensed: np.ndarray) -> None:
        self._control.landings.note_floor(sensed[None])

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._control.take_over(settled)
        self._control.monitor.stopping[0], self._steps = True, 0

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The command for this period, or None once the motors should be off."""
        self._steps += 1
        share = min(1.0, self._steps / self._control.stop_ramp)
        for name, first in _FIRST_SHARES.items():
            self._control.gains[name][0, 1] = self._gains[name] * (first + (1 - first) * share)
        command = self._control.step(sensed[None], _UNUSED)[0]
        return None if self._control.landings.down[0] else command
