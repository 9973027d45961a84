"""`identify` on real logs, on robots hidden in independent simulators, and its time and memory."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import numpy as np

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import number
from benchmarks.processes import timed_command
from benchmarks.run import CAR_RUNS, NANOBENCH, Run
from benchmarks.simulated_logs import record, write_log
from benchmarks.tracking.f1tenth import GYM_CAR, TICK, gym_car, rms_offset, state_of
from entropy_policies.registry import robot_spec
from entropy_sim.errors import require_choice
from entropy_sim.quadrotor import constants as quadrotor
from entropy_sim.vehicle import constants as car

Robot = Literal["quadrotor", "vehicle"]
Build = dict[str, Any]
SIMULATORS = {"quadrotor": "rotorpy", "vehicle": "f110_gym"}
WEIGHED = ("mass", "arm", "max_thrust")  # what a user knows of a quadrotor: from scales, a ruler and a data sheet
_ROTORS = [name.replace("rotor", "motor") for name in quadrotor.ROTORS]


def _quadrotor(
    mass: float,
    arm: float,
    max_thrust: float,
    inertia: tuple,
    motor_lag: float,
    thrust: float,
    drag: tuple,
    motors: tuple,
    latency: float,
) -> Build:
    named = {"mass": mass, "arm": arm, "max_thrust": max_thrust, "motor_lag": motor_lag, "thrust": thrust}
    named |= {"latency": latency, "drag_xy": drag[0], "drag_z": drag[1], **dict(zip(_ROTORS, motors, strict=True))}
    return named | {f"inertia_{axis}": one for axis, one in zip("xyz", inertia, strict=True)}


def _car(steering: float, trim: float, lag: float, ticks: int, speed_gain: float, **gym: float) -> Build:
    """f1tenth_gym's own parameters, behind a linkage, a servo's lag and a delay of some ticks, which it lacks."""
    return {"steering": steering, "trim": trim, "lag": lag, "ticks": ticks, "speed_gain": speed_gain, "gym": gym}


BUILDS = {
    "quadrotor": {
        "loaded": _quadrotor(0.04, 0.046, 0.15, (2.6e-5, 2.9e-5, 4.4e-5), 0.07, 0.85, (0.3, 0.25), (1, 0.9, 1, 1), 0),
        "brushless": _quadrotor(0.037, 0.05, 0.2, (1.9e-5, 2e-5, 3.6e-5), 0.03, 1.1, (0.55, 0.4), (1, 1, 1, 1), 0.01),
        "slow": _quadrotor(0.03, 0.046, 0.12, (1.3e-5, 1.5e-5, 2.4e-5), 0.14, 0.9, (0.2, 0.3), (1, 1, 0.88, 1), 0.01),
        "250 g": _quadrotor(0.25, 0.08, 1.5, (5e-4, 6e-4, 1e-3), 0.05, 0.8, (0.25, 0.5), (1, 1, 1, 0.92), 0.02),
        "800 g": _quadrotor(0.8, 0.17, 4.5, (4.5e-3, 5e-3, 8.5e-3), 0.09, 1.05, (0.15, 0.2), (0.9, 1, 1, 1), 0.005),
    },
    "vehicle": {
        "stock": _car(1, 0, 0, 0, 1),
        "slack": _car(0.75, 0.03, 0.1, 4, 1, v_min=-10.0),
        "slippery": _car(1.1, -0.02, 0.05, 2, 0.92, mu=0.7, I=0.06),
        "heavy": _car(0.85, 0.015, 0.12, 2, 1.08, m=5.2, I=0.085, a_max=6.0, C_Sr=6.5),
        "late": _car(0.9, -0.04, 0.06, 8, 1, C_Sf=4.0, v_max=12.0),
    },
}


def identify_real(run: Run) -> None:
    """The error of the fitted robot's predictions, on held-out logs of a real Crazyflie and a real car."""
    flights = [sorted(run.file(f"{NANOBENCH}/{part}").glob("*.csv")) for part in ("fit", "test")]
    runs = [run.file(CAR_RUNS) / f"measurement_{number}" for number in range(1, run.size(42, 6))]
    cases = {
        "Car": ("vehicle", "f1tenth-runs", [it for it in runs if it not in runs[3::4]], runs[3::4]),
        "Crazyflie": ("quadrotor", "nanobench", flights[0], flights[1]),
    }
    add = run.table("errors", "Error", "Fitted", "Stock model", "Constant velocity or attitude")
    fitted = run.table("parameters", "Robot", "Parameter", "Value", "Standard error", "Determined")
    for label in run.size(["Crazyflie", "Car"], ["Car"]):
        name, columns, fit, test = cases[label]
        out, mapping = run.folder / f"{columns}.yaml", EXAMPLES / f"{columns}-columns.yaml"
        found = ec.identify(name, fit, columns=mapping, validate=test, out=out)
        scores, after = found["validation"], f"after {found.validation.horizon_s:g} s"
        cm = [100 * scores[f"{kind}error_m"] for kind in ("", "stock_", "constant_velocity_")]
        given = ", given the attitude" * scores["given_attitude"]
        add(f"{label}, position {after}{given}", *(f"{number(it)} cm" for it in cm))
        degrees = (scores[f"{kind}attitude_error_deg"] for kind in ("", "stock_", "constant_"))
        add(f"{label}, attitude {after}, from the commands alone", *(f"{number(it)}°" for it in degrees))
        for key, value in (found.parameters | found.sensors.parameters).items():
            error = number(found.uncertainty[key], 2) if key in found.uncertainty else ""
            fitted(label, f"`{key}`", number(value), error, "No" if key in found.undetermined else "Yes")
        if label == "Crazyflie" or run.mini:
            run.figure("headline", f"{cm[0]:.1f} cm after `identify`, against {cm[2]:.0f} cm for constant velocity")


