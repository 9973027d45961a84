"""The robots by name: the built-in ones, and those of installed plugins. Each is imported on first use."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError, require_choice
from entropy_sim.plugins.table import ROBOT, Plugin, Table

if TYPE_CHECKING:
    from entropy_policies.policy import Policy
    from entropy_policies.spec import RobotSpec

CLASSICAL = "classical"  # in place of a policy: the robot's classical controller

# Written as a plugin's entry points are. A table spares every start the search for installed packages.
_BUILT_IN = {
    "quadrotor": "entropy_policies.quadrotor.spec:QUADROTOR",
    "quadrotor-rates": "entropy_policies.quadrotor.spec:QUADROTOR_RATES",
    "vehicle": "entropy_policies.vehicle.spec:VEHICLE",
    "vehicle-race": "entropy_policies.vehicle.spec:VEHICLE_RACE",
    "opencat": "entropy_policies.opencat.spec:OPENCAT",
}
ROBOTS = Table(
    {name: Plugin(ROBOT, name, target, "entropy-ctrl") for name, target in _BUILT_IN.items()},
    (ROBOT,),
    lambda plugin: plugin,
)


def robot_spec(name: str) -> "RobotSpec":
    """The robot of this name. Its entry point names a `RobotSpec` or a `RobotModel`."""
    from entropy_policies.spec import RobotSpec

    require_choice("robot", name, ROBOTS)
    plugin = ROBOTS[name]
    if not isinstance(spec := plugin.resolve(), RobotSpec):
        from entropy_policies.model.spec import spec_of
        from entropy_sim.plugins.loading import load_model

        return spec_of(load_model(plugin))
    if spec.name != name:
        raise plugin.error(f"its task must have the same name, and not '{spec.name}'")
    return spec


def robot_of(policy: "Policy") -> "RobotSpec":
    """The robot that a policy was trained for, with the policy's own variant of its task."""
    policy.require_plugin()
    if (task := policy.metadata.task) not in ROBOTS:
        raise InputError(
            f"{policy.name}: is a policy for '{task}', which is not one of the robots: {', '.join(ROBOTS)}"
        )
    ROBOTS.plugin(task)  # refuses a name of ours that a plugin has too
    robot = robot_spec(task)
    make_variant = partial(make_task, task, config=policy.metadata.task_config)
    return replace(robot, task=policy.variant_of(robot.task), make_task=make_variant)


def require_defaults(task: str, options: Mapping[str, object]) -> None:
    """Refuse each option, unless it is another built-in robot's and has its default value, which changes nothing."""
    for name, value in options.items():
        known = (robot_spec(robot).open_references().options() for robot in ROBOTS.own)
        if (owner := next((each for each in known if name in each), None)) is None:
            raise InputError(f"unknown keyword argument '{name}'")
        if value != owner[name]:
            raise InputError(f"--{name.replace('_', '-')} does not apply to '{task}'")


def describe_built_in(name: str) -> dict[str, object] | None:
    """Describe a reference of ours whose robot need not be imported for that, which would take most of a second."""
    from entropy_sim.references import course

    return course.describe_built_in(name) if name in course.BUILT_IN else None
