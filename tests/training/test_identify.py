import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import entropy_ctrl as ec
from entropy_ctrl.cli import main
from entropy_policies.registry import robot_spec
from entropy_sim.vehicle.constants import REAR
from entropy_training.robot_config import read_robot_config

ROOT = Path(__file__).parents[2]
_LOGS = runpy.run_path(ROOT / "benchmarks" / "simulated_logs.py")
record, write_log = _LOGS["record"], _LOGS["write_log"]
QUADROTOR = {"motor_lag": 0.075, "thrust": 1.2, "inertia_x": 2.3e-5, "drag_xy": 0.25, "rotor_drag": 1.0}
QUADROTOR |= {"motor_front_left": 0.93, "motor_back_right": 1 / 0.93}
CAR = {"steering": 0.8, "trim": 0.03, "steering_lag": 0.1, "speed_gain": 0.9, "speed_lag": 0.25, "latency": 0.02}
POSITION, ATTITUDE, VELOCITY, COMMANDS = slice(1, 4), slice(4, 8), slice(8, 11), slice(14, None)


def identified(folder, name, rows, label="log", **options):
    log, columns = write_log(folder / f"{label}.csv", name, rows)
    return ec.identify(name, log, columns=columns, out=folder / f"{label}.yaml", **options)


@pytest.fixture(scope="module")
def drive():
    return record("vehicle", CAR, 20)


