"""A robot as the nodes and drivers use it: its spec, with one robot config and one reference."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from entropy_policies.controller import Controller
from entropy_policies.fence import Fence
from entropy_policies.policy import Policy, load_policy, shipped_policies
from entropy_policies.registry import CLASSICAL, robot_spec
from entropy_policies.spec import ControlledStop
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.robot_constants import described, from_text
from entropy_sim.worlds.world import World


class Robot:
    """A command is a number for each actuator. `rest` stands for motors off, full brake or limp.

    Args:
        name: One of the registry's.
        reference: A built-in name or a file; by default the one that a simulation shows.
        constants: The robot config, as NAME=VALUE separated by commas.
        **options: Of its references, such as `speed_scale`.
    """

    def __init__(self, name: str, reference: str = "", constants: str = "", **options: object) -> None:
        self.spec = spec = robot_spec(name)
        self.name, self.period, self.constants = name, spec.period, from_text(constants)
        self.actuators, self.by_position = spec.actuators.names, spec.actuators.by_position
        self.rest = np.full(len(self.actuators), spec.actuators.rest)
        self.reachable = spec.actuators.clip(self.constants)  # holds a command to what the actuators can do
        self.references = spec.open_references(self.constants, **options)
        self.geofence: Fence | None = None  # that the driver has announced
        if self.constants:  # a world refuses those that the robot cannot have
            spec.open_world("batched", 1, 0, (), self.constants).close()
        self._reference_name = reference or self.references.default

    @cached_property
    def reference(self) -> object:
        return self.references.load(self._reference_name)

    def load_policy(self, source: str) -> Policy | None:
        """None for the classical controller."""
        if source == CLASSICAL:
            return None
        if not source and f"{self.name}-ppo" not in shipped_policies():
            raise InputError(f"no policy is shipped for the {self.name}; name one that you trained, or {CLASSICAL}")
        policy = load_policy(source or f"{self.name}-ppo")
        policy.variant_of(self.spec.task)
        if policy.metadata.constants != self.constants:
            own, given = described(policy.metadata.constants), described(self.constants)
            raise InputError(f"{policy.name}: is for a robot with {own}, and the parameter `constants` gives {given}")
        return policy

    def controller(self, policy: Policy | None, monitor: bool) -> Controller:
        reference = self.references.still if self.reference is None else self.reference
        return Controller(policy or CLASSICAL, reference, monitor=monitor, robot=self.name, constants=self.constants)

    def duration(self, faults: Sequence[Fault]) -> float:
        """Seconds for one pass, and for every fault to show. A fault that it cannot have is refused."""
        self.spec.parameters.require_faults(faults)
        return self.references.duration(self.reference, faults)

    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> World:
        options = self.references.world_options(self.reference)
        return self.spec.open_world("", 1, seed, faults, self.constants, gui=gui, **options)

    def controlled_stop(self) -> ControlledStop:
        """With every kernel loaded, which must not wait until the robot needs it."""
        stop, moving = self.spec.controlled_stop(self.constants), np.ones(len(self.spec.state.names))
        stop.begin(moving, self.reachable([0.0] * len(self.actuators)))
        stop.command(moving)
        return stop

    def emergency_stop(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """A function from each period's state and command to what is applied. A command of None asks for rest."""
        if self.spec.emergency_stop:
            return self.spec.emergency_stop(self.constants).command
        return lambda _, command: self.rest if command is None else command

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> object:
        """A reference through rows of x, y, z and yaw, inside the geofence. It may run on another thread."""
        self._require_inside(topic, poses[:, :2])
        reference = self.references.plan(topic, poses, target)
        self._require_inside(topic, self.references.swept_points(reference))
        return reference

    def fence(self, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence | None:
        return self.references.fence(self.reference, sensed, geofence, ceiling)

    def out_of_bounds(self, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        return self.references.out_of_bounds(self.reference, sensed, geofence, ceiling)

    def _require_inside(self, topic: str, points: np.ndarray | None) -> None:
        if self.geofence and points is not None and (bound := self.geofence.breach(points)):
            raise InputError(f"{topic}: refused: it goes beyond {bound}")
