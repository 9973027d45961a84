"""Each limit in docs/reference/limits.md, passed in one process whose memory is capped."""

import subprocess
import sys
from pathlib import Path

import pytest

RECORD, DEMONSTRATIONS = "a message or chunk of over 256 MiB", "may hold 134,217,728 numbers"
CAUSES = {
    "huge.csv": "larger than 8 MB",
    "lines.csv": "250000 at most",
    "wide.csv": "longer than 10000 characters",
    "points.csv": "100000 at most",
    "hours.csv": "7200 s at most",
    "far.csv": "50 km",
    "inspect huge.onnx": "1024 MiB at most",
    **dict.fromkeys(("zstd.mcap", "lz4.mcap", "huge.mcap", "huge.db3", "report message"), RECORD),
    "huge.db3.zstd": "over 1000 times its size",
    "report long": "over 20,000,000 messages",
    **dict.fromkeys(("huge.json", "report events", "--out config"), "larger than 8 MB"),
    "--out checkpoint": "16 GiB at most",
    "huge.yaml": "256 KiB at most",
    **dict.fromkeys(("aliases.yaml", "itself.yaml"), "with its aliases written out"),
    "grid.yaml": "10,000 at most",
    **dict.fromkeys(("bytes.npz", "huge.zarr", "chunks.zarr", "lerobot"), DEMONSTRATIONS),
    **dict.fromkeys(("none huge.onnx", "none huge.zip"), "256 MiB at most"),
    "huge.zip.npz huge.onnx": "16 MiB at most",
    "--steps 10000000000000": "no number may pass 1e+12",
    "num_envs=5000": "4096 environments at most",
    "rollout=100000": "less than or equal to 65536",
    "actor=5000": "less than or equal to 4096",
    "actor=4096,4096,4096,4096": "33,554,432 weights",
    "rollout=4096": "from 2 to 2097152",
    "buffer_size=1000000000": "37 GiB; 8 is the most",
    "value_samples=256": "pass 536,870,912",
    "window=1000": "32768 at most",
    "--episodes 10001": "from 1 to 10000",
    "--episodes 1001": "from 10 to 1000",
    "19 20": "from 1 to 20 bags",
    "--jobs 1025": "from 1 to 1024",
}


@pytest.mark.slow
def test_an_input_past_a_limit_gets_one_error_within_the_memory_cap():
    pytest.importorskip("zarr"), pytest.importorskip("pyarrow")
    script = Path(__file__).with_name("past_limits.py")
    rows = [line.split("\t") for line in subprocess.check_output([sys.executable, script], text=True).splitlines()]
    assert len(rows) == len(CAUSES)
    for case, status, _, error in rows:
        (cause,) = [cause for ending, cause in CAUSES.items() if case.endswith(ending)]
        assert status == "2" and cause in error, case
