import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.references.course import Course, from_the_floor, resting_setpoint
from entropy_sim.references.curves import figure_eight, harmonic_curve, hover
from entropy_sim.references.feasibility import within_motion_limits
from entropy_sim.references.reference import YAW, Reference

points = st.tuples(st.floats(-8, 8), st.floats(-8, 8), st.floats(0.3, 4))


def rows(course, count):
    return np.array([course.at(step) for step in range(count)])


def require_smooth_and_feasible(setpoints):
    assert within_motion_limits(setpoints).all()
    # Position, velocity and acceleration each change as the next derivative says.
    rates = (setpoints[1:, 3:12] + setpoints[:-1, 3:12]) / 2
    assert np.abs(np.diff(setpoints[:, :9], axis=0) / PERIOD - rates).max() < 0.3


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.integers(0, 700), points, st.floats(-10, 10))
def test_a_goal_is_reached_smoothly_from_anywhere_on_a_lap(row, point, yaw):
    start = figure_eight().at(row)
    course = Course(start, hover(point, yaw))
    setpoints = rows(course, course.approach_steps + 2)
    assert setpoints[0, :12] == pytest.approx(start[:12], abs=1e-6)
    assert setpoints[-1, :3] == pytest.approx(point)
    require_smooth_and_feasible(setpoints)


def test_a_moving_reference_is_joined_at_its_own_speed_and_loops():
    course = from_the_floor(figure_eight())
    require_smooth_and_feasible(rows(course, course.steps + 800))
    assert not course.is_scored(course.approach_steps - 1)
    assert course.is_scored(course.approach_steps) and course.is_scored(course.steps + 800)


def test_headings_of_pi_and_three_pi_take_the_same_short_turn():
    start = resting_setpoint((0, 0, 1), math.radians(-170))
    first, second = (Course(start, hover(yaw=yaw)) for yaw in (math.pi, 3 * math.pi))
    turn = rows(first, first.approach_steps)
    assert turn == pytest.approx(rows(second, second.approach_steps), abs=1e-9)
    assert np.ptp(turn[:, YAW]) == pytest.approx(math.radians(10), abs=1e-3)


def test_a_flight_lasts_long_enough_for_a_late_fault_to_show():
    course = from_the_floor(hover())
    assert course.steps_with([]) == course.steps
    assert course.steps_with([Fault("wind", 1, 20)]) == 2300


def test_a_run_up_through_the_floor_is_refused():
    rising = harmonic_curve(np.array([0, 0, 0.15, 0]), np.array([[0, 0, -1j, 0]]), 6)
    with pytest.raises(InputError, match=r"low start: .*leave the flight volume"):
        from_the_floor(Reference.from_curve("low start", rising, 1))


def test_too_fast_a_lap_is_refused_with_the_reason():
    with pytest.raises(InputError, match=r"not feasible: it needs a thrust of 22\.4 .* the most is 13\.8"):
        figure_eight(lap=2)
