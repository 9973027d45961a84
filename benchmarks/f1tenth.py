"""The car's policies in two independent simulators, which nothing was trained or tuned on. Install them to run it.

    python benchmarks/f1tenth.py track POLICY... --reference FILE...    # f1tenth_gym's car, with added delays
    python benchmarks/f1tenth.py race POLICY... --root FOLDER           # FOLDER is that of f1tenth_benchmarks

Several policies are the training seeds of one learner. `ec.Controller` drives, and gets the true state.
"""

import argparse
import contextlib
import io
import math
import os
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from envelope import figure
from envelope_vehicle import CAUTIOUS_GAINS, FORMER_GAINS
from scipy.spatial import KDTree

import entropy_ctrl as ec
from entropy_policies.vehicle.pursuit import PRECISE
from entropy_sim.tracks.files import load_track
from entropy_sim.vehicle import constants as c

TICK, TICK_NS = 0.01, 10_000_000  # of both simulators
# Ticks by which the steering, and the pose, are late. f1tenth_gym delays the steering by two more, and adds no lag.
DELAYS = (0, 0), (4, 0), (8, 0), (11, 0), (8, 5)
SPEED_SCALE = 0.85
BEST_LAPS = {"aut": 16.79, "esp": 35.92, "gbr": 31.24, "mco": 28.08}  # s, from arXiv 2402.18558
GYM_CAR = {"mu": 1.0489, "C_Sf": 4.718, "C_Sr": 5.4562, "lf": 0.15875, "lr": 0.17145, "h": 0.074, "m": 3.74}
GYM_CAR |= {"I": 0.04712, "s_min": -0.4189, "s_max": 0.4189, "sv_min": -3.2, "sv_max": 3.2, "v_switch": 7.319}
GYM_CAR |= {"a_max": 9.51, "v_min": -5.0, "v_max": 20.0}
NO_LASER = SimpleNamespace(scan=lambda *_: None)


def state_of(now, late):
    """Our 13 numbers, from their x, y, steering, speed, yaw, yaw rate and slip. The pose is that of `late`."""
    attitude = math.cos(late[4] / 2), 0, 0, math.sin(late[4] / 2)
    velocity = now[3] * math.cos(now[6]), now[3] * math.sin(now[6]), 0
    return [late[0], late[1], c.REST_HEIGHT, *attitude, *velocity, 0, 0, now[5]]


def tracking_error(controller, track, steering_ticks, pose_ticks):
    """The RMSE (m) over one lap at the track's speed, or infinity if the car gets a metre from the line."""
    from f110_gym.envs.base_classes import Integrator, RaceCar

    RaceCar.scan_simulator = NO_LASER
    car = RaceCar(GYM_CAR, 0, integrator=Integrator.RK4)
    car.reset(np.array(track.start))
    controller.restart()
    steering, past = deque([0.0] * steering_ticks, steering_ticks + 1), deque([car.state.copy()], pose_ticks + 1)
    points = []
    for tick in range(round((3 * track.duration + 10) / TICK)):
        if tick % 2 == 0:
            command = controller.step(state_of(car.state, past[0]), tick * TICK_NS)
            if command is None or controller.tracker.halt_if_lost():
                break
            if controller.tracker.finished:
                gaps, rows = KDTree(track.rows[:, :2]).query(points)
                (x, y), (cosine, sine) = (points - track.rows[rows, :2]).T, track.rows[rows, 2:4].T
                return math.sqrt(np.mean((cosine * y - sine * x) ** 2)) if gaps.max() < 1 else math.inf
            points += [car.state[:2].copy()] * controller.tracker.scored
        steering.append(command[0])
        car.update_pose(steering[0], command[1])
        past.append(car.state.copy())
    return math.inf


def pure_pursuit(track, gains):
    controller = ec.Controller("classical", track, robot="vehicle")
    controller.control.gains[:] = gains
    return controller