@pytest.fixture(scope="module")
def car(drive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("car")
    held_out = write_log(folder / "held-out.csv", "vehicle", record("vehicle", CAR, 6, seed=1, reference="lap"))[0]
    return identified(folder, "vehicle", drive, validate=held_out)


def assert_recovers(found, build):
    for name, value in build.items():
        assert abs(found.parameters[name] - value) < 2.5 * found.uncertainty[name], name
        assert name == "latency" or found.parameters[name] == pytest.approx(value, rel=0.15), name
    assert build.keys().isdisjoint(found.undetermined)


@pytest.mark.slow
def test_recovers_a_quadrotor_and_leaves_the_wind_out_of_its_config(tmp_path):
    found = identified(tmp_path, "quadrotor", record("quadrotor", QUADROTOR | {"wind_x": 3.0}, 20))
    assert_recovers(found, QUADROTOR)
    assert found.conditions["wind_x"] == pytest.approx(3, abs=0.4) and not found.residual
    assert "weigh the robot" in found.undetermined["mass"]
    config = read_robot_config(found.config, "quadrotor-rates")
    assert config["motor_lag"] == found.parameters["motor_lag"] and "wind_x" not in config


def test_recovers_a_car_and_predicts_a_log_that_it_has_not_seen(car):
    assert_recovers(car, CAR)
    assert car.validation.held_out and car.validation.error_m < car.validation.stock_error_m / 4
    assert car.origin == "centre of mass" and car.dropped_s == 0


def test_takes_odometry_at_the_rear_axle_without_a_sideways_velocity(drive, tmp_path):
    rows = drive.copy()
    rows[:, POSITION] -= Rotation.from_quat(np.roll(rows[:, ATTITUDE], -1, axis=1)).apply((REAR, 0, 0))
    rows[:, VELOCITY][:, 1:] = 0
    found = identified(tmp_path, "vehicle", rows)
    assert found.origin == "rear axle"
    assert_recovers(found, {name: CAR[name] for name in ("steering", "trim", "speed_gain")})


@pytest.mark.slow
def test_what_a_gentle_drive_cannot_show_stays_nominal_and_is_named(tmp_path):
    found = identified(tmp_path, "vehicle", record("vehicle", {"friction": 0.7, "steering": 0.8}, 15, speed_scale=0.3))
    assert found.parameters["friction"] == pytest.approx(robot_spec("vehicle").parameters["friction"].nominal)
    assert "corner" in found.undetermined["friction"] and "--reference slalom" in found.as_text()
    assert found.parameters["steering"] == pytest.approx(0.8, rel=0.05)


def test_measures_an_estimator_s_noise_delay_and_drift(tmp_path):
    errors = {"noise": 2.0, "estimator_delay": 0.04, "drift": 0.06}
    found = identified(tmp_path, "vehicle", record("vehicle", errors, 30))
    assert found.sensors.parameters == pytest.approx(errors, rel=0.35)
    assert read_robot_config(found.config, "vehicle").items() >= found.sensors.parameters.items()


def test_damage_is_reported_and_moves_no_parameter(drive, car, tmp_path):
    rows = drive.copy()
    rows[200:225, 1:] = np.nan
    rows[400:475, 1:] = rows[399, 1:]
    rows[-100:, 1:] = rows[-101, 1:] + np.outer(np.arange(1, 101), rows[-101, 1:] - rows[-102, 1:])
    found = identified(tmp_path, "vehicle", np.vstack([rows[:600], rows[580:700], rows[750:]]))
    assert found.dropped_s == pytest.approx(0.5 + 1.5 + 2 + 0.4 + 1, abs=0.3) and len(found.dropped_by_cause) == 5
    for name, value in car.parameters.items():
        assert found.parameters[name] == pytest.approx(value, abs=car.uncertainty[name]), name


def test_a_log_that_its_commands_do_not_explain_gives_exit_1_and_no_config(drive, tmp_path, capsys):
    rows, out = drive.copy(), tmp_path / "robot.yaml"
    rows[:, COMMANDS] = np.roll(rows[::-1, COMMANDS], 130, axis=0)
    log, columns = write_log(tmp_path / "log.csv", "vehicle", rows)
    assert main(["identify", "vehicle", str(log), "--columns", str(columns), "--out", str(out)]) == 1
    assert f"{log}: the commands do not explain" in capsys.readouterr().err and not out.exists()


def test_a_mapping_without_commands_is_named_as_the_cause(drive, tmp_path):
    log, columns = write_log(tmp_path / "log.csv", "vehicle", drive[:300])
    columns.write_text(columns.read_text().partition("commands:")[0])
    for command, bags in ((ec.identify, log), (ec.improve, [log])):
        with pytest.raises(ec.InputError, match=r"log\.csv: holds no commands; map them"):
            command("vehicle", bags, columns=columns, out=tmp_path / "new.yaml")


def test_the_command_prints_its_keys_and_replaces_only_its_own_config(drive, tmp_path, capsys):
    (log, columns), out = write_log(tmp_path / "log.csv", "vehicle", drive[:300]), tmp_path / "robot.yaml"
    command = ["identify", "vehicle", str(log), "--columns", str(columns), "--out", str(out), "--json"]
    out.write_text("mass: 4.0\n")
    assert main(command) == 2 and "already exists" in capsys.readouterr().err and out.read_text() == "mass: 4.0\n"
    known = out.rename(tmp_path / "known.yaml")
    assert main([*command, "--validate", str(log)]) == 2 and "both fitted and held out" in capsys.readouterr().err
    assert main(command) == 0 and "mass" in json.loads(capsys.readouterr().out)["undetermined"]
    assert main([*command, "--robot-config", str(known)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {"error_m", "stock_error_m"} <= result["validation"].keys() and {"parameters", "dropped_s"} <= result.keys()
    assert "mass" not in result["undetermined"] and read_robot_config(out, "vehicle")["mass"] == 4


def test_training_draws_robots_over_twice_the_standard_errors(tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text("speed_lag: 0.3\nuncertainty: {speed_lag: 0.1, speed_gain: 0.1, steering_lag: 0.001}\n")
    run = ec.train("vehicle", "ppo", robot_config=config, steps=1, out=tmp_path / "run", monitor=False, progress=False)
    stored = ec.load_policy(run.policy).metadata
    task = robot_spec("vehicle").make_task(2000, 0, constants=stored.constants, config=stored.task_config)
    task.reset(), task.step(np.zeros((2000, 2)))
    # A lag that is known well varies as among healthy robots, and no longer over the envelope.
    for name, ends in {"speed_lag": (0.1, 0.5), "speed_gain": (0.8, 1.2), "steering_lag": (0.064, 0.096)}.items():
        assert np.percentile(task.world.robots[name], [1, 99]) == pytest.approx(ends, abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("uncertainty: {grip: 0.1}", "grip"),
        ("uncertainty: {friction: -1}", "friction"),
        ("sensors: 3", "sensors"),
    ],
)
def test_a_bad_section_is_refused_with_its_line(tmp_path, text, cause):
    (config := tmp_path / "robot.yaml").write_text(f"mass: 4.0\n{text}\n")
    with pytest.raises(ec.InputError, match=f"robot.yaml.*2.*{cause}"):
        ec.train("vehicle", robot_config=config, steps=1, out=tmp_path / "run")


def test_the_report_draws_the_held_out_log_for_both_models(car):
    result = ec.report(car.config)
    page = Path(result.report).read_text()
    assert not result.warnings and "held-out.csv" in page
    assert all(f'"{name}"' in page for name in ("measured", "fitted", "stock"))


@pytest.mark.slow
def test_real_flights_are_predicted_better_than_by_a_linear_fit(shared, tmp_path):
    """A linear fit misses by 2.8 cm. The damaged flights are given too: one never climbs, and one is extrapolated."""
    folder = shared / "data" / "logs" / "nanobench"
    fit, test, damaged = (sorted(folder.glob(f"{part}/*.csv")) for part in ("fit", "test", "damaged"))
    columns = ROOT / "examples" / "nanobench-columns.yaml"
    found = ec.identify("quadrotor-rates", fit + damaged, columns=columns, validate=test, out=tmp_path / "robot.yaml")
    assert found.validation.error_m < 0.025 and 0.02 < found.parameters["motor_lag"] < 0.06
    assert found.dropped_by_cause["extrapolated"] > 5 and 0.02 < found.sensors.parameters["drift"] < 0.06


@pytest.mark.slow
def test_real_runs_show_a_car_s_steering_and_nothing_of_its_tyres(shared, tmp_path):
    runs, columns = sorted(shared.glob("data/logs/f1tenth/measurement_*")), ROOT / "examples/f1tenth-runs-columns.yaml"
    found = ec.identify("vehicle", runs[::2], columns=columns, validate=runs[1::2], out=tmp_path / "robot.yaml")
    assert found.validation.error_m < 0.65 * found.validation.stock_error_m
    assert 0.33 / found.parameters["steering"] == pytest.approx(0.37, abs=0.015)  # the effective wheelbase
    assert {"friction", "front_stiffness", "rear_stiffness"} <= found.undetermined.keys()
