"""Demonstrations as arrays: `.npz` files, and the datasets of Diffusion Policy (zarr) and LeRobot."""

import io
import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, PositiveInt

from entropy_sim.errors import InputError
from entropy_sim.files import write_atomically
from entropy_sim.task import TaskSpec
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.json_file import read_json

MAX_NUMBERS = 2**27  # in all of a run's demonstrations: nine hours of the quadrotor
PERIOD_TOLERANCE = 0.01
_LARGEST = 1e12  # its square must fit a float32
_LEROBOT_STATES = ("observation.state", "observation.environment_state")
# From a dataset's states to observations. By name, so that the product does not import the papers' experiments.
_CONVERTERS = {"pusht": "entropy_training.reproduction.efp.demonstrations:pusht_observations"}
_OVERSHOOT = 0.5  # of an action's range. An action further than this beyond its bounds is in other units.


class Table(NamedTuple):
    """A row for each step, episode after episode."""

    states: np.ndarray
    actions: np.ndarray
    ends: np.ndarray  # one past each episode's last row
    failed: np.ndarray | None = None  # for each episode
    period: float | None = None
    numbers: np.ndarray | None = None  # the file's own index of each episode


class _Feature(BaseModel):
    shape: list[PositiveInt] = []


class _LeRobotInfo(BaseModel):
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, _Feature]


def reader_of(path: Path) -> Callable[[Path], Table] | None:
    """The reader for a dataset's format, or None if the path is no dataset."""
    if path.suffix.lower() == ".npz":
        return _read_npz
    if (path / "meta" / "info.json").is_file():
        return _read_lerobot
    if path.name.endswith((".zarr", ".zip")) or (path / "meta" / "episode_ends").is_dir():
        return _read_zarr
    return None


def require_size(path: Path, numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(f"{path}: too large: a run's demonstrations may hold {MAX_NUMBERS:,} numbers in all")


def write_npz(path: str | Path, episodes: Sequence[Episode], period: float | None = None) -> None:
    """Write episodes in the layout that `--demos` reads. They must be good or failed, and have no gaps."""
    arrays: dict[str, ArrayLike] = {
        "state": np.concatenate([episode.observations for episode in episodes]),
        "action": np.concatenate([episode.actions for episode in episodes]),
        "episode_ends": np.cumsum([len(episode.actions) for episode in episodes]),
        "failed": [episode.outcome is not Outcome.GOOD for episode in episodes],
        **({"period_s": period} if period else {}),
    }
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)  # type: ignore[arg-type]  # no key is `allow_pickle`
    write_atomically(Path(path), content.getvalue())


def read_dataset(
    reader: Callable[[Path], Table], path: Path, spec: TaskSpec, failed: bool
) -> tuple[list[Episode], float | None]:
    """A dataset's checked episodes, and its control period in seconds if it states one."""
    try:
        table = reader(path)
        states, actions = _as_rows(table.states), _as_rows(table.actions)
        ends = np.asarray(table.ends, float).ravel()
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{path}: reading it needs this project's `datasets` extra: {error}") from None
    except Exception as error:  # three libraries, and a damaged file fails in many ways in each
        raise InputError(f"{path}: cannot be read: {type(error).__name__}: {error}") from error
    if len(states) != len(actions):
        raise InputError(f"{path}: has {len(states)} states and {len(actions)} actions; each state needs its action")
    if not len(ends) or ends[-1] != len(states) or (ends % 1).any():
        raise InputError(f"{path}: its episode_ends must be whole numbers that end with {len(states)}, its rows")
    marks = np.zeros(len(ends), bool) if table.failed is None else np.ravel(table.failed)
    if len(marks) != len(ends) or not np.isin(marks, (0, 1)).all():
        raise InputError(f"{path}: 'failed' must be true or false for each of its {len(ends)} episodes")
    if table.period is not None and not 0 < table.period < math.inf:
        raise InputError(f"{path}: its control period is {table.period}, which is not a positive number")
    episodes = []
    for index, (start, end) in enumerate(zip([0, *ends.astype(int)], ends.astype(int), strict=False)):
        where = f"{path}: episode {index if table.numbers is None else table.numbers[index]}"
        if not start + 2 <= end <= len(states):
            raise InputError(f"{where}: runs from row {start} to row {end}; it needs two rows, within the file")
        outcome = Outcome.FAILED if failed or marks[index] else Outcome.GOOD
        episodes.append(Episode(*_checked(where, spec, states[start:end], actions[start:end]), outcome))
    return episodes, table.period


def _as_rows(array: np.ndarray) -> np.ndarray:
    """Episodes are kept as float32, so a file of those needs no copy."""
    return np.asarray(array, np.float32 if array.dtype == np.float32 else float).reshape(len(array), -1)


