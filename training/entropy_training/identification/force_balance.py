"""System identification of a walking robot, by inverse dynamics with the contact forces projected out.

No two simulators agree on a footfall, so nothing is simulated. In each period, the actuators' efforts and some force
on each foot that is down must add up to what the measured motion took. What no such force can explain is the residual.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import cast

import numpy as np
from scipy.spatial.transform import Rotation

from entropy_policies.bags.layout import Source
from entropy_sim.alterations import Alterations
from entropy_sim.articulated.description import Description
from entropy_sim.articulated.inverse_dynamics import Steps, inverse_dynamics
from entropy_sim.articulated.parameters import mass_names
from entropy_sim.articulated.world import ArticulatedWorld
from entropy_sim.errors import InputError
from entropy_sim.parameters import Parameter
from entropy_sim.state import JOINT_TARGETS
from entropy_training.identification.dataset import SHORTEST, Dataset, TooShort, rotations
from entropy_training.identification.predictor import BLOCK, Predictor, open_replay

_LONGEST = 1800.0  # seconds of logs, since every row has its own projection
_AT_ONCE = 50_000  # rows times candidates, which bounds the memory
_PROJECTED = 1000  # rows at once
_DRAWS = 4  # of the sensors' noise
_BEFORE, _AFTER = 0.1, 0.3  # seconds around the body's meeting the floor, in which the feet may not carry it alone
_LIGHTEST_LIMB = 0.9  # of its mass. Lag in a servo's damping would pass for a lighter one.
_LEAST_VARIANCE = 1e-3  # of a residual, as a share of what it had before the projection


class ForceBalance(Predictor):
    """Its residuals are forces, in units of the sensors' noise: on the base, about it, and on the joints in threes."""

    bias = 1.0  # a hip's mass hardly shows, and takes up the errors of the balance

    def __init__(self, datasets: Sequence[Dataset], parameters: Sequence[Parameter]) -> None:
        first, starts = datasets[0], np.cumsum([0, *(len(data.states) for data in datasets)])
        if starts[-1] * first.robot.period > _LONGEST:
            raise InputError(f"{first.name}: give at most {_LONGEST:g} s of logs in all, for a robot that walks")
        self._open = cache(lambda count: cast(ArticulatedWorld, open_replay(first.robot, count, first.constants)))
        robot, states = self._open(1).robot, np.concatenate([data.states for data in datasets])
        self._steps = inverse_dynamics(robot, states)
        self._actuated, size = np.array([one.joint for one in robot.actuators]), self._steps.forces.shape[1]
        unknown = ~self._steps.on_feet | np.isin(np.arange(len(states)), starts)
        before, after = (round(seconds / robot.period) for seconds in (_BEFORE, _AFTER))
        used = np.convolve(unknown, np.ones(before + after))[before:][: len(states)] == 0
        used &= np.concatenate([data.weights.any(axis=1) & ~_stopping(data) for data in datasets])
        # Under the constant load of standing, a weak motor, a heavy body and an encoder's offset look alike.
        if (used & self._steps.stepping).sum() * robot.period < SHORTEST:
            raise TooShort(f"{first.name}: holds under {SHORTEST:g} s of steps with a foot lifted; record it walking")
        weights, sigmas = np.split(np.outer(used, np.ones(3)), starts[1:-1]), np.ones(math.ceil(size / 3))
        datasets = [data._replace(weights=own, sigmas=sigmas) for data, own in zip(datasets, weights, strict=True)]
        masses = mass_names(robot)
        # Stronger motors stand in for kp. And all masses and motors may scale together, unless some are held.
        self.redundant = ("kp", *(masses[foot.link] for foot in robot.feet))
        parameters = [
            replace(one, search=(_LIGHTEST_LIMB, one.search[1])) if one.name in masses[1:] else one
            for one in parameters
        ]
        super().__init__(datasets, parameters)
        self._asked = self.commands.clip(*robot.command_limits())

        # What the sensors' noise does to the forces is found by adding as much again to the log.
        nominal, random = np.zeros((1, len(self.parameters))), np.random.default_rng(0)
        noisy = (_slim(inverse_dynamics(robot, _with_noise(robot, states, random))) for _ in range(_DRAWS))
        self._noisy = next(noisy)
        errors = np.vstack([self._unbalanced(nominal, steps) for steps in chain([self._noisy], noisy)])
        errors -= self._unbalanced(nominal, self._steps)
        errors = errors[:, used].reshape(-1, size)
        squares, axes = np.linalg.eigh(np.corrcoef(errors.T))
        whitening = axes / np.sqrt(squares) @ axes.T / errors.std(axis=0)
        parts = (whitening @ part for part in np.split(self._steps.constraints, range(0, len(states), _PROJECTED)[1:]))
        projection = np.vstack([np.eye(size) - pushes @ np.linalg.pinv(pushes, 1e-6) for pushes in parts])
        # The projection also removes noise, so what it leaves is scaled back to a variance of 1.
        projection /= np.sqrt(np.diag(projection[used].mean(axis=0)) + _LEAST_VARIANCE)[:, None]
        self._projection = np.eye(3 * len(sigmas), size) @ projection @ whitening
        self._steps = _slim(self._steps)
        self._usual_noise = self._residuals(nominal)[1]

    def _run(
        self, before: np.ndarray, after: np.ndarray | None, switches: np.ndarray, watch: object = None
    ) -> np.ndarray:
        def scaled(deviations: np.ndarray) -> np.ndarray:
            # A lighter, weaker robot makes less of the same noise, and must not gain by that. No scale is widened.
            residuals, noise = self._residuals(deviations)
            return residuals * (self._usual_noise / noise).clip(min=1)[:, None]

        def summed(part: slice) -> np.ndarray:
            residuals = scaled(before[part])
            if after is not None:
                own = switches[part] if len(switches) > 1 else switches
                changed = (own < self._rows[..., None, None]).sum(axis=3) % 2 == 1
                residuals = np.where(changed[..., None], scaled(after[part]), residuals)
            return residuals.reshape(len(residuals) // BLOCK, BLOCK, *residuals.shape[1:3], -1, 3).sum(axis=1)

        count = max(1, _AT_ONCE // len(self.states))
        return np.concatenate([summed(slice(first, first + count)) for first in range(0, len(before), count)], axis=2)

    def _residuals(self, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return them as [step, lane, candidate, coordinate], and each candidate's noise in a block of them."""
        plain, noisy = (
            (self._unbalanced(deviations, steps).swapaxes(0, 1) @ self._projection.swapaxes(1, 2))[self._rows]
            * self._weights
            for steps in (self._steps, self._noisy)
        )
        return plain, (noisy - plain).reshape(-1, BLOCK, *plain.shape[1:]).sum(axis=1).std(axis=(0, 1, 3))

    def _unbalanced(self, deviations: np.ndarray, steps: Steps) -> np.ndarray:
        """[candidate, row, coordinate]: the forces that the motion took, less the actuators' efforts."""
        world, everyone = self._open(len(deviations)), np.arange(len(deviations))
        robots = world.robots
        robots[:] = self._nominal
        Alterations(self.parameters, robots.dtype, deviations - self._centre).apply(robots, everyone)
        sent = (np.arange(len(self.states)) - 1 - robots["delay"][:, None]).clip(min=0)
        older = sent.astype(int)
        due = self._asked[older] + (sent - older)[..., None] * np.diff(self._asked, axis=0)[older]
        gains, most = (part[:, None] for part in world.actuation(everyone))
        efforts = gains[..., 0] * due - gains[..., 1] * steps.positions[:, self._actuated]
        efforts -= gains[..., 2] * steps.velocities[:, self._actuated]
        forces = steps.forces + np.tensordot(world.masses(everyone), steps.per_kg, 1)
        forces += robots["damping"][:, None, None] * steps.dissipated
        forces[..., 6 + self._actuated] -= efforts.clip(-most, most)
        return forces


def _slim(steps: Steps) -> Steps:
    """Without the constraints, which take over half of the memory."""
    return steps._replace(constraints=np.empty(0))


def _stopping(data: Dataset) -> np.ndarray:
    """Whether each row is in a stop. There the errors of the balance differ from a walk's, and pass for a change."""
    return np.isin(data.recording.sources[data.rows], (Source.FALLBACK, Source.STOP))


def _with_noise(robot: Description, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise, count, noisy = robot.noise, len(robot.joints), states.copy()
    sigmas = np.repeat([noise.joint_position, noise.joint_velocity, noise.rates], [count, count, 3])
    noisy[:, JOINT_TARGETS:] += random.normal(0, sigmas, (len(states), len(sigmas)))
    turns = Rotation.from_rotvec(random.normal(0, noise.attitude, (len(states), 3)))
    noisy[:, :4] = np.roll((rotations(states[:, :4]) * turns).as_quat(), 1, axis=1)
    return noisy
