"""All that a package needs to add a robot, a task or a driver. Importing it needs neither ROS nor torch."""

from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.drivers.polled import Driver
from entropy_policies.limits import Limits
from entropy_sim.errors import InputError
from entropy_sim.parameters import Parameter
from entropy_sim.plugins.model import Actuator, RobotModel
from entropy_sim.plugins.situation import Situation, States, planar_state
from entropy_sim.task import Channel, Step, Task, TaskSpec

__all__ = [
    "Actuator",
    "Channel",
    "Driver",
    "Finding",
    "InputError",
    "Limits",
    "Link",
    "Parameter",
    "RobotModel",
    "Situation",
    "States",
    "Step",
    "Task",
    "TaskSpec",
    "planar_state",
]
