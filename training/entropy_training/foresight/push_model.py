"""Push-T's dynamics, learned from episodes. It is told the shapes of the T and the pusher, and none of the physics.

Points in the plane are complex numbers here, so that a product turns them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_sim.errors import InputError
from entropy_sim.study import pusht
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.goals import Rollout
from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.views import mirrored
from entropy_training.train import torch_set_up

_HIDDEN, _BATCH, _RATE = (128, 128, 128), 512, 4e-3
_TOUCHING = 0.5  # px between the pusher and the block
_FEWEST_TOUCHES = 100  # steps
_PUSHER, _BLOCK, _ANGLE, _MOVE = 0, 2, 4, 5  # where each begins in an observation


class Moment(NamedTuple):
    """Rows of all that settles the next observation. The step before tells of the velocities."""

    last_observations: np.ndarray
    last_actions: np.ndarray
    observations: np.ndarray
    actions: np.ndarray


class PushModel:
    """The pusher's move is linear in its targets. The block rests until touched, and then moves as a network says."""

    def __init__(self, rollouts: Sequence[Rollout], seed: int = 0, updates: int = 3000) -> None:
        if not rollouts or any(each.observations.shape[1] != len(pusht.PushT.spec.observations) for each in rollouts):
            raise InputError("a model of pushes needs episodes of the task 'pusht'")
        episodes = [Episode(each.observations, each.actions, Outcome.UNKNOWN) for each in rollouts]
        episodes += [mirrored(episode) for episode in episodes]
        parts = [(seen[:-2], done[:-1], seen[1:-1], done[1:], seen[2:]) for seen, done, _ in episodes]
        *known, after = (np.concatenate(rows, dtype=float) for rows in zip(*parts, strict=True))
        moment, moves = Moment(*known), _point(after, _MOVE)
        self._gains = np.linalg.lstsq(_pulls(moment), moves)[0].real
        touched, sliding, contacts = _contacts(moment, moves)
        if (touches := len(contacts) // 2) < _FEWEST_TOUCHES:
            raise InputError(f"the episodes touch the block in {touches} steps; a model needs {_FEWEST_TOUCHES}")
        slides, generator = _slides(moment.observations, after)[touched], torch.Generator().manual_seed(seed)
        with torch_set_up(1):
            self._block = _MedianDynamics(sliding, contacts, slides, generator, _HIDDEN, _BATCH, _RATE).fit(updates)

    def __call__(self, moment: Moment, gains: np.ndarray | float = 1.0) -> np.ndarray:
        """The next observations. `gains` scale the block's slide along its two axes, and its turn."""
        seen, moves = moment.observations, _pulls(moment) @ self._gains
        touched, *inputs = _contacts(moment, moves)
        slides = np.zeros((len(seen), 3))
        with torch_set_up(1):
            slides[touched] = self._block(*(torch.as_tensor(rows, dtype=torch.float32) for rows in inputs)).numpy()
        slides *= gains
        block = _point(seen, _BLOCK) + _point(slides, 0) * np.exp(1j * seen[:, _ANGLE])
        return _columns(_point(seen, _PUSHER) + moves, block, (seen[:, _ANGLE] + slides[:, 2]) % math.tau, moves)


class _MedianDynamics(Dynamics):
    """It is fitted by the length of each error. Squares would trade every plain push's precision for rare jolts."""

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows = self._draw(self.batch, len(self._inputs))

        def error(outputs: Tensor) -> Tensor:
            gaps = outputs - self._targets[rows]
            return gaps / (gaps.square().sum(1, keepdim=True) + 1e-4).sqrt() / gaps.numel()

        return self._inputs[rows], error


def _point(rows: np.ndarray, column: int) -> np.ndarray:
    return rows[:, column] + 1j * rows[:, column + 1]


def _columns(*parts: np.ndarray) -> np.ndarray:
    return np.column_stack([axis for part in parts for axis in (part.real, part.imag)[: 1 + np.iscomplexobj(part)]])


def _pulls(moment: Moment) -> np.ndarray:
    pusher = _point(moment.observations, _PUSHER)
    targets = [_point(actions, 0) - pusher for actions in (moment.actions, moment.last_actions)]
    return np.column_stack([*targets, _point(moment.observations, _MOVE)])


def _slides(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The block's change of pose, in its own frame."""
    shift = (_point(after, _BLOCK) - _point(before, _BLOCK)) * np.exp(-1j * before[:, _ANGLE])
    return _columns(shift, (after[:, _ANGLE] - before[:, _ANGLE] + math.pi) % math.tau - math.pi)


def _contacts(moment: Moment, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows touch the block; and for those, its last slide, and how the pusher would meet it if it stayed."""
    seen = moment.observations
    into_block = np.exp(-1j * seen[:, _ANGLE])
    place, move = (_point(seen, _PUSHER) - _point(seen, _BLOCK)) * into_block, moves * into_block
    parts, touched = [place, move, *_pulls(moment).T * into_block], np.zeros(len(seen), bool)
    for point in (place, place + move / 2, place + move):
        for (left, low), (right, high) in (pusht.BAR, pusht.STEM):
            away = point - (point.real.clip(left, right) + 1j * point.imag.clip(low, high))
            gap, normal = abs(away) - pusht.PUSHER_RADIUS, away / (abs(away) + 1e-6)
            depth, lever = np.maximum(-gap, 0), ((point - complex(*pusht.CENTRE)).conjugate() * normal).imag
            parts += [normal, np.tanh(gap / 4), lever, depth * normal, depth * lever]
            touched |= gap < _TOUCHING
    return touched, _slides(moment.last_observations[touched], seen[touched]), _columns(*(p[touched] for p in parts))
