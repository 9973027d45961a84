import math

import numpy as np
import pytest

from entropy_ctrl.nodes.requests import plan_inside
from entropy_ctrl.robots import Robot
from entropy_policies.fence import Fence
from entropy_sim.errors import InputError


def resting_at(x, y):
    return np.array([x, y, 0.06, 1, *[0] * 9])


def plan(name, goal):
    robot = Robot(name, "still" if name == "vehicle" else "here")
    fence = Fence.from_text(robot.fence(resting_at(1, 0), 0, 2.0).as_text())
    target = robot.controller(None, True).tracker.target()
    return plan_inside(fence, robot.references, "goal_pose", np.array([[*goal, math.nan]]), target)


@pytest.mark.parametrize(
    ("name", "goal", "bound"),
    [
        ("quadrotor-rates", (6, 0, 1), r"geofence \(x from -0.5 to 2.5 m"),
        ("quadrotor-rates", (1, 0, 2.5), "ceiling of 2 m"),
        ("vehicle", (150, 0, 0), r"geofence \(x from -9.0 to 11.0 m"),
    ],
)
def test_a_goal_outside_is_refused_at_once(name, goal, bound):
    with pytest.raises(InputError, match=bound):
        plan(name, goal)


def test_a_goal_inside_is_planned():
    assert plan("quadrotor-rates", (2.3, 0, 1)).at(0)[:3] == pytest.approx((2.3, 0, 1))
    assert plan("vehicle", (10, 5, 0)).start[:2] == (10, 5)


def test_a_reference_that_would_abort_is_a_reason_not_to_arm():
    flier, car = Robot("quadrotor-rates", "figure-eight"), Robot("vehicle", "lap")
    assert flier.out_of_bounds(resting_at(0, 0), 0, 2.0) is None
    assert "geofence" in flier.out_of_bounds(resting_at(1, 0), 0, 2.0)
    assert Robot("quadrotor-rates", "here").out_of_bounds(resting_at(5, 5), 0, 2.0) is None
    assert car.out_of_bounds(resting_at(0, 0), 0, 2.0) is None
    assert "beyond the geofence of 10 m" in car.out_of_bounds(resting_at(150, 0), 0, 2.0)
