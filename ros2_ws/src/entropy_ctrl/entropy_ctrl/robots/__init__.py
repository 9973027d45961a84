"""What the nodes need to know about each robot. The nodes themselves are the same for all."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from entropy_policies.bags.layout import JOINT_STATES, ODOM
from entropy_sim.catalogue import robot_model
from entropy_sim.opencat import state as opencat
from entropy_sim.plugins.table import ROBOT, Plugin, Table
from entropy_sim.quadrotor import constants as quadrotor
from entropy_sim.robot_constants import from_text
from entropy_sim.vehicle import constants as vehicle

if TYPE_CHECKING:
    from entropy_ctrl.robots.robot import Robot


CLASSICAL = "classical"  # in place of a policy


class Entry(NamedTuple):
    period: float
    target: str  # a Robot. Its code is imported when first used, which the recorder never does.
    still: str  # the reference that keeps it where it is
    body: str  # robots of one body differ only in how they are commanded
    state_topic: str = ODOM  # that comes every period. Beside `joint_states` there is an `imu`.


_OURS = {
    "quadrotor": Entry(quadrotor.PERIOD, "entropy_ctrl.robots.quadrotor:Quadrotor", "here", "quadrotor"),
    "quadrotor-rates": Entry(quadrotor.PERIOD, "entropy_ctrl.robots.quadrotor:QuadrotorRates", "here", "quadrotor"),
    "vehicle": Entry(vehicle.PERIOD, "entropy_ctrl.robots.vehicle:Vehicle", "still", "vehicle"),
    "opencat": Entry(opencat.PERIOD, "entropy_ctrl.robots.opencat:OpenCat", "stand", "opencat", JOINT_STATES),
}


def _plugins_entry(plugin: Plugin) -> Entry:
    period, body = robot_model(plugin.name).period, plugin.name.replace("-", "_")
    return Entry(period, "entropy_ctrl.robots.modelled:Modelled", "here", body)


ROBOTS = Table(_OURS, (ROBOT,), _plugins_entry)


def open_robot(
    name: str, reference: str = "", absolute: bool = False, speed_scale: float = 1.0, constants: str = ""
) -> "Robot":
    return resolve_name(ROBOTS[name].target)(name, reference, absolute, speed_scale, from_text(constants))
