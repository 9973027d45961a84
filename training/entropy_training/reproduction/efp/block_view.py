"""The encoding and the data augmentation with which the imitation learners see Push-T."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from entropy_sim.study import pusht
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.reproduction.efp.state_view import StateView

_QUARTER_TURN = ((0.0, -1.0), (1.0, 0.0))
_AT_REST = 0.5  # px that the ends of the T move in a step


class BlockView(StateView):
    """Push-T from the block's own frame, in which a push is the same wherever on the field it happens."""

    def features(self, observations: Tensor) -> Tensor:
        pusher, block, angle, move = (observations[:, a:b] for a, b in ((0, 2), (2, 4), (4, 5), (5, 7)))
        centre, goal = self._constant(pusht.CENTRE), self._constant(_placed(pusht.CENTRE, pusht.GOAL))
        place, move = self._turned(pusher - block, -angle), self._turned(move, -angle)
        offset, turn = self._turned(-block + goal, -angle) - centre, -angle + pusht.GOAL[2]
        parts = [place, move, offset, turn.cos(), turn.sin()]
        # The last few pixels decide the score, and would otherwise be lost among the hundreds.
        parts += [
            (value / scale).tanh() for value, scale in ((offset, 10), (offset, 40), (turn.sin(), 0.15), (move, 4))
        ]
        for low, high in (pusht.BAR, pusht.STEM):
            away = place - place.clamp(self._constant(low), self._constant(high))
            distance = ((away * away).sum(1, keepdim=True) + 1).sqrt()
            parts += [away / distance, ((distance - pusht.PUSHER_RADIUS) / 20).tanh()]
        return torch.cat(parts, 1)

    def encode(self, observations: Tensor, chunks: Tensor) -> Tensor:
        return self._turned(super().encode(observations, chunks), -observations[:, 4:5], self._chunk)

    def decode(self, observations: Tensor, codes: Tensor) -> Tensor:
        return super().decode(observations, self._turned(codes, observations[:, 4:5], self._chunk))

    def variations(self, episode: Episode, hindsight: int) -> list[Episode]:
        """Augment by hindsight relabelling, with each resting place of the block as a goal, and by mirroring.

        Human demonstrations stop short of the benchmark's coverage. Moved so that they end on the goal, they are exact.
        """
        if not hindsight:
            return [episode]
        episodes = [episode]
        if episode.outcome is Outcome.GOOD:
            changes = np.diff(episode.observations[:, 2:5], axis=0)
            moving = np.hypot(changes[:, 0], changes[:, 1]) + 60 * np.abs(np.sin(changes[:, 2])) > _AT_REST
            rests = (np.flatnonzero(moving[:-1] & ~moving[1:]) + 1).tolist()
            episodes = [_ending_on_goal(episode, 0, len(episode.observations))]
            episodes += [_ending_on_goal(episode, max(0, rest - hindsight), rest + 1) for rest in rests]
        return [*episodes, *map(_mirrored, episodes)]

    def _constant(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def _turned(self, points: Tensor, angle: Tensor, count: int = 1) -> Tensor:
        quarter_turns = torch.block_diag(*[self._constant(_QUARTER_TURN)] * count)
        return points * angle.cos() + linear(points, quarter_turns) * angle.sin()


def _rotation(angle: float) -> np.ndarray:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _placed(point: tuple[float, float], pose: tuple[float, float, float]) -> np.ndarray:
    return _rotation(pose[2]) @ point + pose[:2]


def _mapped(episode: Episode, matrix: np.ndarray, shift: np.ndarray, angles: np.ndarray) -> Episode:
    pusher, block, move = (episode.observations[:, column : column + 2] @ matrix.T for column in (0, 2, 5))
    observations = np.column_stack([pusher + shift, block + shift, angles % math.tau, move])
    return Episode(observations, episode.actions @ matrix.T + shift, episode.outcome)


def _ending_on_goal(episode: Episode, start: int, stop: int) -> Episode:
    part = Episode(episode.observations[start:stop], episode.actions[start:stop], episode.outcome)
    *position, angle = part.observations[-1, 2:5]
    turn = pusht.GOAL[2] - angle
    return _mapped(part, _rotation(turn), pusht.GOAL[:2] - _rotation(turn) @ position, part.observations[:, 4] + turn)


def _mirrored(episode: Episode) -> Episode:
    """Mirror an episode about the goal's axis, which is a diagonal of the field."""
    angles = 2 * pusht.GOAL[2] - episode.observations[:, 4]
    return _mapped(episode, -np.eye(2)[::-1], np.full(2, pusht.FIELD), angles)
