"""Demonstrations in the batched world, from the tasks' own upset starts on random references.

The classical controller gives the good ones. In a failed one nobody steers: the action wanders until the robot is lost.
"""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from entropy_policies.quadrotor.control import Control
from entropy_policies.vehicle.gains import GAINS, PRECISE
from entropy_policies.vehicle.pursuit import pursue
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.task import QuadrotorTask
from entropy_sim.vehicle.task import VehicleTask
from entropy_training.demonstrations.actions import quadrotor_actions, vehicle_actions
from entropy_training.demonstrations.episodes import Episode
from entropy_training.demonstrations.scripted import as_episode, draw_seed
from entropy_training.goals import roll_out

_DURATION = 3.0  # seconds
_WANDER, _WANDER_KEPT = 0.4, 0.9  # the action's spread, and the share of it that lasts a step
_PURSUIT = np.array([PRECISE], GAINS)


class PursuedVehicles(VehicleTask):
    def classical(self, _: np.ndarray) -> np.ndarray:
        commands = np.zeros((self.count, 2))
        _pursue_all(_PURSUIT, self._memories, self.world.states, self._episodes, self._lines, commands)
        return vehicle_actions(self._memories, commands)


class GeometricQuadrotors(QuadrotorTask):
    _control: Control | None = None

    def classical(self, _: np.ndarray) -> np.ndarray:
        """For one episode of every copy."""
        if self._control is None:
            self._control = Control(None, self.count)
        self._control._memories["rotors"] = self._memories["rotors"]
        setpoints = self._laps[self._episodes["lap"], self._episodes["row"]].astype(float)
        return quadrotor_actions(self._control.step(self.world.states, setpoints))


def drive(count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    return _play(PursuedVehicles(count, draw_seed(random)), failing, random)


def fly(count: int, failing: bool, random: np.random.Generator) -> list[Episode]:
    return _play(GeometricQuadrotors(count, draw_seed(random)), failing, random)


def _play(task: PursuedVehicles | GeometricQuadrotors, failing: bool, random: np.random.Generator) -> list[Episode]:
    assert task.spec.period is not None
    with closing(task):
        controller = _wandering((task.count, len(task.spec.actions)), random) if failing else task.classical
        rollouts = roll_out(task, controller, round(_DURATION / task.spec.period))
    return [as_episode(rollout, failing) for rollout in rollouts if rollout.terminated == failing]


def _wandering(shape: tuple[int, int], random: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    actions = random.normal(0, _WANDER, shape)

    def act(_: np.ndarray) -> np.ndarray:
        actions[:] = _WANDER_KEPT * actions + random.normal(0, _WANDER * (1 - _WANDER_KEPT**2) ** 0.5, shape)
        return actions.clip(-1, 1)

    return act


@kernel
def _pursue_all(
    gains: np.ndarray,
    memories: np.ndarray,
    states: np.ndarray,
    episodes: np.ndarray,
    lines: np.ndarray,
    commands: np.ndarray,
) -> None:
    for robot in range(len(states)):
        pursue(gains[0], memories[robot], states[robot], lines[episodes[robot].line], commands[robot])
