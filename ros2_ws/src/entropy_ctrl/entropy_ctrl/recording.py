"""What the recorder keeps: the seconds around each failure, and everything if asked."""

import math
import shutil
from collections import deque
from collections.abc import Callable
from pathlib import Path

from entropy_policies.bags.storage import Message
from entropy_policies.bags.writer import BagWriter, standard_types
from entropy_sim.errors import InputError
from entropy_sim.files import create_dated_folder

RING_BYTES = 32 * 2**20
# What Python spends on a kept message besides its data.
MESSAGE_OVERHEAD_BYTES = 300
# How long a failure bag waits past its end for the other topics of a batch, unless a flush comes first.
LATE_NS = 1_000_000_000
# A smaller step back within one topic is disorder, not a jump of the clock.
JUMP_NS = 100_000_000
# A time this far from the others is from another clock, such as the wall's during a simulation.
FOREIGN_NS = 60_000_000_000
MAX_REASONS = MAX_PROBLEMS = 8


class _SteadyClock:
    """Message time with its jumps back, and its leaps far ahead, taken out.

    Each topic is followed by itself, because batches step back in time from one topic to the next.
    """

    def __init__(self) -> None:
        self.now_ns = 0
        self._now_offset_ns = 0
        self._last_and_offset_ns: dict[str, tuple[int, int]] = {}

    def advance(self, topic: str, time_ns: int) -> int:
        last_ns, offset_ns = self._last_and_offset_ns.get(topic, (time_ns, 0))
        if time_ns < last_ns - JUMP_NS:
            offset_ns += last_ns - time_ns
        offset_ns = self._plausible_offset_ns(time_ns, offset_ns)
        self._last_and_offset_ns[topic] = time_ns, offset_ns
        if time_ns + offset_ns >= self.now_ns:
            self.now_ns, self._now_offset_ns = time_ns + offset_ns, offset_ns
        return time_ns + offset_ns

    def not_before_now(self, time_ns: int) -> int:
        return max(self.now_ns, time_ns + self._plausible_offset_ns(time_ns, self._now_offset_ns))

    def _plausible_offset_ns(self, time_ns: int, offset_ns: int) -> int:
        # Followed blindly, one time in the far future would make all later messages too old to keep.
        for candidate_ns in (offset_ns, self._now_offset_ns):
            if abs(time_ns + candidate_ns - self.now_ns) <= FOREIGN_NS:
                return candidate_ns
        return self.now_ns - time_ns


class _Ring:
    """The latest messages, and of each latched topic the one that was in force when they began."""

    def __init__(self) -> None:
        self._entries: deque[tuple[int, bool, Message]] = deque()
        self._in_force: dict[str, Message] = {}
        self._bytes = 0

    def add(self, message: Message, steady_ns: int, latched: bool, keep_from_ns: int) -> None:
        self._entries.append((steady_ns, latched, message))
        self._bytes += len(message.data) + MESSAGE_OVERHEAD_BYTES
        while self._entries and (self._entries[0][0] < keep_from_ns or self._bytes > RING_BYTES):
            _, was_latched, oldest = self._entries.popleft()
            self._bytes -= len(oldest.data) + MESSAGE_OVERHEAD_BYTES
            if was_latched:
                self._in_force[oldest.topic] = oldest

    def save(self, bag: BagWriter, now_ns: int) -> None:
        # At its own time, an old latched message would make a player wait through the silence after it.
        start_ns = min((message.time_ns for _, latched, message in self._entries if not latched), default=now_ns)
        for message in self._in_force.values():
            bag.write(*message._replace(time_ns=start_ns))
        for _, _, message in self._entries:
            bag.write(*message._replace(time_ns=max(message.time_ns, start_ns)))
        bag.flush()


