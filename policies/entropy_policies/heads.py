"""The monitor's signals from a policy's dynamics and reachability heads. The graph itself keeps no state."""

import math

import numpy as np

from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import PREDICTION, REACHABILITY, Heads
from entropy_policies.monitor import SENSOR_NOISE
from entropy_sim.kernels import Record, kernel
from entropy_sim.vectors import clamp

SURPRISE, STALL = "surprise", "stall_s"
SIGNALS = (SURPRISE, SENSOR_NOISE, REACHABILITY, STALL)
LARGEST_ERROR = 10.0  # standard deviations. One jump of the reference or of the estimate must not look like a fault.

_NOISE_SMOOTHING = 0.25
_FALL = 0.05  # of the reachability entropy: the least that counts as progress
_MEMORY = np.dtype([(name, float) for name in ("settled", "surprise", "noise", "lowest", "stall")])
_CHANNEL = np.dtype([(name, float) for name in ("predicted", "error", "drift")])
_SCALE = np.dtype([("column", np.int64), ("spread", float), ("drift", float), ("jitter", float)])


class HeadSignals:
    """Fills in `signals` [robot, SIGNALS]. The heads were fitted under the policy, so the fallback mutes them."""

    def __init__(self, heads: Heads, actor: BoundPolicy, period: float, signals: np.ndarray) -> None:
        self._heads, self._actor, self._period, self._signals = heads, actor, period, signals
        self._scales = np.array(list(heads.scales), _SCALE)
        self._memories = np.zeros(len(signals), _MEMORY)
        self._channels = np.zeros((len(signals), len(heads.scales)), _CHANNEL)
        self.reset()

    def reset(self) -> None:
        self._memories[:] = self._channels[:] = 0
        self._channels["predicted"] = np.nan

    def update(self, muted: np.ndarray, state_age: float) -> None:
        """Update the signals after the actor has run. `muted` marks robots under the fallback; `state_age` is in s."""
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
                muted,
                (heads.horizon * self._period, heads.settling_s, heads.smoothing),
                self._signals,
            )


@kernel
def _compare(
    memory: Record, channels: np.ndarray, scales: np.ndarray, observation: np.ndarray, smoothing: float
) -> None:
    """Split the prediction error: its moving average shows a fault, and its change from step to step shows noise."""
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
    muted: np.ndarray,
    settings: tuple[float, float, float],
    signals: np.ndarray,
) -> None:
    interval, settling, smoothing = settings
    for robot in range(len(memories)):
        memory, entropy = memories[robot], entropies[robot]
        _compare(memory, channels[robot], scales, observations[robot], smoothing)
        memory.settled = 0.0 if muted[robot] else memory.settled + interval
        judged = memory.settled > settling
        for index in range(len(scales)):
            channels[robot, index].predicted = predictions[robot, index]
            if not judged:
                channels[robot, index].drift = memory.surprise = entropy = 0.0
        # The entropy is 0 inside the goal region.
        if entropy > 0 and memory.lowest > 0 and entropy > memory.lowest - _FALL:
            memory.stall += interval
        else:
            memory.lowest, memory.stall = entropy, 0.0
        signals[robot, 0], signals[robot, 1] = memory.surprise, memory.noise
        signals[robot, 2], signals[robot, 3] = entropy, memory.stall
