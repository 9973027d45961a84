"""The parts of breadth.py. Each runs as a process of its own, in a folder named `small` or `large`, and prints JSON."""

from pathlib import Path


def by_size(small, large):
    return {"small": small, "large": large}[Path.cwd().name]


def peak_mb(pid="self"):
    """getrusage's peak would include that of the parent, which survives an exec."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
