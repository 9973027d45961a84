"""A Crazyflie as the driver node sees it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.subscription import Subscription

from entropy_ctrl.drivers.crazyflie import checks
from entropy_ctrl.drivers.crazyflie.blind import BlindDescent
from entropy_ctrl.drivers.crazyflie.radio import Radio
from entropy_ctrl.drivers.crazyflie.telemetry import Status, Telemetry
from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.nodes.base import NEWEST, polled, take_all
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots.robot import Robot
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.quadrotor.constants import PERIOD

LANDING_VOLTS = 3.2  # the firmware's own "low", here for a whole second
# Seconds.
_BLIND_AFTER, _STALE_POSE, _STALE_HEALTH = 0.09, 0.3, 1.0
_BRAKING_TIME = 0.4  # the geofence is judged this far ahead
_ARMING_TIME, _FIRST_LOGS, _CONVERGING_TIME = 1.0, 3.0, 8.0
# The firmware counts as flying for 2 s after its last thrust. If setpoints cease in that time, it locks itself.
_LINGERING = 2.3
_CHORE_STEPS = 10


class _Flight:
    """From the first command until rest."""

    def __init__(self, origin: np.ndarray, veto: str | None, mass: float) -> None:
        self.origin, self.veto, self.steps = origin, veto, 0
        self.descent = BlindDescent(origin[2], mass)
        self.loss: str | None = None  # of the estimate, which is not trusted again in this flight


class CrazyflieLink(Link):
    def __init__(self, robot: Robot, parameters: DriverParameters, clock: Callable[[], float] = time.monotonic) -> None:
        self._parameters, self._clock, self._frame = parameters, clock, airframe(robot.constants)
        self._flight: _Flight | None = None
        self._crash: str | None = None
        self._pose: checks.Pose | None = None
        self._pose_at = self._thrust_at = -math.inf
        self._poses: Subscription | None = None
        self._pose_stamp = None
        self._steps = 0
        self.radio = Radio(parameters.port)
        with ExitStack() as on_failure:
            on_failure.callback(self.radio.close)
            self._deck, self._heard = checks.deck_of(self.radio), Telemetry(self.radio, clock)
            if not self._rest_until(lambda: self._heard.age() + self._heard.health_age() < math.inf, _FIRST_LOGS):
                raise InputError(f"{parameters.port}: it connects, but sends no logs; switch it off and on")
            on_failure.pop_all()

    def connect(self, node: Node) -> None:
        self._poses = polled(node, PoseStamped, "external_pose", NEWEST)

    def take_pose(self, position: Sequence[float], attitude: Sequence[float]) -> None:
        """Pass an external pose on to its estimator. The quaternion's w is first. One that is unsound is dropped."""
        if not state.flaw([*position, *attitude]):
            self._pose = checks.Pose(np.array(position), np.divide(attitude, math.hypot(*attitude)))
            self._pose_at = self._clock()
            self.radio.pose(self._pose.position.tolist(), self._pose.attitude.tolist())

    def step(self, command: np.ndarray | None) -> None:
        self._steps += 1
        self._listen()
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
        if why := self._crash or self._silence():
            return why
        found = checks.preflight(self.radio, self._heard, self._fresh_pose())
        return next((f"{it.detail}; {it.fix}" for it in found if not it.passed), None)

    def trouble(self) -> str | None:
        self._listen()
        heard, flight = self._heard, self._flight
        if why := self._silence() or (flight and (flight.veto or flight.loss)):
            return why
        if not (self._deck or self._fresh_pose()):
            return "no new pose on external_pose"
        if max(heard.volts) < LANDING_VOLTS:
            return f"the battery is low: under {LANDING_VOLTS} V"
        if not flight:
            return None
        if flight.steps * PERIOD > _ARMING_TIME and Status.CAN_FLY not in heard.status:
            return "its firmware does not arm"
        ahead = np.array([heard.position, heard.position + _BRAKING_TIME * heard.velocity])
        if np.abs(ahead - flight.origin)[:, :2].max() > self._parameters.geofence:
            return f"it has reached the geofence, {self._parameters.geofence:g} m from where it was armed"
        if ahead[:, 2].max() > self._parameters.ceiling:
            return f"it has reached the ceiling of {self._parameters.ceiling:g} m"
        return None

    def crash(self) -> str | None:
        return self._crash

    def reset(self) -> None:
        self._crash = None
        self._heard.variances.extend([[math.inf] * 6])  # until the estimator, begun again, has been heard for a while
        self.radio.recover()

    def findings(self) -> Iterator[Finding]:
        self._rest_until(lambda: not self.refusal(), _CONVERGING_TIME)
        if why := self._silence():
            yield Finding("link rate", False, why, "bring it nearer to the radio, or change the channel")
        else:
            yield from checks.preflight(self.radio, self._heard, self._fresh_pose())
            yield from checks.by_eye(self._heard)

    def close(self) -> None:
        try:
            self._rest_until(lambda: self.radio.lost, max(3 * PERIOD, self._thrust_at + _LINGERING - self._clock()))
            self.radio.flush(0.5)
        finally:
            self.radio.close()

    def _listen(self) -> None:
        heard, flight = self._heard, self._flight
        heard.listen()
        self.volts = heard.volts[-1] if heard.volts else None
        if flight and not flight.veto:
            if heard.leapt or checks.estimate_is_lost(heard, self._deck):
                flight.loss = flight.loss or f"its estimate {'has jumped' if heard.leapt else 'is lost'}"
            # The firmware judges a tumble by its accelerometer, which in the air feels only the thrust.
            overturned = math.hypot(*heard.attitude[1:3]) > math.sqrt(0.5)
            why = checks.blocked(heard.status) or (("it has turned over",) if overturned else None)
            self._crash = self._crash or (why[0] if why else None)
        heard.leapt = False
        if not (flight and flight.loss):
            self.state = heard.row()

    def _rest(self) -> None:
        self.radio.stop()
        self._flight = None
        if self._steps % _CHORE_STEPS == 0:
            self.radio.echo(self._clock())
            if self._heard.status & (Status.ARMED | Status.ARMS_ITSELF) == Status.ARMED:
                self.radio.arm(False)

    def _fly(self, command: np.ndarray) -> None:
        # Asked again, since a while may pass between arming and the first command.
        flight = self._flight = self._flight or _Flight(self._heard.position, self.refusal(), self._frame.mass)
        if flight.veto:
            return self.radio.stop()
        if flight.steps % _CHORE_STEPS == 0 and Status.ARMED not in self._heard.status:
            self.radio.arm(True)
        flight.steps += 1
        sighted = not flight.loss and self._heard.age() < _BLIND_AFTER and bool(np.isfinite(command).all())
        thrust, roll, pitch, yaw_rate = command.tolist() if sighted else (*flight.descent.command(), 0.0)
        if sighted:
            flight.descent.watch(self.state, thrust)
        if thrust <= 0:
            return self.radio.stop()
        self.missed += self.radio.fly(thrust, roll, pitch, yaw_rate, by_rate=sighted)
        self._thrust_at = self._clock()

    def _silence(self) -> str | None:
        if self.radio.lost:
            return f"the link is lost: {self.radio.lost}"
        stale = self._heard.age() > self._parameters.state_timeout or self._heard.health_age() > _STALE_HEALTH
        return "its logs are stale" if stale else None

    def _fresh_pose(self) -> checks.Pose | None:
        return self._pose if self._clock() - self._pose_at < _STALE_POSE else None

    def _rest_until(self, done: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            self.step(None)
            if (finished := bool(done())) or time.monotonic() > deadline:
                return finished
            time.sleep(PERIOD)
