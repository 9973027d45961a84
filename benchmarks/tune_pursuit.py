"""Tuning pure pursuit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

import entropy_ctrl as ec
from benchmarks.cma_es import search
from benchmarks.run import Run
from benchmarks.tracking.conditions import SCORED, Condition, OpenControl, run_conditions
from benchmarks.tracking.envelope_vehicle import CAUTIOUS_GAINS, envelope
from entropy_policies.vehicle.control import Control
from entropy_policies.vehicle.pursuit import FALLBACK, PRECISE, RACING, Gains
from entropy_policies.vehicle.spec import VEHICLE, VEHICLE_RACE
from entropy_sim.tracks.circuits import load_circuit
from entropy_sim.tracks.files import load_track

POPULATION = 16
LOST = 1.1  # m, the error of a car that has failed
FAULTS = ("friction=0.42", "friction=0.55", "latency=0.2", "steering=0.35", "push=2.5", "noise=12")
ONSETS = (2.5, 3.5, 5.0, 7.0)


def scores(
    robot: ec.RobotSpec,
    open_control: OpenControl,
    conditions: Sequence[Condition],
    track: object,
    seed: int,
    gains: list[Gains],
    attribute: str = "gains",
) -> tuple[np.ndarray, np.ndarray]:
    """Errors and failures [condition, candidate], for one car."""

    def with_gains(count: int) -> Any:
        control = open_control(count)
        getattr(control, attribute).reshape(len(conditions), -1)[:] = gains
        return control

    return run_conditions(robot, with_gains, conditions, track, seed, 1, len(gains))[:2]


def envelope_errors(gains: list[Gains], seed: int) -> np.ndarray:
    """[condition, candidate], on each track in turn."""
    conditions, tracks = envelope("vehicle", tuning=True)[:2]
    conditions, track = [each for each in conditions if each.group == SCORED], tracks[seed % len(tracks)]
    errors, failed = scores(VEHICLE, partial(Control, None), conditions, track, seed, gains)
    return np.where(failed, 10 * LOST, errors)


def precise_costs(gains: list[Gains], seed: int) -> np.ndarray:
    return np.exp(np.log(envelope_errors(gains, seed)).mean(axis=0))


def cautious_costs(gains: list[Gains], seed: int) -> np.ndarray:
    return np.sqrt(np.square(envelope_errors(gains, seed)).mean(axis=0))


def fallback_costs(gains: list[Gains], seed: int) -> np.ndarray:
    """The mean error. The policy's own error before the alarm is small."""
    policy, track = ec.load_policy("vehicle"), load_track("circuit", 1.2)
    conditions = [Condition("", f"{fault}@{onset + seed % 8}") for fault in FAULTS for onset in ONSETS]
    errors, failed = scores(VEHICLE, partial(Control, policy), conditions, track, seed, gains)
    return np.where(failed, LOST, errors).mean(axis=0)


def racing_costs(gains: list[Gains], seed: int) -> np.ndarray:
    """The share of cars that leave the track, when an alarm comes at any place on it."""
    conditions, policy = (
        [Condition("", f"friction={grip}") for grip in (0.7, 0.85, 1, 1) * 8],
        ec.load_policy("vehicle-race"),
    )
    alarms = np.random.default_rng(seed).integers(50, 600, len(conditions)).repeat(len(gains))

    usual: Any = VEHICLE_RACE.episodes

    class Alarmed(usual):
        def reference(self, step: int) -> Any:
            self.control.monitor.hands_back, self.control.monitor.watches["wait"] = False, 2**40
            self.control.monitor.fallback |= alarms == step
            return super().reference(step)

        def before_motion(self, step: int) -> None:
            super().before_motion(step)
            self.over = step > alarms.max() + 150

        def finish(self, rollout: object) -> None:
            pass  # no lap is to be finished

    robot = replace(VEHICLE_RACE, episodes=Alarmed)
    opened = partial(robot.open_control, policy)
    return scores(robot, opened, conditions, load_circuit("circuit"), seed, gains, "racing_gains")[1].mean(axis=0)


def gains_of(logs: np.ndarray) -> Gains:
    gains = Gains(*(float(f"{gain:.3g}") for gain in np.exp(logs)))
    return gains._replace(least_braking=min(gains.least_braking, 1.0))


def tune_pursuit(
    run: Run, aim: Literal["precise", "cautious", "fallback", "racing"] = "precise", *, seed: int = 100
) -> None:
    """Tune pure pursuit's gains by CMA-ES, on tracks and cars that nothing is reported on.

    precise: the baseline for a policy, with the least error over the envelope.
    cautious: a second baseline, for the envelope's worst conditions.
    fallback: taking over from the shipped policy, at its alarm after a fault.
    racing: the same at racing speed.
    """
    costs, start, generations = {
        "precise": (precise_costs, PRECISE, 50),
        "cautious": (cautious_costs, CAUTIOUS_GAINS, 50),
        "fallback": (fallback_costs, FALLBACK, 16),
        "racing": (racing_costs, RACING, 16),
    }[aim]

    def of_logs(candidates: np.ndarray, generation: int) -> np.ndarray:
        return costs([gains_of(logs) for logs in candidates], seed + generation)

    add, sizes = run.table("generations", "Cost", *Gains._fields), run.size((POPULATION, generations), (2, 1))
    for mean, cost in search(of_logs, np.log(start), 0.4, *sizes, seed):
        add(f"{cost:.4f}", *gains_of(mean))
