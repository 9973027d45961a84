"""Validating a base's Odometry, and correcting a yaw that it only computes from the steering command."""

import math
from collections import deque

from nav_msgs.msg import Odometry

from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.planar import Pose, motion
from entropy_ctrl.nodes import messages
from entropy_sim import state
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.nominal import NominalCar

JUMP = 0.5  # m beyond what the speed explains: the source has been reset, or has found itself somewhere else
_LONGEST_GAP = 1.0  # s between two messages that is integrated over
_DIFFERENTIATION_LAG = 0.05  # s
_ECHOES = 8  # changes of steering in a row that must come back exactly


class Disagreement:
    """A leaky sum of the difference between two estimates of one motion. Pose noise cancels in it, and drift fades."""

    _MEMORY = 1.0  # s
    _METRES, _RADIANS, _SHARE = 0.4, 0.6, 0.2  # that are allowed, and the share of the distance driven on top

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._shift, self._turn, self._distance = 0j, 0.0, 0.0

    def exceeded(self, measured: Pose, expected: Pose, seconds: float) -> bool:
        """Add one step of each, and return whether the limit is exceeded. If it is, the sum is reset."""
        kept = math.exp(-seconds / self._MEMORY)
        self._shift = kept * self._shift + measured.position - expected.position
        self._turn = kept * self._turn + math.remainder(measured.yaw - expected.yaw, math.tau)
        self._distance = kept * self._distance + abs(expected.position)
        if abs(self._shift) < self._METRES + self._SHARE * self._distance and abs(self._turn) < self._RADIANS:
            return False
        self.reset()
        return True


class SteeringEcho:
    """Detects a yaw rate that is computed from the steering command: speed x tan(steering) / some wheelbase."""

    def __init__(self) -> None:
        self.wheelbase: float | None = None
        self._tangents: deque[float] = deque(maxlen=6)
        self._candidates: list[float] = []
        self._curvature, self._echoes = 0.0, 0

    def sent(self, steering: float) -> None:
        self._tangents.append(math.tan(steering))

    def heard(self, speed: float, yaw_rate: float) -> None:
        if self.wheelbase or not (speed and yaw_rate) or math.isclose(yaw_rate / speed, self._curvature, rel_tol=1e-2):
            return
        self._curvature = yaw_rate / speed
        wheelbases = [tangent / self._curvature for tangent in self._tangents if tangent * self._curvature > 0]
        kept = [old for old in self._candidates if any(math.isclose(old, new, rel_tol=1e-4) for new in wheelbases)]
        self._candidates, self._echoes = (kept, self._echoes + 1) if kept else (wheelbases, 0)
        if self._echoes >= _ECHOES:
            self.wheelbase = kept[0]


class WheelOdometry:
    """The pose and twist of the base's point, by dead reckoning in `frame`.

    `reported` is the pose as the base gives it. Where the base only computes its yaw from the steering command,
    `pose` and the twist come from a model of the car instead, with its true wheelbase, lags and slip.
    """

    def __init__(self, car: Chassis, ahead: float, mount: Pose) -> None:
        """The centre of mass is `ahead` of the base's point. The messages give the pose of `mount` on the base."""
        self._car, self._ahead, self._unmount = car, ahead, mount.inverse()
        self.count, self.stamp_ns, self.seconds = 0, -1, 0.0  # messages; the newest's stamp, and the time before it
        self.frame, self.child_frame = messages.WORLD_FRAME, "base_link"
        self.pose = self.reported = Pose()
        self.height, self.velocity, self.yaw_rate, self.distance = 0.0, 0j, 0.0, 0.0
        self.yaw_is_commanded = False
        self.invalid: str | None = None  # why the newest message is
        self.fault: str | None = None  # for the caller to clear
        self.echo, self._disagreement = SteeringEcho(), Disagreement()
        self._gives_yaw_rate, self._steering, self._model = False, 0.0, NominalCar(car)

    def hear(self, message: Odometry) -> bool:
        """Take a message, and return whether it was new and valid."""
        p, q, twist = message.pose.pose.position, message.pose.pose.orientation, message.twist.twist
        velocity, yaw_rate = complex(twist.linear.x, twist.linear.y), twist.angular.z
        self.invalid = state.validate([p.x, p.y, p.z, q.w, q.x, q.y, q.z, velocity.real, velocity.imag, yaw_rate])
        stamp_ns = messages.nanoseconds(message.header.stamp)
        if self.invalid or stamp_ns == self.stamp_ns:
            return False
        seconds = min(max((stamp_ns - self.stamp_ns) / 1e9, 1e-4), _LONGEST_GAP) if self.count else 0.0
        reported = Pose.of(p, q).then(self._unmount)
        step = self.reported.to(reported) if self.count else Pose()
        self._classify(message)
        if not self._gives_yaw_rate and self.count and not self.yaw_is_commanded:
            kept = math.exp(-seconds / _DIFFERENTIATION_LAG)
            yaw_rate = kept * self.yaw_rate + (1 - kept) * step.yaw / seconds

        jumped = abs(step.position) > JUMP + max(abs(velocity), abs(self.velocity)) * seconds
        if jumped:
            self.fault = "has jumped"
        elif self._disagreement.exceeded(step, motion(velocity, yaw_rate, seconds), seconds):
            self.fault = "disagrees with its twist, which must be in the body frame and in SI units"
        if self.yaw_is_commanded:
            velocity, yaw_rate = self._modelled(velocity.real, yaw_rate, seconds)
        if self.yaw_is_commanded and self.count and not jumped:
            self.pose = self.pose.then(motion((velocity + self.velocity) / 2, (yaw_rate + self.yaw_rate) / 2, seconds))
        else:
            self.pose = reported
        self.reported, self.height, self.velocity, self.yaw_rate = reported, p.z, velocity, yaw_rate
        self.frame = message.header.frame_id.lstrip("/") or messages.WORLD_FRAME
        self.child_frame = message.child_frame_id.lstrip("/") or "base_link"
        self.count, self.stamp_ns, self.seconds = self.count + 1, stamp_ns, seconds
        self.distance += abs(velocity) * seconds
        return True

    def _classify(self, message: Odometry) -> None:
        twist = message.twist.twist
        self._gives_yaw_rate |= twist.angular.z != 0
        self.echo.heard(twist.linear.x, twist.angular.z)
        # An echo with the car's own wheelbase may be the truth, from a kinematic simulator.
        wrong_echo = not math.isclose(self.echo.wheelbase or self._car.wheelbase, self._car.wheelbase, rel_tol=0.02)
        self.yaw_is_commanded = wrong_echo or tuple(message.pose.covariance[[0, 7, 35]]) == stock.ODOMETRY_VARIANCES

    def _modelled(self, speed: float, yaw_rate: float, seconds: float) -> tuple[complex, float]:
        """The twist of a nominal car, with the steering that this yaw rate was computed from."""
        if speed:
            self._steering = math.atan(yaw_rate / speed * (self.echo.wheelbase or stock.ODOMETRY_WHEELBASE))
        left, yaw_rate = self._model.advance(self._steering, speed, seconds)
        return complex(speed, left - self._ahead * yaw_rate), yaw_rate
