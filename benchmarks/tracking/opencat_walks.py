"""The OpenCat's conditions, and walks under them with the monitor off."""

import math
from typing import Any

import numpy as np

from entropy_policies.episodes import Rollout
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.episodes import RandomWalks, WalkEpisodes
from entropy_policies.opencat.spec import OPENCAT
from entropy_policies.opencat.trot import Gait
from entropy_sim.variation import Randomization
from entropy_training.rollout import Alter, rollout

# The trot's gains before it was tuned on the envelope.
FORMER_GAIT = Gait(0.00425, -0.0116, -0.00264, 0.000925, 0.0531, 1.23, 0.127, 0.136, 1.0)
_SLOPE = math.radians(5)
_ENDS: dict[str, dict[str, float]] = {
    "Nominal": {},
    "Grip 0.3": {"friction": 0.3},
    "Grip 1.2": {"friction": 1.2},
    "Payload 30%": {"payload": 0.3},
    "One servo at 30%": {"any_servo": 0.3},
    "Backlash 2°": {"backlash": math.radians(2)},
    "5° uphill": {"slope": _SLOPE},
    "5° downhill": {"slope": -_SLOPE},
    "5° across": {"side_slope": _SLOPE},
    "Payload and weak servo": {"payload": 0.3, "any_servo": 0.3},
}
# Each is the ranges that differ from the nominal robot's.
CONDITIONS = {name: {key: (value, value) for key, value in ends.items()} for name, ends in _ENDS.items()}
CONDITIONS["Random draws"] = {
    "friction": (0.3, 1.2),
    "payload": (0, 0.3),
    "any_servo": (0.3, 1),
    "backlash": (0, math.radians(2)),
    **dict.fromkeys(("slope", "side_slope"), (-_SLOPE / 2**0.5, _SLOPE / 2**0.5)),
    "friction_anisotropy": (0, 0.2),
}


def steady_walks(
    control: Control,
    walks: Any,
    ranges: Randomization,
    seed: int,
    seconds: float,
    world: str = "batched",
    alter: Alter | None = None,
) -> Rollout:
    """Robots take the `walks` in turn."""
    episodes = WalkEpisodes(control, np.resize(walks, (len(control.commands), 2)).T)
    episodes.steps, episodes.world_options = round(seconds / OPENCAT.period), {"randomization": ranges}
    return rollout(OPENCAT, episodes, world, seed, alter=alter, record=["commands"])


def random_walks(control: Control, ranges: Randomization, seed: int, seconds: float, world: str) -> Rollout:
    """Each robot gets a new command every 4 s."""
    episodes = RandomWalks(control, np.random.default_rng(seed), round(seconds / OPENCAT.period))
    episodes.world_options = {"randomization": ranges}
    return rollout(OPENCAT, episodes, world, seed)


def roughness(result: Rollout, which: np.ndarray) -> list[float]:
    """The RMS first and second difference of the commands, in degrees, of robots that have stood up and never fall."""
    commands = np.degrees(result.trajectories["commands"][60:, which & ~result.failed])
    return [float(np.sqrt(np.mean(np.diff(commands, order, axis=0) ** 2))) for order in (1, 2)]
