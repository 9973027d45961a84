"""The ways to reach a robot, by name. A driver's code is imported when it is first used."""

from pkgutil import resolve_name
from typing import NamedTuple

from entropy_policies.registry import ROBOTS
from entropy_sim.plugins.table import DRIVER, Plugin, Table


class Entry(NamedTuple):
    target: str  # a Link
    robots: tuple[str, ...] = ()  # none means any
    hardware: bool = True
    has_port: bool = False


_OURS = {
    "pybullet": Entry("entropy_ctrl.drivers.simulation:Simulation", hardware=False),
    "emulator": Entry("entropy_ctrl.drivers.opencat.emulated:EmulatedLink", ("opencat",), hardware=False),
    "serial": Entry("entropy_ctrl.drivers.opencat.link:SerialLink", ("opencat",), has_port=True),
    "crazyflie": Entry("entropy_ctrl.drivers.crazyflie.link:CrazyflieLink", ("quadrotor-rates",), has_port=True),
    "base": Entry("entropy_ctrl.drivers.base.link:BaseLink", ("vehicle",)),
}


def _plugins_entry(plugin: Plugin) -> Entry:
    kind = plugin.load(resolve_name("entropy_ctrl.drivers.link:Link"))
    robots = getattr(kind, "robots", ())
    if not (isinstance(robots, tuple | list) and robots and all(name in ROBOTS for name in robots)):
        raise plugin.error(f"its `robots` must be a tuple of some of {', '.join(ROBOTS)}")
    return Entry(plugin.target, tuple(robots), has_port=bool(getattr(kind, "has_port", False)))


DRIVERS = Table(_OURS, (DRIVER,), _plugins_entry)


def is_hardware(name: str) -> bool:
    """Every plugin's driver is, whatever it says, and so is one that is not installed here."""
    return name not in _OURS or _OURS[name].hardware
