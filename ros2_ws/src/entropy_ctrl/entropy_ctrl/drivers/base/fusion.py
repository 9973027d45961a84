"""Correcting dead reckoning with a localizer's poses, which come late, noisy and without a twist."""

import math
from collections import deque

from entropy_ctrl.drivers.base.odometry import JUMP, Disagreement, WheelOdometry
from entropy_ctrl.drivers.base.planar import Pose, motion

_LAG = 0.15  # s, the time constant of the correction
_HISTORY = 200  # odometry messages
_TRUSTED_SPEED = 0.5  # m/s, below which corrections to the twist fade


class Fusion:
    """An alpha-beta filter. It corrects the pose, and also the twist where the odometry does not measure that."""

    def __init__(self, odometry: WheelOdometry) -> None:
        self._odometry = odometry
        self.fault: str | None = None  # for the caller to clear
        self._disagreement = Disagreement()
        # Stamps, with the odometry's pose, and the same with the corrected twist.
        self._history: deque[tuple[int, Pose, Pose]] = deque(maxlen=_HISTORY)
        self._reckoned = Pose()
        self.reset()

    def reset(self) -> None:
        """Forget the localizer."""
        self._correction: Pose | None = None  # from `_reckoned` to the map
        self._last_fix = 0, Pose(), Pose()  # its stamp and pose, and the odometry's pose then
        self._velocity_bias, self._yaw_rate_bias = 0j, 0.0

    @property
    def pose(self) -> Pose:
        return self._odometry.pose if self._correction is None else self._correction.then(self._reckoned)

    @property
    def twist(self) -> tuple[complex, float]:
        """The corrected velocity and yaw rate. The forward speed is always the wheels'."""
        odometry = self._odometry
        return odometry.velocity + 1j * self._velocity_bias.imag, odometry.yaw_rate + self._yaw_rate_bias

    def advance(self) -> None:
        """Predict. Call this after each new odometry message."""
        odometry = self._odometry
        if abs(odometry.velocity) < _TRUSTED_SPEED:
            kept = math.exp(-odometry.seconds / _LAG)
            self._velocity_bias, self._yaw_rate_bias = kept * self._velocity_bias, kept * self._yaw_rate_bias
        if self._history:
            drift = motion(self._velocity_bias, self._yaw_rate_bias, odometry.seconds)
            self._reckoned = self._reckoned.then(self._history[-1][1].to(odometry.pose)).then(drift)
        self._history.append((odometry.stamp_ns, odometry.pose, self._reckoned))

    def correct(self, fix: Pose, stamp_ns: int) -> None:
        """Correct with `fix`, the pose of the base's point in the map at `stamp_ns`."""
        stamp_ns, plain, reckoned = self._at(stamp_ns)
        last_ns, last_fix, last_plain = self._last_fix
        if self._correction is not None and stamp_ns == last_ns:
            return
        self._last_fix, seconds = (stamp_ns, fix, plain), abs(stamp_ns - last_ns) / 1e9
        if self._correction is None:
            self._correction = fix.then(reckoned.inverse())
            return
        expected = self._correction.then(reckoned)
        error = expected.to(fix)
        if abs(error.position) > JUMP:
            self.fault = "has jumped"
        elif self._disagreement.exceeded(last_fix.to(fix), last_plain.to(plain), seconds):
            self.fault = "disagrees with the odometry: it is lost, the wheels slip, or the steering has failed"
        else:
            alpha = -math.expm1(-seconds / _LAG)
            fix = expected.then(Pose(alpha * error.position, alpha * error.yaw))
            if self._odometry.yaw_is_commanded:
                beta = alpha * alpha / (2 - alpha) / seconds
                self._velocity_bias += beta * error.position
                self._yaw_rate_bias += beta * error.yaw
        if self.fault:
            self._disagreement.reset()
            self._velocity_bias, self._yaw_rate_bias = 0j, 0.0
        self._correction = fix.then(reckoned.inverse())

    def _at(self, stamp_ns: int) -> tuple[int, Pose, Pose]:
        """The history at this stamp. One from another clock is taken as the present."""
        if not self._history[0][0] <= stamp_ns <= self._history[-1][0] + 10**8:
            return self._history[-1]
        before_ns, plain, reckoned = next(entry for entry in reversed(self._history) if entry[0] <= stamp_ns)
        rest = motion(*self.twist, (stamp_ns - before_ns) / 1e9)
        return stamp_ns, plain.then(rest), reckoned.then(rest)
