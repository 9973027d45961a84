"""Fly a policy on a simulated Crazyflie: `ros2 launch entropy_ctrl quadrotor_sim.launch.py`."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from entropy_ctrl.network import environment
from entropy_ctrl.parameters import validated
from entropy_ctrl.stack import StackOptions, nodes


def _stop_if_refused(event: ProcessExited, _: LaunchContext) -> list[Shutdown]:
    # A policy node that dies in flight leaves the driver up, to land and to be armed again.
    return [Shutdown(reason="bad input")] if event.returncode == 2 else []


def _start(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    options = validated(StackOptions, {name: given[name] for name in StackOptions.model_fields})
    shared = {"namespace": options.namespace, "output": "screen", "env": environment(options.network)}
    actions = [
        Node(
            package="entropy_ctrl",
            executable=name,
            parameters=[parameters],
            on_exit=Shutdown() if name == "driver" else _stop_if_refused,
            **shared,
        )
        for name, parameters in nodes(options).items()
    ]
    if given["rviz"].lower() == "true":
        config = get_package_share_path("entropy_ctrl") / "rviz" / "quadrotor.rviz"
        clock = {"use_sim_time": options.use_sim_time}
        actions.append(
            Node(package="rviz2", executable="rviz2", arguments=["-d", str(config)], parameters=[clock], **shared)
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=str(field.default).lower() if isinstance(field.default, bool) else str(field.default),
            description=field.description,
        )
        for name, field in StackOptions.model_fields.items()
    ]
    rviz = DeclareLaunchArgument("rviz", default_value="false", description="start RViz too")
    return LaunchDescription([*arguments, rviz, OpaqueFunction(function=_start)])
