"""The driver's part in the changes to a running stack."""

import math
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from diagnostic_msgs.msg import DiagnosticArray

from entropy_ctrl.drivers.link import Link
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED_CHANGES, OK, StackNode, polled
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.rclpy_compat import take_all
from entropy_ctrl.robots import Robot
from entropy_ctrl.scheduling import lower_priority
from entropy_policies.bags import layout
from entropy_policies.bags.layout import ChangeKind
from entropy_sim.faults import parse_faults

_LOADING_TIME = 0.25  # seconds that a request to arm waits for a new reference


class Faults:
    """Injects a simulation's faults, and announces them on `faults`."""

    def __init__(self, node: StackNode[DriverParameters], link: Link) -> None:
        self._node, self._link, self._first = node, link, node.parameters.fault
        self._asked = self._first
        self._publisher = node.create_publisher(DiagnosticArray, layout.FAULTS, LATCHED_CHANGES)
        self._has_begun = False
        self._unsent: list[tuple[ChangeKind, str, str]] = []

    def inject(self, text: str) -> str:
        """Make these the faults, and describe the change."""
        schedule = self._link.set_faults(parse_faults(text))
        before, after = (Counter(map(str, parse_faults(each))) for each in (self._asked, text))
        added, ended = after - before, before - after
        parts = [f"{verb} {', '.join(faults)}" for verb, faults in (("injected", added), ("ended", ended)) if faults]
        self._asked = text
        if parts:
            self._announce(ChangeKind.FAULT, "; ".join(parts), ",".join(map(str, schedule)))
        return "; ".join(parts) or "the faults stay as they are"

    def after_reset(self) -> None:
        """A new robot has the faults that the node was started with."""
        if self._has_begun:
            self._asked = self._first
            self._node.show_parameter("fault", self._first)
            self._announce(ChangeKind.FAULT, "the faults are as at the start", self._first)

    def publish(self, stamp_ns: int) -> None:
        """Send what has been announced, with the stamp of the first state after it."""
        for kind, text, faults in self._unsent:
            self._publisher.publish(self._node.report(stamp_ns, OK, str(kind), {"reason": text, "fault": faults}))
        self._unsent.clear()

    def _announce(self, kind: ChangeKind, text: str, faults: str) -> None:
        if not self._has_begun:  # a reader takes the first message for how things stood before
            self._has_begun = True
            self._announce(ChangeKind.START, "", self._first)
        if text:
            self._node.get_logger().info(text)
        self._unsent.append((kind, text, faults))


class Duration:
    """Says when the run is over. With `extend_duration`, that is not before a new reference has had one pass."""

    def __init__(self, node: StackNode[DriverParameters], period: float) -> None:
        seconds, extends = node.parameters.duration, node.parameters.extend_duration
        self._period, self._last_step = period, max(1, round(seconds / period)) if seconds else math.inf
        self._settings = polled(node, DiagnosticArray, layout.SETTINGS, LATCHED_CHANGES) if extends else None

    def is_over(self, steps: int) -> bool:
        """Call it at every step, with the number of steps since arming."""
        for settings, _ in take_all(self._settings) if self._settings else ():
            with suppress(KeyError, ValueError):  # only a change of reference has it
                seconds = float(messages.read_values(settings)[layout.PASS_TIME])
                self._last_step = max(self._last_step, steps + seconds / self._period)
        return steps >= self._last_step


class AnnouncedReference:
    """Gives hardware's `Robot` the reference that the policy node announces, so that arming checks the right one."""

    def __init__(self, node: StackNode[DriverParameters], robot: Robot) -> None:
        self._robot, self._name = robot, robot.reference_name
        self._settings = polled(node, DiagnosticArray, layout.SETTINGS, LATCHED_CHANGES)
        self._loader = ThreadPoolExecutor(1, initializer=lower_priority)
        self._loading: Future[object] | None = None

    def refusal(self, patient: bool) -> str | None:
        """Why it must not be armed. Call it only while disarmed. If `patient`, it may block for a moment."""
        for settings, _ in take_all(self._settings):
            kind, name = messages.read_status(settings)[0], messages.read_values(settings).get("reference", self._name)
            if name != self._name or kind == ChangeKind.REFERENCE:  # under the same name, a file may have changed
                self._name, self._loading = name, self._loader.submit(self._robot.load_reference, name, True)
        if self._loading is None:
            return None
        if not wait([self._loading], _LOADING_TIME * patient).done:
            return f"it is still loading the reference {self._name}"
        if error := self._loading.exception():
            return f"the policy node's reference cannot be checked: {error}"
        self._robot.set_reference(self._name, self._loading.result())
        self._loading = None
        return None
