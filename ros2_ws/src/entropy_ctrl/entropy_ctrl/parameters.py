"""Each node's parameters, with their meaning and limits. Fields that users set for the whole stack are shared."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from entropy_ctrl.robots import ROBOTS
from entropy_sim.errors import InputError


def _known_robot(name: str) -> str:
    if name not in ROBOTS:
        raise ValueError(f"unknown robot; choose from {', '.join(ROBOTS)}")
    return name


RobotName = Annotated[str, Field("quadrotor", description=" or ".join(ROBOTS)), AfterValidator(_known_robot)]
SpeedScale = Annotated[float, Field(1.0, gt=0, description="a factor on a track's speeds")]
PolicySource = Annotated[str, Field("", description="a shipped policy's name, or a policy file; by default ROBOT-ppo")]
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
FailureFolder = Annotated[str, Field("bags", min_length=1, description="the folder that failure bags go into")]


class Parameters(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True):
    pass


class NodeParameters(Parameters, frozen=True):
    robot: RobotName
    summary_file: str = Field("", description="where to write the node's figures as JSON when it exits")


class DriverParameters(NodeParameters, frozen=True):
    reference: ReferenceSource  # a car starts where its track does
    fault: Faults
    seed: Seed
    duration: Duration
    lockstep: Lockstep
    gui: Gui
    watchdog: float = Field(0.1, ge=0.02, le=1, description="seconds without a command before a controlled stop")
    auto_arm: bool = Field(True, description="arm once a controller answers, at the start and after a reset")
    await_recorder: bool = Field(False, description="do not arm automatically until a recorder is listening")


class PolicyParameters(NodeParameters, frozen=True):
    policy: PolicySource
    reference: ReferenceSource
    absolute: Absolute
    speed_scale: SpeedScale
    monitor: Monitored
    period: float = Field(0.0, ge=0, description="the expected period in seconds; 0 takes the policy's own")


class RecorderParameters(NodeParameters, frozen=True):
    record: Record
    failure_folder: FailureFolder
    before: float = Field(10.0, ge=0, le=120, description="seconds kept from before a failure")
    after: float = Field(3.0, ge=0, le=600, description="seconds kept from after a failure")
    about: str = Field("", description="a note to store in each bag; the stack gives its options as JSON")


Model = TypeVar("Model", bound=Parameters)


def validated(model: type[Model], values: Mapping[str, object]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}={first['input']}: {first['msg'].removeprefix('Value error, ')}") from None
