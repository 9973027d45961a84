"""Quadrotors from 20 g to 2.5 kg: their own physics, limits and references."""

import json
import math

import numpy as np
import pytest

import entropy_ctrl as ec
from entropy_ctrl.cli import main
from entropy_policies.controller import Controller
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import CRAZYFLIE, airframe
from entropy_sim.references.curves import figure_eight, random_laps
from entropy_sim.references.feasibility import (
    PLANNED,
    flyable_limits,
    planning_limits,
    within_motion_limits,
    within_volume,
)
from entropy_sim.references.reference import SNAP
from entropy_training.rollout import rollout

TINY = {"mass": 0.02, "arm": 0.03, "max_thrust": 0.245}
RACER = {"mass": 1.0, "arm": 0.17, "max_thrust": 12.2, "drag_xy": 0.2}
LIFTER = {"mass": 2.5, "arm": 0.3, "max_thrust": 9.5, "motor_lag": 0.08, "drag_xy": 0.1, "torque_per_thrust": 0.02}


@pytest.mark.parametrize("task", ["quadrotor", "quadrotor-rates"])
@pytest.mark.parametrize(
    ("constants", "width", "lap", "world"),
    [(TINY, 2, 3.5, "pybullet"), (RACER, 4, 4.5, "batched"), (LIFTER, 2, 4, "pybullet")],
)
def test_the_classical_controller_flies_each_robot_near_its_limits(task, constants, width, lap, world):
    robot, reference = robot_spec(task), figure_eight(width, lap, airframe(constants))
    episodes = robot.episodes(robot.open_control(None, 3, False, constants=constants), reference, ())
    flown = rollout(robot, episodes, world, 0)
    assert not flown.failed.any() and flown.errors.max() < 0.15


def test_a_reference_is_refused_only_for_a_robot_that_cannot_fly_it(tmp_path):
    (path := tmp_path / "dash.csv").write_text("id,x,y,z,t\n1,-4,0,2,0\n1,4,0,2,2.6\n")
    with pytest.raises(InputError, match=r"needs a thrust of .* the most is 13\.8"):
        Controller("classical", str(path), robot="quadrotor")
    Controller("classical", str(path), robot="quadrotor", constants=RACER)
    references = robot_spec("quadrotor").open_references
    assert references(RACER).describe(str(path))["feasible"] and not references().describe(str(path))["feasible"]


def test_a_brief_demand_beyond_the_torque_is_flown_and_a_lasting_one_is_refused(tmp_path):
    (path := tmp_path / "hop.csv").write_text("id,x,y,z,t\n1,0,0,1,0\n1,1,0,1,1.25\n")
    robot, frame = robot_spec("quadrotor"), airframe(LIFTER)
    hop = robot.open_references(LIFTER).load(str(path))
    assert np.abs(hop.setpoints[:, SNAP]).max() > flyable_limits(frame).snap
    episodes = robot.episodes(robot.open_control(None, 3, False, constants=LIFTER), hop, ())
    assert rollout(robot, episodes, "batched", 0).errors.max() < 0.1
    with pytest.raises(InputError, match="needs a snap"):
        figure_eight(0.2, 1.1, airframe(LIFTER | {"max_rate": 20.0}))


def test_the_range_of_rates_follows_the_robot_and_its_config():
    modest = RACER | {"max_thrust": 6.0}
    with pytest.raises(InputError, match=r"roll or pitch rate .* the most is 4, the robot config's max_rate"):
        figure_eight(2, 2.7, airframe(modest))
    for constants in (RACER, modest | {"max_rate": 7.0}):
        robot, reference = robot_spec("quadrotor-rates"), figure_eight(2, 2.7, airframe(constants))
        episodes = robot.episodes(robot.open_control(None, 3, False, constants=constants), reference, ())
        assert rollout(robot, episodes, "batched", 0).errors.max() < 0.2
    assert robot.actuators.clip(constants)([9.81, 30, -30, 30]) == pytest.approx([9.81, 7, -7, 2.5])


