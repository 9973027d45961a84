"""The table of drivers. A driver's code is imported when it is first used."""

from pkgutil import resolve_name
from typing import NamedTuple

from entropy_policies.registry import ROBOTS
from entropy_sim.plugins.table import DRIVER, Plugin, Table


class Entry(NamedTuple):
    """What is known of a driver without importing it."""

    target: str  # "module:class" of its Link
    robots: tuple[str, ...] = ()  # none means any
    hardware: bool = True
    has_port: bool = False
    simulation_options: tuple[str, ...] = ()  # those of SIMULATION_OPTIONS that it accepts
    requires: tuple[tuple[str, str], ...] = ()  # each optional module that it needs, and how to get it
    port_check: str = ""  # "module:function" that gives Findings about a port without opening it
    opening_warning: str = ""  # if there is one, `doctor` asks before it opens the port


SIMULATION_OPTIONS = ("fault", "gui", "lockstep", "use_sim_time")
_OURS = {  # the first is the default
    "pybullet": Entry("entropy_ctrl.drivers.simulation:Simulation", (), False, simulation_options=SIMULATION_OPTIONS),
    "rotorpy": Entry(
        "entropy_ctrl.drivers.simulation:RotorPySimulation",
        ("quadrotor", "quadrotor-rates"),
        False,
        simulation_options=("fault", "lockstep", "use_sim_time"),
        requires=(("rotorpy", "to simulate in RotorPy, install the `rotorpy` extra"),),
    ),
    "emulator": Entry(
        "entropy_ctrl.drivers.opencat.emulated:EmulatedLink", ("opencat",), False, simulation_options=("fault", "gui")
    ),
    "serial": Entry(
        "entropy_ctrl.drivers.opencat.link:SerialLink",
        ("opencat",),
        has_port=True,
        port_check="entropy_ctrl.drivers.opencat.checks:port_findings",
        opening_warning="Opening the port may reset the board, which then stands up or lies down by itself.",
    ),
    "crazyflie": Entry(
        "entropy_ctrl.drivers.crazyflie.link:CrazyflieLink",
        ("quadrotor-rates",),
        has_port=True,
        requires=(("cflib", "for a Crazyflie, install the `crazyflie` extra"),),
    ),
    # A base may be Gazebo's, which publishes /clock.
    "base": Entry(
        "entropy_ctrl.drivers.base.link:BaseLink", ("vehicle", "vehicle-race"), simulation_options=("use_sim_time",)
    ),
}


def _plugins_entry(plugin: Plugin) -> Entry:
    kind = plugin.load(resolve_name("entropy_ctrl.drivers.link:Link"))
    robots = getattr(kind, "robots", ())
    if not (isinstance(robots, tuple | list) and robots and all(name in ROBOTS for name in robots)):
        raise plugin.error(f"its `robots` must be a tuple of some of {', '.join(ROBOTS)}")
    return Entry(plugin.target, tuple(robots), has_port=bool(getattr(kind, "has_port", False)))


DRIVERS = Table(_OURS, (DRIVER,), _plugins_entry)


def is_hardware(name: str) -> bool:
    """Whether a driver moves a real robot. A plugin's driver, or an unknown one, always counts as hardware."""
    return name not in _OURS or _OURS[name].hardware
