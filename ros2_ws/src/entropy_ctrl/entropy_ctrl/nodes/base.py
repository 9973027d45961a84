"""What the nodes share: parameters, health reports, and subscriptions that are polled."""

import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import CallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import Executor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.node_lock import acquire_lock
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.settable import offer_changes
from entropy_ctrl.parameter_types import MAX_TEXT
from entropy_ctrl.parameters import Model, misspellings, validated
from entropy_ctrl.rclpy_compat import given_parameters, require_supported
from entropy_policies.bags import layout
from entropy_sim.errors import InputError

# Deep, so that a recorder that falls behind in lockstep loses nothing. A publisher keeps only what is unacknowledged.
KEEP_ALL = QoSProfile(depth=4000)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED_CHANGES = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Best effort matches reliable and best-effort publishers alike.
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
COMMANDS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
HEALTH_PERIOD = 0.5  # s
DELIVERY_WAIT = 4.0  # s, longer than Fast DDS's default time between heartbeats

Response = TypeVar("Response", Trigger.Response, SetBool.Response)


class _Polled(CallbackGroup):
    """A group that the executor never runs. Waking the executor costs more than a whole control step."""

    def can_execute(self, entity: object) -> bool:
        return False


def polled(node: Node, message_type: type, topic: str, qos: QoSProfile, raw: bool = False) -> Subscription:
    """A subscription to read with `take_all`. It logs no warning about a publisher of incompatible QoS."""
    return node.create_subscription(message_type, topic, lambda _: None, qos, callback_group=_Polled(), raw=raw)


def reply(response: Response, refusal: str | None) -> Response:
    """Fill in a service's response: success, or the reason for refusing."""
    response.success, response.message = refusal is None, refusal or ""
    return response


class StackNode(Node, Generic[Model]):
    settable: tuple[str, ...] = ()  # the string parameters that `change` takes. The others are read-only.

    def __init__(self, name: str, model: type[Model]) -> None:
        require_supported()
        super().__init__(name)
        self._lock = acquire_lock(self.get_fully_qualified_name())
        values = {}
        for key, field in model.model_fields.items():
            # Dynamic typing lets `5` stand for `5.0`. The model checks the type.
            limits = " ".join(map(str, field.metadata))
            descriptor = ParameterDescriptor(
                description=field.description,
                additional_constraints=limits,
                read_only=key not in self.settable,
                dynamic_typing=True,
            )
            if not self.has_parameter(key):  # rclpy declares use_sim_time itself
                self.declare_parameter(key, field.default, descriptor)
            values[key] = self.get_parameter(key).value
        self.parameters: Model = validated(model, values)
        for warning in misspellings(model, given_parameters(self)):
            self.get_logger().warning(warning)
        self.sim_time: bool = self.get_parameter("use_sim_time").value
        self.finished = False
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics = self.create_publisher(DiagnosticArray, layout.DIAGNOSTICS, 10)
        self._last_health = OK, ""
        self.every(HEALTH_PERIOD, self.report_health)
        if self.settable:
            offer_changes(self, self.settable, self._set)

    def destroy_node(self) -> None:
        super().destroy_node()
        self._lock.close()

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """Start a timer on the steady clock, which neither pauses nor jumps."""
        self.create_timer(seconds, callback, clock=self._steady_clock)

    def work(self, executor: Executor) -> None:
        """Wait for something to do, and do it. There is always a timer, so this soon returns."""
        executor.spin_once()

    async def change(self, name: str, parameters: Model) -> str:
        """Put this one of the parameters into effect, and describe that. An InputError says why it is refused."""
        raise NotImplementedError

    def show_parameter(self, name: str, value: str) -> None:
        """Store a value that is in effect already."""
        self.parameters = self.parameters.model_copy(update={name: value})
        self.set_parameters([Parameter(name, value=value)])

    def health(self) -> tuple[bytes, str]:
        """A diagnostic level, and a sentence."""
        raise NotImplementedError

    def summary(self) -> dict[str, object]:
        """Its statistics, for the diagnostics and for the result of `run`."""
        raise NotImplementedError

    def wind_down(self) -> None:
        """Called once before the process exits, however that comes about."""

    def await_delivery(self) -> None:
        """Wait until subscribers have what the bag needs. A message that was lost is gone once this node has exited."""
        deadline = time.monotonic() + DELIVERY_WAIT
        for publisher in self.publishers:
            if publisher.topic in layout.TOPIC_TYPES and publisher is not self._diagnostics:
                publisher.wait_for_all_acked(Duration(seconds=max(0.0, deadline - time.monotonic())))

    def report_health(self) -> None:
        level, sentence = health = self.health()
        if health != self._last_health and level != OK:
            self.get_logger().warning(sentence)
        elif level == OK and self._last_health[0] != OK:  # log that the warning has cleared
            self.get_logger().info(sentence)
        self._last_health = health
        self._diagnostics.publish(self.report(self.get_clock().now().nanoseconds, level, sentence, self.summary()))

    async def _set(self, name: str, value: object) -> str:
        # The model is not validated again, since that may load a policy file, and this is the control thread.
        if not isinstance(value, str) or len(value) > MAX_TEXT:
            raise InputError(f"{name} must be a string of at most {MAX_TEXT} characters")
        parameters = self.parameters.model_copy(update={name: value})
        done = await self.change(name, parameters)
        self.parameters = parameters
        return done

    def report(self, stamp_ns: int, level: bytes, message: str, values: Mapping[str, object]) -> DiagnosticArray:
        return messages.report(self.get_fully_qualified_name(), stamp_ns, level, message, values)
