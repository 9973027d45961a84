"""The command lines of each table. They run in order, so one may read what an earlier one wrote."""

from typing import NamedTuple


class Case(NamedTuple):
    title: str
    sizes: str
    line: str
    values: tuple = ("", "")  # for the line's {}, with the small input and the large
    inputs: tuple = ()  # that `paths.inputs` makes
    cold: bool = False  # with no kernel compiled yet


ONCE = ("",)
BAG = "10 s; 10 min at 100 Hz"
TRACK, REFERENCE = "400 m; 4 km, a point every 0.2 m", "10 s; 10 min of timed points at 100 Hz"
ACTOR = "PPO, 2 layers of 64; of 640"
FLOWN = "those two bags"

COMMANDS = {
    "files": [
        Case("`--help`", "", "--help", ONCE),
        Case("`tasks`", "", "tasks", ONCE),
        Case("`doctor`", "no robot; `quadrotor`", "doctor {}", ("", "quadrotor --namespace benchmark")),
        Case("`inspect` a policy", "`quadrotor-ppo`; `quadrotor-efp`", "inspect quadrotor-{}", ("ppo", "efp")),
        Case("`inspect` a bag", BAG, "inspect bag", inputs=("bag",)),
        Case("`inspect` a track", TRACK, "inspect track.csv", inputs=("track.csv",)),
        Case("`inspect` a reference", REFERENCE, "inspect reference.csv", inputs=("reference.csv",)),
        Case("`report` a bag", BAG, "report bag", inputs=("bag",)),
        Case(
            "`import` a zip",
            ACTOR,
            "import model.zip --task Pendulum-v1 --normaliser none --out imported.onnx",
            inputs=("model.zip",),
        ),
    ],
    "learning": [
        Case(
            "`train quadrotor --no-monitor`",
            "250,000; 25 million steps",
            "train quadrotor --no-monitor --steps {} --out run",
            (250_000, 25_000_000),
        ),
        Case("`diagnose`", "those two runs", "diagnose run --out diagnosis"),
        Case("`report` a run", "those two runs", "report run"),
        Case(
            "`calibrate quadrotor-ppo`",
            "`--rate` 10; 0.1",
            "calibrate quadrotor-ppo --rate {} --out calibrated.onnx",
            (10, 0.1),
        ),
        Case("`sweep`", "2; 160 runs of one rollout", "sweep grid.yaml --out sweep", inputs=("grid.yaml",)),
        Case("`report` a sweep", "those two sweeps", "report sweep"),
        Case("`reproduce toy`", "`--size quick`", "reproduce toy --out reproduction", ONCE),
    ],
    "scoring": [
        Case("`eval quadrotor-ppo`", "2; 200 episodes", "eval quadrotor-ppo --episodes {}", (2, 200)),
        Case("The same, batched", "2; 200 episodes", "eval quadrotor-ppo --world batched --episodes {}", (2, 200)),
        Case("The same, first ever", "2 episodes", "eval quadrotor-ppo --world batched --episodes 2", ONCE, cold=True),
        Case("`eval vehicle-ppo`", "2; 200 episodes", "eval vehicle-ppo --episodes {}", (2, 200)),
        Case("`eval opencat-ppo`", "2; 20 episodes", "eval opencat-ppo --episodes {}", (2, 20)),
        Case("`compare`", "10; 500 episodes", "compare quadrotor-sac quadrotor-ppo --episodes {}", (10, 500)),
        Case(
            "`improve quadrotor-ppo`",
            "1; 10 bags of a delay",
            "improve quadrotor-ppo {} --out improved",
            tuple(" ".join(f"failures/{seed}" for seed in range(count)) for count in (1, 10)),
            ("failures",),
        ),
    ],
    "running": [
        Case(
            "`run quadrotor --lockstep --record`",
            "10; 110 s of flight",
            "run quadrotor --lockstep --namespace benchmark --duration {} --record flown",
            (10, 110),
        ),
        Case("`calibrate` from a bag", FLOWN, "calibrate quadrotor-ppo flown --rate 3600 --out from-bag.onnx"),
        Case(
            "`train --demos --steps 100`",
            FLOWN,
            "train quadrotor --demos flown --steps 100 --no-monitor --out imitation",
        ),
    ],
}
