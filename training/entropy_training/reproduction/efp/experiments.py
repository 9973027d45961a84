"""Which methods meet which data and starts, and what the paper reports for them."""

from typing import NamedTuple

from entropy_training.json_file import Json


class Method(NamedTuple):
    algo: str
    changes: Json
    failures: bool = True


class Study(NamedTuple):
    """One set of demonstrations. Each method learns from it, and is scored from each kind of start."""

    name: str
    task: str
    starts: tuple[str, ...]
    changes: Json
    human: bool = False  # its good demonstrations are the user's copy of Push-T's
    repeats: int = 1  # times the size's seeds


class Experiment(NamedTuple):
    title: str
    studies: tuple[Study, ...]
    methods: tuple[str, ...]


class Size(NamedTuple):
    seeds: int
    share: float  # of the usual updates, scripted demonstrations and episodes


SIZES = {"quick": Size(2, 0.05), "small": Size(3, 1.0), "paper": Size(5, 1.0)}
PUSHED = "pushed"  # a robot's own upset starts, and 1 m/s sideways

EFP = "efp"
_SCALES = (0.03, 0.1, 0.3, 1, 3, 10)
METHODS = {
    EFP: Method("efp", {}),
    "efp, no failures": Method("efp", {"guide_without_failures": True}, failures=False),
    "efp, no guidance": Method("efp", {"guidance": 0}),
    "efp, no noise scaling": Method("efp", {"noise_scaling": False}),
    "efp, no gate": Method("efp", {"gate": 0, "guidance": 0.1}),
    "diffusion": Method("diffusion", {}),
    "bc": Method("bc", {}),
    "mdn-bc": Method("mdn-bc", {}),
    "guided-bc": Method("guided-bc", {}),
    # As in the paper, these push every chunk by the same length.
    **{
        f"guided-bc {scale}": Method("guided-bc", {"guidance": scale, "gate": 0, "gradient_floor": 1e-6})
        for scale in _SCALES
    },
}
ABLATIONS = (EFP, "efp, no failures", "efp, no guidance", "efp, no noise scaling")
_EVERY = (*ABLATIONS, "diffusion", "bc", "mdn-bc", "guided-bc")
_THREE = ("standard", "out-of-distribution", "perturbed")
_HUMAN = Study("pusht-human", "pusht", ("benchmark", "standard", "perturbed"), {}, human=True)
# The paper's scripted runs have no augmentation, and their one push needs no large network.
_SCRIPTED = {"hindsight": 0, "hidden": (128,) * 3, "batch": 256, "steps": 2000, "head_steps": 1000}
_ONE_DRIVE = {"scripted": 1, "demonstrator": "classical", "steps": 400, "head_steps": 1200}

EXPERIMENTS = {
    "efp-arm": Experiment("Reaching", (Study("arm", "arm", _THREE, {"guidance": 1}),), _EVERY),
    "efp-navigation": Experiment(
        "Navigation",
        tuple(Study(task, task, _THREE, {}) for task in ("nav-open", "nav-closed")),
        (*_EVERY, "efp, no gate"),
    ),
    "efp-pusht-scripted": Experiment(
        "Push-T, scripted", (Study("pusht-scripted", "pusht", ("standard", "perturbed"), _SCRIPTED),), _EVERY
    ),
    "efp-pusht-human": Experiment("Push-T, human", (_HUMAN,), _EVERY),
    "efp-guidance": Experiment(
        "The guidance scale",
        (_HUMAN._replace(starts=("standard", "perturbed")),),
        ("bc", *(f"guided-bc {scale}" for scale in _SCALES)),
    ),
    "efp-failures": Experiment(
        "Few good demonstrations, with and without failures",
        (
            # Which few demonstrations a seed draws matters greatly, so these get more seeds.
            Study("nav-open-10", "nav-open", ("perturbed",), {"scripted": 10}, repeats=2),
            Study("nav-closed-10", "nav-closed", ("perturbed",), {"scripted": 10}, repeats=2),
            Study("vehicle-1", "vehicle", (PUSHED,), _ONE_DRIVE | {"guidance": 1, "gate": 0}, repeats=2),
        ),
        ABLATIONS,
    ),
}


def _rates(
    study: str, starts: tuple[str, ...], rates: dict[str, tuple[int | None, ...]]
) -> dict[tuple[str, str, str], str]:
    rows = ((method, zip(starts, row, strict=True)) for method, row in rates.items())
    return {(study, method, start): f"{rate}%" for method, row in rows for start, rate in row if rate is not None}


_TWO = ("standard", "perturbed")
# Its success rates. On Push-T it counts a score above 0.35.
PAPER = {
    **_rates("arm", _THREE[:1], {"efp, no failures": (70,), "bc": (70,)}),
    **_rates(
        "nav-open",
        _THREE,
        {EFP: (72, 76, 60), "efp, no failures": (72, 68, 93), "bc": (100, 100, 93), "mdn-bc": (100, 100, 80)},
    ),
    **_rates("nav-closed", _THREE, {EFP: (56, 52, 67), "bc": (100, 100, 93), "mdn-bc": (100, 100, 93)}),
    **_rates(
        "pusht-scripted",
        _TWO,
        {EFP: (64, 56), "efp, no failures": (0, 0), "diffusion": (24, 0), "bc": (0, 0), "mdn-bc": (0, 0)},
    ),
    **_rates(
        "pusht-human",
        _TWO,
        {
            **dict.fromkeys((*ABLATIONS[:3], "diffusion"), (100, 100)),
            **{"bc": (100, 13), "mdn-bc": (0, 0), "guided-bc 0.1": (100, None)},
            **{f"guided-bc {scale}": (0, 0) for scale in (1, 3)},
        },
    ),
}
