"""The ways to reach a robot, by name. A driver's code is imported when it is first used."""

from typing import NamedTuple


class Entry(NamedTuple):
    target: str  # a Link
    robots: tuple[str, ...] = ()  # none means any
    hardware: bool = True
    has_port: bool = False


DRIVERS = {
    "pybullet": Entry("entropy_ctrl.drivers.simulation:Simulation", hardware=False),
    "emulator": Entry("entropy_ctrl.drivers.opencat.emulated:EmulatedLink", ("opencat",), hardware=False),
    "serial": Entry("entropy_ctrl.drivers.opencat.link:SerialLink", ("opencat",), has_port=True),
    "crazyflie": Entry("entropy_ctrl.drivers.crazyflie.link:CrazyflieLink", ("quadrotor-rates",), has_port=True),
    "base": Entry("entropy_ctrl.drivers.base:BaseLink", ("vehicle",)),
}