def track(policies, references):
    print(
        "| Track | Steering late by, ms | Pose late by, ms | Policy, cm | Classical, cm | Ratio |\n" + "|---" * 6 + "|"
    )
    for name in references:
        line = load_track(name, SPEED_SCALE)
        ours = [ec.Controller(policy, line, monitor=False) for policy in policies]
        classical = [pure_pursuit(line, gains) for gains in (PRECISE, CAUTIOUS_GAINS, FORMER_GAINS)]
        for delays in DELAYS:
            errors = np.array([100 * tracking_error(each, line, *delays) for each in ours])
            best = min(100 * tracking_error(each, line, *delays) for each in classical)
            late = f"{10 * delays[0] + 20} | {10 * delays[1]}"
            print(f"| {Path(name).stem} | {late} | {figure(errors)} | {best:.2f} | {figure(errors / best)} |")


def lap_times(simulator, controller, laps):
    """The benchmark's laps: from rest at its start, and then at its random places. A collision is NaN."""
    simulator.lap_number, simulator.random_start_rng = -1, np.random.default_rng(simulator.params.random_seed)
    times, alarms = [], 0
    for _ in range(laps):
        seen, done, _ = simulator.reset()
        controller.restart()
        while not done:
            command = controller.step(state_of(*[seen["vehicle_state"]] * 2), round(seen["laptime"] / TICK) * TICK_NS)
            before, (seen, done) = seen["progress"], simulator.step(command)
            # It ends a lap between 99.5% and 99.9% of the way, which a fast car can cross within one step.
            done |= seen["laptime"] > 5 and seen["progress"] < before - 0.9
        times.append(math.nan if seen["collision"] or seen["laptime"] > 250 else seen["laptime"])
        alarms += controller.monitor.alarms[0]
    return times, alarms


def race(policies, root, laps, ticks, monitor):
    from f1tenth_benchmarks.simulator.f1tenth_sim import F1TenthSim_TrueLocation

    policies = [ec.load_policy(policy) for policy in policies]
    os.chdir(root)  # it finds its maps and parameters there
    print("| Map | Mean lap, s | Best published, s | Faster by, % | Laps finished | Alarms |\n" + "|---" * 6 + "|")
    gains = []
    for name, best in BEST_LAPS.items():
        simulator = F1TenthSim_TrueLocation(name, "", "", False, extra_params={"n_sim_steps": ticks})
        simulator.pr.disable()  # its profiler, its laser and its logs only cost time
        simulator.pr, simulator.scan_simulator.scan, simulator.save_data_frame = None, NO_LASER.scan, lambda: None
        line = f"maps/{name}_centerline.csv#x,y,w_tr_right,w_tr_left"
        with contextlib.redirect_stdout(io.StringIO()):
            results = [lap_times(simulator, ec.Controller(each, line, monitor=monitor), laps) for each in policies]
        times, alarms = map(np.array, zip(*results, strict=True))
        means, finished = np.nanmean(times, axis=1), f"{np.isfinite(times).sum()} of {times.size}"
        spread = "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(means, [50, 0, 100]))
        gains.append(100 * (1 - means / best))
        print(f"| {name.upper()} | {spread} | {best} | {figure(gains[-1], 1)} | {finished} | {alarms.sum()} |")
    print("\nFaster on average by, for each policy, %:", np.mean(gains, axis=0).round(1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["track", "race"])
    parser.add_argument("policies", nargs="+", metavar="POLICY")
    parser.add_argument(
        "--reference", nargs="+", default=["circuit"], help="closed tracks that do not cross themselves"
    )
    parser.add_argument("--root", default=".")
    parser.add_argument("--laps", type=int, default=10)
    parser.add_argument("--ticks", type=int, default=4, help="of 10 ms between commands; 4 is the benchmark's own")
    parser.add_argument("--monitor", action="store_true")
    given = parser.parse_args()
    if given.check == "track":
        track(given.policies, given.reference)
    else:
        race(given.policies, given.root, given.laps, given.ticks, given.monitor)
