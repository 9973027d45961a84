"""The driver, policy and recorder nodes for any `robot`. Each robot's own launch file includes this one."""

import subprocess
import sys
from pathlib import Path

from ament_index_python.packages import get_package_prefix
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch.logging import get_logger, launch_config
from launch_ros.actions import Node

# `ros2` runs on the system's Python, which cannot see the virtual environment that the nodes were built in.
_script = Path(get_package_prefix("entropy_ctrl"), "lib", "entropy_ctrl", "driver").read_text()
_python = _script.splitlines()[0].removeprefix("#!").strip()
_print_path = [_python, "-c", "import sys; print(*filter(None, sys.path), sep='\\n')"]  # less the working directory
sys.path[:0] = subprocess.check_output(_print_path, text=True).splitlines()

try:
    from entropy_ctrl.network import environment
    from entropy_ctrl.parameters import misspellings, validated
    from entropy_ctrl.rviz import rviz_config
    from entropy_ctrl.stack import OPTIONAL_NODES, StackOptions, nodes
    from entropy_sim.errors import CheckFailed
except ImportError as error:
    raise ImportError(
        f"{error} in {_python}; build with `python -m colcon build`, in the environment that has entropy-ctrl"
    ) from None


def _after_exit(event: ProcessExited, context: LaunchContext) -> list[Shutdown]:
    refused, driver = event.returncode == 2, event.action.node_executable == "driver"
    # A policy node that dies in flight leaves the driver up, to land and to be armed again.
    if context.is_shutdown or not (refused or driver):
        return []
    if event.returncode:
        # Only an exception makes `ros2 launch` exit with a status other than 0.
        raise CheckFailed(f"the {event.action.node_executable} node {'refused to run' if refused else 'died'}")
    return [Shutdown(reason="the driver has finished")]


def _start(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    options = validated(StackOptions, {name: given[name] for name in StackOptions.model_fields})
    for warning in misspellings(StackOptions, given):
        get_logger("entropy_ctrl").warning(warning)
    shared = {
        "namespace": options.full_namespace,
        "output": "screen",
        "env": environment(options.network),
        # On SIGTERM, `ros2 launch` exits and leaves its nodes flying. This tells them.
        "prefix": f"setpriv --pdeathsig TERM {given.get('launch-prefix', '')}",
        "sigterm_timeout": "30",  # seconds, enough for a node that is still compiling its kernels
    }
    actions = []
    if options.rviz:  # first, so that nothing has started if it is not installed
        arguments = ["-d", str(rviz_config(options.full_namespace, Path(launch_config.log_dir)))]
        clock = {"use_sim_time": options.use_sim_time}
        program = {"package": "rviz2", "executable": "rviz2", "exec_name": "rviz2"}
        actions.append(Node(**program, arguments=arguments, parameters=[clock], **shared))
    for name, parameters in nodes(options).items():
        program = {"package": "entropy_ctrl", "executable": name, "exec_name": name}
        on_exit = None if name in OPTIONAL_NODES else _after_exit
        actions.append(Node(**program, parameters=[parameters], on_exit=on_exit, **shared))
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
    return LaunchDescription([*arguments, OpaqueFunction(function=_start)])
