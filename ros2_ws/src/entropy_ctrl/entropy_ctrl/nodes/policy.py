"""The policy node: it answers each state with a command from the actor, or from the fallback."""

import math
import time
from array import array
from itertools import islice
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import Executor
from sensor_msgs.msg import JointState

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import ERROR, LATCHED_CHANGES, NEWEST, OK, RESENDING, WARN, Doorbell, StackNode, take_all
from entropy_ctrl.nodes.requests import Requests
from entropy_ctrl.parameters import PolicyParameters
from entropy_ctrl.robots import open_robot
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase, Source
from entropy_sim.errors import InputError

STARTING_TIME = 2.0  # seconds that a driver gets to appear before its absence is reported
SLOW_INTERVAL = 1.25  # periods


class PolicyNode(StackNode[PolicyParameters]):
    def __init__(self) -> None:
        super().__init__("policy", PolicyParameters)
        parameters = self.parameters
        self._robot = robot = open_robot(
            parameters.robot, parameters.reference, parameters.absolute, parameters.speed_scale
        )
        policy = robot.load_policy(parameters.policy)
        self._pilot = robot.pilot(policy, parameters.monitor)
        if parameters.period and not math.isclose(parameters.period, robot.period):
            raise InputError(f"period={parameters.period}: {policy.name} was trained at a period of {robot.period} s")
        self._error_column, self._speed_column = map(self._pilot.signal_names.index, ("tracking_error_m", "speed_mps"))
        # A driver ignores commands unless it is armed, so a source of states without a status can be answered.
        self._armed = True
        self._source = Source.POLICY
        self._alarms: int = 0
        self._last_alarm: str | None = None
        self._straying: str | None = None
        self._scored_steps, self._squared_errors, self._speeds = 0, 0.0, 0.0
        self._began = time.monotonic()
        # Since the last health report.
        self._states = self._steps = 0
        self._intervals = 0.0
        self._problem: str | None = None

        self._command_message, self._signal_message = (
            JointState(name=robot.actuators),
            JointState(name=self._pilot.signal_names),
        )
        self._signal_message.header.stamp = self._command_message.header.stamp  # one object, set once a step
        self._command = self.create_publisher(JointState, layout.COMMAND, RESENDING)
        self._signals = self.create_publisher(JointState, layout.SIGNALS, RESENDING)
        self._alarm = self.create_publisher(DiagnosticArray, layout.ALARM, 10)
        self._requests = Requests(self, robot, self._pilot)
        self._status = self.create_polled(DiagnosticArray, layout.STATUS, LATCHED_CHANGES)
        # The first line logged takes more than a period, so it must not be an alarm.
        self.get_logger().info(f"{policy.name} is ready")
        self._odom = self.create_polled(Odometry, layout.ODOM, NEWEST, raw=True)
        self._doorbell = Doorbell(self, self._odom)
        self._chores_due = 0.0

    def work(self, executor: Executor) -> None:
        self._doorbell.wait(2 * self._robot.period)
        states = list(islice(take_all(self._odom), 1))
        for status, _ in take_all(self._status):  # a change is sent before the state that it applies to
            self._note_status(status)
        for odometry, _ in states:
            self._answer(odometry)
        # All else waits until a state has been answered, when there is most time before the next.
        if (now := time.monotonic()) > self._chores_due:
            self._chores_due = now + self._robot.period / 4
            executor.spin_once(timeout_sec=0)

    def health(self) -> tuple[bytes, str]:
        states, steps, intervals, problem = self._states, self._steps, self._intervals, self._problem
        self._states, self._steps, self._intervals, self._problem = 0, 0, 0.0, None
        starting = time.monotonic() - self._began < STARTING_TIME
        if problem:
            return ERROR, problem
        if self.sim_time and not self.get_clock().now().nanoseconds:
            return OK if starting else WARN, "use_sim_time is set, and nothing has come on /clock"
        if not states:
            return OK if starting else WARN, f"waiting for states on {self._odom.topic_name}"
        if not self._armed:
            return OK, "idle until the driver is armed"
        if not steps and states > 2:
            return ERROR, f"the stamps on {self._odom.topic_name} are not advancing"
        if steps > 2 and intervals > steps * SLOW_INTERVAL * self._robot.period:
            return (
                WARN,
                f"states are slow: about {steps / intervals:.0f} Hz, for a policy of {1 / self._robot.period:.0f} Hz",
            )
        if self._source is Source.FALLBACK:
            return WARN, f"the fallback is in control: {self._last_alarm}"
        return OK, "the policy is in control"

    def summary(self) -> dict[str, Any]:
        scored = self._scored_steps
        return {
            "alarms": self._alarms,
            "last_alarm": self._last_alarm,
            "straying": self._straying,
            "rmse_m": math.sqrt(self._squared_errors / scored) if scored else None,
            "speed_mps": self._speeds / scored if scored else None,
        }

    def _note_status(self, status: DiagnosticArray) -> None:
        phase, reason = messages.read_status(status)
        self._armed, self._source = phase == Phase.ARMED, Source.POLICY
        self._pilot.restart() if reason == "reset" else self._pilot.reset()

    def _answer(self, odometry: bytes) -> None:
        pilot, stamp_ns = self._pilot, messages.read_stamp(odometry)
        self._states += 1
        if not self._armed:
            self._send(stamp_ns, [0.0] * len(self._robot.actuators), Source.IDLE)
        elif pilot.step(messages.read_state(odometry), stamp_ns):
            self._send(stamp_ns, pilot.command.tolist(), pilot.source)
            self._account(stamp_ns)  # after the command, which is what the robot waits for
        elif pilot.problem:
            self._problem = pilot.problem
        self._take_request()

    def _send(self, stamp_ns: int, values: list[float], source: Source) -> None:
        command, header = self._command_message, self._command_message.header
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
        header.frame_id = source.value
        messages.write_command(command, values, self._robot.by_position)
        self._command.publish(command)

    def _account(self, stamp_ns: int) -> None:
        pilot, signals = self._pilot, self._pilot.signals()
        self._signal_message.position = array("d", signals)
        self._signals.publish(self._signal_message)
        self._steps += 1
        self._intervals += pilot.pacer.interval
        if pilot.scored:
            self._scored_steps += 1
            self._squared_errors += signals[self._error_column] ** 2
            self._speeds += signals[self._speed_column]
        if pilot.source is not self._source:
            self._source = pilot.source
            if self._source is Source.FALLBACK:
                self._raise_alarm(stamp_ns, pilot.control.monitor.reason())
            else:
                self.get_logger().info("the policy is in control again")
        if straying := self._robot.straying(pilot):
            self._straying = straying
            self._raise_alarm(stamp_ns, straying)

    def _raise_alarm(self, stamp_ns: int, reason: str) -> None:
        self._alarms, self._last_alarm = self._alarms + 1, reason
        self._alarm.publish(messages.report(self.get_fully_qualified_name(), stamp_ns, WARN, reason, {}))
        self.get_logger().warning(f"alarm: {reason}")

    def _take_request(self) -> None:
        try:
            self._requests.pass_on()
        except InputError as error:
            self._problem = str(error)
        if self._pilot.refusal:
            self._problem, self._pilot.refusal = self._pilot.refusal, None
