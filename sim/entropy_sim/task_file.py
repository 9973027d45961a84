"""A task file: a base task or a robot's model, and what differs. Every mistake in it is found before any work."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from entropy_sim.catalogue import TASKS, make_task
from entropy_sim.custom.functions import OBSERVATION, TermError, functions_of
from entropy_sim.custom.including import include, included_modules
from entropy_sim.errors import InputError
from entropy_sim.plugins.table import NAME, NAME_RULE, ROBOT, TASK, Plugin, installed
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.terms import TaskConfig, require_terms
from entropy_sim.variation import Scenario, Variation
from entropy_sim.yaml_file import Section, YamlFile, unknown

if TYPE_CHECKING:  # it would import numba
    from entropy_sim.worlds.task import RobotTask

# Makes a RobotSpec from the file and its `robot` section.
ROBOT_BUILDER = "entropy_policies.articulated.spec:spec_from_file"
NEVER = 1e9  # the threshold of a termination that is turned off
_LOWER_BOUNDS = ("height_share",)  # terminations that end an episode below their threshold
_TRIED_ROBOTS, _TRIED_STEPS = 32, 40

_Names = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
_Entries = Annotated[dict[str, Any], BeforeValidator(lambda section: {} if section is None else section)]


class Observations(Section, frozen=True):
    only: _Names = Field(default=[])  # in place of the base task's. A plain list stands for this.
    add: _Names = Field(default=[])
    remove: _Names = Field(default=[])


def _as_changes(given: object) -> object:
    return {"only": given} if isinstance(given, list) else {} if given is None else given


class Sections(Section, frozen=True):
    base: str = ""
    robot: _Entries = Field(default={})
    terms: _Names = Field(default=[])
    observations: Annotated[Observations, BeforeValidator(_as_changes)] = Field(default={}, validate_default=True)
    rewards: _Entries = Field(default={})
    terminations: _Entries = Field(default={})
    start: _Entries = Field(default={})
    randomization: _Entries = Field(default={})
    algo: str | None = None
    settings: _Entries = Field(default={})


class TaskFile(YamlFile):
    """A task file whose keys have been checked. `config` checks the rest.

    Attributes:
        task: The name of its base task, or of its robot.
        modules: Those that hold its custom terms, as `include` takes them.
    """

    def __init__(self, path: str | Path) -> None:
        super().__init__(Path(path))
        self.sections = sections = self.read(Sections)
        if bool(sections.base) == bool(sections.robot):
            raise self.error(["robot"], "needs either `base`, the task that it changes, or `robot`, a robot's model")
        self.task = sections.base or str(sections.robot.get("name", self.path.stem))
        self.modules = [self._module(name) for name in sections.terms]

    def robot(self) -> Plugin | None:
        """Its robot, as an entry for the tables of tasks and robots. It is built on first use."""
        if not self.sections.robot:
            return None
        taken = [*TASKS.own, *(plugin.name for plugin in installed() if plugin.kind in (ROBOT, TASK))]
        if self.task in taken or not NAME.fullmatch(self.task):
            cause = "another task has that name" if self.task in taken else NAME_RULE
            raise self.error(["robot", "name"], f"the robot cannot be called '{self.task}': {cause}; give it a `name`")
        section = {**self.sections.robot, "name": self.task}
        build = cache(lambda: resolve_name(ROBOT_BUILDER)(self, section))
        return Plugin(ROBOT, self.task, ROBOT_BUILDER, self.path.name, build)

    def config(self, defaults: TaskConfig | None = None, constants: Constants = STOCK) -> TaskConfig:
        """Check the file against its task, try its terms on simulated robots, and return what it changes.

        Args:
            defaults: How the learner's task differs from the default. The file's changes go on top.
            constants: A robot config, which moves the limits of the ranges.
        """
        from entropy_sim.worlds.task import RobotTask

        with closing(make_task(self.task, 1, 0)) as base:
            if not isinstance(base, RobotTask):
                raise self.error(["base"], f"the task '{self.task}' has no terms to change; name a robot's task")
        defaults, changed = defaults or TaskConfig(), any(names for _, names in self.sections.observations)
        config = TaskConfig(
            observations=self._observations(base, defaults.observations or base.spec.terms) if changed else (),
            **{section: self._numbers(base, section) for section in ("rewards", "terminations", "start")},  # type: ignore[arg-type]
            randomization={name: self._variation(base, name, constants) for name in self.sections.randomization},
        )
        return replace(config, functions=self._tried(config.over(defaults), constants).functions)

    def _module(self, name: str) -> str:
        """A file is relative to the task file. A name without `.py` is a file there too, if there is one."""
        file = self.path.absolute().parent / (name if name.endswith(".py") else f"{name}.py")
        return str(file) if name.endswith(".py") or file.is_file() else name

    def _require_unambiguous(self, name: str, *keys: object) -> None:
        """Refuse a built-in term's name if the file's own modules define it too."""
        own = (module for module, _ in zip(included_modules(), self.modules, strict=False))
        if any(name in functions_of(module) for module in own):
            raise self.error(keys, f"'{name}' is both a term of the task and a function of yours; rename the function")

    def _observations(self, base: "RobotTask", usual: Sequence[str]) -> tuple[str, ...]:
        changes, built_in = self.sections.observations, base.spec.observation_terms()
        for key, names in changes:
            for index, name in enumerate(names):
                keys = self._observation_keys(key, index)
                if name in built_in:
                    self._require_unambiguous(name, *keys)
                with self.blame(*keys):
                    if key == "remove":
                        require_terms(self.task, "observation term", [name], built_in)
                    base.spec.observing(names[: index + 1])
                if key != "remove" and name in changes.remove:
                    raise self.error(keys, f"'{name}' is both added and removed")
        terms = [name for name in dict.fromkeys([*(changes.only or usual), *changes.add]) if name not in changes.remove]
        if not terms:
            raise self.error(["observations"], "no observation term is left")
        return tuple(terms)

    def _observation_keys(self, key: str, index: int) -> tuple[object, ...]:
        is_list = isinstance(self._fields["observations"], list)
        return ("observations", index) if is_list else ("observations", key, index)

    def _numbers(self, base: "RobotTask", section: str) -> dict[str, float]:
        built_in, numbers = getattr(base.default, section), dict[str, float]()
        for name, value in getattr(self.sections, section).items():
            if name in built_in and section != "start":
                self._require_unambiguous(name, section, name)
            with self.blame(section, name):
                if section == "start":
                    require_terms(self.task, "start setting", [name], built_in)
                if value is False and section != "start":
                    value = 0.0 if section == "rewards" else 1 / NEVER if name in _LOWER_BOUNDS else NEVER
                elif isinstance(value, bool) and (section != "terminations" or name in built_in):
                    raise InputError(f"'{name}' needs a number, not {str(value).lower()}")
                elif section == "rewards" and isinstance(value, int | float) and value < 0:
                    sign = "the task's own terms are costs" if name in built_in else "a penalty returns negative values"
                    raise InputError(f"the weight of '{name}' must be 0 or more, not {value}; {sign}")
                numbers |= getattr(TaskConfig(**{section: {name: value}}), section)  # type: ignore[arg-type]
        return numbers

    def _variation(self, base: "RobotTask", name: str, constants: Constants) -> tuple[float, float] | Variation:
        given, table = self.sections.randomization[name], base.world.parameters
        if name not in (known := table.variations(constants, {})):
            raise self.error(["randomization", name], unknown("parameter to randomize", name, known))
        for key in given if isinstance(given, dict) else ():
            if key not in Variation.__dataclass_fields__:
                raise self.error(["randomization", name, key], unknown("key", key, Variation.__dataclass_fields__))
        with self.blame("randomization", name):
            one = known[name] if given is False else TaskConfig(randomization={name: given}).randomization[name]
            assert not isinstance(one, Scenario)
            table.variations(constants, {name: one})
        return one

    def _tried(self, config: TaskConfig, constants: Constants) -> TaskConfig:
        """Step robots with random actions, to meet a term that is NaN for some states. Returns every term."""
        random, options = np.random.default_rng(0), {"constants": constants} if constants else {}
        try:
            with closing(make_task(self.task, _TRIED_ROBOTS, 0, config, **options)) as task:
                space: Any = task.spec.action_space
                task.reset()
                for _ in range(_TRIED_STEPS if task.spec.config.functions else 0):
                    step = task.step(random.uniform(space.low, space.high, (task.count, *space.shape)))
                    task.reset(step.terminated | step.truncated)
                return task.spec.config
        except TermError as error:
            keys: tuple[object, ...] = (f"{error.kind}s", error.name)
            for key, names in self.sections.observations if error.kind == OBSERVATION else ():
                if error.name in names:
                    keys = self._observation_keys(key, names.index(error.name))
            raise self.error(keys, str(error)) from None
        except InputError as error:  # the entries are right one by one, so it is their sum, such as of two delays
            raise self.error(["randomization"], str(error)) from None


def read_task_file(path: str | Path) -> TaskFile:
    """Read a task file, and include its terms and its robot."""
    file = TaskFile(path)
    if file.sections.robot:
        file.robot()  # refuses its name
        with file.blame("terms"):
            include(file.path)
    elif file.task not in TASKS:
        raise file.error(["base"], unknown("task", file.task, TASKS))
    else:
        for index, module in enumerate(file.modules):
            with file.blame("terms", index):
                include(module)
    return file
