"""Our functions beside their nearest peers. Each of these does its imports and set-up, and returns the call to time."""

import json
import os
import sys
import time
from collections import deque
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from paths import by_size, peak_mb
from paths.commands import ACTOR, BAG, REFERENCE

ENOUGH_S = 0.3
DECODED = ("odom", "applied", "signals")  # those that a flight is made of
STEPS = 100


def read_ours():
    from entropy_policies.bags.reader import BagReader

    return lambda: deque(BagReader("bag").messages(), 0)


def read_mcap():
    from mcap.reader import make_reader

    def read():
        for path in Path("bag").glob("*.mcap"):
            with path.open("rb") as file:
                deque(make_reader(file).iter_messages(log_time_order=False), 0)

    return read


def read_rosbags(topics=()):
    from rosbags.rosbag2 import Reader
    from rosbags.typesys import Stores, get_typestore

    decode = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr

    def read():
        with Reader("bag") as reader:
            wanted = [each for each in reader.connections if Path(each.topic).name in topics]
            for connection, _, data in reader.messages(wanted):  # all, if none is named
                if topics:
                    decode(data, connection.msgtype)

    return read


def decode_ours():
    from entropy_policies.bags.flight import read_flight

    return lambda: read_flight("bag")


def decode_rosbags():
    return read_rosbags(DECODED)


def _writing(write):
    from entropy_policies.bags.reader import BagReader

    messages = list(BagReader("bag").messages())

    def call():
        with TemporaryDirectory() as folder:
            write(Path(folder), messages)

    return call


def write_ours():
    from entropy_policies.bags.writer import BagWriter

    def write(folder, messages):
        bag = BagWriter(folder, {})
        for message in messages:
            bag.write(*message)
        bag.close()

    return _writing(write)


def write_mcap():
    from mcap.writer import Writer

    def write(folder, messages):
        with (folder / "bag.mcap").open("wb") as file:
            bag = Writer(file)
            bag.start()
            channels = {topic: bag.register_channel(topic, "cdr", 0) for topic in {each.topic for each in messages}}
            for topic, _, time_ns, data in messages:
                bag.add_message(channels[topic], time_ns, data, time_ns)
            bag.finish()

    return _writing(write)


def table_ours():
    from entropy_sim.tables import read_table

    return lambda: list(map(read_table("reference.csv").column, "txyz"))


def table_numpy():
    import numpy as np

    return lambda: np.loadtxt("reference.csv", delimiter=",", skiprows=1)


def demonstrations_ours():
    from entropy_sim.quadrotor.interface import SPEC
    from entropy_training.demonstrations.sources import read_demonstrations

    return lambda: read_demonstrations(SPEC, ["demonstrations.npz"])


def demonstrations_numpy():
    import numpy as np

    return lambda: dict(np.load("demonstrations.npz"))


def load_ours():
    from entropy_policies.policy import load_policy

    return lambda: load_policy("actor.onnx")


def load_onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return lambda: onnxruntime.InferenceSession("actor.onnx", options)


def load_sb3():
    from stable_baselines3 import PPO

    PPO.load("model.zip")  # the first call spends a second on imports
    return lambda: PPO.load("model.zip")


def step_ours():
    actor = load_ours()().bind(1)
    return lambda: [actor.run() for _ in range(STEPS)]


def step_onnxruntime():
    import numpy as np

    session, inputs = load_onnxruntime()(), {"obs": np.zeros((1, 3), np.float32)}
    return lambda: [session.run(None, inputs) for _ in range(STEPS)]


def import_ours():
    from entropy_training.importing.import_policy import import_policy

    def call():
        with TemporaryDirectory() as folder:
            import_policy("model.zip", task="Pendulum-v1", normaliser="none", out=Path(folder, "actor.onnx"))

    return call


def evaluate_ours():
    from entropy_training.evaluate import evaluate

    return lambda: evaluate("../small/actor.onnx", episodes=by_size(2, 200))


def evaluate_sb3():
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    load_sb3()
    return lambda: evaluate_policy(PPO.load("../small/model.zip"), gymnasium.make("Pendulum-v1"), by_size(2, 200))


MODELS = ("model.zip", "actor.onnx")
ROWS = [
    (BAG, ["bag"], {"`BagReader.messages`": read_ours, "mcap": read_mcap, "rosbags": read_rosbags}),
    (BAG, ["bag"], {"`read_flight`": decode_ours, "rosbags, keeping nothing": decode_rosbags}),
    (BAG, ["bag"], {"`BagWriter`": write_ours, "mcap": write_mcap}),
    (REFERENCE, ["reference.csv"], {"`read_table`": table_ours, "`numpy.loadtxt`": table_numpy}),
    (
        "10; 6,000 episodes of 3 s",
        ["demonstrations.npz"],
        {"`read_demonstrations`": demonstrations_ours, "`numpy.load`": demonstrations_numpy},
    ),
    (ACTOR, MODELS, {"`load_policy`": load_ours, "ONNX Runtime": load_onnxruntime}),
    (ACTOR, MODELS, {f"{STEPS} steps of a bound policy": step_ours, "ONNX Runtime's `run`": step_onnxruntime}),
    (ACTOR, MODELS, {"`import_policy`": import_ours, "SB3's `PPO.load`": load_sb3}),
    ("2; 200 episodes of Pendulum", MODELS, {"`evaluate`": evaluate_ours, "SB3's `evaluate_policy`": evaluate_sb3}),
]


def measure(call):
    """The median of as many calls as fit, without the first if there are others."""
    seconds = []
    while sum(seconds[1:]) < ENOUGH_S and sum(seconds) < 3 * ENOUGH_S:
        began = time.process_time()
        call()
        seconds.append(time.process_time() - began)
    return {"call": median(seconds[1:] or seconds), "mb": peak_mb()}


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    listed = [
        {"sizes": sizes, "inputs": inputs, "sides": {title: side.__name__ for title, side in sides.items()}}
        for sizes, inputs, sides in ROWS
    ]
    print(json.dumps(measure(globals()[sys.argv[1]]()) if sys.argv[1:] else {"rows": listed}))
