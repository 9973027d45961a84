"""Reading a sweep file. Every error in it is found here, before any run starts."""

import math
from collections.abc import Sized
from contextlib import closing
from itertools import chain, product
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from entropy_policies.hyperparameters import migrate_settings
from entropy_sim.custom.including import is_task_file
from entropy_sim.errors import InputError
from entropy_sim.randomness import require_seed
from entropy_sim.robot_constants import Constants
from entropy_sim.task_file import TaskFile, read_task_file
from entropy_sim.yaml_file import Section, YamlFile, unknown
from entropy_training.algorithms import ALGORITHMS
from entropy_training.demonstrations.scripted import script
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.gym_task import open_task, task_name
from entropy_training.json_file import Json
from entropy_training.learners.defaults import default_learner
from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.settings import check_setting_names
from entropy_training.robot_config import read_robot_config
from entropy_training.sweeps.index import MAX_RUNS
from entropy_training.sweeps.run import Run, Variant
from entropy_training.train import (
    file_learner,
    file_settings,
    implied_settings,
    learner_class,
    learner_config,
    require_own_settings,
)


def _require_list(values: object) -> object:
    if not isinstance(values, list) or not values:
        raise ValueError("needs a list of values in brackets, such as [0, 1, 2]")
    if len(set(map(repr, values))) < len(values):
        raise ValueError("lists a value twice")
    return values


def _as_on_the_command_line(value: object) -> object:
    return None if isinstance(value, str) and value.lower() in ("none", "null") else value


