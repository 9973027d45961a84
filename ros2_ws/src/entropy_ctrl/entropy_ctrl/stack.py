"""Which nodes run, with which parameters. The launch file and `entropy-ctrl run` both read this."""

from typing import TYPE_CHECKING

from pydantic import Field

from entropy_ctrl import parameters as p
from entropy_ctrl.drivers import DRIVERS
from entropy_ctrl.parameter_types import ROS_NAME
from entropy_ctrl.viewer import require_viser
from entropy_policies.registry import CLASSICAL, ROBOTS, robot_spec
from entropy_policies.shipped import default_policy
from entropy_sim.catalogue import TASKS
from entropy_sim.errors import InputError
from entropy_sim.robot_constants import as_text

if TYPE_CHECKING:
    from entropy_policies.policy import Policy

NODES: dict[str, type[p.NodeParameters]] = {
    "driver": p.DriverParameters,
    "policy": p.PolicyParameters,
    "recorder": p.RecorderParameters,
    "view": p.ViewParameters,
}
OPTIONAL_NODES = ("view",)  # each is started by the option of its name, and the others go on without it


class StackOptions(p.DriverOptions, p.PolicyOptions, p.RecorderOptions, p.ViewOptions, frozen=True):
    """The launch arguments. Each node gets those that it has a parameter for."""

    namespace: str = Field(
        "",
        pattern=f"^/?({ROS_NAME})?$",
        max_length=100,
        description="the nodes' namespace; by default ROBOT, or ROBOT_hw for hardware",
    )
    network: bool = Field(False, description="let other machines reach the nodes, by your own DDS settings")
    rviz: bool = Field(False, description="start RViz too")
    view: bool = Field(False, description="show the robot in a browser")

    @property
    def full_namespace(self) -> str:
        return "/" + (self.namespace or robot_spec(self.robot).body + "_hw" * self.hardware).lstrip("/")


def resolve(options: StackOptions) -> tuple[StackOptions, "Policy | None"]:
    """Fill in the reference, the constants, and the variant of the robot that the policy or else the driver needs.

    Returns:
        The complete options, and the policy that they name, if they name one.
    """
    body, robot, constants, policy = robot_spec(options.robot).body, options.robot, options.constants, None
    if options.policy not in ("", CLASSICAL):
        from entropy_policies.policy import load_policy

        policy = load_policy(options.policy)
        metadata = policy.metadata
        if metadata.task in ROBOTS and robot_spec(metadata.task).body == body:
            robot, constants = metadata.task, constants or as_text(metadata.constants)
    elif robot not in DRIVERS[options.driver].robots:
        robot = next((name for name in DRIVERS[options.driver].robots if robot_spec(name).body == body), robot)
    options = options.model_copy(update={"robot": robot, "reference": options.chosen_reference, "constants": constants})
    require_driver_fit(options)
    if options.view:
        require_viser()
    return options, policy


def require_driver_fit(setting: p.RobotOptions) -> None:
    """Refuse a robot that the driver cannot command, and a built-in name that a plugin has too."""
    TASKS.plugin(setting.robot), DRIVERS.plugin(setting.driver)
    robots = DRIVERS[setting.driver].robots
    if robots and setting.robot not in robots:
        raise InputError(f"the {setting.driver} driver takes {robots[0]} policies, and none for {setting.robot}")


def nodes(options: StackOptions) -> dict[str, dict[str, object]]:
    """The parameters of each node, by its name."""
    return node_parameters(resolve(options)[0])


def node_parameters(options: StackOptions) -> dict[str, dict[str, object]]:
    """As `nodes`, for options that `resolve` has completed."""
    named = options.model_copy(update={"policy": options.policy or default_policy(options.robot) or ""})
    about = named.model_dump_json(
        include={"driver", "policy", "reference", "absolute", "speed_scale", "monitor", "fault", "seed", "constants"}
    )
    robot = robot_spec(options.robot)
    values = options.model_dump() | {"await_recorder": True, "about": about}
    values |= {"state_period": robot.period, "state_topic": robot.state.topic, "urdf": str(robot.urdf)}
    return {
        name: {key: value for key, value in values.items() if key in model.model_fields or key == "use_sim_time"}
        for name, model in NODES.items()
        if name not in OPTIONAL_NODES or values[name]
    }
