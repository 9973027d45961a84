"""Whether a fitted model explains its logs.

Least squares always finds some best robot. But if a log's commands caused its motion, then the same commands at the
wrong times must predict it clearly worse.
"""

from collections.abc import Sequence

import numpy as np

from entropy_sim.robot_constants import Constants
from entropy_training.identification.dataset import Dataset
from entropy_training.identification.fitting import tune_observer
from entropy_training.identification.noise_model import NoiseModel
from entropy_training.identification.predictor import Predictor

_SHORTEST = 8.0  # seconds of a log that is judged by itself
_NOISE = 4.0  # times the sensors' noise, within which errors need no explaining
_HELPS = 0.9  # the most that errors may be, over those with the commands at the wrong times
_VELOCITY, _RATES = 2, 3  # parts of the residuals


def unexplained(datasets: Sequence[Dataset], values: Constants) -> str:
    """Say which log the robot with these values does not explain, and why. Empty if it explains them all."""
    fitted = [data._replace(constants=values) for data in datasets]
    commands = np.concatenate([data.commands for data in fitted])
    used = np.flatnonzero(np.concatenate([data.weights.any(axis=1) for data in fitted]))
    ends = np.cumsum([len(data.states) for data in fitted])
    # A long log keeps its own commands, since its trim may differ from the others'. Short ones exchange theirs.
    logs = np.searchsorted(ends, used, "right")
    alone = np.bincount(logs, minlength=len(ends)) * fitted[0].robot.period >= _SHORTEST
    groups = np.where(alone, np.arange(len(ends)), -1)
    for group in set(groups):
        rows = used[groups[logs] == group]
        commands[rows] = commands[np.roll(rows[::-1], len(rows) // 3)]
    shuffled = [data._replace(commands=own) for data, own in zip(fitted, np.split(commands, ends[:-1]), strict=True)]
    right, wrong, none = Predictor(fitted, ()), Predictor(shuffled, ()), np.zeros((1, 0))
    sizes = right.residuals(none)[0]
    tune_observer(right, fitted, none[0])
    wrong.set_gain(right.gain)
    residuals, of_block = [one.residuals(none)[0] for one in (right, wrong)], np.searchsorted(ends, right.rows, "right")
    for group in sorted(set(groups)):
        own = groups[of_block] == group
        large = np.median(np.abs(sizes[own]), axis=0).max(axis=1) / 0.6745 > _NOISE
        errors, others = (NoiseModel.of(part[own]).sigmas.reshape(-1, 3) for part in residuals)
        if motion := _unexplained_motion(fitted[0], large, errors, others):
            names = [data.name for data, one in zip(datasets, groups, strict=True) if one == group]
            return (
                f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: the commands do not explain the "
                f"robot's {motion}: the best fit predicts it no better with them than with commands from other times. "
                "Check their order, their signs and their clock, and that nothing held or pushed the robot"
            )
    return ""


def _unexplained_motion(data: Dataset, large: np.ndarray, errors: np.ndarray, others: np.ndarray) -> str:
    """`errors` [part, axis] are with the commands, and `others` with them at the wrong times."""
    if data.robot.identification.sigmas:
        return "joints" * bool(large.any() and np.linalg.norm(errors) >= _HELPS * np.linalg.norm(others))
    # Commands may push along one axis only, but every turn that matters is commanded.
    pushes = (errors / others)[_VELOCITY].min() < _HELPS
    turns = np.linalg.norm(errors[_RATES]) < _HELPS * np.linalg.norm(others[_RATES])
    return "turning" if large[_RATES] and not turns else "velocity" * bool(large[_VELOCITY] and not pushes)
