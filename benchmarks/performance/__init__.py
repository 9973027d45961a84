"""Times and memory. These need an idle machine."""

from pathlib import Path


def peak_mb(pid: int | str = "self") -> float:
    """getrusage's peak would include that of the parent, which survives an exec."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
