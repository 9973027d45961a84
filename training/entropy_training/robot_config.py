"""A robot config: the YAML file of the constants in which a user's robot differs from ours."""

from pathlib import Path

from pydantic import RootModel, StrictFloat

from entropy_sim.robot_constants import BadConstant, Constants
from entropy_sim.yaml_file import YamlFile
from entropy_training.gym_task import open_task


def read_robot_config(source: str | Path | Constants, task: str) -> dict[str, float]:
    """Read a robot config, and return its constants.

    Args:
        source: A YAML file, or the constants themselves. Those are checked only when their task is opened.
        task: The name of the task that it is for.
    """
    if not isinstance(source, str | Path):
        return dict(source)
    file = YamlFile(Path(source))
    given = file.read(RootModel[dict[str, StrictFloat]]).root
    constants, spelt = {name.lower(): value for name, value in given.items()}, {name.lower(): name for name in given}
    if twice := [name for name in given if name not in spelt.values()]:
        raise file.error(twice[:1], f"{twice[0]} is given twice")
    try:
        open_task(task, 1, 0, constants).close()
    except BadConstant as error:
        raise file.error([spelt.get(error.name)], str(error)) from None
    return constants
