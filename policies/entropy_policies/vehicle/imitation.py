"""What imitation needs of the car: the action behind a command, and pure pursuit as a demonstrator."""

import numpy as np

from entropy_policies.vehicle.pursuit import GAINS, PRECISE, pursue
from entropy_sim.kernels import kernel
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.interface import apply_action
from entropy_sim.vehicle.task import VehicleTask

_PROBE = 0.125  # an action too small to saturate a command
_PROBES = np.array([[0.0, 0.0], [_PROBE, _PROBE]])
_PURSUIT = np.array([PRECISE], GAINS)


def nearest_actions(car: Chassis, memories: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """Invert `apply_action`, for `memories` as `observe` left them. At a standstill the action is 0."""
    straight, probed = memories.copy(), np.zeros((len(memories), 2, 2))
    straight["steady_steering"] = 0
    _apply_all(car, straight, _PROBES, probed)
    gains = (probed[:, 1] - probed[:, 0]) / _PROBE
    offsets = commands - probed[:, 0]
    offsets[:, 0] -= memories["steady_steering"]
    return np.divide(offsets, gains, out=np.zeros_like(offsets), where=gains > 0).clip(-1, 1)


class PursuitTask(VehicleTask):
    def classical(self, _: np.ndarray) -> np.ndarray:
        """The actions of pure pursuit."""
        commands = np.zeros((self.count, 2))
        _pursue_all(self.car, _PURSUIT, self._memories, self.world.states, self._episodes, self._lines, commands)
        return nearest_actions(self.car, self._memories, commands)


@kernel
def _apply_all(car: Chassis, memories: np.ndarray, actions: np.ndarray, commands: np.ndarray) -> None:
    for robot in range(len(memories)):
        for index in range(len(actions)):
            apply_action(car, memories[robot], actions[index], commands[robot, index])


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
