"""Gives the command an input past each limit, with 1 GiB of memory to spare. Prints its status, CPU time and error."""

import io
import json
import os
import resource
import sqlite3
import struct
import time
import zipfile
from contextlib import closing, redirect_stderr
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import lz4.frame
import numpy as np
import psutil
import pyarrow.dataset
import pyarrow.parquet
import zarr
import zstandard
from mcap.opcode import Opcode

from entropy_ctrl.cli import main
from entropy_policies.bags.mcap_file import MCAP_MAGIC
from entropy_policies.bags.storage import MAX_RECORD_BYTES
from entropy_policies.bags.writer import BagWriter

SPARE_BYTES, HUGE = 2**30, 2**33
TRAIN, IMPORT = "train Pendulum-v1", "import --task toy --normaliser"
CASES = [
    *(f"inspect {name}.csv" for name in ("huge", "lines", "wide", "points", "hours", "far")),
    *(f"inspect {name}" for name in ("huge.onnx", "zstd.mcap", "lz4.mcap", "huge.mcap", "huge.db3", "huge.db3.zstd")),
    *(f"report {name}" for name in ("message", "long", "huge.json", "events")),
    *(f"sweep {name}.yaml" for name in ("huge", "aliases", "itself", "grid")),
    *(f"{TRAIN} --demos {name}" for name in ("bytes.npz", "huge.zarr", "chunks.zarr", "lerobot")),
    *(f"{IMPORT} {names}" for names in ("none huge.onnx", "none huge.zip", "huge.zip.npz huge.onnx")),
    *(f"{TRAIN} --resume --out {name}" for name in ("config", "checkpoint")),
    f"{TRAIN} --steps {10**13}",
    *(f"{TRAIN} --set {it}" for it in ("num_envs=5000", "rollout=100000", "actor=5000", "actor=4096,4096,4096,4096")),
    f"{TRAIN} --set num_envs=4096 rollout=4096",
    f"{TRAIN} --algo sac --set buffer_size={10**9}",
    f"{TRAIN} --algo sql --set batch=65536 value_samples=256",
    f"{TRAIN} --algo bac --set window=1000",
    "eval quadrotor-ppo --episodes 10001",
    "compare quadrotor-ppo quadrotor-ppo --episodes 1001",
    "improve quadrotor-ppo --out better " + " ".join(map(str, range(21))),
    "reproduce toy --jobs 1025",
]


def write(name: str, content: str | bytes = b"", size: int = 0) -> None:
    """With a size, it is filled up with a hole, which takes no disk."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if size:
        os.truncate(path, size)


def write_texts() -> None:
    for name in ("huge.csv", "huge.onnx", "huge.json", "huge.yaml", "config/config.json"):
        write(name, size=HUGE)
    write("lines.csv", "0,0,1\n" * 250_001)
    write("wide.csv", "1," * 10**6)
    write("points.csv", "0,0,1\n" * 100_001)
    write("hours.csv", "t,x,y,z\n0,0,0,1\n1e9,0,0,1")
    write("far.csv", "x,y\n0,0\n400000,0")
    nested = "".join(f", &n{level + 1} [{', '.join([f'*n{level}'] * 10)}]" for level in range(10))
    write("aliases.yaml", f"tasks: toy\nvary:\n  gamma: [&n0 1{nested}]")
    write("itself.yaml", "tasks: &all [*all]")
    write("grid.yaml", json.dumps({"tasks": "toy", "vary": {name: list(range(100)) for name in "abcde"}}))
    write("events/config.json", json.dumps({"task": "toy", "algo": "ppo", "seed": 0, "settings": {}}))
    write("events/events.out.tfevents.0", size=HUGE)


def write_bags() -> None:
    zeros = bytes(2**22)
    zstd = zstandard.compress(zeros) * (HUGE // len(zeros))
    frame = lz4.frame.compress(zeros, block_size=lz4.frame.BLOCKSIZE_MAX4MB, block_linked=False, store_size=False)
    for name, packed in {"zstd": zstd, "lz4": frame[:7] + frame[7:-4] * 512 + frame[-4:]}.items():
        chunk = struct.pack("<28xI", len(name)) + name.encode() + struct.pack("<Q", len(packed)) + packed
        write(f"{name}.mcap", MCAP_MAGIC + struct.pack("<BQ", Opcode.CHUNK, len(chunk)) + chunk)
    write("huge.mcap", MCAP_MAGIC + struct.pack("<BQ", Opcode.MESSAGE, HUGE), size=HUGE + 100)
    write("huge.db3.zstd", zstd)
    with closing(sqlite3.connect("huge.db3")) as database:  # as a view, the message takes no disk
        database.execute("CREATE TABLE topics (id, name, type)")
        row = f"1 id, 1 topic_id, 0 timestamp, zeroblob({MAX_RECORD_BYTES + 1}) data"
        database.execute(f"CREATE VIEW messages AS SELECT {row}")
    for name, data in {"message": zstd, "long": b""}.items():
        with closing(BagWriter(Path(name), {})) as bag:
            bag.write("/odom", "nav_msgs/msg/Odometry", 0, data)
    counted = Path("long/metadata.yaml").read_text().replace("message_count: 1\n", f"message_count: {10**9}\n")
    write("long/metadata.yaml", counted)


def write_arrays() -> None:
    """Their headers give the sizes, and the contents are left out."""
    with zipfile.ZipFile("bytes.npz", "w") as archive, archive.open("state.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (2**27, 3)})
    run = {"task": "Pendulum-v1", "algo": "ppo", "seed": 0, "device": "cpu", "settings": {}}
    write("checkpoint/config.json", json.dumps(run))
    for name in ("huge.zip", "huge.zip.npz", "checkpoint/checkpoint.pt"):
        with zipfile.ZipFile(name, "w") as archive:
            for member in ("data", "policy.pth", "more"):
                archive.writestr(member, b"")
                archive.getinfo(member).file_size = HUGE
    for name, rows, chunk in [("huge.zarr", HUGE, 100), ("chunks.zarr", 100, HUGE)]:
        root = zarr.open_group(name, mode="w")
        for key in ("data/state", "data/action", "meta/episode_ends"):
            root.zeros(name=key, shape=(rows,), chunks=(chunk,), dtype="f4")
    features = {name: {"shape": [HUGE]} for name in ("observation.state", "action")}
    write("lerobot/meta/info.json", json.dumps({"fps": 10, "features": features}))
    write("lerobot/data/0/0.parquet")
    columns = {name: [0] for name in (*features, "timestamp", "episode_index", "frame_index")}
    pyarrow.parquet.write_table(pyarrow.table(columns), "lerobot/data/0/0.parquet")


def refuse_all() -> None:
    modules = "train sweeps.sweep importing.import_policy improvement.improve reproduction.papers reports.bag"
    for module in modules.split():  # first, as they are no part of a refusal's cost
        import_module(f"entropy_training.{module}")
    cap = psutil.Process().memory_info().data + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    for case in CASES:
        began = time.process_time()
        with redirect_stderr(io.StringIO()) as said:
            status = main(case.split())
        print(case, status, f"{time.process_time() - began:.2f} s", said.getvalue().strip(), sep="\t")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_texts(), write_bags(), write_arrays()
        refuse_all()
