import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_sim.errors import InputError
from entropy_training.evaluate import evaluate


def test_the_car_laps_as_eval_does_and_brakes_to_rest(probe):
    result = run("vehicle", lockstep=True, record="bag", namespace=probe.namespace)
    assert (result["missed"], result["alarms"], result["failed"]) == (0, 0, False)
    assert result["rmse_m"] == pytest.approx(evaluate("vehicle-ppo", episodes=1)["rmse_m"], abs=0.01)
    flight = read_flight(*result["bags"])
    assert (flight.about["robot"], flight.period_s, flight.actuators) == ("vehicle", 0.02, ("steering", "speed"))
    steering, speed = flight.transitions().applied.T
    assert steering.min() < -0.05 and steering.max() > 0.05 and speed.max() > 3
    assert abs(flight.states[-1, 7]) < 0.2


def test_leaving_the_track_is_a_failure_with_a_bag(probe):
    result = run(
        "vehicle", faults=["steering=0@4"], duration=12, monitor=False, lockstep=True, namespace=probe.namespace
    )
    assert result["failure"] == result["last_alarm"] == "it left the track" and result["failed"]
    assert abs(read_flight(result["bags"][0]).states[-1, 7]) < 0.2


def test_cmd_vel_drives_it_and_expires_and_a_goal_is_reached(probe):
    probe.start("driver", robot="vehicle", lockstep=True), probe.start("policy", robot="vehicle")
    states = probe.listen(Odometry, "odom", 1)
    twists = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1))
    goals = probe.connect(probe.node.create_publisher(PoseStamped, "goal_pose", 1))
    twist, goal = TwistStamped(), PoseStamped()
    twist.twist.linear.x, twist.twist.angular.z, goal.pose.position.x, goal.pose.position.y = 1.0, 0.5, -3.0, 4.0

    def moving(speed, yaw_rate):
        recent = [(state.twist.twist.linear.x, state.twist.twist.angular.z) for state in states[-20:]]
        return len(recent) == 20 and np.allclose(recent, (speed, yaw_rate), atol=0.15)

    probe.until(lambda: moving(1, 0.5), lambda: twists.publish(twist))
    probe.until(lambda: moving(0, 0))
    goals.publish(goal)
    place = lambda: (states[-1].pose.pose.position.x, states[-1].pose.pose.position.y)  # noqa: E731
    probe.until(lambda: np.allclose(place(), (-3, 4), atol=0.2) and moving(0, 0))
    assert all(probe.call(*request).success for request in [("estop",), ("clear_estop",), ("arm", True)])
    heard = len(states)
    probe.until(lambda: len(states) > heard + 200)
    assert probe.phases()[-1][0] == "armed" and np.allclose(place(), (-3, 4), atol=0.2)
    assert probe.call("reset").success
    probe.until(lambda: states[-1].twist.twist.linear.x > 3)


@pytest.mark.parametrize(
    ("robot", "options", "cause"),
    [
        ("vehicle", {"policy": "quadrotor-ppo"}, "trained for 'quadrotor'"),
        ("vehicle", {"faults": ["motor=0.5"]}, "no such fault"),
        ("quadrotor", {"faults": ["friction=0.5"]}, "no such fault"),
        ("quadrotor", {"speed_scale": 0.5}, "does not apply"),
    ],
)
def test_what_belongs_to_another_robot_is_refused(robot, options, cause):
    with pytest.raises(InputError, match=cause):
        run(robot, **options)
