"""Each node's parameters, with their meaning and limits. Fields that users set for the whole stack are shared."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_validator
from typing_extensions import Self

from entropy_ctrl.drivers import DRIVERS, is_hardware
from entropy_ctrl.drivers.base.options import BaseOptions
from entropy_ctrl.drivers.crazyflie.options import CrazyflieOptions
from entropy_ctrl.drivers.opencat.options import OpenCatOptions
from entropy_ctrl.parameter_types import OPTIONAL_TOPIC, Parameters
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.errors import InputError, require_choice


def _one_of(kind: str, names: Mapping[str, object]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"unknown {kind}; choose from {', '.join(names)}, or install the plugin that has it")
        return name

    return AfterValidator(check)


_ROBOTS, _DRIVERS = (f"{', '.join(table.own)} or a plugin's" for table in (ROBOTS, DRIVERS))
RobotName = Annotated[str, Field("quadrotor", description=_ROBOTS), _one_of("robot", ROBOTS)]
DriverName = Annotated[str, Field("pybullet", description=_DRIVERS), _one_of("driver", DRIVERS)]
SpeedScale = Annotated[float, Field(1.0, gt=0, description="a factor on a track's speeds")]
PolicySource = Annotated[
    str, Field("", description="a shipped policy's name, a file or classical; by default ROBOT-ppo")
]
ReferenceSource = Annotated[str, Field("", description="a built-in reference or a file; by default the robot's own")]
Absolute = Annotated[bool, Field(False, description="do not shift a polynomial file to the hover point")]
Monitored = Annotated[bool, Field(True, description="hand over to the fallback when a signal leaves its limits")]
Faults = Annotated[str, Field("", description="faults to inject, as NAME=SIZE[@SECONDS], separated by commas")]
Seed = Annotated[int, Field(0, ge=0, lt=2**63, description="draws the robot's build and its sensor noise")]
Duration = Annotated[
    float, Field(0.0, ge=0, le=1e9, description="seconds from arming to landing and exit; 0 for no end")
]
Lockstep = Annotated[bool, Field(False, description="step as soon as each state is answered, not in real time")]
Gui = Annotated[bool, Field(False, description="open PyBullet's window")]
Record = Annotated[str, Field("", description="a new folder for a bag of the whole run")]
Watchdog = Annotated[
    float, Field(0.07, ge=0.02, le=1, description="seconds without a command before a controlled stop")
]
AutoArm = Annotated[bool, Field(True, description="arm a simulation once a controller answers; never hardware")]
Period = Annotated[float, Field(0.0, ge=0, description="the expected period in seconds; 0 takes the policy's own")]
Before = Annotated[float, Field(10.0, ge=0, le=120, description="seconds kept from before a failure")]
After = Annotated[float, Field(3.0, ge=0, le=600, description="seconds kept from after a failure")]
CapMb = Annotated[float, Field(1000.0, gt=0, description="megabytes of failure bags, past which none is added")]
FailureFolder = Annotated[str, Field("bags", min_length=1, description="the folder that failure bags go into")]


class Setting(Parameters, frozen=True):
    """What is driven, and through what."""

    robot: RobotName
    driver: DriverName
    reference: ReferenceSource  # the driver's too: a simulated car starts where its track does
    absolute: Absolute
    constants: str = Field("", description="the robot's, as NAME=VALUE, separated by commas; by default the policy's")

    @property
    def hardware(self) -> bool:
        return is_hardware(self.driver)

    @property
    def reference_options(self) -> dict[str, object]:
        return self.model_dump(include={"absolute", "speed_scale"}, exclude_defaults=True)

    @property
    def chosen_reference(self) -> str:
        """Without one, a simulation shows itself, and hardware holds still."""
        return self.reference or (robot_spec(self.robot).open_references().still if self.hardware else "")


class LinkOptions(BaseOptions, CrazyflieOptions, OpenCatOptions, Setting, frozen=True):
    fault: Faults
    seed: Seed
    lockstep: Lockstep
    gui: Gui
    use_sim_time: bool = Field(False, description="run the nodes on /clock, which our own simulation publishes")
    port: str = Field("", description="a serial port, or the Crazyflie's URI")
    geofence: float = Field(
        0.0, ge=0, le=1000, description="metres along x or y from where it was armed; 0: Crazyflie 1.5, car 10"
    )

    @model_validator(mode="after")
    def _fits_the_driver(self) -> Self:
        entry, driver = DRIVERS[self.driver], f"the {self.driver} driver"
        if entry.robots and robot_spec(self.robot).body not in [robot_spec(name).body for name in entry.robots]:
            raise ValueError(f"{driver} is for {', '.join(entry.robots)}, not for {self.robot}")
        given = {"fault": self.fault, "gui": self.gui} if entry.hardware else {}
        if self.driver != "pybullet":
            given["lockstep"] = self.lockstep
        if self.driver not in ("pybullet", "base"):  # a base may be Gazebo's, which publishes /clock
            given["use_sim_time"] = self.use_sim_time
        if refused := [name for name, value in given.items() if value]:
            raise ValueError(f"{driver} refuses {refused[0]}, which is for simulation")
        if bool(self.port) != entry.has_port:
            raise ValueError(f"{driver} {'needs a' if entry.has_port else 'takes no'} port")
        return self


class NodeParameters(Setting, frozen=True):
    summary_file: str = Field("", description="where to write the node's figures as JSON when it exits")


class DriverParameters(NodeParameters, LinkOptions, frozen=True):
    duration: Duration
    watchdog: Watchdog
    auto_arm: AutoArm
    await_recorder: bool = Field(False, description="do not arm automatically until a recorder is listening")

    @property
    def state_timeout(self) -> float:
        """Hardware reports at its own pace, and so gets a little longer than a controller."""
        return self.watchdog + 0.02


class PolicyParameters(NodeParameters, frozen=True):
    policy: PolicySource
    speed_scale: SpeedScale
    monitor: Monitored
    period: Period
    one_pass: bool = Field(False, description="disarm after one pass of the reference, and exit once disarmed")


class RecorderParameters(NodeParameters, frozen=True):
    record: Record
    failure_folder: FailureFolder
    before: Before
    after: After
    cap_mb: CapMb
    state_period: float = Field(0.0, ge=0, description="seconds between states; by default the robot's")
    state_topic: str = Field("", pattern=OPTIONAL_TOPIC, description="that carries them; by default the robot's")
    about: str = Field("", description="a note to store in each bag; the stack gives its options as JSON")


Model = TypeVar("Model", bound=Parameters)


def misspellings(model: type[Parameters], names: Iterable[str]) -> Iterator[str]:
    """ROS drops a name that nothing declares. Since it may be meant for another node, this is only a warning."""
    for name in names:
        if name not in model.model_fields and (close := get_close_matches(name.lower(), model.model_fields, 1, 0.85)):
            yield f"'{name}' is unknown and has no effect; did you mean '{close[0]}'?"


def validated(model: type[Model], values: Mapping[str, object]) -> Model:
    for key in values:
        require_choice("setting", key, model.model_fields)
    try:
        return model.model_validate({key: str(it) if isinstance(it, Path) else it for key, it in values.items()})
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{first['loc'][0]}={first['input']!s:.100}: " if first["loc"] else ""
        raise InputError(where + first["msg"].removeprefix("Value error, ")) from None
