"""The action sampler: DDPM or flow matching, from noise to a chunk's code."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_training.learners.imitation.regressor import Regressor, as_rows
from entropy_training.learners.imitation.settings import ImitationSettings

_BETAS = (0.01, 0.5)  # for ten steps


class Schedule(NamedTuple):
    """At step k, x = signal * code + noise * ε. The next x is keep * x + take * (the code guessed) + fresh * ε'.

    The network guesses the code. Under `weights` its squared error is that of the noise, or the velocity, that follows
    from the guess. Guessing those directly would spend a small network on copying x.
    """

    signal: np.ndarray
    noise: np.ndarray
    weights: np.ndarray
    keep: np.ndarray
    take: np.ndarray
    fresh: np.ndarray


def flow_schedule(steps: int) -> Schedule:
    """Euler steps along straight paths (Lipman et al., 2023)."""
    time = np.arange(steps) / steps
    take = 1 / (steps - np.arange(steps))
    return Schedule(time, 1 - time, (1 - time) ** -2, 1 - take, take, np.zeros(steps))


def ddpm_schedule(steps: int) -> Schedule:
    """Ancestral sampling (Ho et al., 2020, equation 7). The final noise level is about the same for any step count."""
    betas = 1 - (1 - np.linspace(*_BETAS, steps)) ** (10 / steps)
    kept = np.cumprod(1 - betas)
    before = np.append(1, kept[:-1])
    keep, take = np.sqrt(1 - betas) * (1 - before) / (1 - kept), np.sqrt(before) * betas / (1 - kept)
    fresh = np.sqrt(betas * (1 - before) / (1 - kept))
    columns = (np.sqrt(kept), np.sqrt(1 - kept), kept / (1 - kept), keep, take, fresh)
    return Schedule(*(column[::-1].copy() for column in columns))


class Sampler(Regressor):
    def __init__(
        self, features: Tensor, codes: Tensor, settings: ImitationSettings, generator: torch.Generator
    ) -> None:
        steps, self._size = settings.denoising_steps, codes.shape[1]
        sizes = (features.shape[1] + self._size + steps, *settings.hidden, self._size)
        super().__init__(sizes, generator, settings.batch, settings.lr, settings.bfloat16)
        self._features, self._codes = features, codes
        self._schedule = schedule = {"flow": flow_schedule, "ddpm": ddpm_schedule}[settings.sampler](steps)
        levels = np.column_stack([schedule.signal, schedule.noise, schedule.weights / schedule.weights.mean()])
        self._levels, self._marks = as_rows(levels, generator.device), torch.eye(steps, device=generator.device)
        self.noise_size = self._size * (1 + int(np.count_nonzero(schedule.fresh)))

    def sample(self, features: Tensor, noise: Tensor, steer: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Denoise `noise` into codes. `steer` changes the code that is predicted at each step.

        The changes accumulate. Otherwise the next prediction would undo them where the data are unambiguous.
        """
        schedule, size = self._schedule, self._size
        x, zeros = noise[:, :size], noise[:, :1] * 0.0
        change: Tensor | float = 0.0
        for step, mark in enumerate(self._marks):
            guess = self._forward(torch.cat([features, x, zeros + mark], 1))[0]
            if steer:
                steered = steer(guess + change)
                guess, change = steered, steered - guess
            x = x * float(schedule.keep[step]) + guess * float(schedule.take[step])
            if schedule.fresh[step]:
                x = x + noise[:, (step + 1) * size : (step + 2) * size] * float(schedule.fresh[step])
        return x

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows, steps = self._draw(self.batch, len(self._codes)), self._draw(self.batch, len(self._marks))
        codes, (signal, noise, weights) = self._codes[rows], self._levels[steps].split(1, 1)
        x = signal * codes + noise * torch.randn(codes.shape, generator=self.generator, device=codes.device)
        inputs = torch.cat([self._features[rows], x, self._marks[steps]], 1)
        return inputs, lambda guesses: self._squared_error(guesses, codes, weights)
