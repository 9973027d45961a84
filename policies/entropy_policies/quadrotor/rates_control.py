"""The control step by thrust and rates. Its fallback is the geometric controller down to the wanted rates."""

from typing import Any, NamedTuple

import numpy as np

from entropy_policies.quadrotor import geometric
from entropy_policies.quadrotor.control import Control
from entropy_sim import state
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import firmware, interface, rates_interface
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.quadrotor.forces import speed_for, thrust_at
from entropy_sim.quadrotor.rates_task import WORLDS
from entropy_sim.quadrotor.rates_world import reachable
from entropy_sim.vectors import axes_of, minus, plus, quaternion, vector


class RateGains(NamedTuple):
    """The defaults come from `benchmarks/rates.py tune`."""

    # Accelerations per error, as in geometric.Gains.
    position: float = 8.0
    velocity: float = 3.5
    position_integral: float = 4.0
    height: float = 20.0
    climb: float = 7.0
    height_integral: float = 25.0
    thrust_lead: float = 2.0
    # Rates per error.
    tilt: float = 7.0
    yaw: float = 1.5
    # The share of the rate error that is given way to. Arriving late, that damps the firmware's rate loop.
    give: float = 0.2
    lead: float = 0.04  # seconds by which the reference's rates are sent early


class RatesControl(Control):
    spec, worlds, memory = rates_interface.SPEC, WORLDS, rates_interface.MEMORY
    default_gains = RateGains()

    def take_over(self, settled: np.ndarray) -> None:
        self.reset(speed_for(settled[0] / 4))

    def _observe(self, states: np.ndarray, setpoints: np.ndarray) -> None:
        super()._observe(states, setpoints)
        rates_interface.amend_all(self._memories, self.observations)

    def _command(self, *arrays: np.ndarray) -> None:
        _command_all(*arrays)


@kernel
def _fall_back(
    gains: Any, memory: Any, thrust: float, sensed: np.ndarray, setpoint: np.ndarray, command: np.ndarray
) -> None:
    axes = axes_of(quaternion(sensed, state.ATTITUDE))
    dt = PERIOD if thrust > interface.AIRBORNE_THRUST else 0.0
    lift = geometric.wanted_lift(gains, memory, axes, sensed, setpoint, dt)
    needed = interface.needed_rates(axes, setpoint)
    rates = plus(needed, geometric.tilt_towards(axes, lift), gains.tilt)
    rates = plus(rates, interface.tilt_following(axes, interface.lift_derivative(setpoint, 2), setpoint), gains.lead)
    roll, pitch, _ = plus(rates, minus(vector(sensed, state.RATES), needed), gains.give)
    command[0] = reachable(0, max(firmware.MIN_THRUST, geometric.led_thrust(gains, thrust, axes, lift, setpoint)))
    command[1], command[2] = reachable(1, roll), reachable(2, pitch)
    command[3] = reachable(3, needed[2] + gains.yaw * interface.heading_error(axes, setpoint))


@kernel
def _command_all(
    gains: np.ndarray,
    fallback: np.ndarray,
    memories: np.ndarray,
    fallback_memories: np.ndarray,
    states: np.ndarray,
    setpoints: np.ndarray,
    actions: np.ndarray,
    commands: np.ndarray,
) -> None:
    for robot in range(len(states)):
        memory, command = memories[robot], commands[robot]
        if fallback[robot]:
            thrust = 4 * thrust_at(memory.rotors[0])
            _fall_back(gains[0], fallback_memories[robot], thrust, states[robot], setpoints[robot], command)
        else:
            geometric.shadow(fallback_memories[robot], memory.rotors, states[robot], setpoints[robot])
            rates_interface.scale_action(actions[robot], command)
        rates_interface.remember_command(memory, command)
