"""Random numbers for kernels. Each robot has a stream of its own, so its episode does not depend on the batch."""

from statistics import NormalDist
from typing import Any

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel
from entropy_sim.vectors import Vector

# Looking up 12 bits among the normal quantiles is far quicker than transforming them. Tails end at 3.7 sigma.
_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 4096) for index in range(4096)], dtype=np.float32)
_QUANTILES /= _QUANTILES.std()


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"a seed must be from 0 to 2^63 - 1, not {seed}")


def streams(seed: int, count: int) -> np.ndarray:
    """Values for the uint64 `stream` field of records that the kernels below draw from."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)


@kernel
def _bits(owner: Any) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    owner.stream += np.uint64(0x9E3779B97F4A7C15)
    bits = owner.stream
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(owner: Any, low: float, high: float) -> float:
    return low + (high - low) * float(_bits(owner) >> np.uint64(11)) * 2.0**-53


@kernel
def normal_vector(owner: Any, sigma: float) -> Vector:
    bits = np.int64(_bits(owner) >> np.uint64(1))
    return sigma * _QUANTILES[bits & 4095], sigma * _QUANTILES[bits >> 12 & 4095], sigma * _QUANTILES[bits >> 24 & 4095]
