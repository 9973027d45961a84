"""Run a policy on a Crazyflie: `ros2 launch entropy_ctrl quadrotor_hardware.launch.py`."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription


def generate_launch_description() -> LaunchDescription:
    stack = str(Path(__file__).with_name("stack.launch.py"))
    return LaunchDescription(
        [IncludeLaunchDescription(stack, launch_arguments=[("robot", "quadrotor"), ("driver", "crazyflie")])]
    )