def test_inspect_judges_a_reference_for_the_robot_of_a_config(tmp_path, capsys):
    (dash := tmp_path / "dash.csv").write_text("id,x,y,z,t\n1,-4,0,2,0\n1,4,0,2,2.6\n")
    turn = np.linspace(0, 5, 40)
    np.savetxt(bend := tmp_path / "bend.csv", np.column_stack([np.sin(turn), -np.cos(turn)]) * 1.2, delimiter=",")

    def inspected(source, config):
        (tmp_path / "robot.yaml").write_text(json.dumps(config))
        status = main(["inspect", str(source), "--robot-config", str(tmp_path / "robot.yaml"), "--json"])
        out, error = capsys.readouterr()
        return error if status == 2 else json.loads(out)

    assert inspected(dash, RACER | {"rate_kp": 150})["feasible"] and not ec.inspect(dash).feasible
    assert "most is 12.6" in inspected(dash, {"mass": 0.035})["reason"]
    assert inspected("figure-eight", LIFTER)["feasible"]
    assert "inside the car's" in inspected(bend, {"max_steering": 0.25})["reason"] and ec.inspect(bend).feasible
    assert "robot.yaml: line 1: hovering would take" in inspected(dash, {"mass": 2.0})
    assert "applies only to a reference" in inspected("quadrotor", RACER)


def test_training_references_scale_with_the_robot():
    assert planning_limits(CRAZYFLIE) == pytest.approx(PLANNED._replace(tilt_rate=3.6))
    peaks = []
    for frame in map(airframe, ({"mass": 0.035}, {}, RACER)):
        laps = random_laps(32, 0, frame)
        assert (within_motion_limits(laps, frame) & within_volume(laps)).mean() > 0.999
        peaks.append(np.linalg.norm(laps[..., 6:9], axis=-1).max(axis=1).mean())
    assert peaks[0] < 0.9 * peaks[1] and peaks[2] > 2 * peaks[1]


def aloft(task, constants):
    world = robot_spec(task).open_world("batched", 1, 0, (), constants)
    world.reset()
    robots, frame = world.robots, world.frame
    robots["position"], robots["mass"], robots["inertia"] = (0, 0, 3), frame.mass, frame.inertia
    return world


def test_drag_and_yaw_torque_are_the_robots_own():
    world = aloft("quadrotor", LIFTER | {"inertia_z": 0.08})
    world.robots["velocity"] = 5, 0, 0
    world.step(np.zeros((1, 4)))
    assert world.robots["velocity"][0, 0] == pytest.approx(5 * math.exp(-0.1 * 0.01), abs=1e-5)
    world.robots["rotors"] = world.robots["commands"] = speeds = np.array([[0, 1, 0, 1]]) * world.frame.hover_speed
    world.step(speeds)
    assert world.robots["rates"][0, 2] / 0.01 == pytest.approx(2.5 * 9.81 / 2 * 0.02 / 0.08, rel=0.01)


def test_the_rate_loop_has_the_robots_gains():
    def rate_after_a_step(**gains):
        world = aloft("quadrotor-rates", LIFTER | gains)
        world.robots["rotors"] = world.frame.hover_speed
        for _ in range(6):
            world.step(np.array([[2.5 * 9.81, 0.1, 0, 0]]))
        return world.robots["rates"][0, 0]

    assert rate_after_a_step(rate_kp=200, rate_ki=0, rate_kd=0) == pytest.approx(
        2 * rate_after_a_step(rate_kp=100, rate_ki=0, rate_kd=0), rel=0.05
    )
    assert airframe({"mass": 0.0379, "max_thrust": 0.18}).tilt_rate_pid == CRAZYFLIE.tilt_rate_pid
    assert airframe(TINY).tilt_rate_pid[0] < 250 < airframe(LIFTER).tilt_rate_pid[0] <= 500
