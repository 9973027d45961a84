"""All that a package needs to add a robot, a task or a driver. Importing it needs neither ROS nor torch."""

from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.drivers.polled import Driver
from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes, Rollout
from entropy_policies.fence import Fence
from entropy_policies.identification import IdentificationSpec
from entropy_policies.limits import Limits
from entropy_policies.policy import Policy
from entropy_policies.references import References, Tracker
from entropy_policies.repair import RepairSpec
from entropy_policies.spec import Actuators, CalibrationSpec, ControlledStop, EmergencyStop, GoalRegion, RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.parameters import Parameter, Parameters
from entropy_sim.plugins.model import Actuator, RobotModel
from entropy_sim.plugins.situation import Situation, States, planar_state
from entropy_sim.robot_constants import Constants
from entropy_sim.state import ODOMETRY, StateLayout
from entropy_sim.task import Channel, Step, Task, TaskSpec
from entropy_sim.terms import TaskConfig
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import World

__all__ = [
    "ODOMETRY",
    "Actuator",
    "Actuators",
    "CalibrationSpec",
    "Channel",
    "Constants",
    "ControlStep",
    "ControlledStop",
    "Driver",
    "EmergencyStop",
    "Episodes",
    "Fault",
    "Fence",
    "Finding",
    "GoalRegion",
    "IdentificationSpec",
    "InputError",
    "Limits",
    "Link",
    "Parameter",
    "Parameters",
    "Policy",
    "References",
    "RepairSpec",
    "RobotModel",
    "RobotSpec",
    "RobotTask",
    "Rollout",
    "Situation",
    "StateLayout",
    "States",
    "Step",
    "Task",
    "TaskConfig",
    "TaskSpec",
    "Tracker",
    "World",
    "planar_state",
]
