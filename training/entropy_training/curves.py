"""Learning curves, as a TensorBoard event file."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

logger = logging.getLogger(__name__)


class Curves:
    """Appends to an event file directly. torch's writer has a thread, whose death on a full disk kills the run."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._broken = False
        self._write(Event(file_version="brain.Event:2"))
        # This hides the points that a killed run logged after its last checkpoint.
        self._write(Event(step=first_step, session_log=SessionLog(status=SessionLog.START)))

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._write(Event(step=step, summary=Summary(value=values)))

    def stop(self, step: int, reason: str) -> None:
        """Record why the run ends before its last step."""
        self._write(Event(step=step, session_log=SessionLog(status=SessionLog.STOP, msg=reason)))

    def _write(self, event: Event) -> None:
        if self._broken:
            return
        event.wall_time = time.time()
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            self._broken = True
            logger.warning("%s: %s; training goes on without its curves", self._path, error.strerror)
