"""A car through its own ROS base: odometry and a localizer in, a steering angle and a speed out."""

import math
import time
from collections.abc import Iterator

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node

from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.commands import KINDS, CommandPublisher, subscribed
from entropy_ctrl.drivers.base.fusion import Fusion
from entropy_ctrl.drivers.base.guard import Guard, Heartbeat
from entropy_ctrl.drivers.base.localizer import Localizer
from entropy_ctrl.drivers.base.odometry import WheelOdometry
from entropy_ctrl.drivers.base.planar import Pose, motion
from entropy_ctrl.drivers.base.response import Response
from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.drivers.timing import Timeout, poll_until
from entropy_ctrl.nodes.base import NEWEST, polled
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.rclpy_compat import received_ns, take_all
from entropy_ctrl.robots import Robot
from entropy_policies.bags import layout
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.tracks.track import Track
from entropy_sim.vehicle.chassis import chassis, require_steerable
from entropy_sim.vehicle.constants import PERIOD, REAR

_LISTENING_TIME = 5.0  # s that `findings` waits for discovery
_SILENT_TIME = 0.5  # s, after which a publisher of odometry is taken to be waiting for a command
_WAKING_TIME = 1.0  # s that arming waits for a silent base and its localizer
_DISCOVERY_PERIOD = 0.1  # s
_UNLOCALIZED = "the odometry computes its yaw from the steering command, and drifts by metres; start a localizer"


