"""Which cells each experiment needs, what the paper claims of them, and the returns that it prints."""

from typing import NamedTuple

from entropy_training.json_file import Json

TOY, VEHICLE, QUADROTOR, SIMPLE = "toy", "vehicle-circle", "quadrotor-line", "quadrotor-line-simple"
OPENCAT, ACROBOT, OBSTACLE, HOPPER = "opencat-sprint", "acrobot", "obstacle2d", "Hopper-v5"


class Method(NamedTuple):
    algo: str
    changes: Json


METHODS = {
    "sac": Method("sac", {}),
    "ppo": Method("ppo", {"scale_actions": False}),
    "sac-adaent": Method("sac-adaent", {}),
    "sac-auto": Method("sac-auto", {}),
    "ddpg": Method("ddpg", {}),
    "sql": Method("sql", {}),
    "sql-adaent": Method("sql-adaent", {}),
    # Controls that the paper lacks. Each differs from `ppo` or `sac` in one setting.
    "ppo-scaled": Method("ppo", {"scale_actions": True}),
    "ppo-wide": Method("ppo", {"scale_actions": False, "std": 1.0}),
    "sac-no-entropy": Method("sac", {"alpha": 0.0}),
    "sac-cool": Method("sac", {"alpha": 0.2}),
}


class Cell(NamedTuple):
    task: str
    method: str

    def __str__(self) -> str:
        return f"{self.method} on {self.task}"


SAC_FAILS, SAC_SUCCEEDS = (QUADROTOR, VEHICLE, OPENCAT), (ACROBOT, OBSTACLE, HOPPER)
KEEPS_UP_SLACK = 0.1


class Claim(NamedTuple):
    """`first` has the higher return, or with `slack` falls short of `second` by less than that share."""

    first: Cell
    second: Cell
    slack: float = 0.0

    def __str__(self) -> str:
        relation = "keeps up with" if self.slack else "beats"
        if self.first.task == self.second.task:
            return f"{self.first.method} {relation} {self.second}"
        return f"{self.first} {relation} {self.second}"


class Experiment(NamedTuple):
    title: str
    cells: list[Cell]
    claims: list[Claim]


def _grid(tasks: tuple[str, ...], *methods: str) -> list[Cell]:
    return [Cell(task, method) for task in tasks for method in methods]


def _claims(first: str, second: str, *tasks: str, slack: float = 0.0) -> list[Claim]:
    return [Claim(Cell(task, first), Cell(task, second), slack) for task in tasks]


# The other tasks' bounds are -1 and 1, where `ppo` is scaled as SAC is already.
_RESCALED = (QUADROTOR, ACROBOT, OBSTACLE)
_TABLE_4 = (QUADROTOR, VEHICLE, HOPPER)

EXPERIMENTS = {
    "toy": Experiment(
        "Figure 2: the toy example",
        _grid((TOY,), "sac", "ppo", "sac-adaent", "sac-cool", "ppo-wide"),
        [*_claims("ppo", "sac", TOY), *_claims("sac-cool", "sac", TOY), *_claims("ppo-wide", "sac", TOY)],
    ),
    "sac-ppo": Experiment(
        "Figure 4: SAC against PPO",
        _grid(SAC_FAILS + SAC_SUCCEEDS, "sac", "ppo"),
        [*_claims("ppo", "sac", *SAC_FAILS), *_claims("sac", "ppo", *SAC_SUCCEEDS)],
    ),
    "control": Experiment(
        "SAC against PPO with SAC's action scaling or initial standard deviation, and against itself without entropy",
        [*_grid(_RESCALED, "sac", "ppo", "ppo-scaled"), *_grid((QUADROTOR,), "sac-no-entropy", "ppo-wide")],
        [
            *_claims("ppo-scaled", "sac", QUADROTOR),
            *_claims("sac-no-entropy", "sac", QUADROTOR),
            *_claims("ppo-wide", "sac", QUADROTOR),
            *_claims("sac", "ppo-scaled", ACROBOT, OBSTACLE),
        ],
    ),
    "dynamics": Experiment(
        "Figure 1: simple against realistic quadrotor dynamics",
        _grid((QUADROTOR, SIMPLE), "sac", "ppo", "ppo-scaled"),
        [Claim(Cell(SIMPLE, "sac"), Cell(QUADROTOR, "sac")), *_claims("ppo", "sac", QUADROTOR)],
    ),
    "figure-11": Experiment(
        "Figure 11: a tuned temperature, and DDPG",
        _grid(SAC_FAILS + SAC_SUCCEEDS, "sac", "ppo", "sac-auto", "ddpg"),
        _claims("ppo", "sac-auto", *SAC_FAILS),
    ),
    "table-3": Experiment(
        "Table 3: AdaEnt where SAC succeeds",
        _grid(SAC_SUCCEEDS, "sac", "sac-adaent"),
        _claims("sac-adaent", "sac", *SAC_SUCCEEDS, slack=KEEPS_UP_SLACK),
    ),
    "table-4": Experiment(
        "Table 4: AdaEnt on SAC and on soft Q-learning",
        _grid(_TABLE_4, "sac", "sac-adaent", "sac-auto", "sql", "sql-adaent"),
        [*_claims("sac-adaent", "sac", QUADROTOR, VEHICLE), *_claims("sql-adaent", "sql", QUADROTOR, VEHICLE)],
    ),
}
EXPERIMENTS["misleading"] = Experiment(
    "When Maximum Entropy Misleads: every experiment",
    list(dict.fromkeys(cell for each in EXPERIMENTS.values() for cell in each.cells)),
    list(dict.fromkeys(claim for each in EXPERIMENTS.values() for claim in each.claims)),
)

# Mean and standard deviation, from Tables 3 and 4. The toy's are the endings that Section 4 reports.
PAPER_RETURNS = {
    Cell(TOY, "sac"): (-1.0, None),
    Cell(TOY, "ppo"): (1.0, None),
    Cell(VEHICLE, "sac"): (-2003.85, 867.82),
    Cell(VEHICLE, "sac-auto"): (-1551.96, 636.88),
    Cell(VEHICLE, "sac-adaent"): (-1250.45, 725.40),
    Cell(VEHICLE, "sql"): (-2715.48, 453.00),
    Cell(VEHICLE, "sql-adaent"): (-2077.59, 266.84),
    Cell(QUADROTOR, "sac"): (-475.29, 244.96),
    Cell(QUADROTOR, "sac-auto"): (-666.62, 233.19),
    Cell(QUADROTOR, "sac-adaent"): (-247.58, 45.15),
    Cell(QUADROTOR, "sql"): (-6082.51, 1632.35),
    Cell(QUADROTOR, "sql-adaent"): (-4499.35, 863.73),
    Cell(HOPPER, "sac"): (3484.46, 323.87),
    Cell(HOPPER, "sac-auto"): (2572.00, 901.35),
    Cell(HOPPER, "sac-adaent"): (3285.17, 958.43),
    Cell(HOPPER, "sql"): (2998.21, 158.19),
    Cell(HOPPER, "sql-adaent"): (3115.94, 25.19),
    Cell(OBSTACLE, "sac"): (501.98, 0.62),
    Cell(OBSTACLE, "sac-adaent"): (501.50, 0.57),
    Cell(ACROBOT, "sac"): (-45.25, 7.94),
    Cell(ACROBOT, "sac-adaent"): (-36.31, 16.42),
}
