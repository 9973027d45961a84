"""What can differ between OpenCats, and how one is trained further."""

from typing import Any

import numpy as np

from entropy_sim.opencat import constants as c
from entropy_sim.opencat import parameters
from entropy_sim.opencat.task import OpenCatTask
from entropy_sim.robot_constants import Constants
from entropy_sim.task import Step
from entropy_training.improvement.corrections import correct_bittles

_FALL_COST = 40.0  # about two seconds' rewards


# For each parameter, the spans of value in which the fit looks for it. Smaller changes neither show nor matter.
_SOUGHT = {
    **{f"servo_{joint}": [(0.002, 0.02), (0.02, 0.09), (0.09, 0.4)] for joint in c.JOINTS},
    **{f"trim_{joint}": [(-0.5, -0.1), (0.1, 0.5)] for joint in c.JOINTS},
    "friction": [(0.1, 0.7)],
    "payload": [(0.3, 3.0)],
    "servo_speed": [(0.1, 0.4)],
    "servo_lag": [(2.0, 4.0)],
    "latency": [(0.03, 0.3)],
}
PARAMETERS = parameters.PARAMETERS.identifiable
SIZES = [[tuple(map(one.deviation, span)) for span in _SOUGHT[one.name]] for one in PARAMETERS]


class WaryTask(OpenCatTask):
    """A fall costs more than the rewards that it forgoes, or a rare one would be worth a brisker gait.

    Every other robot keeps to the `walk` that the gate will ask for.
    """

    def __init__(self, count: int, seed: int, walk: tuple[float, float], constants: Constants) -> None:
        self._walk = walk
        super().__init__(count, seed, "batched")

    def step(self, actions: np.ndarray) -> Step:
        self._episodes["speed"][::2], self._episodes["yaw_rate"][::2] = self._walk
        step = super().step(actions)
        step.rewards[step.terminated] -= _FALL_COST
        return step


OPENCAT: dict[str, Any] = {
    "actuators": c.JOINTS,
    "parameters": PARAMETERS,
    "sigmas": (c.IMU_NOISE,),
    "correct": correct_bittles,
    "hopeless": lambda values, walk, constants: None,  # it can always lie down
    # It cannot sense the fault, so it needs one gait for both, and no anchor to the old one.
    "training": {"steps": 3_000_000, "actor": (64,), "actor_lr": 3e-3, "std": 0.3, "gamma": 0.97, "anchor": 0},
    "standard_faults": "servo=0.4 friction=0.5 payload=0.8 latency=0.08 noise=3 push=0.15",
    "doubts": {"payload": (0, 2.5), **{f"servo_{hip}": (0.03, 1) for hip in c.JOINTS[::2]}},
    "near_course": WaryTask,
    "own_fit": "entropy_training.improvement.opencat.fit:fit_opencat",
}
