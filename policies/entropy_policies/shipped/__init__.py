"""The policies that come with the project. Listing them imports no library."""

from pathlib import Path

SHIPPED = Path(__file__).parent


def shipped_policies() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.onnx"))