_Listed = BeforeValidator(_require_list)
_Names = Annotated[list[str], _Listed, BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
_Value = Annotated[object, AfterValidator(_as_on_the_command_line)]
_Optional = BeforeValidator(lambda section: {} if section is None else section)


class Grid(Section, frozen=True):
    tasks: _Names
    algos: _Names = Field(default=[])  # each task has its default
    seeds: Annotated[list[StrictInt], _Listed] = Field(default=[0])
    settings: Annotated[dict[str, _Value], _Optional] = Field(default={})
    vary: Annotated[dict[str, Annotated[list[_Value], _Listed]], _Optional] = Field(default={})
    robot_config: str = ""
    demos: _Names = Field(default=[])
    failures: _Names = Field(default=[])


class _Task(NamedTuple):
    name: str
    place: int  # in the sweep file's list
    file: TaskFile | None


def read_runs(path: Path, stored: bool = False) -> list[Run]:
    """Read and check a sweep file. Runs are ordered by seed, so a sweep that stops early has covered its whole grid.

    With `stored`, an earlier release began the sweep. Its default learner is PPO, its settings may have their former
    names, and its learning rate schedules do not follow `steps`.
    """
    file = YamlFile(path)
    grid = file.read(Grid)
    if stored:
        migrated = {"settings": migrate_settings(grid.settings), "vary": migrate_settings(grid.vary)}
        grid = grid.model_copy(update=migrated | {"algos": grid.algos or ["ppo"]})
    axes: list[Sized] = [grid.tasks, grid.algos or [None], grid.seeds, *grid.vary.values()]
    if (size := math.prod(map(len, axes))) > MAX_RUNS:
        raise file.error([], f"has {size:,} combinations, and a sweep may have {MAX_RUNS:,} at most")
    tasks = _read_tasks(file, grid)
    learners = _learners(file, grid, tasks)
    algos = list(dict.fromkeys(chain(*learners.values())))
    _require_known_names(file, grid, algos)
    constants = _read_constants(file, grid, tasks)
    _check_compatible(file, grid, tasks, learners, constants)
    shown = grid.demos, grid.failures
    demos = {algo: shown if _imitates(algo) else ([], []) for algo in algos}
    cells = [
        (label, algo, variant, *_resolve(file, grid, tasks[label], algo, values, constants, stored))
        for label, own in learners.items()
        for algo, variant in ((algo, _variant(tasks[label], algo, constants)) for algo in own)
        for values in product(*grid.vary.values())
    ]
    every = (
        Run(task, algo, given, seed, defaults, resolved, constants, *demos[algo], path.parent, stored, variant)
        for seed, (task, algo, variant, defaults, given, resolved) in product(grid.seeds, cells)
    )
    # A learner without one of the varied settings has the same run at each of its values.
    return list({run.folder: run for run in every}.values())


def _read_tasks(file: YamlFile, grid: Grid) -> dict[str, _Task]:
    """The tasks by their labels. A task file is relative to the sweep file."""
    tasks = {}
    for index, name in enumerate(grid.tasks):
        own = read_task_file(file.path.parent / name) if is_task_file(name) else None
        tasks[task_name(name)] = _Task(own.task if own else task_name(name), index, own)
    return tasks


def _learners(file: YamlFile, grid: Grid, tasks: dict[str, _Task]) -> dict[str, list[str]]:
    """The learners of each task: the file's, or else the one that `train` would choose."""
    learners, shown = {}, bool(grid.demos or grid.failures)
    for label, (task, index, own) in tasks.items():
        with file.blame("tasks", index):
            learners[label] = grid.algos or [file_learner(own, None, shown) if own else default_learner(task, shown)]
    return learners


def _variant(task: _Task, algo: str, constants: Constants) -> Variant | None:
    if task.file is None:
        return None
    file = read_task_file(task.file.path)  # again, since a later file may have a robot or a term of the same name
    changes = file.config(defaults := learner_config(task.name, algo), constants)
    with closing(open_task(task.name, 1, 0, constants, config=changes.over(defaults))) as opened:
        included = [str(file.path.absolute())] if file.sections.robot else file.modules
        return Variant(task.name, changes, opened.spec.config, opened.spec.description, included)


def _require_known_names(file: YamlFile, grid: Grid, algos: list[str]) -> None:
    for index, seed in enumerate(grid.seeds):
        with file.blame("seeds", index):
            require_seed(seed)
    for index, algo in enumerate(grid.algos):
        if algo not in ALGORITHMS:
            raise file.error(["algos", index], unknown("learner", algo, ALGORITHMS))
    known = dict.fromkeys(key for algo in algos for key in learner_class(algo).settings_class.model_fields)
    for section, key in [*product(["settings"], grid.settings), *product(["vary"], grid.vary)]:
        with file.blame(section, key):
            if not grid.algos and key not in known:
                require_own_settings(algos[0], [key], "`algos: ppo`")
            check_setting_names([key], known)
        if section == "vary" and key in grid.settings:
            raise file.error([section, key], f"'{key}' is under both settings and vary")


def _imitates(algo: str) -> bool:
    return issubclass(learner_class(algo), Imitator)


def _read_constants(file: YamlFile, grid: Grid, tasks: dict[str, _Task]) -> dict[str, float]:
    """Read the robot config, which every task must accept."""
    constants: dict[str, float] = {}
    for task in tasks.values() if grid.robot_config else ():
        with file.blame("robot_config"):
            constants = read_robot_config(file.path.parent / grid.robot_config, task.name)
    return constants


def _check_compatible(
    file: YamlFile, grid: Grid, tasks: dict[str, _Task], learners: dict[str, list[str]], constants: Constants
) -> None:
    imitating = any(map(_imitates, chain(*learners.values())))
    if (grid.demos or grid.failures) and not imitating:
        raise file.error(["demos" if grid.demos else "failures"], "none of the learners takes demonstrations")
    demos, failures = ([str(file.path.parent / path) for path in paths] for paths in (grid.demos, grid.failures))
    for label, (name, index, _) in tasks.items():
        with file.blame("tasks", index), closing(open_task(name, 1, 0, constants)) as task:
            for algo in learners[label]:
                learner_class(algo).check_compatible(task)
        if demos or failures:
            with file.blame("demos" if demos else "failures"):
                read_demonstrations(task.spec, demos, failures)
        elif imitating:
            with file.blame("tasks", index):
                script(task.spec.name, good=0, failed=0, seed=0)  # it refuses a task that has none


def _resolve(
    file: YamlFile, grid: Grid, of: _Task, algo: str, values: tuple, constants: Constants, stored: bool
) -> tuple[Json, Json, Json]:
    """Return the learner's defaults, the file's settings that it has, and all of its settings."""
    settings_class, task = learner_class(algo).settings_class, of.name
    offered = (file_settings(of.file, algo) if of.file else {}) | grid.settings
    offered |= dict(zip(grid.vary, values, strict=True))
    given = {key: value for key, value in offered.items() if key in settings_class.model_fields}
    implied = implied_settings(task, algo, constants, bool(grid.demos or grid.failures))
    defaults = settings_class.for_task(task, implied).model_dump(mode="json")
    fixed = stored and defaults.get("decay_steps") and not _imitates(algo)
    schedule = {"decay_steps": defaults["decay_steps"]} if fixed else {}
    try:
        resolved = settings_class.for_task(task, implied | schedule | given).model_dump(mode="json")
    except InputError as error:
        cause = f"{algo} on {task}: {error}"
        key = next((key for key in given if str(error).startswith(f"setting {key}=")), None)
        if key in grid.vary:
            raise file.error(["vary", key, grid.vary[key].index(given[key])], cause) from None
        if key and isinstance(given[key], list):
            cause += "; values to try in turn go under `vary`"
        raise file.error(["settings", key] if key else [], cause) from None
    return defaults, {key: resolved[key] for key in given}, resolved
