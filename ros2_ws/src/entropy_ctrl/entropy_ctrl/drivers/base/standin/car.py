"""The multiplexer, the joystick, the VESC and its odometry, as f1tenth_system sets them up. It holds no ROS."""

import math

import numpy as np

from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.planar import Pose
from entropy_sim import state
from entropy_sim.vehicle.batched_world import BatchedWorld
from entropy_sim.vehicle.constants import PERIOD, REAR

TOP_SPEED = 5.04  # m/s: speed_max of vesc.yaml
_MUX_TIMEOUT, _VESC_TIMEOUT, _JOYSTICK_PERIOD = 0.2, 1.0, 0.05  # s
_DEAD_BAND = 0.05  # m/s, below which vesc_to_odom reports 0


class Car:
    """Call `step` every PERIOD. `deadman` is whether its button is held, or None without a joystick."""

    def __init__(self, start: Pose, deadman: bool | None = False, negated: bool = True, seed: int = 0) -> None:
        """`start` is the pose of the centre of mass in the map."""
        self.deadman, self.negated, self.time = deadman, negated, 0.0
        self.world = BatchedWorld(1, seed, start=(start.position.real, start.position.imag, start.yaw))
        self.world.reset()
        self.steering: float | None = None  # the servo's last command
        self.speed = 0.0  # the motor's
        self.odometry, self.odometry_twist = Pose(), (0.0, 0.0)  # as vesc_to_odom has them: speed and yaw rate
        self.centre, self.true_speed = start, 0.0
        self._commanded_at = self._joystick_at = -math.inf

    @property
    def axle(self) -> Pose:
        """The true pose of base_link in the map."""
        return self.centre.then(Pose(complex(-REAR)))

    def drive(self, steering: float, speed: float) -> None:
        """A message on /drive. The joystick's have the higher priority."""
        if self.time - self._joystick_at > _MUX_TIMEOUT:
            self._command(steering, speed)

    def step(self) -> None:
        if self.deadman is False and self.time - self._joystick_at >= _JOYSTICK_PERIOD:
            self._joystick_at = self.time
            self._command(0.0, 0.0)
        if self.time - self._commanded_at > _VESC_TIMEOUT:
            self.speed = 0.0
        self.world.step(np.array([[self.steering or 0.0, self.speed]]))
        self.time += PERIOD
        truth = self.world.truth(0)
        self.centre, self.true_speed = Pose(complex(*truth[:2]), state.yaw(truth)), float(truth[state.VELOCITY])
        if self.steering is not None:
            speed = 0.0 if abs(self.true_speed) < _DEAD_BAND else -self.true_speed if self.negated else self.true_speed
            yaw_rate = speed * math.tan(self.steering) / stock.ODOMETRY_WHEELBASE
            self.odometry = self.odometry.then(Pose(complex(speed * PERIOD), yaw_rate * PERIOD))
            self.odometry_twist = speed, yaw_rate

    def _command(self, steering: float, speed: float) -> None:
        self.steering = min(max(steering, stock.STEERING[0]), stock.STEERING[1])
        self.speed, self._commanded_at = min(max(speed, -TOP_SPEED), TOP_SPEED), self.time
