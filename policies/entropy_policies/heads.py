"""Signals from a policy file's two heads. The graph remembers nothing, so what needs a memory is done here."""

import math
from typing import Any

import numpy as np

from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import PREDICTION, REACHABILITY, Heads
from entropy_policies.monitor import SENSOR_NOISE
from entropy_sim.kernels import kernel
from entropy_sim.vectors import clamp

SURPRISE, STALL = "surprise", "stall_s"
SIGNALS = (SURPRISE, SENSOR_NOISE, REACHABILITY, STALL)
LARGEST_ERROR = 10.0  # spreads. One leap of the reference or of the estimate must not pass for a fault.

_NOISE_SMOOTHING = 0.25
_FALL = 0.05  # of the reachability entropy: the least that counts as progress
_MEMORY = np.dtype([(name, float) for name in ("settled", "surprise", "noise", "lowest", "stall")])
_CHANNEL = np.dtype([(name, float) for name in ("predicted", "error", "drift")])
_SCALE = np.dtype([("column", np.int64), ("spread", float), ("drift", float), ("jitter", float)])


class HeadSignals:
    """It fills in `signals` [robot, SIGNALS]. The heads know only the policy's own flying, so they rest otherwise."""

    def __init__(self, heads: Heads, actor: BoundPolicy, period: float, signals: np.ndarray) -> None:
        self._heads, self._actor, self._period, self._signals = heads, actor, period, signals
        self._scales = np.array(list(heads.scales), _SCALE)
        self._memories = np.zeros(len(signals), _MEMORY)
        self._channels = np.zeros((len(signals), len(heads.scales)), _CHANNEL)
        self.reset()

    def reset(self) -> None:
        self._memories[:] = self._channels[:] = 0
        self._channels["predicted"] = np.nan

    def update(self, resting: np.ndarray, state_age: float) -> None:
        """Call it after the actor has run."""
        actor, heads = self._actor, self._heads
        if state_age > 1.5 * self._period:  # this is not the state that was predicted
            self._channels["predicted"] = np.nan
        if actor.planned:
            _update_all(
                self._memories,
                self._channels,
                self._scales,
                actor.observations,
                actor.outputs[PREDICTION],
                actor.outputs[REACHABILITY],
                resting,
                (heads.horizon * self._period, heads.settling_s, heads.smoothing),
                self._signals,
            )


@kernel
def _compare(memory: Any, channels: np.ndarray, scales: np.ndarray, observation: np.ndarray, smoothing: float) -> None:
    """Noise cancels in the smoothed error, and a fault does not. In its change from step to step it is the reverse."""
    squares = jitter = 0.0
    for index in range(len(scales)):
        channel, scale = channels[index], scales[index]
        error = (observation[scale.column] - channel.predicted) / scale.spread
        if not math.isfinite(error):
            return
        jitter += min(abs(error - channel.error) / scale.jitter, 2 * LARGEST_ERROR)
        channel.error = error
        channel.drift += smoothing * (clamp(error, -LARGEST_ERROR, LARGEST_ERROR) - channel.drift)
        squares += (channel.drift / scale.drift) ** 2
    memory.surprise = math.sqrt(squares / len(scales))
    memory.noise += _NOISE_SMOOTHING * (jitter / len(scales) - memory.noise)


@kernel
def _update_all(
    memories: np.ndarray,
    channels: np.ndarray,
    scales: np.ndarray,
    observations: np.ndarray,
    predictions: np.ndarray,
    entropies: np.ndarray,
    resting: np.ndarray,
    settings: tuple[float, float, float],
    signals: np.ndarray,
) -> None:
    interval, settling, smoothing = settings
    for robot in range(len(memories)):
        memory, entropy = memories[robot], entropies[robot]
        _compare(memory, channels[robot], scales, observations[robot], smoothing)
        memory.settled = 0.0 if resting[robot] else memory.settled + interval
        judged = memory.settled > settling
        for index in range(len(scales)):
            channels[robot, index].predicted = predictions[robot, index]
            if not judged:
                channels[robot, index].drift = memory.surprise = entropy = 0.0
        # The entropy is 0 inside the tube.
        if entropy > 0 and memory.lowest > 0 and entropy > memory.lowest - _FALL:
            memory.stall += interval
        else:
            memory.lowest, memory.stall = entropy, 0.0
        signals[robot, 0], signals[robot, 1] = memory.surprise, memory.noise
        signals[robot, 2], signals[robot, 3] = entropy, memory.stall