def gym_rollout(controller: Any, build: Build, seconds: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of time, noisy state and command, and the true positions, in f1tenth_gym."""
    body, random = gym_car(build["gym"], controller.tracker.first), np.random.default_rng(seed)
    position, attitude, velocity, rates = car.SIGMAS
    queue, servo, rows, places = deque([(0.0, 0.0)] * build["ticks"], build["ticks"] + 1), 0.0, [], []
    for tick in range(round(seconds / TICK)):
        if tick % 2 == 0:
            sensed = body.state + random.normal(0, (position, position, 0, 0, attitude, rates, 0))
            state = np.add(state_of(sensed, sensed), np.isin(range(13), (7, 8)) * random.normal(0, velocity, 13))
            controller.step(state.tolist(), round(tick * TICK * 1e9))
            rows.append([tick * TICK, *state, *controller.command])
            places.append(body.state[:2].copy())
        queue.append(tuple(controller.command))
        servo += (queue[0][0] - servo) * (-math.expm1(-TICK / build["lag"]) if build["lag"] else 1)
        body.update_pose(build["steering"] * servo + build["trim"], build["speed_gain"] * queue[0][1])
    return np.array(rows), np.array(places)


def known_of(name: str, build: Build) -> dict[str, float]:
    if name == "quadrotor":
        return {key: build[key] for key in WEIGHED}
    return {"mass": build["gym"].get("m", car.MASS)}


def truth_of(name: str, build: Build, fitted: dict[str, float]) -> dict[str, float]:
    """The hidden values, in our parameters' terms. Those without a counterpart are left out."""
    if name == "quadrotor":
        from rotorpy.vehicles.crazyflie_params import quad_params

        # Our `thrust` holds at 65% of full thrust. RotorPy's drag goes with the rotors' speed.
        pivot = 0.65 * quadrotor.MAX_THRUST
        thrust = build["thrust"] * quad_params["k_eta"] * quadrotor.speed_for_thrust(pivot) ** 2 / pivot
        drags = {key: build[key] / math.sqrt(build["thrust"]) for key in ("drag_xy", "drag_z")}
        absent = dict.fromkeys(("sag", "drag_height", "thrust_tilt_x", "thrust_tilt_y"), 0.0)
        mean = math.prod(build[key] for key in _ROTORS) ** 0.25
        rotors = {key: build[key] / mean for key in _ROTORS} | {"thrust": thrust * mean, "rotor_drag": 1.0}
        return {key: one for key, one in build.items() if key not in WEIGHED} | drags | absent | rotors
    # Its tyres never saturate, so only the product of grip and stiffness is defined.
    gym, own = GYM_CAR | build["gym"], {key: build[key] for key in ("steering", "trim", "speed_gain")}
    for axle, key in (("front", "C_Sf"), ("rear", "C_Sr")):
        own[f"{axle}_stiffness"] = gym["mu"] * gym[key] / fitted["friction"]
    own |= {"inertia_z": gym["I"], "speed_lag": gym["v_max"] / (10 * gym["a_max"]), "latency": build["ticks"] / 100}
    return own | {"braking": -gym["v_max"] / gym["v_min"]} | ({"steering_lag": build["lag"]} if build["lag"] else {})


def builds_of(run: Run, name: str, labels: Sequence[str]) -> dict[str, Build]:
    run.require(SIMULATORS[name])
    for label in labels:
        require_choice("build", label, BUILDS[name])
    return {label: BUILDS[name][label] for label in list(labels or BUILDS[name])[: run.size(None, 1)]}


def identified(run: Run, name: str, label: str, seed: int) -> ec.Identified:
    """From a minute's log of a hidden build."""
    build, path, seconds = BUILDS[name][label], run.folder / f"{name}-{label}-{seed}.csv", run.size(60, 4)
    if not path.exists() and name == "quadrotor":  # whoever built it has tuned its controller for it
        tuned = {key: one for key, one in build.items() if key in (*WEIGHED, "motor_lag") or "inertia" in key}
        write_log(path, name, record(name, build, seconds, seed, "rotorpy", tuned))
    elif not path.exists():
        controller = ec.Controller("classical", "slalom", robot=name, monitor=False)
        write_log(path, name, gym_rollout(controller, build, seconds, seed)[0])
    columns = path.with_name(f"{name}-columns.yaml")
    return ec.identify(name, path, columns=columns, robot_config=known_of(name, build), out=path.with_suffix(".yaml"))


def identify_hidden(
    run: Run, robot: Robot = "quadrotor", *, seeds: Sequence[int] = (2,), builds: Sequence[str] = ()
) -> None:
    """The error of each fitted parameter, for five builds hidden in RotorPy or f1tenth_gym."""
    parameters, scores = robot_spec(robot).parameters, defaultdict(list)
    for label, build in builds_of(run, robot, builds).items():
        for seed in seeds:
            found = identified(run, robot, label, seed)
            for key, value in truth_of(robot, build, found.parameters).items():
                miss = found.parameters[key] - value
                size = abs(miss / value) if parameters[key].is_factor else abs(miss)
                scores[key].append((size, key not in found.undetermined, abs(miss) <= 1.645 * found.uncertainty[key]))
    header = "Parameter", "Median error", "Worst", "Called determined", "90% interval holds the truth"
    add, factors = run.table("errors", *header), []
    for key, (sizes, *counted) in ((key, np.transpose(own)) for key, own in scores.items()):
        form = "{:.1%}" if parameters[key].is_factor else f"{{:.2g}} {parameters[key].unit}"
        add(f"`{key}`", *map(form.format, np.percentile(sizes, [50, 100])), *map(_share, counted))
        factors += [*sizes[counted[0] > 0]] * parameters[key].is_factor
    add = run.table("summary", "Determined factors within 10%", "Intervals that hold the truth")
    add(_share(np.less(factors, 0.1)), _share(np.array([row[2] for own in scores.values() for row in own])))


def _share(flags: np.ndarray) -> str:
    return f"{flags.sum():.0f} of {len(flags)}"


def tracking_error(name: str, policy: str | Path, build: Build, seed: int, seconds: float) -> float:
    """The RMS distance from the reference in cm, with the monitor off. A crash, or a metre off, is infinity."""
    controller: Any = ec.Controller(policy, "figure-eight" if name == "quadrotor" else "lap", monitor=False)
    if name == "vehicle":
        return rms_offset(controller.tracker.first, gym_rollout(controller, build, seconds, seed)[1][100:])
    errors: list[float] = []
    with closing(robot_spec(name).open_world("rotorpy", 1, seed, (), build)) as world:
        states = world.reset()
        for step in range(round(seconds / quadrotor.PERIOD)):
            controller.step(states[0].tolist(), round(step * quadrotor.PERIOD * 1e9))
            error = math.dist(world.robots["position"][0], controller.signals()[-4:-1])
            if error > 1 or world.robots["crashed"][0]:
                return math.inf
            errors += [error] * controller.tracker.scored
            states = world.step(controller.command[None])
    return 100 * math.sqrt(np.mean(np.square(errors or [error])))


def identify_policy(
    run: Run, robot: Robot = "quadrotor", *, seeds: Sequence[int] = (2,), builds: Sequence[str] = ()
) -> None:
    """A policy trained on each hidden build's fitted config, against the default policy."""
    add = run.table("errors", "Build", "Seed", "Default policy, RMS cm", "Trained on the config", "Less by")
    seconds = run.size(16, 0.1 if robot == "quadrotor" else 3)
    for label, build in builds_of(run, robot, builds).items():
        for seed in seeds:
            config = known_of(robot, build) if run.mini else identified(run, robot, label, seed).config
            trained = run.trained(f"{robot}-{label}-{seed}", robot, robot_config=config, seed=seed)
            default, own = (tracking_error(robot, one, build, seed, seconds) for one in (robot, trained))
            shown = (f"{one:.2f}" if one < math.inf else "Crashes" for one in (default, own))
            add(f"`{label}`", seed, *shown, f"{1 - own / default:.0%}" if max(default, own) < math.inf else "")


def identify_time(run: Run) -> None:
    """The time and memory of the whole command, on simulated logs."""
    add = run.table("cost", "Log", "CPU time", "Peak memory")
    for name, minutes in run.size([("quadrotor", 3.0), ("quadrotor", 30), ("vehicle", 3)], [("vehicle", 0.1)]):
        log, columns = write_log(run.folder / f"{name}.csv", name, record(name, {}, 60 * minutes))
        cost = timed_command(["identify", name, log, "--columns", columns, "--out", f"{name}.yaml"], run.folder)
        label = "Car" if name == "vehicle" else "Quadrotor"
        add(f"{label}, {minutes:g} minutes", f"{number(cost['cpu'], 2)} s", f"{cost['mb']:.0f} MB")
