"""Percentiles of latency, in memory that does not grow with the run."""

import numpy as np

_BIN_NS, _BINS = 5_000, 20_000  # up to 100 ms; anything later falls in the last bin


class Latencies:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, latency_ns: int) -> None:
        self._counts[min(max(latency_ns, 0) // _BIN_NS, _BINS - 1)] += 1

    def percentile_ms(self, percent: float) -> float | None:
        totals = self._counts.cumsum()
        if not totals[-1]:
            return None
        return (int(np.searchsorted(totals, totals[-1] * percent / 100)) + 0.5) * _BIN_NS / 1e6
