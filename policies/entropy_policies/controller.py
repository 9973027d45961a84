"""One robot's controller: a stamped state in, a command out. It holds no ROS."""

import math
import statistics
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from entropy_policies.bags.layout import STOPPING_MODE, Source
from entropy_policies.control import ControlStep
from entropy_policies.pacer import Pacer
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import CLASSICAL, robot_of, robot_spec
from entropy_policies.swap import Swap
from entropy_sim.errors import InputError
from entropy_sim.former import same_config
from entropy_sim.robot_constants import STOCK, Constants, described

_WARM_UP_STEPS = 9
_BUSIEST = 0.8  # the share of a period that two policies may take together, during a swap


class Controller:
    """A policy under its monitor, with the classical controller as its fallback.

    It carries all that is remembered between steps, a recurrent policy's state included.

    Args:
        policy: A policy file, a run folder, a shipped name, a loaded policy, or "classical".
        reference: A built-in reference's name, a file, or a loaded reference. By default the robot stays where it is.
        monitor: Whether to hand over when a signal leaves its limits. A non-finite signal always hands over.
        robot: The robot's name. Only "classical" needs it.
        constants: For "classical", how the robot differs from ours, as in a robot config.
        **options: The robot's own, such as `absolute` or `speed_scale`.

    Attributes:
        command: The last command, in the order and units of the robot's actuators.
        signal_names: The names of `signals()`.
        problem: Why the last state was refused, if it was invalid.
        policy: The one that is loaded, or None for the classical controller.
        swapping: The `Swap` that is under way, if one is.
    """

    _step_s: float  # what a step takes
    _successor: "Controller"  # in the last swap

    def __init__(
        self,
        policy: str | Path | Policy,
        reference: object = None,
        *,
        monitor: bool = True,
        robot: str | None = None,
        constants: Constants = STOCK,
        **options: object,
    ) -> None:
        loaded = policy if isinstance(policy, Policy) else None if policy == CLASSICAL else load_policy(policy)
        if loaded is None and robot is None:
            raise InputError("the classical controller needs `robot`, the name of its robot")
        if loaded and constants and not same_config(loaded.metadata.task, constants, loaded.metadata.constants):
            own = described(loaded.metadata.constants)
            raise InputError(f"{loaded.name}: is for a robot with {own}, and `constants` gives {described(constants)}")
        self.robot = robot_of(loaded) if loaded and not robot else robot_spec(str(robot))
        self.control = self.robot.open_control(loaded, 1, monitor, constants=constants)
        self.references = self.robot.open_references(self.control.constants, **options)
        self.tracker = self.robot.tracker(self.control, self._loaded(reference))
        self._use(loaded, self.control)
        self.swapping: Swap | None = None
        self.pacer = Pacer(self.robot.period)
        self.problem: str | None = None
        self._invalid_states: int = 0
        self._easing: int = 0  # steps left
        self._states, self._validate = np.zeros((1, len(self.robot.state.names))), self.robot.state.validate
        self._warm_up()

    @property
    def source(self) -> Source:
        """Who made the last command: the policy or the fallback."""
        return Source.FALLBACK if self.monitor.fallback[0] else Source.POLICY

    def step(self, state: Sequence[float], stamp_ns: int) -> np.ndarray | None:
        """The command for a state, or None if the state is invalid, repeated or not yet due.

        Args:
            state: For a flying or driving robot, 13 numbers: position (m), quaternion with w first, and velocity (m/s)
                and rates (rad/s) in the body frame. For a legged one, the IMU's quaternion, its age (s) and the joint
                targets (rad).
            stamp_ns: When the state was measured, in nanoseconds on any clock.
        """
        if len(state) != self._states.shape[1]:
            raise InputError(f"a state of the {self.robot.name} has {self._states.shape[1]} numbers, not {len(state)}")
        stamp_ns = int(stamp_ns)
        self.problem = self._validate(state)
        if self.problem:
            self._invalid_states += 1
            return None
        if self.pacer.jumped_back(stamp_ns):
            self.reset()
        periods = self.pacer.periods_passed(stamp_ns)
        if not periods:
            return None
        self._states[0] = state
        if (swap := self.swapping) and swap.is_due:
            self._switch(swap)
        if periods > 1:
            self.control.drop_chunk()
            if swap:
                swap.drop_chunk()
        reference = self.tracker.advance(self._states, periods)
        self._easing -= self._easing > 0
        if swap:
            swap.step(self._states, reference, self.pacer.interval, self._invalid_states)
            self.swapping = None if swap.over else swap
        else:
            fading = (self.control, self._easing / self.tracker.easing) if self._easing else None
            self.control.step(self._states, reference, self.pacer.interval, self._invalid_states, fading)
        self.tracker.after_step()
        self._invalid_states = 0
        return self.command.copy()

    def signals(self) -> list[float]:
        """The mode, the monitor's signals and the reference's point at the last step."""
        mode = STOPPING_MODE if self.monitor.stopping[0] else float(self.monitor.fallback[0])
        return [mode, *self.monitor.signals[0].tolist(), *self.tracker.signals()]

    def follow(self, reference: object, lasting: bool = False) -> None:
        """Leave the present reference smoothly for another: a name, a file or a loaded one.

        If `lasting`, later episodes begin with it too.
        """
        (self.tracker.replace if lasting else self.tracker.follow)(self._loaded(reference))
        self._easing = self.tracker.easing * self.tracker.begun

    def swap(self, successor: "Controller") -> Swap:
        """Replace the policy and its monitor with those of another controller, which is used up.

        Before an episode that is done at once. During one it takes 3 s of steps, and the result tells how it went.
        Making `successor` takes some periods, so do that on another thread.
        """
        name, new = self.robot.name, successor.control
        if successor.robot.name != name or not same_config(name, new.constants, self.control.constants):
            raise InputError(f"{successor.name}: is for another robot than {self.name}")
        if self.swapping:
            raise InputError("another swap is under way")
        if self.tracker.begun and not (successor.policy or self.robot.has_classical):
            raise InputError(f"the {name} has no classical controller; to stop it, disarm")
        if self.tracker.begun and (both := self._step_s + successor._step_s) > _BUSIEST * self.robot.period:
            raise InputError(f"{successor.name}: too slow to swap in under way: both take {1e3 * both:.1f} ms a step")
        self._successor, self.swapping = successor, (swap := Swap(self.control, new))
        if not self.tracker.begun:
            self.reset()
        return swap

    def take_over(self) -> str | None:
        """Give control to the fallback, with no alarm, until `resume`. If that is refused, return the reason."""
        if self.policy is None:
            return "the classical controller is in control already"
        if not self.tracker.begun:
            return "nothing is in control yet; arm it first"
        if self.monitor.stopping[0]:
            return "the monitor has stopped the robot"
        self.monitor.take_over()
        return None

    def resume(self) -> str | None:
        """Give control back to the policy. If that is refused, return the reason."""
        if self.swapping and self.source is Source.FALLBACK:
            return "a swap of the policy is under way"
        return self.monitor.resume()

    def drive(self, speed: float, yaw_rate: float) -> None:
        """Hold a speed (m/s) and yaw rate (rad/s) for half a second. Before the first step they are dropped."""
        if not (math.isfinite(speed) and math.isfinite(yaw_rate)):
            raise InputError("cmd_vel: its speed or yaw rate is not finite")
        self.tracker.drive(float(speed), float(yaw_rate))

    def reset(self) -> None:
        """Forget the episode. The next state begins another."""
        if swap := self.swapping:  # there is no motion left to make smooth
            if not swap.over and self.control is not self._successor.control:
                swap.switch()
                self._take_successor()
            swap.over, self.swapping = True, None
        self._invalid_states = self._easing = 0
        self.pacer.reset()
        self.control.reset()
        self.tracker.reset()

    def restart(self) -> None:
        """Reset, and go back to the first reference."""
        self.tracker.default = self.tracker.first
        self.reset()

    def _use(self, policy: Policy | None, control: ControlStep) -> None:
        self.policy, self.name = policy, policy.name if policy else "the classical controller"
        self.control, self.monitor, self.command = control, control.monitor, control.commands[0]
        self.signal_names = ("mode", *self.monitor.names, *(f"reference_{part}" for part in self.tracker.parts))

    def _switch(self, swap: Swap) -> None:
        if self._successor.policy is None and self.source is Source.FALLBACK:
            swap.refuse("under the fallback, it would set off unasked; call resume, or disarm")
        elif not swap.over:
            swap.switch()
            self._take_successor()

    def _take_successor(self) -> None:
        self._use(self._successor.policy, self._successor.control)
        self._step_s = self._successor._step_s
        self.tracker.attach(self.control)

    def _loaded(self, reference: object) -> object:
        if reference is None or isinstance(reference, str | Path):
            return self.references.load(str(reference or self.references.still))
        if not isinstance(reference, self.references.kind):
            given = type(reference).__name__
            raise InputError(f"a {given} is no reference for the {self.robot.name}; give a name or a file")
        return reference

    def _warm_up(self) -> None:
        """Pay for every first call now, and refuse an actor that could not keep up."""
        period, stamps = self.robot.period, count(0, round(self.robot.period * 1e9))

        def timed_step() -> float:
            self.control.drop_chunk()  # the slowest step is one that plans
            began = time.perf_counter()
            self.step(self.tracker.at_rest, next(stamps))
            return time.perf_counter() - began

        self.reset()
        self._step_s = typical = statistics.median(timed_step() for _ in range(_WARM_UP_STEPS))
        if self.tracker.refusal:
            raise InputError(self.tracker.refusal)
        if typical > period:
            took = f"a step takes {1e3 * typical:.1f} ms of a {1e3 * period:.0f} ms period"
            raise InputError(f"{self.name}: too slow: {took}")
        self.tracker.warm_up(timed_step)
        self.signals()
        self.restart()
