"""The `quadrotor-rates` task: the `quadrotor` task, flown by thrust and rates over a radio of unknown delay."""

from dataclasses import replace

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import speed_for, thrust_at
from entropy_sim.quadrotor.interface import forget, observe
from entropy_sim.quadrotor.parameters import RATES_ENVELOPE
from entropy_sim.quadrotor.rates_interface import (
    LIFT_OFF,
    MEMORY,
    SPEC,
    amend,
    amend_all,
    remember_command,
    scale_action,
    thrust_limits,
)
from entropy_sim.quadrotor.rates_world import equip
from entropy_sim.quadrotor.task import DEFAULT, QuadrotorTask
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import dot, minus, store, vector
from entropy_sim.worlds.task import Batch, Outcome
from entropy_sim.worlds.world import draw, hold_command

WORLDS = {
    "pybullet": "entropy_sim.quadrotor.bullet_world:BulletRatesWorld",
    "batched": "entropy_sim.quadrotor.rates_world:BatchedRatesWorld",
    "rotorpy": "entropy_sim.quadrotor.rotorpy_world:RotorPyRatesWorld",
}


def _action_for(observation: str) -> str:
    """The action that changes sign as this observation does, when the robot is mirrored along x or y."""
    if "rate" in observation or observation == "heading_error":
        return {"_x": "roll_rate", "_y": "pitch_rate"}.get(observation[-2:], "yaw_rate")
    return {"_x": "pitch_rate", "_y": "roll_rate"}.get(observation[-2:], "thrust")


class RatesTask(QuadrotorTask):
    spec, worlds, memory = SPEC, WORLDS, MEMORY
    dynamic = (*QuadrotorTask.dynamic, "integrals", "last_rates", "last_yaw", "yaw_error")
    _lift_limits = staticmethod(thrust_limits)
    # A cost for each (rad/s)^2 between a rate command and the recent ones.
    default = replace(DEFAULT, rewards={**DEFAULT.rewards, "roughness": 0.5}, randomization=RATES_ENVELOPE)

    def _prepare(self, constants: Constants) -> None:
        super()._prepare(constants)
        self._roughness = self.spec.config.rewards["roughness"]
        self._config = np.array([self.spec.config.as_record(DEFAULT)])  # the layout that the shared kernels know
        # Any other gain is noise from training, and turns the sinking of a robot that is short of thrust into rolling.
        coupled = [_action_for(channel.name) for channel in self.spec.observations]
        self.couplings = np.array([[name == action.name for name in coupled] for action in SPEC.actions])
        self.couplings[:, [channel in self.spec.custom for channel in self.spec.observations]] = True

    def reward_terms(self) -> dict[str, np.ndarray]:
        changes = self._commands[:, 1:] - self._memories["recent_rates"]
        return super().reward_terms() | {"roughness": -self._roughness * np.einsum("ij,ij->i", changes, changes)}

    def _start(self, which: np.ndarray) -> None:
        super()._start(which)
        _equip_all(self.frame, self._ranges, self._laps, self._batch, which)

    def _score(self, outcome: Outcome) -> None:
        super()._score(outcome)
        amend_all(self._memories, self.world.states, self._buffer.terms)
        _penalise_roughness(self._roughness, self._memories, self._commands, outcome[0])

    def _command(self, actions: np.ndarray) -> None:
        _command_all(self.frame, actions, self._batch, self._commands)


@kernel
def _equip_all(frame: Airframe, ranges: np.ndarray, laps: np.ndarray, batch: Batch, which: np.ndarray) -> None:
    """Draw each robot's radio delay, and start its firmware as if its thrust and rates had long been commanded."""
    robots, states, episodes, memories, terms = batch
    for index in range(len(robots)):
        if which[index]:
            robot, memory, episode = robots[index], memories[index], episodes[index]
            equip(ranges[0], robot, draw(robot, ranges[0].radio_delay))
            thrust = 4 * thrust_at(robot.rotors[0]) / robot.thrust_scale
            robot.rotors[:] = speed_for(thrust / 4)
            hold_command(robot, 0, thrust)
            forget(memory, speed_for(thrust / 4))
            for axis in range(3):
                hold_command(robot, 1 + axis, robot.rates[axis])
                memory.recent_rates[axis] = memory.rate_command[axis] = robot.rates[axis]
            # In flight the extra lift is mostly known by now; at take-off it is not.
            known = (1 - uniform(robot, 0.0, 1.0) ** 3) * (thrust > 0)
            memory.extra_lift = known * c.GRAVITY * (1 - robot.mass / (frame.mass * robot.thrust_scale))
            observe(frame, memory, states[index], laps[episode.lap, episode.row], terms[index])
            amend(memory, states[index], terms[index])


@kernel
def _command_all(frame: Airframe, actions: np.ndarray, batch: Batch, commands: np.ndarray) -> None:
    robots, _, _, memories, _ = batch
    for index in range(len(actions)):
        scale_action(frame, actions[index], commands[index])
        if robots[index].position[2] < c.REST_HEIGHT + LIFT_OFF:
            store(commands[index], 1, (0.0, 0.0, 0.0))
        remember_command(memories[index], commands[index])
        commands[index, 0] *= frame.power


@kernel
def _penalise_roughness(weight: float, memories: np.ndarray, commands: np.ndarray, rewards: np.ndarray) -> None:
    """Rough commands do little harm in simulation, but they saturate the rotors and rely on its exact rate loop."""
    for index in range(len(rewards)):
        change = minus(vector(commands[index], 1), vector(memories[index].recent_rates))
        rewards[index] /= 1 + weight * dot(change, change)
