"""The `reproduce` command: run a paper's experiment as far as it is unfinished, and report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import signature
from pathlib import Path

from entropy_sim.errors import InputError, require_choice
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.progress import shows_progress
from entropy_sim.results import Result
from entropy_training.json_file import Json
from entropy_training.reproduction import reproduce as misleading_entropy
from entropy_training.reproduction.efp import reproduce as efp
from entropy_training.reproduction.mebac import reproduce as mebac
from entropy_training.sweeps.executor import open_workers

# Each module has EXPERIMENTS, SIZES, `run` and `tables`.
_PAPERS = {name: paper for paper in (misleading_entropy, mebac, efp) for name in paper.EXPERIMENTS}


@dataclass(frozen=True)
class Reproduction(Result):
    """The result of `reproduce`. A cell is one method on one task."""

    experiment: str
    size: str
    cells: list[Json]
    claims: list[Json]
    cpu_s: float
    report: Path
    picture: Path | None

    def as_text(self) -> str:
        tables = _PAPERS[self.experiment].tables(self.cells, self.claims)
        return "\n".join([tables, "", *map(str, filter(None, (self.report, self.picture)))])


@shows_progress("reproduce")
def reproduce(
    name: str,
    *,
    size: str = "quick",
    out: str | Path = "runs/reproduction",
    tasks: Sequence[str] = (),
    budgets: int | None = None,
    seeds: int | None = None,
    demos: Sequence[str | Path] = (),
    jobs: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> Reproduction:
    """Run an experiment's unfinished trials, and write its Markdown report and picture.

    Args:
        name: The experiment, such as `toy`, `mebac` or `efp-navigation`.
        size: `quick`, `small` or `paper`.
        out: The folder in which experiments share their runs.
        tasks: Only these of its tasks. For the paper on misleading entropy, as are `budgets` and `seeds`.
        budgets: How many budgets of steps a cell may get until it levels off. The default is 1, and 0 only reports.
        seeds: How many seeds each cell gets. The default is 5, or 2 at the `quick` size.
        demos: The human Push-T demonstrations, for the experiments that learn from them.
        jobs: Trials at once. The default is 1, or all that a cluster can take.
        address: A Ray cluster to run on, as HOST:PORT.
        progress: Show progress on stderr.
    """
    require_choice("experiment", name, _PAPERS)
    paper, out = _PAPERS[name], Path(out)
    require_choice("size", size, paper.SIZES)
    given = {"tasks": tasks or None, "budgets": budgets, "seeds": seeds, "demos": demos or None}
    options = {key: value for key, value in given.items() if value is not None}
    if foreign := options.keys() - signature(paper.run).parameters.keys():
        raise InputError(f"the experiment '{name}' takes no --{min(foreign)}")
    if demos and address is not None:
        raise InputError("--demos are not sent to a cluster; run it without --address")
    require_writable(out)
    with open_workers(1 if jobs is None and address is None else jobs, address) as workers:
        cells, claims, cpu_s, png = paper.run(name, size, out, workers, **options)

    report, picture = out / size / f"{'_'.join([name, *sorted(set(tasks))])}.md", None
    text = f"# {paper.EXPERIMENTS[name].title}\n\n{paper.tables(cells, claims)}\n"
    if png:
        picture = report.with_suffix(".png")
        write_atomically(picture, png)
        text += f"\n![{name}]({picture.name})\n"
    write_atomically(report, text.encode())
    return Reproduction(name, size, cells, claims, round(cpu_s, 1), report, picture)