class BagRecorder:
    """Failure bags under `failure_dir`, and one bag of everything at `record_dir`.

    `bags` lists every bag begun. A failed write ends that bag and is added to `problem`; it never raises.
    """

    def __init__(
        self,
        failure_dir: Path,
        record_dir: Path | None,
        about: dict[str, str],
        before_s: float,
        after_s: float,
        cap_mb: float = math.inf,
    ) -> None:
        self.bags: list[Path] = []
        self._problems: dict[str, None] = {}  # an ordered set
        self._failure_dir = failure_dir
        self._about = about
        self._cap_mb, self._closed_mb = cap_mb, 0.0
        self._before_ns = round(before_s * 1e9)
        self._after_ns = round(after_s * 1e9)
        self._clock = _SteadyClock()
        self._ring = _Ring()
        self._reasons: list[str] = []
        self._failure_end_ns = 0
        self._failure_bag: BagWriter | None = None
        self._full_bag: BagWriter | None = None
        standard_types()  # slow to load, so not left until a failure
        if record_dir is not None:
            try:
                self._full_bag = BagWriter(record_dir, about)
            except OSError as error:
                raise InputError(_cannot_record(error)) from error
            self.bags.append(record_dir)

    @property
    def problem(self) -> str | None:
        """Names each bag that was cut short or not saved."""
        return "; ".join(self._problems) or None

    def _note(self, problem: str) -> None:
        """The last places are reused, so that the message stays short on a disk that stays full."""
        if problem not in self._problems and len(self._problems) >= MAX_PROBLEMS:
            self._problems.popitem()
        self._problems[problem] = None

    def add(self, topic: str, type_name: str, time_ns: int, data: bytes, latched: bool = False) -> None:
        message = Message(topic, type_name, time_ns, data)
        # A latched message can be of any age, so it says nothing about the time.
        steady_ns = self._clock.now_ns if latched else self._clock.advance(topic, time_ns)
        self._ring.add(message, steady_ns, latched, keep_from_ns=self._clock.now_ns - self._before_ns)
        self._full_bag = self._attempt(self._full_bag, lambda bag: bag.write(*message))
        if self._clock.now_ns > self._failure_end_ns + LATE_NS:
            self._close_failure_bag()
        if latched or steady_ns <= self._failure_end_ns:
            self._failure_bag = self._attempt(self._failure_bag, lambda bag: bag.write(*message))

    def trigger(self, reason: str, time_ns: int) -> bool:
        """Save the ring and the next `after_s` seconds, in the open failure bag or a new one. False if it cannot."""
        self._close_failure_bag_if_over()
        if self._failure_bag is None:  # counted anew, since bags may have been moved away
            self._closed_mb = sum(map(_megabytes, self._failure_dir.glob("failure-*")))
        if self._stop_at_the_cap():
            return False
        self._failure_end_ns = max(self._failure_end_ns, self._clock.not_before_now(time_ns) + self._after_ns)
        if self._failure_bag is None:
            self._reasons = [reason]
            self._failure_bag = self._attempt(self._open_failure_bag(reason), lambda bag: self._ring.save(bag, time_ns))
        elif reason not in self._reasons and len(self._reasons) < MAX_REASONS:
            self._reasons.append(reason)
            changes = {"reason": "; ".join(self._reasons)}
            self._failure_bag = self._attempt(self._failure_bag, lambda bag: bag.update_about(changes))
        return self._failure_bag is not None

    def flush(self) -> None:
        """Make all that was added survive a kill. Call it between batches."""
        self._close_failure_bag_if_over()
        self._failure_bag = self._attempt(self._failure_bag, BagWriter.flush)
        self._full_bag = self._attempt(self._full_bag, BagWriter.flush)
        if self._failure_bag is not None:
            self._stop_at_the_cap()

    def close(self) -> None:
        self._close_failure_bag()
        full_bag = self._attempt(self._full_bag, BagWriter.close)
        self._full_bag = None
        if full_bag is not None and full_bag.remove_if_empty():
            self.bags.remove(full_bag.folder)

    def _open_failure_bag(self, reason: str) -> BagWriter | None:
        folder = None
        try:
            folder = create_dated_folder(self._failure_dir, "failure")
            bag = BagWriter(folder, self._about | {"reason": reason})
        except OSError as error:
            self._note(_cannot_record(error))
            if folder is not None:
                shutil.rmtree(folder, ignore_errors=True)
            return None
        self.bags.append(folder)
        return bag

    def _close_failure_bag_if_over(self) -> None:
        if self._clock.now_ns > self._failure_end_ns:
            self._close_failure_bag()

    def _close_failure_bag(self) -> None:
        self._attempt(self._failure_bag, BagWriter.close)
        self._failure_bag = None

    def _stop_at_the_cap(self) -> bool:
        open_mb = _megabytes(self._failure_bag.folder) if self._failure_bag else 0
        if full := self._closed_mb + open_mb >= self._cap_mb:
            self._close_failure_bag()
            self._note(f"{self._failure_dir} has reached its cap of {self._cap_mb:g} MB of failure bags; move some")
        return full

    def _attempt(self, bag: BagWriter | None, action: Callable[[BagWriter], None]) -> BagWriter | None:
        """Return the bag if it can still be written after the action."""
        if bag is None:
            return None
        try:
            action(bag)
        except OSError as error:
            self._note(_cannot_record(error))
            return None
        return bag


def _megabytes(bag: Path) -> float:
    return sum(path.stat().st_size for path in bag.glob("*.mcap")) / 1e6


def _cannot_record(error: OSError) -> str:
    return f"cannot record to {error.filename}: {error.strerror}"
