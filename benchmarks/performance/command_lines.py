"""The command lines of each table. They run in order, so one may read what an earlier one wrote."""

from shlex import quote
from typing import NamedTuple

from benchmarks import EXAMPLES


class Case(NamedTuple):
    title: str
    sizes: str
    line: str
    values: tuple[object, ...] = ("", "")  # for the line's {}, with the small input and the large
    inputs: tuple[str, ...] = ()  # that `inputs.py` makes
    cold: bool = False  # with no kernel compiled yet


ONCE = ("",)
BAG = "10 s; 10 min at 100 Hz"
TRACK, REFERENCE = "400 m; 4 km, a point every 0.2 m", "10 s; 10 min of timed points at 100 Hz"
FLOWN = "those two bags"
TRAIN, SAC = "train quadrotor --no-monitor", "--algo sac --steps {} --out sac"
CALIBRATE = "calibrate quadrotor --rate 10"  # a lower rate can be out of reach
RUN = "run quadrotor --lockstep --namespace benchmark"
LOG, MAPPED = "20 s; 10 min of CSV at 100 Hz", "log.csv --columns quadrotor-columns.yaml"
CARRIER, QUADRUPED, RECURRENT = (
    quote(str(EXAMPLES / f"{name}.yaml")) for name in ("task/carrier", "quadruped", "recurrent")
)
GRU = f"gru.onnx --task quadrotor-rates --description {RECURRENT} --normaliser none --actions direct"
WALK = "run quadruped --policy walker --reference speed=0.5 --lockstep --namespace benchmark"

COMMANDS = {
    "files": [
        Case("`--help`", "", "--help", ONCE),
        Case("`inspect` a track", TRACK, "inspect track.csv", inputs=("track.csv",)),
        Case("`tasks`", "", "tasks", ONCE),
        Case("`doctor`", "no robot; `quadrotor`", "doctor {}", ("", "quadrotor --namespace benchmark")),
        Case("`inspect` a policy", "`quadrotor-bptt`; `quadrotor-efp`", "inspect quadrotor-{}", ("bptt", "efp")),
        Case("`inspect` a bag", BAG, "inspect bag", inputs=("bag",)),
        Case("`inspect` a reference", REFERENCE, "inspect reference.csv", inputs=("reference.csv",)),
        Case("`report` a bag", BAG, "report bag", inputs=("bag",)),
    ],
    "learning": [
        Case(
            "`train --no-monitor`", "200,000; 2 million steps", f"{TRAIN} --steps {{}} --out run", (200_000, 2_000_000)
        ),
        Case("`report` a run", "those two runs", "report run"),
        Case("The same `train`, by SAC", "250,000; 2.5 million steps", f"{TRAIN} {SAC}", (250_000, 2_500_000)),
        Case("`diagnose`", "those two runs", "diagnose sac --out diagnosis"),
        Case("`calibrate --rate 10`", "`--effort` 0.3; 3", f"{CALIBRATE} --effort {{}} --out new.onnx", (0.3, 3)),
        Case("`sweep`", "2; 160 runs of one PPO rollout", "sweep grid.yaml --out sweep", inputs=("grid.yaml",)),
        Case("`report` a sweep", "those two sweeps", "report sweep"),
        Case("`reproduce toy`", "`--size quick`", "reproduce toy --out reproduction", ONCE),
    ],
    "scoring": [
        Case("`eval quadrotor`", "2; 200 episodes", "eval quadrotor --episodes {}", (2, 200)),
        Case("The same, batched", "2; 200 episodes", "eval quadrotor --world batched --episodes {}", (2, 200)),
        Case("The same, first ever", "2 episodes", "eval quadrotor --world batched --episodes 2", ONCE, cold=True),
        Case("`eval vehicle`", "2; 200 episodes", "eval vehicle --episodes {}", (2, 200)),
        Case("`eval opencat`", "2; 20 episodes", "eval opencat --episodes {}", (2, 20)),
        Case("`compare`", "10; 200 episodes", "compare quadrotor-ppo quadrotor --episodes {}", (10, 200)),
    ],
    "running": [
        Case("`run --lockstep --record`", "15; 150 s of flight", f"{RUN} --duration {{}} --record flown", (15, 150)),
        Case("`calibrate` from a bag", FLOWN, "calibrate quadrotor flown --rate 3600 --out from-bag.onnx"),
        Case("`train --demos --steps 100`", FLOWN, f"{TRAIN} --demos flown --steps 100 --out imitation"),
    ],
    "logs": [
        Case("`replay` a bag", BAG, "replay quadrotor bag", inputs=("bag",)),
        Case("`view` a bag, until its page is ready", BAG, "view bag --port 0", inputs=("bag",)),
        Case("`inspect --columns`", LOG, f"inspect {MAPPED}", inputs=("log.csv",)),
        Case("`replay --columns`", LOG, f"replay quadrotor {MAPPED}", inputs=("log.csv",)),
        Case("`report --columns`", LOG, f"report {MAPPED}", inputs=("log.csv",)),
    ],
    "own": [
        Case("`import` a GRU", "64; 640 units", f"import {GRU} --out imported.onnx", inputs=("gru.onnx",)),
        Case(
            "`train --no-monitor` a task file",
            "200,000; 2 million steps",
            f"train {CARRIER} --no-monitor --steps {{}} --out carrier",
            (200_000, 2_000_000),
        ),
        Case(
            "The same, for the quadruped",
            "20,000; 200,000 steps",
            f"train {QUADRUPED} --no-monitor --steps {{}} --out quadruped",
            (20_000, 200_000),
        ),
        Case("`eval` the quadruped", "2; 20 episodes", "eval walker --episodes {}", (2, 20), ("walker",)),
        Case("`run --lockstep --record` it", "18; 180 s", f"{WALK} --duration {{}} --record walked", (18, 180)),
        Case("`identify` it", FLOWN, f"identify {QUADRUPED} walked --out identified.yaml"),
        Case("`report` its config", "those two configs", "report identified.yaml"),
    ],
}
