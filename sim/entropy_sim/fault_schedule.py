"""The faults of an episode, as they are changed while it runs."""

from collections.abc import Sequence

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault

MOST_FAULTS = 100  # in one episode, with those that have ended


class FaultSchedule:
    """`faults` would give the same episode if they had been known at its start. `period` is a step's, in seconds."""

    def __init__(self, faults: Sequence[Fault], period: float) -> None:
        self.faults, self._period = tuple(faults), period
        self._asked: tuple[Fault | None, ...] = self.faults  # each as it was given, or None once it is taken away

    def changed(self, asked: Sequence[Fault], step: int) -> "FaultSchedule":
        """From this step on, keep the faults that are asked for again, end the others, and add the new ones.

        A new one is timed from this step. The past stays as it was, and in the same order.
        """
        now, added = round(step * self._period, 9), list(asked)
        entries: list[tuple[Fault | None, Fault]] = []
        for given, fault in zip(self._asked, self.faults, strict=True):
            if given is not None and given in added:
                entries.append((added.pop(added.index(given)), fault))
            elif round(fault.start / self._period) < step:
                entries.append((None, fault._replace(end=min(fault.end, now))))
        entries += [(fault, fault._replace(start=now + fault.start, end=now + fault.end)) for fault in added]
        if len(entries) > MOST_FAULTS:
            raise InputError(f"an episode may have {MOST_FAULTS} faults at most; call reset")
        schedule = FaultSchedule([fault for _, fault in entries], self._period)
        schedule._asked = tuple(given for given, _ in entries)
        return schedule
