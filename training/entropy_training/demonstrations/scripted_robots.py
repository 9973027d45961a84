"""Demonstrations in the batched world, from the tasks' own upset starts on random references.

The classical controller or a policy gives the good ones. In a failed one the action wanders until the robot is lost.
"""

from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from entropy_policies.policy import load_policy
from entropy_policies.quadrotor.control import Control
from entropy_policies.vehicle.gains import GAINS, PRECISE
from entropy_policies.vehicle.pursuit import pursue
from entropy_sim.catalogue import make_task
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.task import QuadrotorTask
from entropy_sim.robot_constants import Constants
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.task import VehicleTask
from entropy_training.demonstrations.actions import quadrotor_actions, vehicle_actions
from entropy_training.demonstrations.episodes import CLASSICAL, Episode
from entropy_training.demonstrations.tries import as_episode, draw_seed
from entropy_training.goals import Controller, controller_of, roll_out

_DURATION = 3.0  # seconds
_WANDER, _WANDER_KEPT = 0.4, 0.9  # the action's spread, and the share of it that lasts a step
_PURSUIT = np.array([PRECISE], GAINS)


class PursuedVehicles(VehicleTask):
    def classical(self, _: np.ndarray) -> np.ndarray:
        commands = np.zeros((self.count, 2))
        _pursue_all(self.car, _PURSUIT, self._memories, self.world.states, self._episodes, self._lines, commands)
        return vehicle_actions(self.car, self._memories, commands)


class GeometricQuadrotors(QuadrotorTask):
    _control: Control | None = None

    def classical(self, _: np.ndarray) -> np.ndarray:
        """For one episode of every copy."""
        if self._control is None:
            self._control = Control(None, self.count, constants=self.spec.constants)
        self._control.memories["rotors"] = self._memories["rotors"]  # they follow the actions, which may be clipped
        setpoints = self._laps[self._episodes["lap"], self._episodes["row"]].astype(float)
        return quadrotor_actions(self.frame, self._control.step(self.world.states, setpoints))


ROBOTS: dict[str, type[PursuedVehicles | GeometricQuadrotors]] = {
    "vehicle": PursuedVehicles,
    "quadrotor": GeometricQuadrotors,
}


def demonstrate(
    robot: str, constants: Constants, demonstrator: str, count: int, failing: bool, random: np.random.Generator
) -> list[Episode]:
    seed = draw_seed(random)
    task: Any = ROBOTS[robot](count, seed, constants=constants) if robot in ROBOTS else make_task(robot, count, seed)
    with closing(task):
        controller: Controller = task.classical
        if failing:
            controller = _wandering(count, task.spec.action_space, random)
        elif demonstrator != CLASSICAL:
            policy = load_policy(demonstrator)
            policy.require_fit(task.spec)
            controller = controller_of(policy, count, draw_seed(random))
        rollouts = roll_out(task, controller, round(_DURATION / task.spec.period))
    return [as_episode(rollout, failing) for rollout in rollouts if rollout.terminated == failing]


def _wandering(count: int, space: Box, random: np.random.Generator) -> Controller:
    shape, middle, reach = (count, *space.shape), (space.high + space.low) / 2, (space.high - space.low) / 2
    actions = random.normal(0, _WANDER, shape)

    def act(_: np.ndarray) -> np.ndarray:
        actions[:] = _WANDER_KEPT * actions + random.normal(0, _WANDER * (1 - _WANDER_KEPT**2) ** 0.5, shape)
        return middle + reach * actions.clip(-1, 1)

    return act


@kernel
def _pursue_all(
    car: Chassis,
    gains: np.ndarray,
    memories: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    lines: np.ndarray,
    commands: np.ndarray,
) -> None:
    for robot in range(len(states)):
        pursue(car, gains[0], memories[robot], states[robot], lines[episodes[robot].line], commands[robot])
