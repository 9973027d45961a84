"""From a robot's commands back to the actions that give them, or the nearest there are."""

from functools import cache

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.interface import mix_action
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.interface import apply_action

_PROBE = 0.125  # an action that meets no limit
_VEHICLE_PROBES = np.array([[0.0, 0.0], [_PROBE, _PROBE]])


def vehicle_actions(car: Chassis, memories: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """`memories` are as `observe` left them. At a standstill no action does anything, and it is 0."""
    straight, answers = memories.copy(), np.zeros((len(memories), 2, 2))
    straight["steady_steering"] = 0
    _apply_all(car, straight, _VEHICLE_PROBES, answers)
    gains = (answers[:, 1] - answers[:, 0]) / _PROBE
    offsets = commands - answers[:, 0]
    offsets[:, 0] -= memories["steady_steering"]
    return np.divide(offsets, gains, out=np.zeros_like(offsets), where=gains > 0).clip(-1, 1)


def quadrotor_actions(frame: Airframe, commands: np.ndarray) -> np.ndarray:
    hover, unmixing = _unmixing(frame)
    return ((commands - hover) @ unmixing).clip(-1, 1)


@cache
def _unmixing(frame: Airframe) -> tuple[np.ndarray, np.ndarray]:
    commands = np.zeros((5, 4))
    for action, command in zip(np.vstack([np.zeros(4), _PROBE * np.eye(4)]), commands, strict=True):
        mix_action(frame, action, command)
    return commands[0], np.linalg.inv((commands[1:] - commands[0]) / _PROBE)


@kernel
def _apply_all(car: Chassis, memories: np.ndarray, actions: np.ndarray, commands: np.ndarray) -> None:
    for robot in range(len(memories)):
        for index in range(len(actions)):
            apply_action(car, memories[robot], actions[index], commands[robot, index])
