"""The `report` command."""

from pathlib import Path
from pkgutil import resolve_name

from entropy_policies.bags.describe import holds_tables, is_bag
from entropy_sim.errors import InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.progress import shows_progress
from entropy_sim.results import Result
from entropy_training.improvement.summary import COMPARISON, FINDINGS, SUMMARY
from entropy_training.reports.page import is_report
from entropy_training.robot_config import is_identified
from entropy_training.sweeps.index import INDEX

# By the file that marks it: a kind, and the function from that file to its Page. A folder is the first kind it holds.
_MARKED = {
    INDEX: ("sweep", "entropy_training.reports.sweep:sweep_page"),
    FINDINGS: ("improvement", "entropy_training.reports.improvement:improvement_page"),
    COMPARISON: ("comparison", "entropy_training.reports.comparison:comparison_page"),
    "config.json": ("run", "entropy_training.reports.run:run_page"),
}
_IDENTIFICATION = ("identification", "entropy_training.reports.identification:identification_page")
_BAG = ("bag", "entropy_training.reports.bag:bag_page")


class Report(Result):
    """The result of `report`."""

    kind: str  # run, sweep, improvement, comparison, identification or bag
    headline: str  # what the page says first
    report: str  # the page's path
    size_mb: float
    warnings: list[str]


@shows_progress("report")
def report(
    source: str | Path,
    *,
    out: str | Path | None = None,
    namespace: str | None = None,
    columns: str | Path | None = None,
    progress: bool = True,
) -> Report:
    """Write one offline HTML page for a run, a sweep, an improvement, a comparison, an identified config or a bag.

    Args:
        source: Its folder or file.
        out: The page, or a folder for NAME.html: one that exists, or a text that ends in a slash. By default it lies
            beside the source. Only an earlier report is replaced.
        namespace: The robot to show, in a bag that has several.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        progress: Show progress on stderr.
    """
    path = Path(source)
    (kind, function), marker = (_BAG, path) if columns is not None else _recognise(path)
    if namespace is not None and kind != "bag":
        raise InputError(f"{path}: a namespace does not apply to a {kind}")
    target = _destination(path, out)
    if (target.exists() or target.is_symlink()) and not is_report(target):
        raise InputError(f"{target}: already exists and is not a report; name another file with --out")
    require_writable(target.parent)
    page = resolve_name(function)(marker, *([namespace, columns] if kind == "bag" else []))
    content = page.render()
    write_atomically(target, content)
    size_mb = round(len(content) / 1e6, 2)
    return Report(kind=kind, headline=page.headline.text, report=str(target), size_mb=size_mb, warnings=page.warnings)


def _recognise(path: Path) -> tuple[tuple[str, str], Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    for name, kind in _MARKED.items():
        if (path / name).is_file():
            return kind, path / name
    if is_identified(path):
        return _IDENTIFICATION, path
    if path.is_file() and path.name == SUMMARY and path.with_name(FINDINGS).is_file():
        return _MARKED[FINDINGS], path.with_name(FINDINGS)
    if path.is_file() and path.suffix == ".json":
        return _MARKED.get(path.name, _MARKED[COMPARISON]), path
    if is_bag(path) or holds_tables(path):
        return _BAG, path
    raise InputError(f"{path}: not a bag, nor a folder with one of {', '.join(_MARKED)}")


def _destination(source: Path, out: str | Path | None) -> Path:
    if out is None:
        return _beside(source)
    return Path(out, _beside(source).name) if str(out).endswith("/") or Path(out).is_dir() else Path(out)


def _beside(path: Path) -> Path:
    if not path.is_dir():
        return path.with_suffix(".html")
    folder = path.resolve() if path.name in ("", "..") else path
    return folder.parent / f"{folder.name}.html"
