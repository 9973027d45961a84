"""Describing a policy, a bag or a reference."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from entropy_policies.bags.describe import describe_bag, is_bag
from entropy_policies.policy import load_policy
from entropy_policies.registry import ROBOTS, describe_built_in, robot_spec
from entropy_policies.shipped import default_policy, shipped_policies
from entropy_sim.errors import InputError
from entropy_sim.results import Result
from entropy_sim.robot_constants import STOCK

if TYPE_CHECKING:
    from entropy_policies.spec import RobotSpec


class Description(Result):
    """The result of `inspect`. Its other keys depend on its `kind`, and these are the main ones."""

    kind: str  # policy, bag or reference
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


def inspect(source: str | Path, absolute: bool = False) -> Description:
    """Describe a policy, a bag or a reference.

    Args:
        source: A policy file, a run folder, a shipped policy or its task, a bag, or a reference's name or file.
        absolute: Do not shift a polynomial file to the hover point.
    """
    path = Path(source)
    shipped = source in shipped_policies() or (default_policy(str(source)) and not path.exists())
    if shipped or path.suffix.lower() == ".onnx" or (path / "policy.onnx").is_file():
        return Description(load_policy(source).describe())
    if built_in := describe_built_in(str(source)):
        return Description(built_in)
    if is_bag(path):
        return Description(describe_bag(path))
    readings: dict[str, dict[str, object]] = {}
    errors: list[InputError] = []
    for body, robot in _robots_by_body().items():
        options = {"absolute": absolute} if "absolute" in robot.open_references().options() else {}
        try:
            if described := robot.open_references(STOCK, **options).describe(str(source)):
                readings[body] = dict(described)
        except InputError as error:
            readings[body] = {"feasible": False, "reason": str(error)}
            errors.append(error)
    if len(errors) == len(readings):
        raise InputError(f"{path}: this folder holds neither a bag nor a policy.onnx") if path.is_dir() else errors[0]
    if len(readings) == 1:
        return Description(*readings.values())
    for reading in readings.values():  # several robots take it, which happens with three unnamed columns
        if reading.pop("kind", None):
            reading.setdefault("columns", ["x", "y", "z"])
    note = f"three columns without a header are ambiguous; add one, or name them as in {source}#x,y,speed"
    return Description(kind="reference", format="ambiguous", note=note, **readings)


def _robots_by_body() -> dict[str, "RobotSpec"]:
    """The first robot of each body. This imports them all, and numba, which a policy or a bag does not need."""
    robots: dict[str, RobotSpec] = {}
    for name in ROBOTS:
        with suppress(InputError):  # a broken plugin is not this file's fault
            robot = robot_spec(name)
            robots.setdefault(robot.body, robot)
    return robots