class BaseLink(Link):
    """Timeouts are on the steady clock. Motion is on the node's clock, which may be a simulator's."""

    def __init__(self, robot: Robot, parameters: DriverParameters) -> None:
        self._robot, self._parameters, self._car = robot, parameters, chassis(robot.constants)
        if parameters.stock_steering and "max_steering" not in robot.constants:
            right = robot.constants.get("max_steering_right", -stock.STEERING[0])
            self._car = self._car._replace(max_steering=stock.STEERING[1], max_steering_right=right)
            try:
                if isinstance(robot.reference, Track):
                    require_steerable(robot.reference, self._car)
            except InputError as error:
                raise InputError(f"{error}; if it steers further than a stock one, set stock_steering=false") from None
        # The default stands for the rear axle, wherever this car has it.
        default = parameters.base_offset == REAR
        self._ahead = self._car.rear if default else parameters.base_offset
        of_laser = default and parameters.base_odom.startswith(stock.POSE_PREFIX)
        self._odometry = WheelOdometry(self._car, self._ahead, Pose(complex(stock.LASER_AHEAD * of_laser)))
        self._fusion = Fusion(self._odometry)
        self.localizer = Localizer(parameters, self._odometry, self._fusion)
        self._response, self._emergency_stop = Response(), robot.emergency_stop()
        self.state = np.zeros(state.STATE_SIZE)
        self._commands: CommandPublisher | None = None
        self._guard: Guard | None = None
        self._unreachable = "the base has not been found yet"
        self._steering: float | None = None  # None until the first command, before which nothing is published
        self._speed, self._guard_has_braked = 0.0, False
        self._odom_timeout = Timeout(parameters.state_timeout)
        self._guard_timeout = Timeout(parameters.state_timeout + 0.1)  # since the last command
        self._discovery, self._waking = Timeout(_DISCOVERY_PERIOD), Timeout(_WAKING_TIME)
        self.unlocalized: str | None = None  # why its pose is too poor for a goal or a path, if it is
        self._advertised_at = math.inf
        self._armed_in: tuple[str, str | None] | None = None  # `frame` and `unlocalized` at the last arming

    def connect(self, node: Node) -> None:
        parameters, self._node = self._parameters, node
        commands = [parameters.base_command or kind.default_topic for kind in KINDS.values()]
        theirs = filter(None, [parameters.base_odom, parameters.base_pose, *commands])
        ours = {node.resolve_topic_name(name) for name in layout.TOPIC_TYPES}
        if clash := ours & {node.resolve_topic_name(topic) for topic in theirs}:
            raise InputError(f"{min(clash)} is both the base's topic and ours; choose another namespace")
        if kind := parameters.base_message:
            try:
                self._open(kind, node.resolve_topic_name(parameters.base_command or KINDS[kind].default_topic))
            except InputError as error:
                raise InputError(f"base_message={kind}: {error}") from None
        self._odom = polled(node, Odometry, parameters.base_odom, NEWEST)
        self.localizer.connect(node)
        self._guard = Guard(self._guard_timeout.seconds)

    def step(self, command: np.ndarray | None) -> None:
        if self._guard and self._speed and self._guard_timeout.expired():
            self._guard_has_braked = True
        if self._guard_has_braked:  # a stop that began from the stale state would set the car going again
            command = np.array([self._steering, 0.0])
        elif command is None:
            self._response.reset()
        else:
            limit, now = self._parameters.top_speed, self._now()
            speed = self._response.limit(min(max(float(command[1]), -limit), limit), self.state[state.VELOCITY], now)
            command = np.array([command[0], speed])
        if command is not None or self._steering is not None:
            self.braking = self._emergency_stop(self.state, command)
            self._send(*self.braking.tolist())
        self._listen()

    def refusal(self) -> str | None:
        if problem := self._command_problem():
            return problem
        if self._parameters.use_sim_time and not self._node.get_clock().now().nanoseconds:
            return "use_sim_time is set, and nothing has come on /clock"
        if self._is_asleep() and self._waking.expired():
            return None
        return self._sensing_problem()

    def on_arming(self) -> None:
        if self._is_asleep():
            # vesc_to_odom publishes nothing until the servo has had a command, and a localizer waits for odometry.
            poll_until(lambda: self.localizer.source, _WAKING_TIME, self._wake, PERIOD)
            self._waking.restart()
        self._response.reset()
        self._guard_has_braked = False
        self._armed_in = self.frame, self.unlocalized
        self.fence = self._robot.fence(self.state, self._parameters.geofence, math.inf)

    def trouble(self) -> str | None:
        if self._guard_has_braked:
            return "the driver was held up, and the guard process has stopped the car"
        if problem := self._response.problem or self._sensing_problem() or self._command_problem():
            return problem
        if self._armed_in and self._armed_in != (self.frame, self.unlocalized):
            return self.unlocalized or f"its pose is now in the frame '{self.frame}'; arm it again"
        return self._robot.fence_breach(self.fence, self.state)

    def status_values(self) -> dict[str, object]:
        steering = {"max_steering": self._car.max_steering, "max_steering_right": self._car.max_steering_right}
        pose = {"frame": self.frame, "unlocalized": self.unlocalized or ""}
        return {"top_speed": self._parameters.top_speed, **steering, **pose}

    def reset(self) -> None:
        """Go on without a localizer that has been stopped."""
        self.localizer.reset()

    def findings(self) -> Iterator[Finding]:
        odometry, topic = self._odometry, self._odom.topic_name
        poll_until(lambda: odometry.count and not self._command_problem(), _LISTENING_TIME, self._listen)
        before = odometry.count
        poll_until(lambda: False, 1.0, self._listen)
        if self._is_asleep():
            fix = "a VESC is silent until its first command; arming sends one, and so does the joystick"
            yield Finding("odometry", None, f"{topic} has a publisher and no messages", fix)
        else:
            rate = odometry.count - before
            fix = "start the base, publish at 20 Hz or more, and set base_odom; another machine needs --network"
            yield Finding("odometry", rate >= 18, odometry.invalid or f"{rate} Hz on {topic}", fix)
        problem, commands = self._command_problem(), self._commands
        found = f"{KINDS[commands.kind].type_name} on {commands.topic}" if commands else ""
        yield Finding("command topic", not problem, problem or found, "start the base, or set base_command")
        fix = "publish map to odom on TF, or set base_pose"
        if problem := self.localizer.problem():
            yield Finding("localizer", False if odometry.count else None, problem, fix)
        elif self.unlocalized:
            yield Finding("localizer", False if self._has_track else None, self.unlocalized, fix)
        elif self.localizer.source:
            yield Finding("localizer", True, f"{self.localizer.source}; tracks are in the frame '{self.frame}'")
        else:
            yield Finding("localizer", None, f"none; tracks are in the frame '{self.frame}'", fix)
        detail = f"speed {odometry.velocity.real:.2f} m/s, yaw rate {odometry.yaw_rate:.2f} rad/s"
        yield Finding("sensor signs", None, detail, "driven forward and to the left, both must be positive")

    def close(self) -> None:
        if self._steering is not None:
            self._send(self._steering, 0.0)
        if self._guard:
            self._guard.close()
            self._guard = None

    @property
    def _has_track(self) -> bool:
        return self._robot.reference_name != self._robot.references.still

    def _now(self) -> float:
        return self._node.get_clock().now().nanoseconds / 1e9 if self._parameters.use_sim_time else time.monotonic()

    def _is_asleep(self) -> bool:
        """Whether the odometry topic has a publisher, but no message has come."""
        heard = self._odometry.count or self._odometry.invalid
        return not heard and time.monotonic() - self._advertised_at > _SILENT_TIME

    def _command_problem(self) -> str | None:
        if not (self._commands and self._commands.subscribers()):
            return self._unreachable
        return self._guard.problem() if self._guard else None

    def _sensing_problem(self) -> str | None:
        topic = self._odom.topic_name
        if self._odometry.fault:
            return f"the pose on {topic} {self._odometry.fault}"
        if self._odom_timeout.expired():
            return self._odometry.invalid or f"no new odometry on {topic}"
        if self._fusion.fault:
            return f"the localizer ({self.localizer.source}) {self._fusion.fault}"
        return self.localizer.problem() or (self.unlocalized if self._has_track else None)

    def _open(self, kind: str, topic: str) -> None:
        if self._commands and (self._commands.kind, self._commands.topic) == (kind, topic):
            return
        if self._commands:
            self._commands.close()
            self._commands = None
        self._commands = CommandPublisher(self._node, kind, topic, self._car.wheelbase)

    def _discover(self) -> None:
        """Find what the base subscribes to. The choice is kept from the first command on."""
        self.localizer.discover()
        if not self._odometry.count:
            advertised = self._node.count_publishers(self._odom.topic_name)
            self._advertised_at = min(self._advertised_at, time.monotonic()) if advertised else math.inf
        parameters, commands = self._parameters, self._commands
        if self._steering is not None and commands and commands.subscribers():
            return
        found = subscribed(self._node, parameters.base_command)
        if commands and (parameters.base_message or self._steering is not None):
            others = [f"; it takes base_message={kind} on {topic}" for kind, topic in found if kind != commands.kind]
            self._unreachable = f"nothing takes {KINDS[commands.kind].type_name} on {commands.topic}{''.join(others)}"
            return
        self._unreachable = f"nothing takes drive commands on {parameters.base_command or '/drive or /cmd_vel'}"
        try:
            if found:
                self._open(*found[0])
        except InputError as error:
            self._unreachable = f"the base takes {KINDS[found[0][0]].type_name}, and {error}"

    def _send(self, steering: float, speed: float) -> None:
        if self._commands:
            self._steering, self._speed = steering, speed
            self._guard_timeout.restart()
            self._beat()  # first, so that the guard knows of every command that the base may hold
            self._commands.send(steering, speed, self._node.get_clock().now().nanoseconds)
            self._odometry.echo.sent(steering)

    def _beat(self) -> None:
        if self._guard and (commands := self._commands):
            stamp_ns = self._node.get_clock().now().nanoseconds
            self._guard.beat(Heartbeat(commands.kind, commands.topic, self._steering, self._speed, stamp_ns))

    def _listen(self) -> None:
        odometry, timeout = self._odometry, self._parameters.state_timeout
        if self._discovery.expired():
            self._discovery.restart()
            self._discover()
            self._beat()
        odometry.fault = self._fusion.fault = None
        for message, record in take_all(self._odom):
            if odometry.hear(message):
                self._odom_timeout.restart(min(max(0.0, (time.time_ns() - received_ns(record)) / 1e9), timeout))
                self._fusion.advance()
        self.localizer.listen()
        if odometry.count:
            sim_time = self._parameters.use_sim_time
            age = self._now() - odometry.stamp_ns / 1e9 if sim_time else self._odom_timeout.age()
            self._estimate(min(max(age, 0.0), timeout))

    def _estimate(self, age: float) -> None:
        """The state of the centre of mass, `age` seconds after the last odometry."""
        odometry, localizer, (velocity, yaw_rate) = self._odometry, self.localizer, self._fusion.twist
        pose = self._fusion.pose.then(motion(velocity, yaw_rate, age)).then(Pose(self._ahead))
        self.frame = localizer.frame or odometry.frame
        if offset := localizer.fixed_offset():
            pose, self.frame = offset.then(pose), self._parameters.base_map_frame.lstrip("/")
        self.unlocalized = _UNLOCALIZED if odometry.yaw_is_commanded and not localizer.source else None
        position = pose.position.real, pose.position.imag, odometry.height
        attitude = math.cos(pose.yaw / 2), 0, 0, math.sin(pose.yaw / 2)
        left = velocity.imag + self._ahead * yaw_rate
        self.state = np.array([*position, *attitude, velocity.real, left, 0, 0, 0, yaw_rate])

    def _wake(self) -> None:
        self._send(0.0, 0.0)
        self._listen()
