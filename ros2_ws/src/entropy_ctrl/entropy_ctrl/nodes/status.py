"""A driver's `status`: each change of its phase, and whether that is a failure."""

from diagnostic_msgs.msg import DiagnosticArray

from entropy_ctrl.drivers.link import Link
from entropy_ctrl.nodes.base import ERROR, LATCHED, OK, StackNode
from entropy_ctrl.parameters import DriverParameters
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase


class Status:
    def __init__(self, node: StackNode[DriverParameters]) -> None:
        self.first_failure: str | None = None
        self.trouble: str | None = None  # the latest that called for a controlled stop
        self._node = node
        # For the policy node, which must be set up for the same robot.
        self._setting = node.parameters.model_dump(include={"driver", "constants"})
        self._publisher = node.create_publisher(DiagnosticArray, layout.STATUS, LATCHED)

    def level(self, phase: Phase, reason: str) -> bytes:
        return ERROR if phase in (Phase.CRASHED, Phase.ESTOP) or reason in ("watchdog", self.trouble) else OK

    def announce(self, phase: Phase, reason: str, stamp_ns: int, link: Link) -> bool:
        """Publish a change of phase, and return whether it is a failure."""
        level = self.level(phase, reason)
        if level == ERROR:
            self.first_failure = self.first_failure or f"{phase}: {reason}"
        self._node.get_logger().info(f"{phase}: {reason}")
        values = {"reason": reason} | self._setting | link.status_values()
        if link.fence:
            values["geofence"] = link.fence.as_text()
        self._publisher.publish(self._node.report(stamp_ns, level, str(phase), values))
        return level == ERROR
