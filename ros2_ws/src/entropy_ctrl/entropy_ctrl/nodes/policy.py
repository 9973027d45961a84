"""The policy node: it answers each state with a command from the actor, or from the fallback."""

import math
import time
from array import array
from collections.abc import Sequence
from itertools import islice

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.client import Client
from rclpy.executors import Executor
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.drivers import is_hardware
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import ERROR, KEEP_ALL, LATCHED_CHANGES, OK, WARN, StackNode, polled, reply
from entropy_ctrl.nodes.changes import Changes
from entropy_ctrl.nodes.requests import Requests
from entropy_ctrl.nodes.state_messages import JointStateReader, OdometryReader
from entropy_ctrl.parameters import PolicyParameters
from entropy_ctrl.rclpy_compat import WaitSet, take_all
from entropy_ctrl.robots import Robot
from entropy_ctrl.scheduling import request_real_time
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase, Source
from entropy_policies.fence import Fence
from entropy_sim.errors import InputError
from entropy_sim.former import same_config
from entropy_sim.robot_constants import described, from_text

STARTING_TIME = 2.0  # seconds that a driver gets to appear before its absence is reported
SLOW_INTERVAL = 1.25  # periods


class PolicyNode(StackNode[PolicyParameters]):
    settable = "policy", "reference"

    def __init__(self) -> None:
        super().__init__("policy", PolicyParameters)
        parameters = self.parameters
        self._robot = robot = Robot.of(parameters)
        policy = robot.load_policy(parameters.policy)
        if policy and parameters.hardware and (real := policy.on_hardware()) is not policy:
            self.get_logger().info("on hardware the robot's fixed limits apply, until it is calibrated from bags")
            policy = real
        self._controller = robot.controller(policy, parameters.monitor)
        self._controller.monitor.hands_back = not parameters.hardware
        name = self._controller.name
        if parameters.period and not math.isclose(parameters.period, robot.period):
            raise InputError(f"period={parameters.period}: {name} was trained at a period of {robot.period} s")
        # A foreign simulator need not publish a status. Hardware, and our own stack, count as disarmed until one has
        # come: the geofence and top speed are unknown before, and a step would be taken for the start of the one pass.
        self._armed = not (parameters.hardware or parameters.one_pass or parameters.await_recorder)
        self._source = Source.POLICY
        self._alarms: int = 0
        self._last_alarm: str | None = None
        self._tracking_failure: str | None = None
        self._stopped = False
        self._scored_steps, self._squared_errors, self._speeds = 0, 0.0, 0.0
        self._began = time.monotonic()
        # Since the last health report.
        self._states = self._steps = 0
        self._intervals = 0.0
        self._problem: str | None = None
        self._warning: str | None = None

        self._command_message = JointState(name=robot.actuators)
        self._attach_monitor()
        self._command = self.create_publisher(JointState, layout.COMMAND, KEEP_ALL)
        self._signals = self.create_publisher(JointState, layout.SIGNALS, KEEP_ALL)
        self._alarm = self.create_publisher(DiagnosticArray, layout.ALARM, 10)
        self._requests = Requests(self, self._controller)
        self._changes = Changes(self, robot, self._controller, self._requests)
        self._unsafe: str | None = None  # why it stays idle, though armed
        self._status = polled(self, DiagnosticArray, layout.STATUS, LATCHED_CHANGES)
        # The first line logged takes more than a period, so it must not be an alarm.
        self.get_logger().info(f"{name} is ready")
        self.create_service(Trigger, "resume", lambda _, response: reply(response, self._changes.resume()))
        self.create_service(Trigger, "take_over", lambda _, response: reply(response, self._changes.take_over()))
        joints, signals = robot.spec.state.joints, self._controller.signal_names
        self._reader = JointStateReader(self, robot.spec.state) if joints else OdometryReader(self, signals)
        self._incoming = self._reader.subscription
        self._wait_set = WaitSet(self, self._incoming)
        self._spin_due = 0.0
        self._disarm: Client | None = self.create_client(SetBool, "arm") if parameters.one_pass else None
        self._has_stepped, self._fallback_steps = False, 0
        if parameters.hardware:
            request_real_time()  # the driver warns if it is refused

    def work(self, executor: Executor) -> None:
        self._wait_set.wait(2 * self._robot.period)
        states = list(islice(take_all(self._incoming), 1))
        for status, _ in take_all(self._status):  # a change is sent before the state that it applies to
            self._note_status(status)
        for data, _ in states:
            self._answer(data)
        # All else waits until a state has been answered, when there is most time before the next.
        if (now := time.monotonic()) > self._spin_due:
            self._spin_due = now + self._robot.period / 4
            self._changes.poll()
            executor.spin_once(timeout_sec=0)

    async def change(self, name: str, parameters: PolicyParameters) -> str:
        return await self._changes.change(name, parameters)

    def health(self) -> tuple[bytes, str]:
        states, steps, intervals, problem = self._states, self._steps, self._intervals, self._problem
        self._states, self._steps, self._intervals, self._problem = 0, 0, 0.0, None
        warning, self._warning = self._warning, None
        starting = time.monotonic() - self._began < STARTING_TIME
        if problem := problem or self._unsafe:
            return ERROR, problem
        if self.sim_time and not self.get_clock().now().nanoseconds:
            return OK if starting else WARN, "use_sim_time is set, and nothing has come on /clock"
        if not states:
            return OK if starting else WARN, f"waiting for states on {self._incoming.topic_name}"
        if not self._armed:
            return OK, "idle until the driver is armed"
        if not steps and states > 2:
            return ERROR, f"the stamps on {self._incoming.topic_name} are not advancing"
        if steps > 2 and intervals > steps * SLOW_INTERVAL * self._robot.period:
            rates = f"about {steps / intervals:.0f} Hz, for a policy of {1 / self._robot.period:.0f} Hz"
            return WARN, f"states are slow: {rates}"
        if self._watch["stopping"]:
            return ERROR, f"{self._last_alarm}; to go on, disarm and arm again"
        if self._controller.monitor.taken_over():
            return WARN, "the fallback is in control on request; call resume to end that"
        if self._source is Source.FALLBACK:
            return WARN, f"the fallback is in control: {self._last_alarm}"
        if self._watch["standing"]:
            return WARN, f"the policy is in control, but {self._last_alarm}"
        return (WARN, warning) if warning else (OK, "the policy is in control")

    def summary(self) -> dict[str, object]:
        squared, speed = (total / (self._scored_steps or math.nan) for total in (self._squared_errors, self._speeds))
        return {
            "policy": self._controller.name,
            "alarms": self._alarms,
            "last_alarm": self._last_alarm,
            "stopped_by_monitor": self._stopped,
            "tracking_failure": self._tracking_failure,
            "has_had_a_state": self._changes.stamp_ns is not None,
            "rmse_m": None if math.isnan(squared) else math.sqrt(squared),
            "fallback_share": self._fallback_steps / self._scored_steps if self._scored_steps else None,
            "speed_mps": None if math.isnan(speed) else speed,
        }

    def _note_status(self, status: DiagnosticArray) -> None:
        (phase, reason), values = messages.read_status(status), messages.read_values(status)
        driver = values.get("driver")
        if driver and is_hardware(driver) and not self.parameters.hardware:
            # Otherwise it would follow the simulation's default reference, and leave the fallback unasked.
            raise InputError(f"the driver is hardware; start the policy node with driver:={driver}")
        theirs = from_text(values.get("constants", ""))
        if driver and not same_config(self._robot.name, theirs, self._robot.constants):
            # Otherwise the driver would scale the thrust, and make its stop, for another robot.
            both = f"{described(theirs)}, and the policy node {described(self._robot.constants)}"
            raise InputError(f"the driver has {both}; give every node the same parameter `constants`")
        self._requests.fence = Fence.from_text(values["geofence"]) if "geofence" in values else None
        self._requests.frame, self._requests.unlocalized = values.get("frame", ""), values.get("unlocalized", "")
        self._controller.tracker.take_limits(values)
        if self.parameters.one_pass and self._has_stepped and phase == Phase.DISARMED:
            self.finished = True
        self._armed, self._source = phase == Phase.ARMED, Source.POLICY
        self._controller.restart() if reason == "reset" else self._controller.reset()
        self._changes.armed = self._armed
        self._unsafe = self._changes.refusal_to_start() if self._armed else None
        self._armed &= not self._unsafe  # the driver then disarms, since no command comes

    def _attach_monitor(self) -> None:
        self._monitor, self._watch = self._controller.monitor, self._controller.monitor.watches[0]
        self._signal_message = JointState(name=self._controller.signal_names)
        self._signal_message.header.stamp = self._command_message.header.stamp  # one object, set once a step

    def _answer(self, data: bytes) -> None:
        controller, stamp_ns = self._controller, messages.read_stamp(data)
        self._states += 1
        if not self._armed:
            # A simulation arms itself on these answers. The recorder discovers each topic in its own time.
            recorded = self._alarm.get_subscription_count() and self._signals.get_subscription_count()
            if recorded or not self.parameters.await_recorder:
                self._send(stamp_ns, [0.0] * len(self._robot.actuators), Source.IDLE)
        elif (sensed := self._read(data)) and controller.step(sensed, stamp_ns) is not None:
            self._send(stamp_ns, controller.command.tolist(), controller.source)
            self._account(stamp_ns)  # after the command, which is what the robot waits for
        elif sensed and controller.problem:
            self._problem = controller.problem
        self._take_request()
        self._changes.after_state(stamp_ns)

    def _read(self, data: bytes) -> Sequence[float] | None:
        try:
            return self._reader.read(data)
        except ValueError as error:
            self._problem = str(error)
            return None

    def _send(self, stamp_ns: int, values: list[float], source: Source) -> None:
        command, header = self._command_message, self._command_message.header
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
        header.frame_id = source.value
        messages.write_command(command, values, self._robot.by_position, self._robot.by_effort)
        self._command.publish(command)

    def _account(self, stamp_ns: int) -> None:
        controller, signals = self._controller, self._controller.signals()
        if controller.monitor is not self._monitor:  # the policy has been swapped
            self._attach_monitor()
        self._signal_message.position = array("d", signals)
        self._signals.publish(self._signal_message)
        self._steps += 1
        self._intervals += controller.pacer.interval
        if controller.tracker.scored:
            error, speed = self._reader.metrics(signals)
            self._scored_steps += 1
            self._fallback_steps += controller.source is Source.FALLBACK
            self._squared_errors += error**2
            self._speeds += speed
        if self._watch["raised"]:
            self._raise_alarm(stamp_ns, controller.monitor.reason())
        elif self._watch["warned"] and not (self._watch["fallback"] or self._watch["standing"] or self._warning):
            # At once, since an alarm may well follow before the next health report.
            self._warning = f"the policy is in control, but {controller.monitor.warning()}"
            self._diagnostics.publish(self.report(stamp_ns, WARN, self._warning, {}))
        if controller.source is not self._source:
            self._source = controller.source
            if self._source is Source.POLICY:
                self.get_logger().info("the policy is in control again")
        if tracking_failure := controller.tracker.halt_if_lost():
            self._tracking_failure = tracking_failure
            self._raise_alarm(stamp_ns, tracking_failure)
        self._has_stepped = True
        if self._disarm is not None and (controller.tracker.finished or tracking_failure):
            self._disarm.call_async(SetBool.Request(data=False))
            self._disarm = None

    def _raise_alarm(self, stamp_ns: int, reason: str) -> None:
        self._alarms, self._last_alarm = self._alarms + 1, reason
        self._stopped |= bool(self._watch["stopping"])
        self._alarm.publish(self.report(stamp_ns, WARN, reason, {}))
        self.get_logger().warning(f"alarm: {reason}")

    def _take_request(self) -> None:
        try:
            self._requests.pass_on(self._armed)
        except InputError as error:
            self._problem = str(error)
        if self._controller.tracker.refusal:
            self._problem, self._controller.tracker.refusal = self._controller.tracker.refusal, None
