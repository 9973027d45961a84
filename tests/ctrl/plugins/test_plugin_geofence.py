import math

import numpy as np
import pytest

from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.plugins import Driver, planar_state
from entropy_ctrl.robots import Robot


class Board(Driver):
    sensed = planar_state(0, 0, 0, 0, 0)

    def read(self):
        return self.sensed

    def open(self, port): ...
    def write(self, command): ...
    def release(self): ...


@pytest.mark.parametrize("name", ["vehicle", "quadrotor"])
def test_a_plugins_driver_keeps_our_robots_inside_the_geofence(name):
    robot = Robot(name, Robot(name).references.still)
    link = Board(robot, DriverParameters(robot=name, geofence=3))
    link._state_timeout.seconds = math.inf

    def trouble_at(y, speed, command=robot.rest):
        link.sensed = np.array(planar_state(0, y, math.pi / 2, speed, 0))
        link.step(command)
        return link.trouble()

    assert trouble_at(10, 0, None) is None
    link.on_arming()
    assert trouble_at(12.5, 1) is None and trouble_at(12.5, -2) is None
    assert "geofence" in trouble_at(12.5, 2) and "geofence" in trouble_at(13.1, 0)
    assert trouble_at(13.1, 0, None) is None and link.refusal() is None


def test_a_fast_car_is_stopped_a_whole_braking_distance_before_the_geofence():
    car = Robot("vehicle", "still")
    fence = car.fence(np.array(planar_state()), 10, 2)
    assert car.fence_breach(fence, np.array(planar_state(6, 0, 0, 5, 0))) is None
    assert "geofence" in car.fence_breach(fence, np.array(planar_state(7, 0, 0, 5, 0)))  # it takes 3.7 m
