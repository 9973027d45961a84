"""The recorder node: it keeps the robot's topics in a ring, and saves them when something fails."""

import os
import time
from contextlib import suppress
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message
from std_srvs.srv import Trigger

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import ERROR, KEEP_ALL, LATCHED_CHANGES, OK, StackNode, polled
from entropy_ctrl.nodes.watcher import Watcher
from entropy_ctrl.parameters import RecorderParameters
from entropy_ctrl.rclpy_compat import sent_ns, take_all
from entropy_ctrl.recording import BagRecorder
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase
from entropy_policies.registry import robot_spec
from entropy_sim.custom.including import included_robots
from entropy_sim.files import require_writable

POLL_PERIOD = 0.05
# At shutdown, the longest wait for the driver to finish its stop.
LINGER = 10.0
# A driver that has sent no state for this many seconds is dead, and is not waited for.
SILENCE = 1.0
_ANY_PUBLISHER = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
# Others send these, with stamps from any clock or none. They are filed at the time of the latest state.
_FROM_OUTSIDE = (layout.GOAL_POSE, layout.PATH, layout.CMD_VEL, layout.DIAGNOSTICS)
_FILED_LATE = (*_FROM_OUTSIDE, layout.IMU, layout.BATTERY)  # these two are stamped when they were measured
_LATCHED = (layout.STATUS, layout.LIMITS, layout.SETTINGS, layout.FAULTS, layout.PLAN)
_QOS = dict.fromkeys(_LATCHED, LATCHED_CHANGES) | dict.fromkeys(_FROM_OUTSIDE, _ANY_PUBLISHER)
_QOS[layout.PATH] = KEEP_ALL  # a long one arrives only if its lost parts are sent again
_OF_EITHER_RELIABILITY = (layout.IMU, layout.COMMAND, layout.PATH)


class RecorderNode(StackNode[RecorderParameters]):
    def __init__(self) -> None:
        super().__init__("recorder", RecorderParameters)
        parameters = self.parameters
        # The stack gives these two, so that this process need not import the robot's spec, and numba with it.
        period = parameters.state_period or robot_spec(parameters.robot).period
        self._state_topic = parameters.state_topic or robot_spec(parameters.robot).state.topic
        about = {"robot": parameters.robot, "period_s": str(period), "stack": parameters.about}
        if any(robot.name == parameters.robot for robot in included_robots()):
            about[layout.DESCRIPTION] = robot_spec(parameters.robot).task.description
        if parameters.constants:
            about["constants"] = parameters.constants
        record = Path(parameters.record) if parameters.record else None
        require_writable(Path(parameters.failure_folder))
        folder, seconds = Path(parameters.failure_folder), (parameters.before, parameters.after)
        self._recording = BagRecorder(folder, record, about, *seconds, cap_mb=parameters.cap_mb)
        self._now_ns = self._announced_bags = 0
        self._phase = ""
        self._last_state = time.monotonic()
        self._inputs = {
            topic: polled(self, messages.message_type(type_name), topic, _QOS.get(topic, KEEP_ALL), raw=True)
            for topic, type_name in layout.TOPIC_TYPES.items()
        }
        self._names = {topic: subscription.topic_name for topic, subscription in self._inputs.items()}
        self.create_service(Trigger, "mark_failure", self._mark_failure)
        self.every(POLL_PERIOD, self._poll)
        self.every(4 * POLL_PERIOD, self._match_publishers)
        self._watcher = Watcher(self.get_namespace())
        if parameters.status_file:  # from here, since another subscriber would add to the latency
            self.every(5 * POLL_PERIOD, self._write_status)
        os.nice(10)  # this thread only: writing must not delay control, but the middleware must keep receiving

    def health(self) -> tuple[bytes, str]:
        problem = self._recording.problem
        return (ERROR, problem) if problem else (OK, "recording")

    def summary(self) -> dict[str, object]:
        return {
            "bags": [str(bag.absolute()) for bag in self._recording.bags],
            "recording_problem": self._recording.problem,
        }

    def wind_down(self) -> None:
        deadline = time.monotonic() + LINGER
        self._poll()
        while self._phase in (Phase.ARMED, Phase.STOPPING):
            if time.monotonic() > min(deadline, self._last_state + SILENCE):
                break
            time.sleep(POLL_PERIOD)
            self._poll()
        time.sleep(POLL_PERIOD)
        self._poll()
        self._recording.close()

    def _mark_failure(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._poll()
        recording = self._recording
        if self._now_ns:  # so that the bag of the whole run shows the failure too
            mark = serialize_message(messages.report(self.get_name(), self._now_ns, ERROR, layout.MARKED, {}))
            self._add(layout.ALARM, self._now_ns, mark)
        response.success = recording.trigger(layout.MARKED, self._now_ns)
        response.message = str(recording.bags[-1].absolute()) if response.success else recording.problem
        return response

    def _write_status(self) -> None:
        draft = Path(f"{self.parameters.status_file}.partial")
        with suppress(OSError, ValueError):
            draft.write_text(self._watcher.snapshot().line(), "utf-8")
            draft.replace(self.parameters.status_file)

    def _match_publishers(self) -> None:
        """Subscribe with best effort where a publisher uses it, since a reliable subscription would get nothing."""
        for topic, subscription in self._inputs.items():
            if topic in (self._state_topic, *_OF_EITHER_RELIABILITY) and subscription.qos_profile != _ANY_PUBLISHER:
                publishers = self.get_publishers_info_by_topic(subscription.topic_name)
                if any(info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for info in publishers):
                    self._poll()
                    self._inputs[topic] = polled(self, subscription.msg_type, topic, _ANY_PUBLISHER, raw=True)
                    self.destroy_subscription(subscription)

    def _poll(self) -> None:
        # In the order sent, so that a trigger finds the ring as it then stood, however large the batch.
        batch = [(sent_ns(info), topic, data) for topic, it in self._inputs.items() for data, info in take_all(it)]
        for _, topic, data in sorted(batch, key=lambda entry: entry[0]):
            self._watcher.hear(topic, data)
            time_ns = self._now_ns if topic in _FILED_LATE else max(0, messages.read_stamp(data))
            if topic == self._state_topic:
                self._now_ns, self._last_state = time_ns, time.monotonic()
            if self._now_ns or topic not in _FILED_LATE:
                self._add(topic, time_ns, data)
            if topic in (layout.STATUS, layout.ALARM):
                self._trigger_on_failure(topic, deserialize_message(data, DiagnosticArray), time_ns)
        self._recording.flush()
        for bag in self._recording.bags[self._announced_bags :]:
            self.get_logger().info(f"recording {bag}")
        self._announced_bags = len(self._recording.bags)

    def _add(self, topic: str, time_ns: int, data: bytes) -> None:
        self._recording.add(self._names[topic], layout.TOPIC_TYPES[topic], time_ns, data, latched=topic in _LATCHED)

    def _trigger_on_failure(self, topic: str, report: DiagnosticArray, time_ns: int) -> None:
        message, reason = messages.read_status(report)
        if topic == layout.ALARM:
            self._recording.trigger(f"alarm: {message}", time_ns)
            return
        failed = message != Phase.DISARMED and any(status.level == ERROR for status in report.status)
        # A failure that was latched before this node started has nothing in the ring.
        if failed and self._phase:
            self._recording.trigger(f"{message}: {reason}", time_ns)
        self._phase = message
