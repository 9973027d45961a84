"""The `robot:` section of a task file."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from entropy_sim.articulated import description as d
from entropy_sim.articulated.source import Source
from entropy_sim.articulated.tree import Tree
from entropy_sim.errors import InputError
from entropy_sim.geometry import find_resource
from entropy_sim.yaml_file import Section, YamlFile, first_cause, unknown

_Value = TypeVar("_Value")


class _Section(Section, frozen=True):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Actuator(_Section, frozen=True):
    control: d.Control | None = None
    kp: PositiveFloat | None = None
    kd: NonNegativeFloat | None = None
    effort: PositiveFloat | None = None
    scale: PositiveFloat | None = None


class _Joint(_Section, frozen=True):
    limits: d.Range | None = None
    damping: NonNegativeFloat | None = None
    friction: NonNegativeFloat | None = None
    armature: NonNegativeFloat | None = None


class _Noise(_Section, d.Noise, frozen=True):
    pass


class _Sensors(_Section, frozen=True):
    joints: tuple[str, ...] = ("*",)
    imu: bool | None = None
    noise: _Noise = _Noise.model_validate({})


class _Crash(_Section, frozen=True):
    tilt: Annotated[float, Field(gt=0, le=3.2)] = 1.0
    joints: dict[str, PositiveFloat] = Field(default={})


class _Stop(_Section, frozen=True):
    pose: dict[str, float] = Field(default={})
    seconds: Annotated[float, Field(ge=0, le=8)] = 1.5


class _CmdVel(_Section, frozen=True):
    speed: d.Range
    yaw_rate: NonNegativeFloat = 0.0


class _Gait(_Section, frozen=True):
    feet: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default={})
    period: Annotated[float, Field(ge=0.1, le=5)] = 0.4
    clearance: PositiveFloat = 0.06


class RobotSection(_Section, frozen=True):
    """A key that names joints may be a pattern, such as "*_hip". Where two match a joint, the later one counts."""

    name: Annotated[str, Field(max_length=60)]
    model: str
    floating: bool = False
    inertia: Literal["file", "shapes"] = "file"
    period: d.Period = 0.02
    timestep: d.Timestep = 0.005
    joints: dict[str, _Joint] = Field(default={})
    actuators: Annotated[dict[str, _Actuator], Field(min_length=1)]
    pose: dict[str, float] = Field(default={})
    sensors: _Sensors = _Sensors.model_validate({})
    crash: _Crash = _Crash.model_validate({})
    stop: _Stop = _Stop.model_validate({})
    targets: dict[str, d.Range] = Field(default={})
    cmd_vel: _CmdVel | None = None
    gait: _Gait = _Gait.model_validate({})


def read_description(file: YamlFile, section: Mapping[str, object]) -> d.Description:
    """Read the section and the model that it names. A mistake in either is an InputError with its line."""
    return _Reader(file, file.validate(RobotSection, section, ["robot"])).description()


class _Reader:
    def __init__(self, file: YamlFile, given: RobotSection) -> None:
        self._file, self._given = file, given
        if not (path := find_resource(given.model, file.path.parent)).is_file():
            raise self._error(["model"], f"the model {given.model} is missing")
        self._source = Source(path)
        self._tree = Tree(self._source, given.floating, given.inertia == "file")
        self._joints = {link.joint.name: link.joint for link in self._tree.links if link.joint}

    def description(self) -> d.Description:
        given, tree = self._given, self._tree
        needs_base = {"cmd_vel": given.cmd_vel, "gait": given.gait.feet, "sensors": given.sensors.imu}
        for key in (key for key, value in needs_base.items() if value and not tree.floating):
            raise self._error(
                [key], f"{'an IMU' if key == 'sensors' else key} needs a base that moves: `floating: true`"
            )
        if given.cmd_vel and not (given.cmd_vel.speed[0] <= 0 < given.cmd_vel.speed[1]):
            raise self._error(["cmd_vel", "speed"], "speed must be the lowest, 0 or less, and the highest, above 0")
        if given.gait.feet and not given.cmd_vel:
            raise self._error(["gait"], "a gait needs `cmd_vel`, the speeds to walk at")
        self._change_joints()
        self._add_targets()
        actuators = self._actuators()
        links = [link.model_copy(update={"joint": link.joint and self._joints[link.joint.name]}) for link in tree.links]
        try:
            return d.Description(
                name=given.name,
                period=given.period,
                timestep=given.timestep,
                floating=tree.floating,
                floor=tree.floating or tree.floor,
                imu=tree.floating and given.sensors.imu is not False,
                links=tuple(links),
                actuators=tuple(actuators),
                noise=d.Noise(**dict(given.sensors.noise)),
                crash_tilt=given.crash.tilt,
                stop_s=given.stop.seconds,
                speeds=given.cmd_vel.speed if given.cmd_vel else None,
                top_yaw_rate=given.cmd_vel.yaw_rate if given.cmd_vel else 0.0,
                feet=tuple(self._feet(links)),
                gait_period=given.gait.period,
                clearance=given.gait.clearance,
            )
        except ValidationError as error:
            raise InputError(f"{self._source.path}: {first_cause(error)}") from None

    def _error(self, keys: Sequence[object], cause: str) -> InputError:
        return self._file.error(["robot", *keys], cause)

    def _matches(self, keys: Sequence[object], pattern: str, names: Collection[str], kind: str = "joint") -> list[str]:
        if found := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]:
            return found
        if re.search(r"[*?]", pattern):
            raise self._error(keys, f"no {kind} matches '{pattern}'; the model has {', '.join(names)}")
        raise self._error(keys, unknown(kind, pattern, names))

    def _each(self, keys: list[str], entries: Mapping[str, _Value]) -> Iterator[tuple[str, _Value, list[str]]]:
        """Each joint that an entry matches, with the entry's value and the keys that lead to it."""
        for pattern, value in entries.items():
            yield from (
                (name, value, [*keys, pattern]) for name in self._matches([*keys, pattern], pattern, self._joints)
            )

    def _change(self, name: str, **fields: object) -> None:
        self._joints[name] = self._joints[name].model_copy(update=fields)

    def _within_limits(self, name: str, position: float, keys: Sequence[str]) -> float:
        low, high = self._joints[name].limits or (position, position)
        if not low <= position <= high:
            raise self._error(
                keys, f"the joint '{name}' goes from {low:.4g} to {high:.4g}, and cannot be at {position:g}"
            )
        return position

    def _change_joints(self) -> None:
        given = self._given
        for name, changes, keys in self._each(["joints"], given.joints):
            if changes.limits and changes.limits[0] >= changes.limits[1]:
                raise self._error(keys, "limits must be the lowest position and then the highest")
            self._change(name, **changes.model_dump(exclude_none=True))
        for name, joint in self._joints.items():
            self._change(name, sensed=False, pose=float(np.clip(joint.pose, *(joint.limits or (-np.inf, np.inf)))))
        for name, position, keys in {entry[0]: entry for entry in self._each(["pose"], given.pose)}.values():
            self._change(name, pose=self._within_limits(name, position, keys))
        for name, distance, _ in self._each(["crash", "joints"], given.crash.joints):
            self._change(name, crash=distance)
        for index, pattern in enumerate(given.sensors.joints):
            for name in self._matches(["sensors", "joints", index], pattern, self._joints):
                self._change(name, sensed=True)

    def _add_targets(self) -> None:
        if self._given.targets and self._given.cmd_vel:
            raise self._error(["targets"], "a robot follows either `targets` or `cmd_vel`")
        for name, (low, high), keys in self._each(["targets"], self._given.targets):
            pose, crash = self._joints[name].pose, self._joints[name].crash or np.inf
            if not pose - crash < low <= pose <= high < pose + crash or low == high:
                raise self._error(
                    keys, f"the targets of '{name}' must lie round its pose, {pose:g}, and short of a crash"
                )
            ends = self._within_limits(name, low, keys), self._within_limits(name, high, keys)
            self._change(name, targets=ends, sensed=True)

    def _actuators(self) -> list[d.Actuator]:
        settings, places, stops = dict[str, dict](), dict[str, list[str]](), dict[str, float]()
        for name, one, keys in self._each(["actuators"], self._given.actuators):
            settings[name], places[name] = settings.get(name, {}) | one.model_dump(exclude_none=True), keys
            self._change(name, sensed=True)
        for name, position, keys in self._each(["stop", "pose"], self._given.stop.pose):
            if name not in settings or settings[name].get("control", "position") != "position":
                raise self._error(keys, f"a stop cannot move '{name}', which is not under position control")
            stops[name] = self._within_limits(name, position, keys)
        return [
            self._actuator(index, joint, settings[name], places[name], stops.get(name, joint.pose))
            for index, (name, joint) in enumerate(self._joints.items())
            if name in settings
        ]

    def _actuator(self, index: int, joint: d.Joint, given: dict, keys: list[str], stop: float) -> d.Actuator:
        name, control = joint.name, given.setdefault("control", "position")
        needed = {"position": ("kp", "kd"), "velocity": ("kd", "scale"), "effort": ()}[control]
        if missing := [key for key in needed if key not in given]:
            raise self._error(
                keys, f"the joint '{name}' is under {control} control, so it needs {' and '.join(missing)}"
            )
        if control != "position" and "kp" in given:
            raise self._error([*keys, "kp"], f"the joint '{name}' is under {control} control, which has no kp")
        if control == "position" and not joint.limits:
            advice = f"give them here, or in the task file as `joints: {{{name}: {{limits: [LOW, HIGH]}}}}`"
            raise self._source.error("joint", name, f"the joint '{name}' has no limits for position control; {advice}")
        if not (effort := given.get("effort", self._tree.efforts[name])):
            cause = (
                f"the joint '{name}' has no effort limit; give it here, or as its actuator's `effort` in the task file"
            )
            raise self._source.error("joint", name, cause)
        usual = {"kp": 0.0, "kd": 0.0, "effort": effort, "scale": effort if control == "effort" else 0.5}
        return d.Actuator(joint=index, stop=stop, **usual | given)

    def _feet(self, links: Sequence[d.Link]) -> Iterator[d.Foot]:
        """A foot is the point of its link that is lowest in the pose."""
        bodies, frames = self._tree.bodies, d.frames_in_pose(links)
        if self._tree.floating and not any(shape.collides for link in links for shape in link.shapes):
            raise self._source.error("", "", "has no collision shapes, so the robot would fall through the floor")
        for pattern, phase in self._given.gait.feet.items():
            for name in self._matches(keys := ["gait", "feet", pattern], pattern, bodies, "link"):
                link, shapes = bodies[name]
                if not (solid := [shape.support() for shape in shapes if shape.collides]):
                    raise self._error(keys, f"the link '{name}' has no collision shape to stand on")
                spheres = np.vstack(solid)
                lowest = (spheres[:, :3] @ frames[link][2, :3] - spheres[:, 3]).argmin()
                yield d.Foot(link=link, sphere=spheres[lowest].tolist(), phase=phase)
