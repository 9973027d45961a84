"""What a benchmark is given: its size, its inputs, and the tables that it reports in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import entropy_ctrl as ec
from benchmarks.cells import Spread

Size = TypeVar("Size")
Add = Callable[..., None]  # takes the cells of a row
SEEDS = (0, 1, 2, 3, 4)

# Other people's files, by their place under `--data`, and where each comes from.
FIGURE_EIGHT, SPIELBERG = "tracks/crazyswarm/figure8.csv", "tracks/f1tenth_racetracks/Spielberg_raceline.csv"
WAYPOINTS, RACE_MAPS = "tracks/f1tenth_gym/example_waypoints.csv", "f1tenth_benchmarks"
NANOBENCH, CAR_RUNS = "logs/nanobench", "logs/f1tenth"
STOCK_TROT, PUSH_T = "opencat/bittle_trF_biboard.csv", "pusht/pusht_cchi_v7_replay.zarr"
PUSH_T_ARRAYS = "pusht/pusht_human_206.npz"
_WHERE = "docs/results/benchmarks.md says where to get it"


class Missing(Exception):
    """A package, a file or a device that the benchmark needs."""


@dataclass
class Run:
    """One run of one benchmark.

    Attributes:
        mini: Whether it only has to show that the benchmark works.
        folder: For its files. It may hold those of an earlier run.
        data: The folder of other people's files.
        seeds: Those that it uses. They are its option `seeds` or `seed`, unless it sets them.
    """

    mini: bool
    folder: Path
    data: Path
    seeds: list[int]
    tables: dict[str, dict[str, list]] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)

    def size(self, full: Size, mini: Size) -> Size:
        return mini if self.mini else full

    def table(self, name: str, *header: str) -> Add:
        """Begin a table, and return the function that adds a row."""
        rows: list[list] = []
        self.tables[name] = {"header": list(header), "rows": rows}

        def add(*cells: object) -> None:
            if len(cells) != len(header):
                raise ValueError(f"the table '{name}' has {len(header)} columns, and a row has {len(cells)}")
            rows.append([{"text": it, "values": it.values} if isinstance(it, Spread) else str(it) for it in cells])
            print(f"{name}:", " | ".join(map(str, cells)), flush=True)

        return add

    def figure(self, name: str, text: str) -> None:
        """Report a phrase, for a cell of a table that several benchmarks share."""
        self.figures[name] = text

    def require(self, *modules: str) -> None:
        if absent := [module for module in modules if not find_spec(module)]:
            raise Missing(f"needs the package {absent[0]}; {_WHERE}")

    def has(self, peer: str) -> bool:
        """Require a peer's package. A miniature goes on without it, and so still tries our side."""
        if not self.mini:
            self.require(peer)
        return bool(find_spec(peer))

    def file(self, name: str) -> Path:
        if not (self.data / name).exists():
            raise Missing(f"needs {name} in the folder that --data names; {_WHERE}")
        return self.data / name

    def reference(self, name: str) -> str | None:
        """A file to follow. A miniature follows the robot's own reference."""
        return None if self.mini else str(self.file(name))

    def trained(self, label: str, task: str | Path, algo: str | None = None, **options: Any) -> Path:
        """A policy with no calibration, which an earlier run may have left in the folder."""
        if not (policy := self.folder / label / "policy.onnx").exists():
            ec.train(task, algo, out=policy.parent, steps=self.size(None, 1), monitor=False, progress=False, **options)
        return policy

    def policies(self, task: str, seeds: Sequence[int], given: Sequence[str]) -> list[ec.Policy]:
        """Those given, or one from each training seed of the default learner. A miniature takes the shipped one."""
        sources: Sequence[str | Path] = given or [task]
        if not (given or self.mini):
            sources = [self.trained(f"{task}-{seed}", task, seed=seed) for seed in seeds]
        loaded = [ec.load_policy(source) for source in sources]
        if any((it.metadata.task, it.metadata.constants) != (task, loaded[0].metadata.constants) for it in loaded):
            raise ec.InputError(f"the policies must be for {task}, and for one robot")
        return loaded
