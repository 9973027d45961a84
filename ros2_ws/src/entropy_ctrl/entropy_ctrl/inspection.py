"""Describing a policy, a bag or a reference."""

import os
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from entropy_ctrl.printing import as_text
from entropy_policies.bags.describe import describe_bag, holds_tables, is_bag, is_ours
from entropy_policies.policy import load_policy
from entropy_policies.registry import ROBOTS, describe_built_in, robot_spec
from entropy_policies.shipped import default_policy, shipped_policies
from entropy_sim.errors import InputError
from entropy_sim.results import Result
from entropy_sim.robot_constants import STOCK, Constants

if TYPE_CHECKING:
    from entropy_policies.spec import RobotSpec

_NETWORKS = (".onnx", ".zip", ".h5", ".hdf5", ".pt", ".pth")  # loading any but our own says how to import it
_CONFIGS = (".yaml", ".yml", ".urdf", ".xml")


class Description(Result):
    """The result of `inspect`. Its other keys depend on its `kind`, and these are the main ones."""

    kind: str  # policy, bag, log or reference
    # A policy's:
    task: str
    signals: list[str]
    training: dict[str, object]
    # A bag's:
    topics: dict[str, int]  # the number of messages on each
    about: dict[str, str]
    duration_s: float  # a reference's too
    # A reference's:
    length_m: float
    feasible: bool
    # Of a bag or log that others recorded:
    mapping: str  # proposed, as the text of a file for `columns`
    usable_s: float  # when read through `columns`
    dropped_s: dict[str, float]  # by cause

    def as_text(self) -> str:
        """With a proposed mapping, the rest is in comments, so that the whole can be saved as its file."""
        text = as_text({key: value for key, value in self.items() if key != "mapping"})
        return f"{indent(text, '# ')}\n{self.mapping.rstrip()}" if "mapping" in self else text


def inspect(
    source: str | Path,
    absolute: bool = False,
    *,
    columns: str | Path | None = None,
    robot_config: str | Path | Constants | None = None,
) -> Description:
    """Describe a policy, a bag or a reference.

    Args:
        source: A policy file, a run folder, a shipped policy or its task, a bag, or a reference's name or file.
        absolute: Do not shift a polynomial file to the hover point.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        robot_config: The robot for which a reference is judged, as a YAML file or its constants.
    """
    path = Path(source)
    shipped = source in shipped_policies() or (default_policy(str(source)) and not path.exists())
    is_policy = shipped or path.suffix.lower() in _NETWORKS or (path / "policy.onnx").is_file()
    is_log = columns is not None or is_bag(path)
    if robot_config is not None and (is_policy or is_log):
        raise InputError(f"{source}: --robot-config applies only to a reference")
    if is_policy:
        return Description(load_policy(source).describe())
    if robot_config is None and (built_in := describe_built_in(str(source))):
        return Description(built_in)
    if is_log:
        return _describe_log(path, columns)
    if robot_config is None and os.path.isfile(path) and holds_tables(path):  # noqa: PTH113  (Path.is_file can raise)
        from entropy_policies.logs.proposal import holds_commands

        if holds_commands(path) and (proposed := _proposed(path)):
            return Description(kind="log", **proposed)
    return _describe_reference(str(source), absolute, robot_config)


def _describe_reference(source: str, absolute: bool, robot_config: str | Path | Constants | None) -> Description:
    path, readings = Path(source), dict[str, dict[str, object]]()
    errors: list[InputError] = []
    config_errors: list[InputError] = []  # of the robots that take the reference, and not the config
    for body, robot in _robots_by_body().items():
        options = {"absolute": absolute} if "absolute" in robot.open_references().options() else {}
        try:
            constants, config_error = _constants(robot_config, robot), None
        except InputError as error:
            constants, config_error = STOCK, error
        try:
            described = robot.open_references(constants, **options).describe(source)
        except InputError as error:
            described = {"feasible": False, "reason": str(error)}
            errors += [] if config_error else [error]
        if described and config_error:
            config_errors.append(config_error)
        elif described:
            readings[body] = dict(described)
    if config_errors and not readings:
        raise config_errors[0]
    if len(errors) == len(readings):
        if path.is_file() and holds_tables(path) and (proposed := _proposed(path)):
            return Description(kind="log", **proposed)
        if path.is_dir():
            advice = "; map its CSV files with --columns FILE" * holds_tables(path)
            raise InputError(f"{path}: this folder holds neither a bag nor a policy.onnx{advice}")
        if path.suffix.lower() in _CONFIGS and path.is_file():
            advice = "`train` checks a task file, its model and a robot config before it starts"
            raise InputError(f"{path}: is not a policy, a bag, a log or a reference; {advice}")
        raise errors[0]
    if len(readings) == 1:
        return Description(*readings.values())
    for reading in readings.values():  # several robots take it, which happens with three unnamed columns
        if reading.pop("kind", None):
            reading.setdefault("columns", ["x", "y", "z"])
    note = f"three columns without a header are ambiguous; add one, or name them as in {source}#x,y,speed"
    return Description(kind="reference", format="ambiguous", note=note, **readings)


def _describe_log(path: Path, columns: str | Path | None) -> Description:
    found = describe_bag(path) if is_bag(path) else {"kind": "log"}
    if columns is None:
        return Description(found | (_proposed(path) if found["lacks"] and not is_ours(path) else {}))
    from entropy_policies.logs.reading import read_log  # late, like the next: they import SciPy

    log = read_log(path, columns)
    return Description(
        found,
        duration_s=float(log.time[-1] - log.time[0]),
        period_s=log.period_s,
        usable_s=round(float(log.usable_steps().sum() * log.period_s), 6),
        dropped_s=log.dropped_s(),
        actuators=list(log.actuators),
        channels=[*log.channels, *["estimate"] * (log.estimate is not None)],
        derived=list(log.derived),
        loss=log.loss,
    )


def _proposed(path: Path) -> dict[str, object]:
    from entropy_policies.logs.proposal import propose

    mapping, problem = propose(path)
    return {key: text for key, text in (("mapping_problem", problem), ("mapping", mapping)) if text}


def _constants(robot_config: str | Path | Constants | None, robot: "RobotSpec") -> Constants:
    if robot_config is None:
        return STOCK
    from entropy_training.robot_config import read_robot_config  # needs no torch

    constants = read_robot_config(robot_config, robot.name)
    robot.parameters.configured(constants)
    return constants


def _robots_by_body() -> dict[str, "RobotSpec"]:
    """Of each body, the first robot that has the most parameters, and so takes any config of that body.

    This imports them all, and numba, which a policy or a bag does not need.
    """
    robots: dict[str, RobotSpec] = {}
    for name in ROBOTS:
        with suppress(InputError):  # a broken plugin is not this file's fault
            robot = robot_spec(name)
            robots[robot.body] = max(robots.get(robot.body, robot), robot, key=lambda each: len(each.parameters))
    return robots
