"""A robot as the nodes and drivers use it: its spec, with one robot config and one reference."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from transforms3d.quaternions import quat2mat

from entropy_ctrl.parameters import RobotOptions
from entropy_policies.controller import Controller
from entropy_policies.fence import Fence
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import CLASSICAL, robot_spec
from entropy_policies.shipped import default_policy
from entropy_policies.spec import ControlledStop
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.former import same_config
from entropy_sim.robot_constants import described, from_text
from entropy_sim.worlds.world import World


class Robot:
    """Makes a robot's controller, simulator, stops and geofence.

    A command is a number for each actuator. The command `rest` is motors off, full brake or limp.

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
        self.by_effort = spec.actuators.by_effort
        self.rest = np.full(len(self.actuators), spec.actuators.rest)
        self.reachable = spec.actuators.clip(self.constants)  # clips a command to the actuators' limits
        self.references = spec.open_references(self.constants, **options)
        if self.constants:  # the simulator validates them
            spec.open_world("batched", 1, 0, (), self.constants).close()
        self.reference_name = reference or self.references.default

    @classmethod
    def of(cls, options: RobotOptions) -> "Robot":
        robot = cls(options.robot, options.chosen_reference, options.constants, **options.reference_options)
        if options.hardware:
            robot.references.check_for_hardware(options.chosen_reference)
        return robot

    @cached_property
    def reference(self) -> object:
        return self.references.load(self.reference_name)

    def load_reference(self, name: str, hardware: bool) -> object:
        """Load another reference, with the checks that a stack makes of its first. It may run on another thread."""
        if hardware:
            self.references.check_for_hardware(name)
        reference = self.references.load(name)
        self.references.duration(reference, ())  # refuses one that cannot be reached from the start
        return reference

    def set_reference(self, name: str, loaded: object) -> None:
        self.reference_name, self.reference = name, loaded

    def load_policy(self, source: str | Policy) -> Policy | None:
        """Load a policy, unless it is loaded, and check that it fits. None stands for the classical controller."""
        if source == CLASSICAL:
            return None
        if not (found := source or default_policy(self.name)):
            other = f", or {CLASSICAL}" * self.spec.has_classical
            raise InputError(f"no policy is shipped for the {self.name}; name one that you trained{other}")
        policy = found if isinstance(found, Policy) else load_policy(found)
        policy.variant_of(self.spec.task)
        if not same_config(self.name, policy.metadata.constants, self.constants):
            own, given = described(policy.metadata.constants), described(self.constants)
            raise InputError(f"{policy.name}: is for a robot with {own}, and the parameter `constants` gives {given}")
        return policy

    def controller(self, policy: Policy | None, monitor: bool, reference: str = "") -> Controller:
        options = {"robot": self.name, "constants": self.constants, "monitor": monitor} | self.references.options()
        return Controller(policy or CLASSICAL, reference or self.reference_name, **options)  # type: ignore[arg-type]

    def duration(self, faults: Sequence[Fault]) -> float:
        """Seconds for one pass, and for every fault to show. A fault that it cannot have is refused."""
        self.spec.parameters.require_faults(faults)
        return self.references.duration(self.reference, faults)

    def world(self, seed: int, faults: Sequence[Fault], gui: bool, name: str = "") -> World:
        options = self.references.world_options(self.reference)
        return self.spec.open_world(name, 1, seed, faults, self.constants, gui=gui, **options)

    def controlled_stop(self) -> ControlledStop:
        """Make the controlled stop and run it once, so that its kernels are loaded before it is needed."""
        stop, moving = self.spec.controlled_stop(self.constants), np.ones(len(self.spec.state.names))
        stop.begin(moving, self.reachable([0.0] * len(self.actuators)))
        stop.command(moving)
        return stop

    def emergency_stop(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """A function from each period's state and command to what is applied. A command of None asks for rest."""
        if self.spec.emergency_stop:
            return self.spec.emergency_stop(self.constants).command
        return lambda _, command: self.rest if command is None else command

    def fence(self, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence | None:
        """The geofence for arming in this state. `geofence` and `ceiling` are the parameters, in metres."""
        return self.references.fence(self.reference, sensed, geofence, ceiling)

    def out_of_bounds(self, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        """Why the reference would not fit inside that geofence, if it would not."""
        return self.references.out_of_bounds(self.reference, sensed, geofence, ceiling)

    def fence_breach(self, fence: Fence | None, sensed: np.ndarray) -> str | None:
        """Why the robot must stop now: it is outside the fence, or would be by the time it has braked."""
        if fence is None:
            return None
        position, velocity = sensed[: state.ATTITUDE], sensed[state.VELOCITY : state.RATES]
        velocity = quat2mat(sensed[state.ATTITUDE : state.VELOCITY]) @ velocity
        at_rest = position + self.references.braking_time(math.hypot(*velocity)) * velocity
        bound = fence.breach(np.array([position, at_rest]))
        return bound and f"it has reached {bound}"
