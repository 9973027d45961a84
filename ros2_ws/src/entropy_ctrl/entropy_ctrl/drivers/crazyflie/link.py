"""The Link to a Crazyflie: its preflight and in-flight checks, and its commands with or without a state."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.subscription import Subscription

from entropy_ctrl.drivers.crazyflie import checks
from entropy_ctrl.drivers.crazyflie.battery import LANDING_VOLTS, Battery
from entropy_ctrl.drivers.crazyflie.blind import BlindDescent
from entropy_ctrl.drivers.crazyflie.lift import Lift
from entropy_ctrl.drivers.crazyflie.radio import Radio
from entropy_ctrl.drivers.crazyflie.telemetry import Status, Telemetry
from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.drivers.timing import Timeout, poll_until
from entropy_ctrl.nodes.base import NEWEST, polled
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.rclpy_compat import take_all
from entropy_ctrl.robots import Robot
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.quadrotor.firmware import MAX_THRUST

# Seconds.
_BLIND_AFTER, _STALE_POSE, _STALE_HEALTH = 0.09, 0.3, 1.0
_ARMING_TIME, _FIRST_LOGS, _CONVERGING_TIME = 1.0, 3.0, 8.0
# The firmware counts as flying for 2 s after its last thrust. If setpoints cease in that time, it locks itself.
_LINGERING = 2.3
# After a fade or a stall, the firmware is still flying if that took under 2 s, and its logs need a moment to return.
_LONGEST_FADE, _RECOVERY = 2.0, 0.5
_WAITING_THRUST = 0.95  # of what it hovers at, so that a link that keeps failing still brings it down
_HOUSEKEEPING_STEPS = 10


class _Flight:
    """The state of one flight, from the first command until rest."""

    def __init__(self, floor: float, refusal: str | None, frame: Airframe, largest_thrust: float) -> None:
        self.refusal, self.steps = refusal, 0
        self.lift = Lift(floor, frame, largest_thrust)
        self.descent = BlindDescent(floor, frame, self.lift)
        self.loss: str | None = None  # of the estimate, which is not trusted again in this flight


class CrazyflieLink(Link):
    def __init__(self, robot: Robot, parameters: DriverParameters, clock: Callable[[], float] = time.monotonic) -> None:
        self._parameters, self._clock, self._frame = parameters, clock, airframe(robot.constants)
        checks.require_crazyflie(robot.constants)
        self._robot, self._battery = robot, Battery()
        self._flight: _Flight | None = None
        self._crash: str | None = None
        self._pose: checks.Pose | None = None
        self._pose_timeout, self._lingering = Timeout(_STALE_POSE, clock), Timeout(_LINGERING, clock)
        self._recovery, self._log_request = Timeout(_RECOVERY, clock), Timeout(_RECOVERY, clock)
        self._poses: Subscription | None = None
        self._pose_stamp = None
        self._steps = 0
        self.radio = Radio(parameters.port)
        self._listened_at = clock()
        self._log_request.restart()
        with ExitStack() as on_failure:
            on_failure.callback(self.radio.close)
            self._deck, self._heard = checks.deck_of(self.radio), Telemetry(self.radio, clock)
            if not self._rest_until(lambda: self._heard.age() + self._heard.health_age() < math.inf, _FIRST_LOGS):
                raise InputError(f"{parameters.port}: it connects, but sends no logs; switch it off and on")
            on_failure.pop_all()

    def connect(self, node: Node) -> None:
        self._poses = polled(node, PoseStamped, "external_pose", NEWEST)

    def take_pose(self, position: Sequence[float], attitude: Sequence[float]) -> None:
        """Pass an external pose on to its estimator. The quaternion's w is first. An invalid pose is dropped."""
        unit = None if state.validate([*position, *attitude]) else np.divide(attitude, math.hypot(*attitude))
        if self._parameters.position_only and not state.validate([*position, 1, 0, 0, 0]):
            self.radio.position(position)
        elif unit is not None:
            self.radio.pose(position, unit.tolist())
        else:
            return
        self._pose = checks.Pose(np.array(position), unit)
        self._pose_timeout.restart()

    def step(self, command: np.ndarray | None) -> None:
        self._steps += 1
        self._listen()
        if self._silence() and self._log_request.expired():
            self._log_request.restart()
            self.radio.renew_logs()
        if command is None or self._crash:
            self._rest()
        else:
            self._fly(command / (self._frame.power, 1, 1, 1))  # the radio takes a share of full thrust
        for message, _ in take_all(self._poses) if self._poses else ():
            place, turn, stamp = message.pose.position, message.pose.orientation, message.header.stamp
            if stamp != self._pose_stamp:  # a tracker that has lost sight of it may repeat itself
                self.take_pose((place.x, place.y, place.z), (turn.w, turn.x, turn.y, turn.z))
            self._pose_stamp = stamp

    def refusal(self) -> str | None:
        self._listen()
        if why := self._silence():
            return f"{why}; {'' if self.radio.lost else 'if that lasts, '}{checks.RESTART}"
        return self._crash or next((f"{it.detail}; {it.fix}" for it in self._preflight() if not it.passed), None)

    def on_arming(self) -> None:
        self.fence = self._robot.fence(self.state, self._parameters.geofence, self._parameters.ceiling)

    def trouble(self) -> str | None:
        self._listen()
        heard, flight = self._heard, self._flight
        if why := self._silence() or (flight and (flight.refusal or flight.loss or flight.lift.fault)):
            return why
        if not (self._deck or self._fresh_pose()):
            return "no new pose on external_pose"
        if max(heard.volts) < LANDING_VOLTS:
            return f"the battery is low: under {LANDING_VOLTS} V"
        if not flight:
            return None
        if flight.steps * PERIOD > _ARMING_TIME and Status.CAN_FLY not in heard.status:
            return "its firmware does not arm"
        return self._robot.fence_breach(self.fence, self.state)

    def crash(self) -> str | None:
        return self._crash

    def reset(self) -> None:
        self._crash = None
        self._heard.variances.extend([[math.inf] * 6])  # blocks arming until the estimator has converged again
        self.radio.recover()

    def findings(self) -> Iterator[Finding]:
        self._rest_until(lambda: not self.refusal(), _CONVERGING_TIME)
        if why := self._silence():
            yield Finding("link rate", False, why, "bring it nearer to the radio, or change the channel")
        else:
            yield from self._preflight()
            yield from checks.manual_checks(self._heard)

    def close(self) -> None:
        try:
            self._rest_until(lambda: self.radio.lost, max(3 * PERIOD, _LINGERING - self._lingering.age()))
            self.radio.flush(0.5)
        finally:
            self.radio.close()

    def _listen(self) -> None:
        heard, flight = self._heard, self._flight
        heard.listen()
        self._notice_interruption()
        self.volts = heard.volts[-1] if heard.volts else None
        if flight and not flight.refusal:
            if heard.jumped or checks.estimate_is_lost(heard, self._deck):
                flight.loss = flight.loss or f"its estimate {'has jumped' if heard.jumped else 'is lost'}"
            # The firmware judges a tumble by its accelerometer, which in the air feels only the thrust.
            overturned = math.hypot(*heard.attitude[1:3]) > math.sqrt(0.5)
            why = checks.blocked(heard.status) or (("it has turned over",) if overturned else None)
            self._crash = self._crash or ("; ".join(why) if why else None)
        heard.jumped = False
        if not (flight and flight.loss):
            self.state = heard.row()

    def _notice_interruption(self) -> None:
        now = self._clock()
        if now - self._listened_at > _BLIND_AFTER:  # this process has stalled
            self._recovery.restart()
            if self._flight:
                self._flight.lift.skip()
        self._listened_at = now
        stale = min(_BLIND_AFTER, self._parameters.state_timeout) <= self._heard.age() < _LONGEST_FADE + _RECOVERY
        self.interrupted = stale and not self._recovery.expired() and not self.radio.lost

    def _preflight(self) -> Iterator[Finding]:
        return checks.preflight(self.radio, self._heard, self._battery, self._fresh_pose())

    def _rest(self) -> None:
        self.radio.stop()
        self._flight = None
        if self._steps % _HOUSEKEEPING_STEPS == 0:
            self.radio.echo(self._clock())
            if self._heard.status & (Status.ARMED | Status.ARMS_ITSELF) == Status.ARMED:
                self.radio.arm(False)

    def _begin_flight(self) -> _Flight:
        if self.fence is None:
            self.on_arming()
        self._battery.begin_take_off(self._heard.volts)
        refusal = self.refusal()  # asked again, since a while may pass between arming and the first command
        return _Flight(self._heard.position[2], refusal, self._frame, self.radio.thrust_scale * MAX_THRUST)

    def _fly(self, command: np.ndarray) -> None:
        flight = self._flight = self._flight or self._begin_flight()
        if flight.refusal:
            return self.radio.stop()
        if flight.steps % _HOUSEKEEPING_STEPS == 0 and Status.ARMED not in self._heard.status:
            self.radio.arm(True)
        flight.steps += 1
        has_state = not flight.loss and self._heard.age() < _BLIND_AFTER and bool(np.isfinite(command).all())
        thrust, roll, pitch, yaw_rate = (self._follow if has_state else self._fly_blind)(flight, command)
        if thrust <= 0:
            return self.radio.stop()
        self._lingering.restart()
        if self.radio.fly(thrust, roll, pitch, yaw_rate, by_rate=has_state):
            self.missed += 1
            self._recovery.restart()

    def _follow(self, flight: _Flight, command: np.ndarray) -> Sequence[float]:
        """The thrust and rates to send while the state is known."""
        thrust, *rates = command.tolist()
        thrust, taking_off = max(0.0, thrust) * flight.lift.correction, not flight.lift.has_taken_off
        flight.lift.watch(self.state, thrust)
        flight.descent.watch(self.state)
        if taking_off:
            self._battery.watch_take_off(self._heard.volts, flight.lift.has_taken_off)
        return thrust, *rates

    def _fly_blind(self, flight: _Flight, command: np.ndarray) -> Sequence[float]:
        """The thrust, roll, pitch and yaw rate to send while there is no usable state."""
        lift = flight.lift
        lift.skip()
        if not self.interrupted:
            return *flight.descent.command(), 0.0
        # The position is unknown. Even if it was on the floor, it may have taken off since.
        thrust = _WAITING_THRUST * lift.hover
        return thrust if lift.airborne else min(thrust, command[0]), 0.0, 0.0, 0.0

    def _silence(self) -> str | None:
        if self.radio.lost:
            return f"the link is lost: {self.radio.lost}"
        stale = self._heard.age() > self._parameters.state_timeout or self._heard.health_age() > _STALE_HEALTH
        return "its logs are stale" if stale else None

    def _fresh_pose(self) -> checks.Pose | None:
        return None if self._pose_timeout.expired() else self._pose

    def _rest_until(self, done: Callable[[], object], seconds: float) -> bool:
        return poll_until(done, seconds, lambda: self.step(None), PERIOD)
