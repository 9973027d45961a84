"""`identify` on real logs, on robots hidden in independent simulators, and its time and memory.

    python benchmarks/identify.py real --logs FOLDER    # FOLDER holds nanobench/fit, nanobench/test and f1tenth
    python benchmarks/identify.py hidden quadrotor      # in RotorPy; `vehicle` needs f1tenth_gym
    python benchmarks/identify.py policy quadrotor      # trains on each config that `hidden` wrote
    python benchmarks/identify.py time

Logs, configs and runs are kept in --work, and are used again.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections import deque
from contextlib import closing
from pathlib import Path

import numpy as np
from simulated_logs import record, write_log

import entropy_ctrl as ec
from entropy_policies.registry import robot_spec
from entropy_sim.quadrotor import constants as quadrotor
from entropy_sim.vehicle import constants as car

EXAMPLES = Path(__file__).parents[1] / "examples"
SECONDS = 60.0
WEIGHED = ("mass", "arm", "max_thrust")  # what a user knows of a quadrotor: from scales, a ruler and a data sheet
_ROTORS = [name.replace("rotor", "motor") for name in quadrotor.ROTORS]


def _quadrotor(mass, arm, max_thrust, inertia, motor_lag, thrust, drag, motors, latency):
    named = {"mass": mass, "arm": arm, "max_thrust": max_thrust, "motor_lag": motor_lag, "thrust": thrust}
    named |= {"latency": latency, "drag_xy": drag[0], "drag_z": drag[1], **dict(zip(_ROTORS, motors, strict=True))}
    return named | {f"inertia_{axis}": one for axis, one in zip("xyz", inertia, strict=True)}


def _car(steering, trim, lag, ticks, speed_gain, **gym):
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


def table(*rows):
    print("\n".join(f"| {' | '.join(map(str, row))} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])) + "\n")


def real(logs, work):
    """A quarter of the car's runs is held out: every fourth."""
    flights = [sorted((logs / "nanobench" / part).glob("*.csv")) for part in ("fit", "test")]
    runs = [logs / "f1tenth" / f"measurement_{number}" for number in range(1, 42)]
    split = [run for run in runs if run not in runs[3::4]], runs[3::4]
    for name, (fit, test), columns in (("quadrotor", flights, "nanobench"), ("vehicle", split, "f1tenth-runs")):
        out, mapping = work / f"{columns}.yaml", EXAMPLES / f"{columns}-columns.yaml"
        found = ec.identify(name, fit, columns=mapping, validate=test, out=out)
        print(found.as_text(), found.validation, found.sensors, sep="\n", end="\n\n")


def gym_rollout(controller, build, seconds, seed):
    """Rows of time, noisy state and command, and the true positions, in f1tenth_gym."""
    from f1tenth import GYM_CAR, NO_LASER, TICK, state_of
    from f110_gym.envs.base_classes import Integrator, RaceCar

    RaceCar.scan_simulator = NO_LASER
    body, random = RaceCar(GYM_CAR | build["gym"], 0, integrator=Integrator.RK4), np.random.default_rng(seed)
    body.reset(np.array(controller.tracker.first.start))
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


def known_of(name, build):
    if name == "quadrotor":
        return {key: build[key] for key in WEIGHED}
    return {"mass": build["gym"].get("m", car.MASS)}


def truth_of(name, build, fitted):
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
    from f1tenth import GYM_CAR

    # Its tyres never saturate, so only the product of grip and stiffness is defined.
    gym, own = GYM_CAR | build["gym"], {key: build[key] for key in ("steering", "trim", "speed_gain")}
    for axle, key in (("front", "C_Sf"), ("rear", "C_Sr")):
        own[f"{axle}_stiffness"] = gym["mu"] * gym[key] / fitted["friction"]
    own |= {"inertia_z": gym["I"], "speed_lag": gym["v_max"] / (10 * gym["a_max"]), "latency": build["ticks"] / 100}
    return own | {"braking": -gym["v_max"] / gym["v_min"]} | ({"steering_lag": build["lag"]} if build["lag"] else {})


def hidden_log(name, label, build, seed, work):
    path = work / f"{name}-{label}-{seed}.csv"
    if path.exists():
        return path, path.with_name(f"{name}-columns.yaml")
    if name == "quadrotor":  # whoever built it has tuned its controller for it
        tuned = {key: one for key, one in build.items() if key in (*WEIGHED, "motor_lag") or "inertia" in key}
        return write_log(path, name, record(name, build, SECONDS, seed, "rotorpy", tuned))
    controller = ec.Controller("classical", "slalom", robot=name, monitor=False)
    return write_log(path, name, gym_rollout(controller, build, SECONDS, seed)[0])


