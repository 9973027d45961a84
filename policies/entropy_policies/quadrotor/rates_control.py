"""The control step by thrust and rates. Its fallback is the geometric controller down to the wanted rates."""

import math

import numpy as np

from entropy_policies.control import CommandArrays
from entropy_policies.monitor import SENSOR_NOISE, Limits, ease
from entropy_policies.quadrotor import delay, geometric
from entropy_policies.quadrotor.control import Control, OwnArrays
from entropy_policies.quadrotor.gains import BY_RATES, LANDING_BY_RATES
from entropy_policies.quadrotor.senses import RateSenses
from entropy_sim import state
from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import interface, rates_interface
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.constants import CRASH_TILT, GRAVITY, PERIOD
from entropy_sim.quadrotor.forces import speed_for, thrust_at
from entropy_sim.quadrotor.rates_world import reachable
from entropy_sim.rotations import axes_of, quaternion
from entropy_sim.vectors import minus, plus, store, vector

_LIFT_OFF = 0.015  # m above where it stood
_DROPPED = 0.15  # m below it. Such a robot was started in the air, as was one that is far from upright.
_LARGEST_SHORTFALL, _SHORTFALL_RATE = 3.0, 5.0  # m/s^2 of lift, and how much of it is found a second


class RatesControl(Control):
    spec, memory = rates_interface.SPEC, rates_interface.MEMORY
    _mixer = staticmethod(rates_interface.scale_action)
    flight_gains, landing_gains = BY_RATES, LANDING_BY_RATES
    stop_ramp = 80
    senses = RateSenses
    episode_arrays = (*Control.episode_arrays, "_floors")
    # The noise does not reach the firmware's rate loop, so more of it is tolerated.
    stages = Control.stages._replace(stops={**Control.stages.stops, SENSOR_NOISE: Limits(high=13.0, patience=15)})

    def _prepare(self) -> None:
        # The height that each stands at: inf until known, and -inf once it flies.
        self._floors = np.full(len(self.commands), -math.inf)

    def reset(self, rotor_speeds: float | np.ndarray = 0.0) -> None:
        super().reset(rotor_speeds)
        self._floors[:] = -math.inf if np.any(rotor_speeds) else math.inf

    def take_over(self, settled: np.ndarray) -> None:
        self.reset(speed_for(settled[0] / self.frame.power / 4))

    def replay(self, states: np.ndarray, reference: np.ndarray, commands: np.ndarray, fallback: bool) -> None:
        super().replay(states, reference, commands / (self.frame.power, 1, 1, 1), fallback)

    def actions_for(self, commands: np.ndarray) -> np.ndarray:
        return super().actions_for(commands / (self.frame.power, 1, 1, 1))

    def _observe(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        super()._observe(states, setpoints)
        rates_interface.amend_all(self.memories, states, self.terms)

    def _mix(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        _command_all(self.frame, self._floors, self._seeks_delay, self._own, self._arrays, states, setpoints)


@kernel
def _fall_back(
    frame: Airframe,
    gains: Record,
    memory: Record,
    thrust: float,
    sensed: np.ndarray,
    setpoint: np.ndarray,
    command: np.ndarray,
) -> None:
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    dt = PERIOD if geometric.has_spun_up(frame, thrust) else 0.0
    lift = geometric.wanted_lift(frame, gains, memory, axes, sensed, setpoint, dt)
    needed = interface.needed_rates(frame, axes, setpoint)
    rates = plus(needed, interface.tilt_towards(axes, lift), gains.tilt)
    rates = plus(
        rates,
        interface.tilt_following(frame, axes, interface.lift_derivative(frame, setpoint, 2), setpoint),
        gains.lead,
    )
    roll, pitch, _ = plus(rates, minus(vector(sensed, state.RATES), needed), gains.give)
    thrust = geometric.led_thrust(frame, gains, thrust, axes, lift, setpoint)
    command[0] = reachable(frame, 0, max(frame.min_collective, thrust))
    command[1], command[2] = reachable(frame, 1, roll), reachable(frame, 2, pitch)
    command[3] = reachable(frame, 3, needed[2] + gains.yaw * interface.heading_error(axes, setpoint))


@kernel
def _stand(frame: Airframe, memory: Record, fallback_memory: Record, command: np.ndarray) -> None:
    """Adapt the command while the robot is on the floor."""
    # It cannot turn there. The firmware's integrals would wind up, and throw it over as it leaves.
    store(command, 1, (0.0, 0.0, 0.0))
    # If it stays down at a thrust that should lift it, it is weaker than nominal.
    unexplained = max(GRAVITY - 4 * thrust_at(memory.rotors[0]) / frame.mass, -_LARGEST_SHORTFALL)
    if unexplained < memory.extra_lift:
        memory.extra_lift -= _SHORTFALL_RATE * PERIOD
        fallback_memory.position_integral[2] = -memory.extra_lift


@kernel
def _command_all(
    frame: Airframe,
    floors: np.ndarray,
    seeks_delay: bool,
    own: OwnArrays,
    arrays: CommandArrays,
    states: np.ndarray,
    setpoints: np.ndarray,
) -> None:
    gains, memories, fallback_memories, delays = own
    watches, fallback, actions, last_commands, commands = arrays
    for robot in range(len(states)):
        memory, fallback_memory, command = memories[robot], fallback_memories[robot], commands[robot]
        flight, thrust = gains[robot, 0], 4 * thrust_at(fallback_memory.rotors[0])
        if seeks_delay or fallback[robot]:
            delay.learn_by_rates(frame, delays[robot], thrust, vector(command, 1), states[robot])
        else:
            delays[robot].steps = 0
        if fallback[robot]:
            delay.foresee(delays[robot], states[robot], True)
            chosen, ahead = gains[robot, int(watches[robot].stopping)], delays[robot].ahead
            _fall_back(frame, chosen, fallback_memory, thrust, ahead, setpoints[robot], command)
        else:
            geometric.shadow(frame, flight, fallback_memory, states[robot], setpoints[robot])
            rates_interface.scale_action(frame, actions[robot], command)
        ease(watches[robot], last_commands[robot], command)
        height = states[robot, state.POSITION + 2]
        if floors[robot] == math.inf:
            floors[robot] = height
        upright = axes_of(quaternion(states[robot], state.ATTITUDE))[2][2] > math.cos(CRASH_TILT)
        if not (upright and -_DROPPED < height - floors[robot] <= _LIFT_OFF):
            floors[robot] = -math.inf
        else:
            _stand(frame, memory, fallback_memory, command)
        rates_interface.remember_command(memory, command)
        geometric.follow_command(flight, fallback_memory, memory.command)
        command[0] *= frame.power