def _checked(where: str, spec: TaskSpec, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for kind, rows in (("state", states), ("action", actions)):
        if not (finite := np.abs(rows) < _LARGEST).all():
            bad = np.argwhere(~finite)
            raise InputError(f"{where}: step {bad[0, 0]}: number {bad[0, 1]} of its {kind} is {rows[tuple(bad[0])]}")
    observations = resolve_name(_CONVERTERS[spec.name])(states.astype(float)) if spec.name in _CONVERTERS else states
    for kind, rows, channels in (("state", observations, spec.observations), ("action", actions, spec.actions)):
        if rows.shape[1] != len(channels):
            raise InputError(f"{where}: each {kind} has {rows.shape[1]} numbers, and '{spec.name}' has {len(channels)}")
    low, high = (np.ravel(getattr(spec.action_space, side)) for side in ("low", "high"))
    applied = actions.clip(low, high)
    if (far := np.abs(actions - applied) > _OVERSHOOT * (high.astype(float) - low)).any():
        step, column = np.argwhere(far)[0]
        raise InputError(
            f"{where}: step {step}: its {spec.actions[column].name} is {actions[step, column]:g}, far outside"
            f" {low[column]:g} to {high[column]:g}; is it in other units?"
        )
    return observations.astype(np.float32, copy=False), applied.astype(np.float32, copy=False)


def _pick(path: Path, arrays: Any, *names: str) -> Any:
    for name in names:
        if name in arrays:
            return arrays[name]
    raise InputError(f"{path}: has no array named {' or '.join(names)}; it has {', '.join(arrays) or 'none'}")


def _read_npz(path: Path) -> Table:
    names = ("state", "obs", "observations"), ("action", "actions"), ("episode_ends",)
    with zipfile.ZipFile(path) as archive:
        read = {"failed", "period_s"}.union(*names)
        require_size(path, sum(_numbers(archive, name) for name in archive.namelist() if Path(name).stem in read))
    with np.load(path, allow_pickle=False) as arrays:
        states, actions, ends = (_pick(path, arrays, *group) for group in names)
        period = float(arrays["period_s"].item()) if "period_s" in arrays else None
        return Table(states, actions, ends, arrays.get("failed"), period)


def _numbers(archive: zipfile.ZipFile, name: str) -> int:
    """An array's size in doubles, from its header. Bytes would understate it, as they too are read into doubles."""
    with archive.open(name) as file:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, _, kind = read_header(file)
    return math.prod(shape) * math.ceil(kind.itemsize / 8)


def _zipped_folder(path: Path) -> str:
    """Where the dataset lies in a zip, which may have been made from inside its folder or from above."""
    with zipfile.ZipFile(path) as archive:
        parts = (f"/{name}".partition("/meta/episode_ends/") for name in archive.namelist())
        folders = {folder for folder, found, _ in parts if found and not folder.startswith("/__MACOSX")}
    if len(folders) != 1:
        raise InputError(f"{path}: holds {len(folders)} zarr datasets with meta/episode_ends, and must hold one")
    return folders.pop().lstrip("/")


def _read_zarr(path: Path) -> Table:
    import zarr

    if path.is_file():
        root = zarr.open_group(zarr.storage.ZipStore(path, mode="r"), mode="r", path=_zipped_folder(path))
    else:
        root = zarr.open_group(path, mode="r")
    data, meta = _pick(path, root, "data"), _pick(path, root, "meta")
    arrays = [_pick(path, data, "state", "obs"), _pick(path, data, "action"), _pick(path, meta, "episode_ends")]
    require_size(path, sum(max(array.size, math.prod(array.chunks)) for array in arrays))
    for array in arrays:  # zarr runs whichever codecs a file names
        # Python 3.10 has only zarr 2, whose arrays have one compressor.
        compressors = array.compressors if hasattr(array, "compressors") else [array.compressor]
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in (*(array.filters or ()), *compressors)):
            raise InputError(f"{path}: {array.path} is pickled, and a pickle is never opened")
    return Table(*(array[...] for array in arrays))


def _read_lerobot(path: Path) -> Table:
    """Versions 2 and 3 differ only in how the rows are spread over files."""
    from pyarrow import compute, dataset

    info = read_json(path / "meta" / "info.json", _LeRobotInfo, "LeRobot description")
    files = dataset.dataset(sorted(map(str, path.glob("data/*/*.parquet"))), format="parquet")
    states = [name for name in _LEROBOT_STATES if name in files.schema.names] or [_LEROBOT_STATES[0]]
    names = [*states, "action", "timestamp", "episode_index", "frame_index"]
    if missing := [name for name in names if name not in files.schema.names]:
        raise InputError(f"{path}: data/*/*.parquet lack {', '.join(missing)}")
    require_size(path, files.count_rows() * sum(math.prod(info.features[name].shape) for name in names[:-3]))
    table = files.to_table(names).sort_by([("episode_index", "ascending"), ("frame_index", "ascending")])
    *vectors, actions, times, episodes, _ = (
        np.asarray(compute.list_flatten(column) if hasattr(column.type, "value_type") else column).reshape(
            len(table), -1
        )
        for column in table.columns
    )
    period, numbers, within = 1 / info.fps, episodes[:, 0], np.diff(episodes[:, 0]) == 0
    steps = np.diff(times[:, 0])
    if len(odd := np.flatnonzero(within & ~(np.abs(steps - period) < 10 * PERIOD_TOLERANCE * period))):
        raise InputError(
            f"{path}: episode {numbers[odd[0]]}: has a step of {steps[odd[0]]:g} s among those of {period:g} s"
        )
    ends = np.append(np.flatnonzero(~within) + 1, len(table))
    return Table(np.hstack(vectors), actions, ends, None, period, numbers[ends - 1])
