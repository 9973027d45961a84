"""The conditions of the car's envelope, for `envelope.py`."""

from functools import partial

import numpy as np

from benchmarks.tracking.conditions import Condition, Envelope, of_faults
from entropy_policies.vehicle.control import Control
from entropy_policies.vehicle.pursuit import Gains
from entropy_sim.robot_constants import Constants
from entropy_sim.tracks.files import load_track
from entropy_sim.tracks.paths import track_through
from entropy_sim.tracks.track import Track

DRAWS = 8
FORMER_GAINS = Gains(0.00469, 0.171, 0.0143, 2.84, 0.0212)  # of release 0.1.0, which has no predictor
# The robot's own gains have the least geometric mean, and weave under the longest delays. These have the least RMS.
CAUTIOUS_GAINS = Gains(0.23, 0.0426, 0.0183, 1.69, 0.0514, 0.0234, 0.458, 0.358, 0.22, 0.104, 0.336)


def envelope(task: str, tuning: bool) -> Envelope:
    random = np.random.default_rng(100 if tuning else 0)
    # Steering takes the lag, the latency and one period: 0.1 s in the nominal car.
    conditions = [
        Condition("Nominal"),
        *of_faults("lag=0.01", "lag=0.11", "latency=0.03", "lag=0.01,latency=0.1"),
        *of_faults(
            "steering=0.7", "steering=1.15", "steering=0.7@4", "friction=0.65", "friction=1.1", "friction=0.65@4"
        ),
        Condition("Trim of 0.03 rad", fields={"trim": 0.03}),
        Condition("Localizer 50 ms late", fields={"estimator_delay": 0.05}),
        Condition("A fifth of commands lost", lost=0.2),
        *of_faults("latency=0.03,steering=0.7,friction=0.65"),
        *(_drawn(f"Draw {draw + 1}", random) for draw in range(DRAWS)),
        *of_faults("latency=0.08", "push=1@4", group="beyond"),
        *of_faults("drift=0.02", "drift=0.05", group="drift"),
        Condition("Localizer jumps by 0.1 m", group="drift", fields={"jump": 0.1}),
    ]
    baselines = {"former": partial(_pursuit, FORMER_GAINS), "cautious": partial(_pursuit, CAUTIOUS_GAINS)}
    return Envelope(conditions, _tuning_tracks() if tuning else [], baselines)


def _drawn(name: str, random: np.random.Generator) -> Condition:
    """From every range at once. The grip changes at 4 s."""
    total, split, gain, trim, grip, late = random.uniform(
        (0.01, 0.1, 0.7, -0.03, 0.65, 0), (0.11, 1, 1.15, 0.03, 1.1, 0.05)
    )
    faults = f"lag={max(0.005, total * split):.3f},latency={total * (1 - split):.3f},steering={gain:.2f}"
    return Condition(name, f"{faults},friction={grip:.2f}@4", fields={"trim": trim, "estimator_delay": late})


def _tuning_tracks() -> list[Track]:
    """The built-in circuit, and a small, slow one."""
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    radii = 5 + np.sin(3 * angles)
    points = np.column_stack([radii * np.cos(angles), 0.8 * radii * np.sin(angles)])
    return [load_track("circuit"), track_through("trefoil", points, closed=True, speed_scale=0.75)]


def _pursuit(gains: Gains, robot: object, count: int, constants: Constants) -> Control:
    return Control(None, count, False, gains, constants)
