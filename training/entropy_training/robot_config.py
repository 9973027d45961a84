"""A robot config: the YAML file of the constants in which a user's robot differs from ours."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, RootModel, StrictFloat, model_validator

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.robot_constants import BadConstant, Constants
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Variation
from entropy_sim.yaml_file import YamlFile, unknown
from entropy_training.gym_task import open_task

IDENTIFIED = "# Written by entropy-ctrl identify."
_STANDARD_ERRORS = 2.0  # each way from an identified value, over which training randomizes


class Provenance(BaseModel, frozen=True, extra="forbid"):
    """What a config was identified from, so that `report` can show the fit."""

    robot: str
    logs: list[str] = Field(min_length=1)
    held_out: list[str] = []
    columns: str = ""
    given: dict[str, FiniteFloat] = {}  # the robot config that the fit began from
    origin: str = ""  # the point of the body whose motion the logs hold, if not the centre of mass
    of_the_logs: dict[str, FiniteFloat] = {}  # fitted values that hold for those logs alone, such as a wind
    undetermined: dict[str, str] = {}  # by parameter, what would determine it


class Sections(BaseModel, frozen=True):
    """What a robot config may hold besides constants."""

    uncertainty: dict[str, Annotated[FiniteFloat, Field(ge=0, strict=True)]] = {}  # standard errors
    sensors: dict[str, dict[str, FiniteFloat]] = {}  # as measured. Constants such as `drift` simulate them.
    identification: Provenance | None = None


class _Constants(RootModel[dict[str, StrictFloat]]):
    @model_validator(mode="before")
    @classmethod
    def _without_sections(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if name not in Sections.model_fields}


def read_robot_config(source: str | Path | Constants, task: str) -> dict[str, float]:
    """Read a robot config, and return its constants.

    Args:
        source: A YAML file, or the constants themselves. Those are checked only when their task is opened.
        task: The name of the task that it is for.
    """
    if not isinstance(source, str | Path):
        return dict(source)
    file = YamlFile(Path(source))
    given = file.read(_Constants).root
    constants, spelt = {name.lower(): value for name, value in given.items()}, {name.lower(): name for name in given}
    if twice := [name for name in given if name not in spelt.values()]:
        raise file.error(twice[:1], f"{twice[0]} is given twice")
    file.read(Sections)
    try:
        open_task(task, 1, 0, constants).close()
    except BadConstant as error:
        raise file.error([spelt.get(error.name)], str(error)) from None
    return constants


def is_identified(path: Path) -> bool:
    """Whether this is a robot config that `identify` wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(IDENTIFIED)) == IDENTIFIED.encode()


def read_constants(path: str | Path) -> dict[str, float]:
    """Read a robot config's constants, without checking them against a task."""
    return YamlFile(Path(path)).read(_Constants).root


def read_sections(path: str | Path) -> Sections:
    """Read what a robot config holds besides its constants."""
    return YamlFile(Path(path)).read(Sections)


def with_uncertainty(
    source: str | Path | Constants, task: str, constants: Constants, config: TaskConfig | None
) -> TaskConfig | None:
    """Set a task's randomization so that every robot is drawn over the uncertainty in a robot config at least.

    The envelope's range for a parameter that is fixed in service stands for not knowing the robot. Where the logs
    determined that parameter, the range of healthy robots takes its place.
    """
    if not isinstance(source, str | Path) or task not in ROBOTS or not (sections := read_sections(source)).uncertainty:
        return config
    undetermined = sections.identification.undetermined if sections.identification else {}
    table, config = robot_spec(task).parameters, config or TaskConfig()
    healthy = table.variations(constants, {})
    with closing(open_task(task, 1, 0, constants, config=config)) as opened:
        assert opened.spec.config
        present = {**healthy, **opened.spec.config.randomization}
    widened = {}
    for name, error in sections.uncertainty.items():
        if name not in healthy:
            raise YamlFile(Path(source)).error(["uncertainty", name], unknown("parameter to randomize", name, healthy))
        one = present[name]
        one = Variation(*one) if isinstance(one, tuple) else one
        assert isinstance(one, Variation)
        if not (one.every_s or name in undetermined or name in config.randomization):
            one = healthy[name]
        widened[name] = replace(one, margin=max(one.margin, _STANDARD_ERRORS * error))
    return replace(config, randomization={**config.randomization, **widened})


def config_text(constants: Constants, units: Mapping[str, str], sections: Sections) -> str:
    """Return the YAML of an identified robot."""
    lines = [f"{IDENTIFIED} `uncertainty` holds standard errors, in each parameter's unit."]
    lines += [
        f"{name}: {_scalar(value)}" + f"  # {units[name]}" * bool(units[name]) for name, value in constants.items()
    ]
    return "\n".join([*lines, *_lines(sections.model_dump(exclude_defaults=True), ""), ""])


def _lines(mapping: Mapping[str, object], indent: str) -> list[str]:
    lines = []
    for key, value in mapping.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", *_lines(value, f"{indent}  ")] if value else []
        elif isinstance(value, list):
            lines += [f"{indent}{key}:", *(f"{indent}  - {_scalar(item)}" for item in value)]
        else:
            lines.append(f"{indent}{key}: {_scalar(value)}")
    return lines


def _scalar(value: object) -> str:
    """Numbers have no exponent, since YAML 1.1 reads 2e-05 as text."""
    return np.format_float_positional(value, trim="0") if isinstance(value, float) else json.dumps(value)
