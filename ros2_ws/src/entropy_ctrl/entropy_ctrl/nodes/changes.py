"""Changing a running policy node's policy and reference, and taking over with its fallback.

The coroutines run on the control thread, between its steps. Whatever is slow they leave to another thread.
"""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path as PathMessage
from rclpy.task import Future

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED, LATCHED_CHANGES, OK, StackNode
from entropy_ctrl.nodes.requests import Requests, require_inside
from entropy_ctrl.parameters import PolicyParameters
from entropy_ctrl.robots import Robot
from entropy_ctrl.scheduling import lower_priority
from entropy_policies.bags import layout
from entropy_policies.bags.layout import ChangeKind, Source
from entropy_policies.controller import Controller
from entropy_policies.policy import find_policy
from entropy_policies.registry import CLASSICAL
from entropy_sim.errors import InputError

# Loading holds the GIL for a time that grows with the file. While the robot moves, that must stay under a period.
MOST_POLICY_BYTES, MOST_REFERENCE_BYTES = 8 * 2**20, 2**20
SILENCE = 5.0  # seconds without a step, after which a swap is given up
_PLAN_POSES = 300
_T = TypeVar("_T")


class Changes:
    """Makes the changes, and announces them on `settings`, `limits` and `plan`.

    Attributes:
        armed: Whether the driver is, or None until it has said. The node keeps it up to date.
    """

    def __init__(
        self, node: StackNode[PolicyParameters], robot: Robot, controller: Controller, requests: Requests
    ) -> None:
        self._node, self._robot, self._controller, self._requests = node, robot, controller, requests
        self._hardware, self._period_ns = node.parameters.hardware, round(robot.period * 1e9)
        self._loader = ThreadPoolExecutor(1, initializer=lower_priority)
        self._waiting: tuple[Callable[[], bool], Future] | None = None
        self._settings = node.create_publisher(DiagnosticArray, layout.SETTINGS, LATCHED_CHANGES)
        self._limits = node.create_publisher(DiagnosticArray, layout.LIMITS, LATCHED_CHANGES)
        self._plan = node.create_publisher(PathMessage, layout.PLAN, LATCHED)
        self.armed: bool | None = None
        self.stamp_ns: int | None = None  # of the last state
        self._answered_at = time.monotonic()
        self._reference_changed = self._taken_over = False
        self._loading_any_size = ""  # the name of a file that began to load while disarmed, with no size limit
        self._control, self._planned = controller.control, object()  # as last announced
        # Of the policy in use, and of the one that will be once a swap is over.
        self._in_use = self._fingerprint = controller.policy.fingerprint if controller.policy else ""

    async def change(self, name: str, parameters: PolicyParameters) -> str:
        """Make the change to one of these parameters, and describe it. An InputError says why it is refused."""
        if name == ChangeKind.POLICY:
            return await self._swap(parameters.policy)
        return await self._follow(parameters.chosen_reference or self._robot.references.default)

    def take_over(self) -> str | None:
        if not (refusal := self._controller.take_over()) and not self._taken_over:
            self._announce(ChangeKind.TAKE_OVER, "the fallback takes over on request")
        return refusal

    def resume(self) -> str | None:
        under_fallback = self._controller.source is Source.FALLBACK
        if not (refusal := self._controller.resume()) and under_fallback:
            self._announce(ChangeKind.RESUME, "the policy gets control back on request")
        return refusal

    def after_state(self, stamp_ns: int) -> None:
        """Announce what has changed with this state. It is called for each, so it is quick if nothing has."""
        controller, is_first = self._controller, self.stamp_ns is None
        if is_first or controller.control is not self._control:
            self._announce_policy(ChangeKind.START if is_first else ChangeKind.POLICY, stamp_ns)
        elif self._taken_over and not controller.monitor.taken_over():  # by a stop, or the episode's end
            self._announce("", "", stamp_ns)
        if controller.tracker.current is not self._planned:
            self._announce_plan(stamp_ns)
        self.stamp_ns, self._answered_at = stamp_ns, time.monotonic()

    def poll(self) -> None:
        """Let a change that is waiting go on."""
        if self._waiting and self._waiting[0]():
            (_, future), self._waiting = self._waiting, None
            future.set_result(None)

    def refusal_to_start(self) -> str | None:
        """Why hardware that has just been armed must stay idle, after a change that began while it was disarmed."""
        if self._hardware and self._loading_any_size:
            return f"{self._loading_any_size} is still loading; arm again once it is in use"
        try:
            if (
                self._hardware
                and self._reference_changed
                and (reference := self._controller.tracker.default) is not None
            ):
                self._require_safe(self._robot.reference_name, reference)
        except InputError as error:
            return str(error)
        return None

    async def _swap(self, source: str) -> str:
        controller, robot = self._controller, self._robot

        def load(armed: bool) -> tuple[Controller, str]:
            if armed and source not in ("", CLASSICAL):
                _require_small(find_policy(source), MOST_POLICY_BYTES)
            policy = robot.load_policy(source)
            policy = policy.on_hardware() if policy and self._hardware else policy
            successor = robot.controller(policy, self._node.parameters.monitor, robot.references.still)
            return successor, policy.fingerprint if policy else ""

        self._require_swappable()
        successor, fingerprint = await self._off_thread(source, load, controller.tracker.begun)
        self._require_swappable()  # again, since it may have been armed or given back meanwhile
        before, swap = self._fingerprint, controller.swap(successor)
        self._fingerprint = fingerprint
        if self.stamp_ns is not None and swap.over:
            self._announce_policy(ChangeKind.POLICY)
        await self._until(lambda: swap.over or time.monotonic() - self._answered_at > SILENCE)
        if controller.control is not successor.control:
            self._fingerprint = before
            swap.refuse(swap.refusal or "no states came to warm it up with")
            controller.swapping = None
            raise InputError(f"{successor.name}: {swap.refusal}")
        held = "; the fallback stays in control" * (controller.source is Source.FALLBACK)
        return f"the policy is now {controller.name}{held}"

    def _require_swappable(self) -> None:
        if self._hardware and self.armed and self._controller.source is not Source.FALLBACK:
            advice = "call take_over" if self._controller.policy else "disarm first"
            raise InputError(f"on hardware, swap the policy only when disarmed or under the fallback; {advice}")

    async def _follow(self, name: str) -> str:
        references, tracker = self._robot.references, self._controller.tracker

        def load(armed: bool) -> tuple[object, float]:
            if armed and (file := Path(name.partition("#")[0])).is_file():
                _require_small(file, MOST_REFERENCE_BYTES)
            reference = self._robot.load_reference(name, self._hardware)
            references.swept_points(reference)  # slow at first, and then cached
            return reference, references.duration(reference, ())

        if self._hardware and self.armed is None:
            raise InputError("the driver has not given its limits yet")
        reference, seconds = await self._off_thread(name, load, tracker.begun)
        if self._hardware and self.armed:
            self._require_safe(name, reference)
        self._controller.follow(references.still if reference is None else reference, lasting=True)
        self._robot.set_reference(name, reference)
        self._reference_changed = True
        seconds += tracker.approach_time() if tracker.begun else 0.0
        text = f"the reference is now {name}"
        self._announce(ChangeKind.REFERENCE, text, more={layout.PASS_TIME: f"{seconds:.3f}"})
        return text

    def _require_safe(self, name: str, reference: object) -> None:
        """What the driver checks before it arms. The geofence stays as it was set then."""
        if name != self._robot.references.still:
            if self._requests.unlocalized:
                raise InputError(f"{name}: {self._requests.unlocalized}")
            require_inside(self._requests.fence, name, self._robot.references.swept_points(reference))

    async def _off_thread(self, name: str, load: Callable[[bool], _T], armed: bool) -> _T:
        gc.disable()  # a collection over the rows of a long file would hold the GIL for several periods
        loading = self._loader.submit(load, armed)
        self._loading_any_size = "" if armed else (name or "the policy")
        await self._until(loading.done)
        self._loading_any_size = ""
        gc.enable()
        if (error := loading.exception()) and not isinstance(error, InputError):  # the node must go on regardless
            raise InputError(f"{name}: {getattr(error, 'strerror', None) or repr(error)}")
        return loading.result()

    async def _until(self, condition: Callable[[], bool]) -> None:
        if not condition():
            future: Future = Future()
            self._waiting = condition, future
            await future

    def _announce_policy(self, kind: ChangeKind, stamp_ns: int | None = None) -> None:
        controller, stamp_ns = self._controller, self._next_stamp() if stamp_ns is None else stamp_ns
        self._control, self._in_use = controller.control, self._fingerprint
        bounds = {name: f"{low} {high}" for name, (low, high) in controller.monitor.bounds().items()}
        self._limits.publish(self._node.report(stamp_ns, OK, controller.name, bounds))
        self._announce(kind, f"the policy is now {controller.name}" * (kind is ChangeKind.POLICY), stamp_ns)

    def _announce(self, kind: str, text: str, stamp_ns: int | None = None, more: dict[str, str] | None = None) -> None:
        """Publish all the settings, since a failure bag keeps only the last such message from before it began."""
        if text:
            self._node.get_logger().info(text)
        if stamp_ns is None and self.stamp_ns is None:  # there is no clock yet; the first state brings it
            return
        policy, self._taken_over = self._controller.policy, self._controller.monitor.taken_over()
        values = {"reason": text, "policy": policy.name if policy else CLASSICAL, "fingerprint": self._in_use}
        values |= {"reference": self._robot.reference_name, "taken_over": str(self._taken_over)}
        stamp_ns = self._next_stamp() if stamp_ns is None else stamp_ns
        self._settings.publish(self._node.report(stamp_ns, OK, str(kind), values | (more or {})))

    def _announce_plan(self, stamp_ns: int) -> None:
        references, self._planned = self._robot.references, (reference := self._controller.tracker.current)
        is_still = reference is None or getattr(reference, "name", None) == references.still
        points = None if is_still else references.points(reference)
        frame = self._requests.frame or messages.WORLD_FRAME
        self._plan.publish(messages.serialized_path(frame, stamp_ns, points, _PLAN_POSES))

    def _next_stamp(self) -> int:
        return (self.stamp_ns or 0) + self._period_ns


def _require_small(file: Path, most: int) -> None:
    if file.stat().st_size > most:
        raise InputError(f"{file}: is over {most >> 20} MiB, and loading it would delay the control; disarm first")
