"""The calls that `functions` times. Each side does its imports and set-up, and returns its call."""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.performance import peak_mb
from benchmarks.performance.command_lines import BAG, REFERENCE

Call = Callable[[], Any]
Side = Callable[[Path], Call]  # from the folder of the inputs
ACTOR = "PPO, 2 layers of 64; of 640"
DECODED = ("odom", "applied", "signals")  # those that a flight is made of
STEPS, EPISODES = 100, {"small": 2, "large": 200}
SHIPPED = {"small": "quadrotor-ppo", "large": "quadrotor-bptt"}


def read_ours(inputs: Path) -> Call:
    from entropy_policies.bags.reader import BagReader

    return lambda: deque(BagReader(inputs / "bag").messages(), 0)


def read_mcap(inputs: Path) -> Call:
    from mcap.reader import make_reader

    def read() -> None:
        for path in (inputs / "bag").glob("*.mcap"):
            with path.open("rb") as file:
                deque(make_reader(file).iter_messages(log_time_order=False), 0)

    return read


def read_rosbags(inputs: Path, topics: tuple[str, ...] = ()) -> Call:
    from rosbags.rosbag2 import Reader
    from rosbags.typesys import Stores, get_typestore

    decode = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr

    def read() -> None:
        with Reader(inputs / "bag") as reader:
            wanted = [each for each in reader.connections if Path(each.topic).name in topics]
            for connection, _, data in reader.messages(wanted):  # all, if none is named
                if topics:
                    decode(data, connection.msgtype)

    return read


def decode_ours(inputs: Path) -> Call:
    from entropy_policies.bags.flight import read_flight

    return lambda: read_flight(inputs / "bag")


def decode_rosbags(inputs: Path) -> Call:
    return read_rosbags(inputs, DECODED)


def _writing(inputs: Path, write: Callable[[Path, list], None]) -> Call:
    from entropy_policies.bags.reader import BagReader

    messages = list(BagReader(inputs / "bag").messages())

    def call() -> None:
        with TemporaryDirectory() as folder:
            write(Path(folder), messages)

    return call


def write_ours(inputs: Path) -> Call:
    from entropy_policies.bags.writer import BagWriter

    def write(folder: Path, messages: list) -> None:
        bag = BagWriter(folder, {})
        for message in messages:
            bag.write(*message)
        bag.close()

    return _writing(inputs, write)


def write_mcap(inputs: Path) -> Call:
    from mcap.writer import Writer

    def write(folder: Path, messages: list) -> None:
        with (folder / "bag.mcap").open("wb") as file:
            bag = Writer(file)
            bag.start()
            channels = {topic: bag.register_channel(topic, "cdr", 0) for topic in {each.topic for each in messages}}
            for topic, _, time_ns, data in messages:
                bag.add_message(channels[topic], time_ns, data, time_ns)
            bag.finish()

    return _writing(inputs, write)


def table_ours(inputs: Path) -> Call:
    from entropy_sim.tables import read_table

    return lambda: list(map(read_table(inputs / "reference.csv").column, "txyz"))


def table_numpy(inputs: Path) -> Call:
    import numpy as np

    return lambda: np.loadtxt(inputs / "reference.csv", delimiter=",", skiprows=1)


def demonstrations_ours(inputs: Path) -> Call:
    from entropy_sim.quadrotor.interface import SPEC
    from entropy_training.demonstrations.sources import read_demonstrations

    return lambda: read_demonstrations(SPEC, [inputs / "demonstrations.npz"])


def demonstrations_numpy(inputs: Path) -> Call:
    import numpy as np

    return lambda: dict(np.load(inputs / "demonstrations.npz"))


def load_ours(inputs: Path) -> Call:
    from entropy_ctrl import load_policy

    return lambda: load_policy(inputs / "actor.onnx")


def load_onnxruntime(inputs: Path) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return lambda: onnxruntime.InferenceSession(inputs / "actor.onnx", options)


def load_sb3(inputs: Path) -> Call:
    from stable_baselines3 import PPO

    PPO.load(inputs / "model.zip")  # the first call spends a second on imports
    return lambda: PPO.load(inputs / "model.zip")


def step_ours(inputs: Path) -> Call:
    actor = load_ours(inputs)().bind(1)
    return lambda: [actor.run() for _ in range(STEPS)]


def step_onnxruntime(inputs: Path) -> Call:
    import numpy as np

    session, feed = load_onnxruntime(inputs)(), {"obs": np.zeros((1, 3), np.float32)}
    return lambda: [session.run(None, feed) for _ in range(STEPS)]


def control_ours(inputs: Path) -> Call:
    from entropy_ctrl import Controller

    controller, stamps = Controller(SHIPPED[inputs.name], "hover"), count(0, 10_000_000)
    resting = [0.0, 0.0, 0.0, 1.0, *[0.0] * 9]

    def call() -> None:
        controller.reset()
        for _ in range(STEPS):
            controller.step(resting, next(stamps))

    return call


def control_onnxruntime(inputs: Path) -> Call:
    import numpy as np

    from entropy_policies.policy import find_policy, open_session

    session = open_session("", find_policy(SHIPPED[inputs.name]).read_bytes())
    feed = {port.name: np.zeros((1, *port.shape[1:]), np.float32) for port in session.get_inputs()}
    return lambda: [session.run(None, feed) for _ in range(STEPS)]


def import_ours(inputs: Path) -> Call:
    from entropy_ctrl import import_policy

    def call() -> None:
        with TemporaryDirectory() as folder:
            import_policy(inputs / "model.zip", task="Pendulum-v1", normaliser="none", out=Path(folder, "actor.onnx"))

    return call


def evaluate_ours(inputs: Path) -> Call:
    from entropy_ctrl import evaluate

    return lambda: evaluate(inputs.with_name("small") / "actor.onnx", episodes=EPISODES[inputs.name])


def evaluate_sb3(inputs: Path) -> Call:
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    load_sb3(inputs)
    return lambda: evaluate_policy(
        PPO.load(inputs.with_name("small") / "model.zip"), gymnasium.make("Pendulum-v1"), EPISODES[inputs.name]
    )


MODELS = ["model.zip", "actor.onnx"]
ROWS: list[tuple[str, list[str], dict[str, Side]]] = [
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
    (
        "`quadrotor-ppo`; `quadrotor-bptt`",
        [],
        {f"{STEPS} of `Controller.step`": control_ours, "ONNX Runtime's `run` of the actor alone": control_onnxruntime},
    ),
    (ACTOR, MODELS, {"`import_policy`": import_ours, "SB3's `PPO.load`": load_sb3}),
    ("2; 200 episodes of Pendulum", MODELS, {"`evaluate`": evaluate_ours, "SB3's `evaluate_policy`": evaluate_sb3}),
]


def measure(call: Call, enough_s: float = 0.3) -> dict[str, float]:
    """The median of as many calls as fit, without the first if there are others."""
    seconds: list[float] = []
    while not seconds or (sum(seconds[1:]) < enough_s and sum(seconds) < 3 * enough_s):
        began = time.process_time()
        call()
        seconds.append(time.process_time() - began)
    return {"call": median(seconds[1:] or seconds), "mb": peak_mb()}


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    print(json.dumps(measure(globals()[sys.argv[1]](Path.cwd()))))
