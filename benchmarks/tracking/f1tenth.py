"""The car's policies in two independent simulators. `ec.Controller` drives, and gets the true state."""

import contextlib
import io
import math
import os
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.run import RACE_MAPS, SEEDS, WAYPOINTS, Run
from benchmarks.tracking.envelope_vehicle import CAUTIOUS_GAINS, FORMER_GAINS
from entropy_policies.vehicle.pursuit import PRECISE, Gains
from entropy_sim.tracks.files import load_track
from entropy_sim.tracks.track import Track
from entropy_sim.vehicle import constants as c

TICK, TICK_NS = 0.01, 10_000_000  # of both simulators
# Ticks by which the steering, and the pose, are late. f1tenth_gym delays the steering by two more, and adds no lag.
DELAYS = (0, 0), (4, 0), (8, 0), (11, 0), (8, 5)
SPEED_SCALE = 0.85
RACE_TICKS = 4  # between commands, as the benchmark has it
BEST_LAPS = {"aut": 16.79, "esp": 35.92, "gbr": 31.24, "mco": 28.08}  # s, from arXiv 2402.18558
GYM_CAR = {"mu": 1.0489, "C_Sf": 4.718, "C_Sr": 5.4562, "lf": 0.15875, "lr": 0.17145, "h": 0.074, "m": 3.74}
GYM_CAR |= {"I": 0.04712, "s_min": -0.4189, "s_max": 0.4189, "sv_min": -3.2, "sv_max": 3.2, "v_switch": 7.319}
GYM_CAR |= {"a_max": 9.51, "v_min": -5.0, "v_max": 20.0}
NO_LASER = SimpleNamespace(scan=lambda *_: None)


def state_of(now: np.ndarray, late: np.ndarray) -> list[float]:
    """Our 13 numbers, from their x, y, steering, speed, yaw, yaw rate and slip. The pose is that of `late`."""
    attitude = math.cos(late[4] / 2), 0, 0, math.sin(late[4] / 2)
    velocity = now[3] * math.cos(now[6]), now[3] * math.sin(now[6]), 0
    return [late[0], late[1], c.REST_HEIGHT, *attitude, *velocity, 0, 0, now[5]]


def gym_car(changes: Mapping[str, float], track: Track) -> Any:
    """f1tenth_gym's car, at the track's start."""
    from f110_gym.envs.base_classes import Integrator, RaceCar

    RaceCar.scan_simulator = NO_LASER
    car = RaceCar({**GYM_CAR, **changes}, 0, integrator=Integrator.RK4)
    car.reset(np.array(track.start))
    return car


def rms_offset(track: Track, places: np.ndarray) -> float:
    """From the line, in cm, or infinity if the car gets a metre from it."""
    gaps, rows = KDTree(track.rows[:, :2]).query(places)
    (x, y), (cosine, sine) = (places - track.rows[rows, :2]).T, track.rows[rows, 2:4].T
    return 100 * math.sqrt(np.mean((cosine * y - sine * x) ** 2)) if gaps.max() < 1 else math.inf


def tracking_error(controller: Any, track: Track, steering_ticks: int, pose_ticks: int) -> float:
    """Over one lap at the track's speed."""
    car = gym_car({}, track)
    controller.restart()
    steering, past = deque([0.0] * steering_ticks, steering_ticks + 1), deque([car.state.copy()], pose_ticks + 1)
    points: list[np.ndarray] = []
    for tick in range(round((3 * track.duration + 10) / TICK)):
        if tick % 2 == 0:
            command = controller.step(state_of(car.state, past[0]), tick * TICK_NS)
            if command is None or controller.tracker.halt_if_lost():
                break
            if controller.tracker.finished:
                return rms_offset(track, np.array(points))
            points += [car.state[:2].copy()] * controller.tracker.scored
        steering.append(command[0])
        car.update_pose(steering[0], command[1])
        past.append(car.state.copy())
    return math.inf


def pure_pursuit(track: Track, gains: Gains) -> ec.Controller:
    controller: Any = ec.Controller("classical", track, robot="vehicle")
    controller.control.gains[:] = gains
    return controller


def f1tenth_track(run: Run, *, seeds: Sequence[int] = SEEDS, policies: Sequence[str] = ()) -> None:
    """The car's tracking error in f1tenth_gym, with added delays."""
    run.require("f110_gym")
    line = load_track(run.reference(WAYPOINTS) or "circuit", SPEED_SCALE)
    ours = [ec.Controller(policy, line, monitor=False) for policy in run.policies("vehicle", seeds, policies)]
    classical = [pure_pursuit(line, gains) for gains in (PRECISE, CAUTIOUS_GAINS, FORMER_GAINS)]
    add = run.table("delays", "Steering late by, ms", "Pose late by, ms", "Policy, cm", "Classical, cm", "Ratio")
    for steering, pose in DELAYS[: run.size(None, 1)]:
        errors = np.array([tracking_error(each, line, steering, pose) for each in ours])
        best = min(tracking_error(each, line, steering, pose) for each in classical)
        compared = (f"{best:.2f}", spread(errors / best, 2)) if best < math.inf else ("Leaves the track", "")
        add(10 * steering + 20, 10 * pose, spread(errors, 2), *compared)


def lap_times(simulator: Any, controller: ec.Controller, laps: int) -> tuple[list[float], int]:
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


def f1tenth_race(
    run: Run, *, seeds: Sequence[int] = SEEDS, policies: Sequence[str] = (), monitor: bool = False
) -> None:
    """Lap times in the simulator of the F1TENTH benchmarks, by its rules."""
    run.require("f1tenth_benchmarks")
    from f1tenth_benchmarks.simulator.f1tenth_sim import F1TenthSim_TrueLocation

    root, loaded, gains, laps = run.file(RACE_MAPS), run.policies("vehicle-race", seeds, policies), [], []
    add = run.table("laps", "Map", "Mean lap, s", "Best published, s", "Faster by, %", "Laps finished", "Alarms")
    for name, best in list(BEST_LAPS.items())[: run.size(None, 1)]:
        with contextlib.ExitStack() as stack, contextlib.redirect_stdout(io.StringIO()):
            stack.callback(os.chdir, Path.cwd())
            os.chdir(root)  # it finds its maps and parameters there
            simulator = F1TenthSim_TrueLocation(name, "", "", False, extra_params={"n_sim_steps": RACE_TICKS})
            simulator.pr.disable()  # its profiler, its laser and its logs only cost time
            simulator.pr, simulator.scan_simulator.scan, simulator.save_data_frame = None, NO_LASER.scan, lambda: None
            line = f"maps/{name}_centerline.csv#x,y,w_tr_right,w_tr_left"
            results = [lap_times(simulator, ec.Controller(it, line, monitor=monitor), run.size(10, 1)) for it in loaded]
        times, alarms = map(np.array, zip(*results, strict=True))
        means = np.nanmean(times, axis=1)
        gains.append(100 * (1 - means / best))
        laps.append(np.isfinite(times))
        finished = f"{laps[-1].sum()} of {times.size}"
        add(name.upper(), spread(means, 2), best, spread(gains[-1], 1), finished, alarms.sum())
    add("All", "", "", spread(mean := np.mean(gains, axis=0), 1), f"{np.mean(laps):.1%}", "")
    run.figure(
        "headline", f"{np.median(mean):.0f}% faster than its best laps, with {np.mean(laps):.1%} of laps finished"
    )
