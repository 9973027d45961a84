"""The part of a robot's definition that `improve` and `compare` use."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from entropy_policies.observer import correct_bodies
from entropy_sim.variation import DEFAULT_RANGES, Randomization


class RepairSpec(NamedTuple):
    """How a robot is identified from a bag, fine-tuned and gated. The defaults suit any robot with odometry.

    Attributes:
        correct: The observer's correction, with the arguments of `correct_bodies`.
        min_height: The height in m below which states are not predicted, since the floor may push.
        identify: "module:function" in the training package, in place of least squares. Needed without odometry.
        infeasible: From the parameters' relative values, the reference and the robot config, says why no policy
            could succeed, or gives None.
        fine_tuning: By learner, `bptt` or `ppo`, the settings in which fine-tuning differs from its defaults.
        share: The share of fine-tuning's episodes that have a new fault.
        rewards: The weights of reward terms that differ in fine-tuning.
        randomization: What fine-tuning adds to the policy's envelope, so that it keeps the robustness that it has.
        standard_faults: The faults under which the gate tries any two policies, as `--fault` takes them. By default,
            each fault that can be identified, at three times its tolerance.
        judged_time: A time among a rollout's `extra` figures, which the gate judges in place of the tracking error.
    """

    correct: Callable[[np.ndarray, np.ndarray, float, np.ndarray], None] = correct_bodies
    min_height: float = -math.inf
    identify: str = ""
    infeasible: Callable[..., str | None] = lambda *_: None
    fine_tuning: Mapping[str, Mapping[str, object]] = {}
    share: float = 0.25
    rewards: Mapping[str, float] = {}
    randomization: Randomization = DEFAULT_RANGES
    standard_faults: str = ""
    judged_time: str = ""
