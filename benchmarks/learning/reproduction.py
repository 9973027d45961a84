"""The tables of "When Maximum Entropy Misleads Policy Optimization", a task at a time."""

import entropy_ctrl as ec
from benchmarks.cells import Spread, spread
from benchmarks.run import Run
from entropy_sim.errors import require_choice
from entropy_training.json_file import Json
from entropy_training.reproduction import experiments as paper
from entropy_training.reproduction.presentation import claim_rows, interval_text, paper_text, return_text
from entropy_training.reproduction.results import FAILED, LEVELLED_OFF

# A seed whose return is below this has not learned the task at all.
STUCK_BELOW = {
    paper.QUADROTOR: -585,  # what hovering at the origin earns
    paper.SIMPLE: -585,
    paper.OBSTACLE: 100,  # no scored episode reached the goal
    paper.ACROBOT: -500,  # swinging round costs more, and balancing less
    paper.VEHICLE: -10_000,  # on average 6 m or more outside the circle
    paper.HOPPER: 1100,  # a little more than standing still earns
    paper.OPENCAT: 100,  # about the body's length, in mm
    paper.TOY: 0,
}
COSTLY = paper.HOPPER, paper.OPENCAT


def reproduction(run: Run, task: str = paper.OBSTACLE, *, seed_count: int | None = None, budgets: int = 1) -> None:
    """Every method that the paper on misleading entropy, or a control, has on one task, and the claims on them.

    It runs ten seeds, or five on Hopper and the OpenCat, whose steps cost far more.

    --budgets gives a method that has not levelled off up to that many times its steps. With --keep, more seeds or
    budgets add to the earlier runs, and the picture of the curves stays in that folder.
    """
    require_choice("task", task, STUCK_BELOW)
    if task == paper.HOPPER:
        run.require("mujoco")
    if budgets < 1:
        raise ec.InputError(f"budgets must be 1 or more, not {budgets}")
    # The claim on the simple quadrotor compares it with the other.
    name, tasks = ("dynamics", []) if task == paper.SIMPLE else ("misleading", [task])
    size, seeds = run.size(("small", seed_count or (5 if task in COSTLY else 10)), ("quick", 2))
    result = ec.reproduce(name, size=size, out=run.folder, tasks=tasks, budgets=budgets, seeds=seeds, progress=False)
    run.seeds = list(range(seeds))

    header = "Method", "Mean return [95% interval]", "Median (range)", "Stuck seeds", "Levelled off", "Paper"
    add = run.table("returns", *header, "Steps", "CPU s a seed")
    for cell in result.cells:
        if cell["task"] == task:
            cost = f"{cell['steps']:,}", f"{cell['cpu_s'] / seeds:.0f}"
            add(f"`{cell['method']}`", *outcome(cell), paper_text(cell), *cost)
    add = run.table("claims", "Claim", "Gap [95% interval]", "Verdict")
    for row in claim_rows(result.claims, return_text):
        add(*row)


def outcome(cell: Json) -> tuple[str, Spread | str, str, str]:
    if cell["status"] == FAILED:
        return "diverged", "", "", "no"
    returns, levelled = cell["returns"], cell["status"] == LEVELLED_OFF
    stuck = f"{sum(each < STUCK_BELOW[cell['task']] for each in returns)} of {len(returns)}"
    return interval_text(cell["return"], return_text), spread(returns), stuck, "yes" if levelled else "no"
