"""Each node's parameters, with their meaning and limits. The `Options` are also the launch arguments."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

from pydantic import AfterValidator, Field, ValidationError, model_validator
from typing_extensions import Self

from entropy_ctrl.drivers import DRIVERS, SIMULATION_OPTIONS, is_hardware
from entropy_ctrl.drivers.options import BuiltInDriverOptions
from entropy_ctrl.parameter_types import OPTIONAL_TOPIC, Parameters
from entropy_ctrl.viewer import DEFAULT_PORT, MAX_PORT
from entropy_policies.registry import CLASSICAL, ROBOTS, robot_spec
from entropy_sim.custom.including import in_task_file, include, included_robots
from entropy_sim.errors import InputError, require_choice
from entropy_sim.plugins.table import Table

if TYPE_CHECKING:
    from entropy_policies.spec import RobotSpec


def _one_of(kind: str, table: Table) -> tuple[object, ...]:
    """The annotations of a field that names an entry of `table`. The first built-in entry is the default."""

    def check(name: str) -> str:
        if name not in table:
            raise ValueError(f"unknown {kind}; choose from {', '.join(table)}, or install the plugin that has it")
        return name

    return Field(next(iter(table.own)), description=f"{', '.join(table.own)} or a plugin's"), AfterValidator(check)


(_ROBOT, _KNOWN_ROBOT), (_DRIVER, _KNOWN_DRIVER) = _one_of("robot", ROBOTS), _one_of("driver", DRIVERS)
_WITH_PORT = " or ".join(name for name, entry in DRIVERS.own.items() if entry.has_port)


class RobotOptions(Parameters, frozen=True):
    """The robot, its driver and its reference. Every node has these."""

    robot: Annotated[str, _ROBOT, _KNOWN_ROBOT]
    driver: Annotated[str, _DRIVER, _KNOWN_DRIVER]
    reference: str = Field("", description="a built-in reference or a file; by default the robot's own")
    absolute: bool = Field(False, description="do not shift a polynomial file to the hover point")
    constants: str = Field("", description="the robot's, as NAME=VALUE, separated by commas; by default the policy's")

    @property
    def hardware(self) -> bool:
        return is_hardware(self.driver)

    @property
    def reference_options(self) -> dict[str, object]:
        return self.model_dump(include={"absolute", "speed_scale"}, exclude_defaults=True)

    @property
    def chosen_reference(self) -> str:
        """The reference given. Without one, hardware holds still, and a simulation takes the robot's default."""
        return self.reference or (robot_spec(self.robot).open_references().still if self.hardware else "")


class DriverOptions(BuiltInDriverOptions, RobotOptions, frozen=True):
    fault: str = Field("", description="faults to inject, as NAME=SIZE[@START[..END]], separated by commas")
    seed: int = Field(0, ge=0, lt=2**63, description="draws the robot's physical parameters and its sensor noise")
    lockstep: bool = Field(False, description="step as soon as each state is answered, not in real time")
    gui: bool = Field(False, description="open PyBullet's window")
    use_sim_time: bool = Field(False, description="run the nodes on /clock, which our own simulation publishes")
    port: str = Field("", description=f"the device or URI, for the driver {_WITH_PORT}")
    geofence: float = Field(0.0, ge=0, le=1000, description="metres along x or y from where it was armed; 0: default")
    ceiling: float = Field(2.0, gt=0, le=100, description="the greatest height of a flying robot, m")
    duration: float = Field(0.0, ge=0, le=1e9, description="seconds from arming to landing and exit; 0 for no end")
    watchdog: float = Field(0.07, ge=0.02, le=1, description="seconds without a command before a controlled stop")
    auto_arm: bool = Field(True, description="arm a simulation once a controller answers; never hardware")

    @model_validator(mode="after")
    def _fits_the_driver(self) -> Self:
        entry, driver = DRIVERS[self.driver], f"the {self.driver} driver"
        if entry.robots and robot_spec(self.robot).body not in [robot_spec(name).body for name in entry.robots]:
            raise ValueError(f"{driver} is for {', '.join(entry.robots)}, not for {self.robot}")
        if refused := [it for it in SIMULATION_OPTIONS if getattr(self, it) and it not in entry.simulation_options]:
            raise ValueError(f"{driver} refuses {refused[0]}, which is for simulation")
        if bool(self.port) != entry.has_port:
            raise ValueError(f"{driver} {'needs a' if entry.has_port else 'takes no'} port")
        return self


