"""The benchmarks behind the figures in the manual. `python -m benchmarks` lists them."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
