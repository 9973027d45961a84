"""A robot from a URDF or an MJCF, as plain data. Policy files and bags hold it, so it names no other file."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from transforms3d.quaternions import axangle2quat, quat2mat
from typing_extensions import Self

from entropy_sim.state import StateLayout, measured_joints

MAX_JOINTS, MAX_SHAPES, HULL_VERTICES = 64, 1000, 32

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w first
Range = tuple[float, float]
Control = Literal["position", "velocity", "effort"]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Period = Annotated[float, Field(ge=0.005, le=0.1)]
Timestep = Annotated[float, Field(ge=1e-4, le=0.02)]


def transform(position: ArrayLike, attitude: ArrayLike = (1, 0, 0, 0)) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = quat2mat(attitude), position
    return matrix


class Data(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Units are SI. A joint's are rad and N m, or m and N if it slides."""


class Placed(Data, frozen=True):
    position: Vector = 0.0, 0.0, 0.0
    attitude: Quaternion = 1.0, 0.0, 0.0, 0.0

    def transform(self) -> np.ndarray:
        return transform(self.position, self.attitude)


class Shape(Placed, frozen=True):
    """`size` is a box's half lengths, or a radius and half the length along z. A hull has `vertices` instead."""

    kind: Literal["box", "sphere", "capsule", "cylinder", "hull"]
    size: Vector = 0.0, 0.0, 0.0
    vertices: Annotated[tuple[Vector, ...], Field(max_length=HULL_VERTICES)] = ()
    collides: bool = True

    def support(self) -> np.ndarray:
        """Spheres whose convex hull is the shape, as rows of a centre in the link's frame and a radius."""
        radius, half, _ = self.size
        rim = [(radius * math.cos(turn), radius * math.sin(turn)) for turn in np.arange(8) * math.pi / 4]
        points = {
            "box": list(product(*((-each, each) for each in self.size))),
            "sphere": [(0, 0, 0)],
            "capsule": [(0, 0, -half), (0, 0, half)],
            "cylinder": [(*point, end) for point in rim for end in (-half, half)],
            "hull": self.vertices,
        }[self.kind]
        centres = np.array(points, float) @ quat2mat(self.attitude).T + self.position
        return np.column_stack([centres, np.full(len(centres), radius * (self.kind in ("sphere", "capsule")))])


class Joint(Data, frozen=True):
    name: Name
    slides: bool
    axis: Vector
    limits: Range | None
    damping: NonNegativeFloat = 0.0
    friction: NonNegativeFloat = 0.0  # dry
    armature: NonNegativeFloat = 0.0
    stiffness: NonNegativeFloat = 0.0  # of a spring, which is slack at `spring_rest`
    spring_rest: float = 0.0
    pose: float = 0.0  # where it starts, and what actions and observations are relative to
    crash: PositiveFloat | None = None  # the distance from `pose` that counts as a crash
    targets: Range | None = None  # the positions that it may be asked to go to, in place of its pose
    sensed: bool = True

    @property
    def unit(self) -> str:
        return "m" if self.slides else "rad"

    def motion(self, position: float) -> np.ndarray:
        """The transform that it makes at a position."""
        if self.slides:
            return transform(np.multiply(self.axis, position))
        return transform((0, 0, 0), axangle2quat(self.axis, position))


class Link(Placed, frozen=True):
    """A rigid body, placed in its parent's frame. Its joint is at its origin; only the base has none."""

    name: Name
    parent: NonNegativeInt = 0
    joint: Joint | None = None
    mass: NonNegativeFloat = 0.0
    centre: Placed = Placed()  # of mass, with the principal axes
    inertia: Vector = 0.0, 0.0, 0.0
    shapes: tuple[Shape, ...] = ()


class Actuator(Data, frozen=True):
    """Its effort is kp (command - q) - kd dq/dt, or kd (command - dq/dt), or the command, up to `effort`."""

    joint: NonNegativeInt
    control: Control
    kp: NonNegativeFloat
    kd: NonNegativeFloat  # under effort control it only brakes, in a stop
    effort: PositiveFloat
    scale: PositiveFloat  # the command for an action of 1, from the pose or from 0
    stop: float  # the position that a stop moves it to