class PolicyOptions(RobotOptions, frozen=True):
    policy: str = Field("", description="a shipped policy's name, a file or classical; by default the robot's")
    speed_scale: float = Field(1.0, gt=0, description="a factor on a track's speeds")
    monitor: bool = Field(True, description="hand over to the fallback when a signal leaves its limits")
    period: float = Field(0.0, ge=0, description="the expected period in seconds; 0 takes the policy's own")

    @model_validator(mode="before")
    @classmethod
    def _find_robot(cls, given: dict[str, object]) -> dict[str, object]:
        """If the robot is not installed, take the one that its policy describes, or name the plugin that it needs."""
        name, source = str(given.get("robot", "")), str(given.get("policy") or CLASSICAL)
        if name and source != CLASSICAL and (name not in ROBOTS or any(one.name == name for one in included_robots())):
            from entropy_policies.policy import find_policy, load_policy

            policy = load_policy(source)
            if policy.robot() and (named := in_task_file(policy.metadata.task)):
                policy.variant_of(cast("RobotSpec", named.resolve()).task)  # refuses a file that has changed since
            policy.require_plugin()
            if policy.robot():
                include(find_policy(source))  # for the other nodes
        return given


class RecorderOptions(RobotOptions, frozen=True):
    record: str = Field("", description="a new folder for a bag of the whole run")
    failure_folder: str = Field("bags", min_length=1, description="the folder that failure bags go into")
    before: float = Field(10.0, ge=0, le=120, description="seconds kept from before a failure")
    after: float = Field(3.0, ge=0, le=600, description="seconds kept from after a failure")
    cap_mb: float = Field(1000.0, gt=0, description="megabytes of failure bags, past which none is added")


class ViewOptions(RobotOptions, frozen=True):
    view_port: int = Field(DEFAULT_PORT, ge=0, le=MAX_PORT, description="on 127.0.0.1, or the next free one; 0: any")


class NodeParameters(RobotOptions, frozen=True):
    summary_file: str = Field("", description="where to write the node's figures as JSON when it exits")
    await_recorder: bool = Field(False, description="do not arm automatically until a recorder is listening")


class DriverParameters(NodeParameters, DriverOptions, frozen=True):
    extend_duration: bool = Field(False, description="go on past `duration` until a new reference has had one pass")

    @property
    def state_timeout(self) -> float:
        """Seconds without a new state before a controlled stop. It exceeds `watchdog`, to allow for sensor jitter."""
        return self.watchdog + 0.02


class PolicyParameters(NodeParameters, PolicyOptions, frozen=True):
    one_pass: bool = Field(False, description="disarm after one pass of the reference, and exit once disarmed")


class RecorderParameters(NodeParameters, RecorderOptions, frozen=True):
    state_period: float = Field(0.0, ge=0, description="seconds between states; by default the robot's")
    state_topic: str = Field("", pattern=OPTIONAL_TOPIC, description="that carries them; by default the robot's")
    about: str = Field("", description="a note to store in each bag; the stack gives its options as JSON")
    status_file: str = Field("", description="where to keep a line on the robot's present state, for `run` to show")


class ViewParameters(NodeParameters, ViewOptions, frozen=True):
    urdf: str = Field("", description="the file to draw; by default the robot's")


Model = TypeVar("Model", bound=Parameters)


def misspellings(model: type[Parameters], names: Iterable[str]) -> Iterator[str]:
    """A warning for each name that resembles a parameter's. It is no error, since it may be another node's."""
    for name in names:
        if name not in model.model_fields and (close := get_close_matches(name.lower(), model.model_fields, 1, 0.85)):
            yield f"'{name}' is unknown and has no effect; did you mean '{close[0]}'?"


def validated(model: type[Model], values: Mapping[str, object]) -> Model:
    """Make the model from these values. An InputError names the first that is unknown or invalid."""
    for key in values:
        require_choice("setting", key, model.model_fields)
    try:
        return model.model_validate({key: str(it) if isinstance(it, Path) else it for key, it in values.items()})
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{first['loc'][0]}={first['input']!s:.100}: " if first["loc"] else ""
        raise InputError(where + first["msg"].removeprefix("Value error, ")) from None
