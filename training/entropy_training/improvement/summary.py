"""The files in the folder of an `improve`, and the one that says how it ended. Reports read it without torch."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

SUMMARY, FINDINGS, COMPARISON = "summary.json", "findings.json", "comparison.json"
UNSURVIVABLE, NOTHING_FOUND = "unsurvivable", "nothing-found"


class Summary(BaseModel):
    """The content of `summary.json`."""

    old: str  # the policy that was to be improved
    verdict: str
    method: str  # what was trained, or why nothing was
    warnings: list[str]  # all that were logged meanwhile


class _WarningList(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("entropy_") and record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())
        if logging.root.handlers == [self] and logging.lastResort:  # logging prints by itself only with no handler
            logging.lastResort.handle(record)


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Collect the warnings that our packages log. They are still shown as usual."""
    logging.root.addHandler(handler := _WarningList())
    try:
        yield handler.messages
    finally:
        logging.root.removeHandler(handler)
