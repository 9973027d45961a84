"""The part of a robot's definition that `improve` and `compare` use."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from entropy_policies.observer import correct_bodies
from entropy_sim.parameters import Range
from entropy_sim.worlds.task import RobotTask

FINE_TUNING = {"steps": 3_000_000, "actor": (64,), "actor_lr": 1e-2, "std": 0.35}
_MARGINS = dict.fromkeys(("payload", "motor", "thrust", "noise", "friction", "steering"), 0.08) | {"wind": 1.5}


class RepairSpec(NamedTuple):
    """How a robot is identified from a bag, fine-tuned and gated. The defaults suit any robot with odometry.

    Attributes:
        correct: The observer's correction, with the arguments of `correct_bodies`.
        min_height: The height in m below which states are not predicted, since the floor may push.
        identify: "module:function" in the training package, in place of least squares. Needed without odometry.
        infeasible: From the parameters' relative values, the reference and the robot config, says why no policy
            could succeed, or gives None.
        make_task: Makes a task near the gate's reference, from that reference and the arguments of the robot's own.
        fine_tuning: The settings that differ from those of PPO for this robot.
        recovery: The same, for training a recovery policy.
        recovery_for: The parameters whose change calls for a recovery policy.
        margins: By the first word of a parameter's name, the most by which training exceeds its fitted deviation.
        unobservable: Ranges of relative values that identification can miss, which training covers too.
        start_at_failures: Whether some training episodes start in a state from just before a bag's failure.
        half_length: Without odometry, the height in m by which such a start is raised for each radian of tilt.
        standard_faults: The faults under which the gate tries any two policies, as `--fault` takes them. By default,
            each fault that can be identified, at three times its tolerance.
    """

    correct: Callable[[np.ndarray, np.ndarray, float, np.ndarray], None] = correct_bodies
    min_height: float = -math.inf
    identify: str = ""
    infeasible: Callable[..., str | None] = lambda *_: None
    make_task: Callable[..., RobotTask] | None = None
    fine_tuning: Mapping[str, object] = {**FINE_TUNING, "known_faults": 0.4, "anchor": 5, "anchored": 0.9}
    recovery: Mapping[str, object] = {}
    recovery_for: Collection[str] = ()
    margins: Mapping[str, float] = _MARGINS
    unobservable: Mapping[str, Range] = {}
    start_at_failures: bool = True
    half_length: float = 0.0
    standard_faults: str = ""
