"""The modules and task files that the user has named. Only these and installed plugins can supply a custom term.

Their names are kept in an environment variable, so that nodes and workers inherit them.
"""

import os
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

from entropy_sim.errors import InputError
from entropy_sim.plugins.table import TERM, Plugin, installed

VARIABLE = "ENTROPY_CTRL_INCLUDE"
TASK_FILE_SUFFIXES = (".yaml", ".yml")
_MODEL_SUFFIXES = (".urdf", ".xacro", ".xml")
_POLICY_LOADER = "entropy_policies.policy:load_policy"

_modules: dict[str, ModuleType] = {}  # by source
_robots: dict[str, Plugin | None] = {}  # by task file or policy file
_terms: dict[str, list[str]] = {}  # the modules of each of those files, as it was when included
_declared: dict[str, Plugin] = {}  # by name


def include(*sources: str | Path) -> None:
    """Make the terms of these modules available, in this process and in those that it starts.

    A policy with custom terms needs this, unless they come from a plugin. Including a file again reads it again.

    Args:
        *sources: Python files, names of importable modules, or task files. A task file stands for the module and the
            robot that it names, and a policy file for the robot that it describes.
    """
    for given in sources:
        is_file = _may_hold_robot(str(given)) or str(given).endswith(".py") or isinstance(given, Path)
        source = str(Path(given).absolute()) if is_file else str(given)
        if os.pathsep in source:
            raise InputError(f"{source}: cannot be included, since its path holds '{os.pathsep}'")
        if _may_hold_robot(source):
            _robots[source] = robot = _robot_of(source)
            _terms[source] = _terms_of(source)
            include(*_terms[source])
            if not robot:
                continue
            _declared.pop(robot.name, None)
        else:
            _modules[source] = _imported(source)
        others = [one for one in _sources() if one != source and (one[0] != "/" or Path(one).exists())]
        os.environ[VARIABLE] = os.pathsep.join([*others, source])


def declare(robot: Plugin) -> None:
    """Let a name stand for this robot, in this process only, until it is declared or included again."""
    _declared[robot.name] = robot


def refuse_model(name: object) -> None:
    """Refuse a robot's model where a task belongs."""
    if isinstance(name, str | Path) and str(name).lower().endswith(_MODEL_SUFFIXES):
        raise InputError(f"{name}: a robot's model needs a task file, which names it as `model` in a `robot` section")


def included_task(name: str | Path) -> str:
    """A task's name as it is. For a task file, include it and return the name of its task."""
    refuse_model(name)
    if not is_task_file(name):
        return str(name)
    from entropy_sim.task_file import read_task_file

    return read_task_file(name).task


def is_task_file(name: object) -> bool:
    return isinstance(name, str | Path) and str(name).lower().endswith(TASK_FILE_SUFFIXES)


def included_modules() -> Iterator[ModuleType]:
    """The modules that the user named, latest first, and then those of installed plugins."""
    for named in reversed(_sources()):
        if _may_hold_robot(named) and named not in _terms:
            _terms[named] = _terms_of(named)
        for source in reversed(_terms.get(named, [named])):
            if source not in _modules:
                _modules[source] = _imported(source)
            yield _modules[source]
    for plugin in installed():
        if plugin.kind == TERM:
            if not isinstance(module := plugin.resolve(), ModuleType):
                raise plugin.error(f"{plugin.target} is not a module")
            yield module


def included_robots() -> list[Plugin]:
    """The robots of the files that the user named, and the declared ones. Of two with one name, the later counts."""
    files = list(filter(_may_hold_robot, _sources()))
    _robots.update({source: _robot_of(source) for source in files if source not in _robots})
    return list(({robot.name: robot for source in files if (robot := _robots[source])} | _declared).values())


def in_task_file(robot: str) -> Plugin | None:
    """The robot of this name in the latest task file that the user named, if there is one."""
    included_robots()
    robots = (_robots[source] for source in reversed(_sources()) if is_task_file(source))
    return next((one for one in robots if one and one.name == robot), None)


def described(error: BaseException, file: str | None) -> str:
    """An exception from the user's code, with the last line of this file that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f" at {file} line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())}"


def _sources() -> list[str]:
    return list(filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)))


def _may_hold_robot(source: str) -> bool:
    return is_task_file(source) or source.endswith(".onnx")


def _terms_of(file: str) -> list[str]:
    from entropy_sim.task_file import TaskFile  # pydantic is slow to import

    return TaskFile(file).modules if is_task_file(file) else []


def _robot_of(file: str) -> Plugin | None:
    from entropy_sim.task_file import TaskFile

    return TaskFile(file).robot() if is_task_file(file) else resolve_name(_POLICY_LOADER)(file).robot()


def _imported(source: str) -> ModuleType:
    path = Path(source)
    if not source.endswith(".py"):
        if os.sep in source:
            raise InputError(f"{source}: is neither a Python file (.py) nor a task file (.yaml)")
    elif not path.is_file():
        raise InputError(f"{source}: no such file")
    try:
        if not source.endswith(".py"):
            return import_module(source)
        # Not by `import`, which could give another module of this name, or what the file held before an edit.
        module = ModuleType(f"{__name__}.{path.stem}")
        module.__file__, sys.modules[module.__name__] = source, module
        if (folder := str(path.absolute().parent)) not in sys.path:
            sys.path.append(folder)  # for the modules beside it
        exec(compile(path.read_bytes(), source, "exec"), vars(module))
        return module
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise InputError(f"{source} cannot be imported: {described(error, source)}") from None
