import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry

from entropy_ctrl.drivers.simulation import Simulation
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.vehicle.braking import Braking, EmergencyStop
from entropy_sim.errors import InputError
from entropy_sim.vehicle.chassis import F1TENTH
from entropy_sim.vehicle.interface import steady_steering
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world
from entropy_training.evaluate import evaluate


@pytest.mark.slow
def test_the_car_laps_as_eval_does_and_brakes_to_rest(probe):
    result = run("vehicle", lockstep=True, record="bag", namespace=probe.namespace)
    assert (result["missed"], result["alarms"], result["failed"]) == (0, 0, False)
    assert result["rmse_m"] == pytest.approx(evaluate("vehicle", episodes=1)["rmse_m"], abs=0.01)
    flight = read_flight(*result["bags"])
    assert (flight.about["robot"], flight.period_s, flight.actuators) == ("vehicle", 0.02, ("steering", "speed"))
    steering, speed = flight.transitions().applied.T
    assert steering.min() < -0.05 and steering.max() > 0.05 and speed.max() > 3
    assert abs(flight.states[-1, 7]) < 0.2


@pytest.mark.slow
def test_the_racing_car_laps_under_its_monitor_and_brakes_to_rest(probe):
    result = run("vehicle-race", lockstep=True, record="bag", namespace=probe.namespace)
    assert (result["missed"], result["alarms"], result["failed"]) == (0, 0, False)
    flight = read_flight(*result["bags"])
    assert flight.about["robot"] == "vehicle-race" and flight.states[:, 7].max() > 7.5
    assert abs(flight.states[-1, 7]) < 0.2


@pytest.mark.slow
def test_leaving_the_track_is_a_failure_with_a_bag(probe):
    result = run(
        "vehicle", faults=["steering=0@4"], duration=12, monitor=False, lockstep=True, namespace=probe.namespace
    )
    assert result["failure"] == result["last_alarm"] == "it left the track" and result["failed"]
    assert abs(read_flight(result["bags"][0]).states[-1, 7]) < 0.2


@pytest.mark.slow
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


def test_the_emergency_stop_is_shorter_than_the_controlled_one_and_spins_no_car():
    """On 60 cars at 2 to 8 m/s, cornering as hard as a track asks. A full brake with straight wheels spins many."""
    speeds = np.tile([2.0, 3, 4, 5, 6.5, 8], 10)
    curvatures = np.minimum(1.1, 7.3 / speeds**2)
    steering = np.array([steady_steering(F1TENTH, *pair) for pair in zip(speeds, curvatures, strict=True)])

    def stopping(make_stop):
        world = open_world(WORLDS, "batched", len(speeds), 0)
        states = world.reset()
        for step in range(350):
            share = np.clip((step - 200) / 60, 0, 1)
            damping = 0.15 * (share * curvatures * states[:, 7] - states[:, 12])
            states = world.step(
                commands := np.column_stack([share * steering + damping, np.minimum(speeds, step / 25)])
            )
        stops, distances, slips = list(map(make_stop, states, commands)), 0, 0
        for _ in range(130):
            states = world.step(np.array([stop(state) for stop, state in zip(stops, states, strict=True)]))
            distances += 0.02 * np.linalg.norm(world.robots["velocity"], axis=1)
            slips = np.maximum(slips, np.arctan2(abs(states[:, 8]), np.maximum(states[:, 7], 1)))
        assert np.abs(world.robots["velocity"]).max() < 0.05
        return distances, slips

    def emergency(state, command):
        (stop := EmergencyStop()).command(state, command)
        return lambda state: stop.command(state, None)

    def controlled(state, command):
        (stop := Braking()).begin(state, command)
        return lambda state: np.zeros(2) if (command := stop.command(state)) is None else command

    (short, slips), (long, _) = stopping(emergency), stopping(controlled)
    assert slips.max() < 0.5 and (short < long + 0.05).all() and short.mean() < 0.9 * long.mean()
    assert (stopping(lambda *_: lambda _: np.zeros(2))[1] > 0.8).mean() > 0.3


def test_the_simulated_car_is_steered_through_an_emergency_stop():
    link = Simulation(Robot("vehicle"), DriverParameters(robot="vehicle"))
    for step in range(200):
        link.step(np.array([0.1 * (step > 120), min(4.5, step / 25)]))
    slides = []
    for _ in range(100):
        link.step(None)
        slides.append(abs(link.state[8]))
    link.close()
    assert max(slides) < 1.2 and link.braking[1] == 0 and abs(link.state[7]) < 0.15 and not link.crash()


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


def test_a_real_car_is_not_driven_on_guessed_columns(tmp_path):
    """These are x, y, a height and a speed. Read as two widths, they would lose the speed."""
    turn = np.linspace(0, 6.2, 60)
    np.savetxt(
        path := tmp_path / "line.csv",
        np.c_[5 * np.cos(turn), 5 * np.sin(turn), np.full((60, 2), (1, 1.5))],
        delimiter=",",
    )
    with pytest.raises(InputError, match=r"on hardware its columns need names.*line\.csv#x,y,"):
        run("vehicle", driver="base", reference=path)
    named = DriverParameters(robot="vehicle", driver="base", reference=f"{path}#x,y,,speed")
    assert Robot.of(named).reference.duration == pytest.approx(10 * np.pi / 1.5, rel=0.02)


def test_a_heading_on_a_gentle_line_is_not_taken_for_a_width(tmp_path):
    along = np.linspace(0, 20, 50)
    np.savetxt(
        path := tmp_path / "line.csv", np.c_[-0.3 * along, 0.95 * along, np.full((50, 2), (1.88, 1))], delimiter=","
    )
    with pytest.raises(InputError, match="cannot tell what its 4 columns mean"):
        evaluate("vehicle-ppo", reference=path)
