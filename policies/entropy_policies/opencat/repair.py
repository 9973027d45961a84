"""How an OpenCat is fine-tuned and gated."""

from typing import Any

import numpy as np

from entropy_policies.repair import FINE_TUNING, RepairSpec
from entropy_sim.opencat.constants import JOINTS
from entropy_sim.opencat.task import OpenCatTask
from entropy_sim.task import Step

_FALL_COST = 40.0  # about two seconds' rewards


class FallPenaltyTask(OpenCatTask):
    """The walking task with a penalty for falling, without which a brisker gait would be worth a rare fall.

    Every other robot keeps to the `walk` that the gate will ask for: a speed in m/s and a yaw rate in rad/s.
    """

    def __init__(self, walk: tuple[float, float], count: int, seed: int, **options: Any) -> None:
        self._walk = walk
        super().__init__(count, seed, **options)

    def step(self, actions: np.ndarray) -> Step:
        self._episodes["speed"][::2], self._episodes["yaw_rate"][::2] = self._walk
        step = super().step(actions)
        step.rewards[step.terminated] -= _FALL_COST
        return step


REPAIR = RepairSpec(
    identify="entropy_training.opencat.identification:identify",
    make_task=FallPenaltyTask,
    # It cannot sense a fault, so it needs one gait for both cases, with no anchor to the old one.
    fine_tuning={**FINE_TUNING, "actor_lr": 3e-3, "std": 0.3, "gamma": 0.97, "anchor": 0},
    margins={},
    unobservable={"payload": (0, 2.5), **{f"servo_{hip}": (0.03, 1) for hip in JOINTS[::2]}},
    half_length=0.08,
    standard_faults="servo=0.4 friction=0.5 payload=0.8 latency=0.08 noise=3 push=0.15",
)