class Foot(Data, frozen=True):
    link: NonNegativeInt
    sphere: tuple[float, float, float, float]  # its centre in the link's frame, and its radius
    phase: float  # the share of the gait's period by which it leads


class Noise(Data, frozen=True):
    """The sensors' standard deviations."""

    joint_position: PositiveFloat = 0.002
    joint_velocity: PositiveFloat = 0.05
    attitude: PositiveFloat = 0.01
    rates: PositiveFloat = 0.05


class Description(Data, frozen=True):
    """All that simulates and controls one robot. Joint i moves link i + 1, and links are in depth-first order."""

    name: Name
    period: Period
    timestep: Timestep
    floating: bool
    floor: bool  # at z = 0
    imu: bool
    links: Annotated[tuple[Link, ...], Field(min_length=2, max_length=MAX_JOINTS + 1)]
    actuators: Annotated[tuple[Actuator, ...], Field(min_length=1, max_length=MAX_JOINTS)]
    noise: Noise
    crash_tilt: PositiveFloat
    stop_s: Annotated[float, Field(ge=0, le=8)]
    speeds: Range | None  # the slowest and the fastest that `cmd_vel` may ask for
    top_yaw_rate: NonNegativeFloat
    feet: Annotated[tuple[Foot, ...], Field(max_length=MAX_JOINTS)]
    gait_period: PositiveFloat
    clearance: PositiveFloat  # of a foot in the middle of its swing

    @model_validator(mode="after")
    def _require_tree(self) -> Self:
        if self.links[0].joint or not all(one.joint and one.parent <= at for at, one in enumerate(self.links[1:])):
            raise ValueError("each link but the first needs a joint, and a parent before it")
        if not all(one.joint < len(self.joints) and self.joints[one.joint].sensed for one in self.actuators):
            raise ValueError("each actuator needs a joint that is sensed")
        if any(joint.targets and (self.speeds or not joint.sensed) for joint in self.joints):
            raise ValueError("a joint with targets must be sensed, in a robot without cmd_vel")
        if any(foot.link >= len(self.links) for foot in self.feet):
            raise ValueError("each foot needs a link")
        if sum(len(link.shapes) for link in self.links) > MAX_SHAPES:
            raise ValueError(f"a robot may have {MAX_SHAPES} shapes at most")
        return self

    @property
    def joints(self) -> list[Joint]:
        return [link.joint for link in self.links if link.joint]

    @property
    def sensed(self) -> list[int]:
        """The joints that `joint_states` holds."""
        return [index for index, joint in enumerate(self.joints) if joint.sensed]

    @property
    def targeted(self) -> list[int]:
        return [index for index, joint in enumerate(self.joints) if joint.targets]

    @property
    def actuated(self) -> list[Joint]:
        return [self.joints[one.joint] for one in self.actuators]

    @property
    def moving(self) -> tuple[Link, ...]:
        return self.links[not self.floating :]

    @property
    def walks(self) -> bool:
        """Whether it has feet, and the sensors for leg odometry."""
        return bool(self.feet) and self.imu and all(joint.sensed for joint in self.joints)

    @property
    def layout(self) -> StateLayout:
        return measured_joints(tuple(joint.name for joint in self.joints if joint.sensed), self.imu)

    def command_limits(self) -> np.ndarray:
        """The lowest and the highest command, as [2, actuator]."""
        reach = [one.effort if one.control == "effort" else one.scale for one in self.actuators]
        ends = zip(self.actuators, self.actuated, reach, strict=True)
        return np.array([joint.limits if one.control == "position" else (-most, most) for one, joint, most in ends]).T

    def spans(self) -> np.ndarray:
        """For each joint, what counts as far from its pose. It is infinite for a wheel, whose angle means nothing."""
        wheels = {one.joint for one in self.actuators if one.control == "velocity"}
        return np.array(
            [
                joint.crash or (math.inf if index in wheels and not joint.limits else 1.0)
                for index, joint in enumerate(self.joints)
            ]
        )


def frames_in_pose(links: Sequence[Link]) -> list[np.ndarray]:
    """Each link's transform in the base's frame, with the joints in their pose."""
    frames = [np.eye(4)]
    for link in links:
        if link.joint:
            frames.append(frames[link.parent] @ link.transform() @ link.joint.motion(link.joint.pose))
    return frames
