"""A description that a policy file, a run folder or a bag holds."""

from functools import lru_cache, partial
from pkgutil import resolve_name

from pydantic import ValidationError

from entropy_sim.articulated.description import Description
from entropy_sim.custom.including import declare
from entropy_sim.errors import InputError
from entropy_sim.plugins.table import ROBOT, Plugin
from entropy_sim.yaml_file import first_cause

_BUILDER = "entropy_policies.articulated.spec:spec_of"


@lru_cache(maxsize=32)
def read_stored(text: str, where: str) -> Description:
    try:
        return Description.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{where}: its robot's description is damaged: {first_cause(error)}") from None


def stored_robot(text: str, where: str) -> Plugin:
    """The robot as an entry for the tables of tasks and robots. It is only data, so no code of the user's runs."""
    robot = read_stored(text, where)
    return Plugin(ROBOT, robot.name, _BUILDER, f"{robot.name}.yaml", partial(_build, robot))


def declare_stored(text: str, where: str) -> None:
    """From now on, the robot's name stands for this description."""
    declare(stored_robot(text, where))


def _build(robot: Description) -> object:
    return resolve_name(_BUILDER)(robot)
