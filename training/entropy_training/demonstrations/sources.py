"""Reading the files and bags of `--demos` and `--failures`."""

import math
from collections.abc import Sequence
from os.path import realpath
from pathlib import Path

from entropy_sim.errors import InputError
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations import datasets
from entropy_training.demonstrations.episodes import Episode, Outcome


def read_demonstrations(
    spec: TaskSpec, demos: Sequence[str | Path], failures: Sequence[str | Path] = (), columns: str | Path | None = None
) -> list[Episode]:
    """Read demonstrations, and check them against the task and each other.

    Args:
        spec: The task that is to be learned.
        demos: Bags, `.npz` files, and zarr or LeRobot datasets, of good episodes.
        failures: The same, of failed episodes.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
    """
    episodes: list[Episode] = []
    period, period_source, rows = spec.period, f"task '{spec.name}'", 0
    given = [(Path(path), failed) for paths, failed in ((demos, False), (failures, True)) for path in paths]
    if both := set(map(realpath, demos)) & set(map(realpath, failures)):  # Path.resolve raises on a loop of links
        raise InputError(f"{min(both)}: is given both as good and as failed")
    for path, failed in given:
        found, own_period = _read(path, spec, failed, columns)
        if own_period and period and not math.isclose(own_period, period, rel_tol=datasets.PERIOD_TOLERANCE):
            raise InputError(
                f"{path}: its control period is {own_period:g} s, and that of {period_source} is {period:g} s"
            )
        if own_period and not period:
            period, period_source = own_period, str(path)
        rows += sum(len(episode.actions) for episode in found)
        datasets.require_size(path, rows * (len(spec.observations) + len(spec.actions)))
        episodes += found
    if not any(episode.outcome is Outcome.GOOD for episode in episodes):
        names = ", ".join(str(path) for path, _ in given)
        raise InputError(f"{names}: none of the {len(episodes)} episodes is a success; give good ones with --demos")
    return episodes


def _read(path: Path, spec: TaskSpec, failed: bool, columns: str | Path | None) -> tuple[list[Episode], float | None]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if reader := datasets.reader_of(path):
        return datasets.read_dataset(reader, path, spec, failed)
    # Imported late: every run of any learner loads this module.
    from entropy_policies.bags.describe import holds_tables, is_bag
    from entropy_training.demonstrations.bags import read_bag

    if columns is None and not (is_bag(path) or holds_tables(path)):
        raise InputError(f"{path}: not a bag, an .npz file, a Diffusion Policy (zarr) dataset or a LeRobot dataset")
    return read_bag(path, spec, failed, columns)
