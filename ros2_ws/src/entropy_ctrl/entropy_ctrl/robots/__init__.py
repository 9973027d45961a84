"""What the nodes need to know about each robot. The nodes themselves are the same for all."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from entropy_sim.quadrotor import constants as quadrotor
from entropy_sim.vehicle import constants as vehicle

if TYPE_CHECKING:
    from entropy_ctrl.robots.robot import Robot


class Entry(NamedTuple):
    period: float
    target: str  # a Robot. Its code is imported when first used, which the recorder never does.


ROBOTS = {
    "quadrotor": Entry(quadrotor.PERIOD, "entropy_ctrl.robots.quadrotor:Quadrotor"),
    "vehicle": Entry(vehicle.PERIOD, "entropy_ctrl.robots.vehicle:Vehicle"),
}


def open_robot(name: str, reference: str = "", absolute: bool = False, speed_scale: float = 1.0) -> "Robot":
    return resolve_name(ROBOTS[name].target)(name, reference, absolute, speed_scale)
