"""The tables of "Entropic Flow Policy" and "Maximum Entropy Bayesian Actor Critic", from `reproduce`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import entropy_ctrl as ec
from benchmarks.cells import Spread
from benchmarks.learning.efp import human_demonstrations
from benchmarks.run import Run
from entropy_training.json_file import Json
from entropy_training.reproduction.efp import reproduce as efp
from entropy_training.reproduction.mebac import reproduce as mebac
from entropy_training.reproduction.presentation import claim_rows, interval_text, return_text

EfpExperiment = Literal["arm", "navigation", "failures", "pusht-scripted", "pusht-human", "guidance"]
GAINS = {"efp, no failures": "Gain from failures", "efp, no guidance": "Gain from guidance"}


def figures_of(cell: Json) -> list[str]:
    """The first is the one that claims are judged by. The paper's own figure, if it has one, goes with the last."""
    if "score" not in cell:
        return ["success_rate"]
    return ["score", "success_rate" if cell["starts"] == "benchmark" else "paper_success_rate"]


def figure_text(figure: str, interval: Mapping[str, float], decimals: int = 0) -> str:
    """A score as it is, and a rate in percent."""
    return interval_text(interval, lambda it: f"{it:.3f}" if figure == "score" else f"{100 * it:.{decimals}f}")


def efp_reproduction(run: Run, experiment: EfpExperiment = "arm") -> None:
    """One experiment of EFP's paper: each method from each kind of start, and the gains from failures and guidance.

    Those on the human Push-T demonstrations have three seeds, and share their networks through --keep.
    """
    name = f"efp-{experiment}"
    studies, methods = efp.EXPERIMENTS[name].studies, efp.EXPERIMENTS[name].methods
    if studies[0].task == "pusht":
        run.require("gym_pusht")
    demos = human_demonstrations(run, needed=True) if studies[0].human else []
    size = run.size("small" if demos else "paper", "quick")
    result = ec.reproduce(name, size=size, out=run.folder, demos=demos, progress=False)
    run.seeds = list(range(len(result.cells[0]["seeds"]["success_rate"])))

    def heading(cell: Json, figure: str) -> str:
        study = f"`{cell['study']}`, " * (len(studies) > 1)
        return f"{efp.FIGURES[figure]}{', %' * (figure != 'score')}: {study}{cell['starts']}"

    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for cell in result.cells:
        for figure in (figures := figures_of(cell)):
            paper = f" ({cell['paper'].removesuffix('%')})" if cell["paper"] and figure == figures[-1] else ""
            text = figure_text(figure, cell[figure]) + paper
            rows[f"`{cell['method']}`"][heading(cell, figure)] = Spread.of(text, cell["seeds"][figure])
    # Every cell but the first method's has a claim.
    for cell, claim in zip((it for it in result.cells if it["method"] != methods[0]), result.claims, strict=True):
        if gain := GAINS.get(cell["method"]):
            figure = figures_of(cell)[0]
            rows[gain][heading(cell, figure)] = figure_text(figure, claim["gap"], 1)
    columns = list(rows[f"`{methods[0]}`"])
    add = run.table("methods", "Method", *columns)
    for label, row in rows.items():
        add(label, *(row.get(column, "") for column in columns))


def mebac_reproduction(run: Run) -> None:
    """The experiments of MEBAC's paper on CartPole: each method's returns, and which learns sooner."""
    size = run.size("small", "quick")
    results = [ec.reproduce(name, size=size, out=run.folder, progress=False) for name in mebac.EXPERIMENTS]
    # The experiments share two methods and a claim.
    cells = {cell["method"]: cell for result in results for cell in result.cells}
    claims = {claim["claim"]: claim for result in results for claim in result.claims}
    run.seeds = list(range(mebac.SIZES[size].seeds))

    header = "Final return [95% interval]", "The same, with noise", "Mean of the whole curve", "Final entropy, nats"
    add = run.table("returns", "Method", *header)
    for method, cell in cells.items():
        final, *rest = (interval_text(cell[it], return_text) for it in ("return", "sampled_return", "curve_mean"))
        add(f"`{method}`", Spread.of(final, cell["returns"]), *rest, interval_text(cell["entropy"], "{:.2f}".format))
    add = run.table("claims", "Claim", "Gap [95% interval]", "Verdict")
    for row in claim_rows(list(claims.values()), return_text):
        add(*row)
