"""The policies that come with the project. Listing them imports no library."""

from pathlib import Path

SHIPPED = Path(__file__).parent


def shipped_policies() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.onnx"))


def default_policy(task: str) -> str | None:
    """The name of a task's default shipped policy, if it has one."""
    return next((name for algo in ("bptt", "ppo") if (name := f"{task}-{algo}") in shipped_policies()), None)