def hidden(name, builds, seeds, work):
    parameters, scores = robot_spec(name).parameters, {}
    for label, build in builds.items():
        for seed in seeds:
            log, columns = hidden_log(name, label, build, seed, work)
            out = log.with_suffix(".yaml")
            found = ec.identify(name, log, columns=columns, robot_config=known_of(name, build), out=out)
            for key, value in truth_of(name, build, found.parameters).items():
                miss = found.parameters[key] - value
                size = abs(miss / value) if parameters[key].is_factor else abs(miss)
                row = size, abs(miss) <= 1.645 * found.uncertainty[key], key not in found.undetermined
                scores.setdefault(key, []).append(row)
    rows, factors = [], []
    for key, (sizes, held, determined) in ((key, np.transpose(own)) for key, own in scores.items()):
        relative = parameters[key].is_factor
        form = "{:.1%}" if relative else f"{{:.2g}} {parameters[key].unit}"
        ends = map(form.format, np.percentile(sizes, [50, 100]))
        rows.append([f"`{key}`", *ends, *(f"{part.sum():.0f} of {len(part)}" for part in (determined, held))])
        factors += [*sizes[determined > 0]] * relative
    table(["Parameter", "Median error", "Worst", "Called determined", "90% interval holds the truth"], *rows)
    held = [row[1] for own in scores.values() for row in own]
    print(f"Determined factors within 10%: {np.sum(np.less(factors, 0.1))} of {len(factors)}.")
    print(f"Intervals that hold the truth: {sum(held)} of {len(held)}.")


def tracking_error(name, policy, build, seed, seconds=16.0):
    """The RMS distance from the reference in cm, with the monitor off. A crash, or a metre off, is infinity."""
    controller = ec.Controller(policy, "figure-eight" if name == "quadrotor" else "lap", monitor=False)
    if name == "vehicle":
        from scipy.spatial import KDTree

        places, line = gym_rollout(controller, build, seconds, seed)[1][100:], controller.tracker.first.rows
        nearest = line[KDTree(line[:, :2]).query(places)[1]]
        (x, y), (cosine, sine) = (places - nearest[:, :2]).T, nearest[:, 2:4].T
        errors = np.abs(cosine * y - sine * x)
    else:
        errors = []
        with closing(robot_spec(name).open_world("rotorpy", 1, seed, (), build)) as world:
            states = world.reset()
            for step in range(round(seconds / quadrotor.PERIOD)):
                controller.step(states[0].tolist(), round(step * quadrotor.PERIOD * 1e9))
                if (error := math.dist(world.robots["position"][0], controller.signals()[-4:-1])) > 1:
                    return math.inf
                if world.robots["crashed"][0]:
                    return math.inf
                errors += [error] * controller.tracker.scored
                states = world.step(controller.command[None])
    return 100 * math.sqrt(np.mean(np.square(errors))) if np.max(errors) < 1 else math.inf


def policy(name, builds, seeds, work):
    rows = []
    for label, build in builds.items():
        for seed in seeds:
            if not (run := work / f"{name}-{label}-{seed}").exists():
                ec.train(name, robot_config=run.with_suffix(".yaml"), out=run, seed=seed, monitor=False, progress=False)
            default, own = (tracking_error(name, one, build, seed) for one in (name, run))
            shown = (f"{one:.2f}" if one < math.inf else "crash" for one in (default, own))
            rows.append([label, seed, *shown, f"{1 - own / default:.0%}" if max(default, own) < math.inf else ""])
    table(["Build", "Seed", "Default policy, cm", "Trained on the config, cm", "Less by"], *rows)


def cost(work):
    """The whole command, in a process of its own, once its kernels are compiled."""
    rows = []
    for name, minutes in (("quadrotor", 3), ("quadrotor", 30), ("vehicle", 3)):
        path = work / f"{name}-{minutes}-minutes.csv"
        if not path.exists():
            write_log(path, name, record(name, {}, 60 * minutes))
        columns, began = work / f"{name}-columns.yaml", time.perf_counter()
        command = "identify", name, path, "--columns", columns, "--out", path.with_suffix(".yaml"), "--json"
        with subprocess.Popen([sys.executable, "-m", "entropy_ctrl", *command], stdout=subprocess.PIPE) as process:
            used = json.load(process.stdout)["used_s"]
            usage = os.wait4(process.pid, 0)[2]
        seconds = f"{usage.ru_utime + usage.ru_stime:.1f}", f"{time.perf_counter() - began:.1f}"
        rows.append([name, round(used), *seconds, round(usage.ru_maxrss / 1e3)])
    table(["Robot", "Log, s", "CPU, s", "Wall, s", "Peak memory, MB"], *rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["real", "hidden", "policy", "time"])
    parser.add_argument("robot", nargs="?", choices=BUILDS, default="quadrotor")
    parser.add_argument("--logs", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/identify"))
    parser.add_argument("--builds", nargs="+", help="only these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    if given.check == "real":
        real(given.logs, given.work)
    elif given.check == "time":
        cost(given.work)
    else:
        chosen = {label: BUILDS[given.robot][label] for label in given.builds or BUILDS[given.robot]}
        (hidden if given.check == "hidden" else policy)(given.robot, chosen, given.seeds, given.work)
