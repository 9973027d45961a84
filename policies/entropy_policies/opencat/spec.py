"""The Petoi OpenCat, commanded by the angle of each joint."""

import math

import numpy as np

from entropy_policies.opencat.control import LIMITS, Control
from entropy_policies.opencat.episodes import RandomWalks, WalkEpisodes
from entropy_policies.opencat.hyperparameters import HYPERPARAMETERS, OFF_POLICY_CONFIG
from entropy_policies.opencat.identification import IDENTIFICATION
from entropy_policies.opencat.poses import LyingDown
from entropy_policies.opencat.references import Walks, WalkTracker
from entropy_policies.opencat.repair import REPAIR
from entropy_policies.spec import Actuators, CalibrationSpec, GoalRegion, RobotSpec
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.interface import SPEC
from entropy_sim.opencat.parameters import PARAMETERS
from entropy_sim.opencat.task import WORLDS, OpenCatTask
from entropy_sim.state import imu_and_joints

OPENCAT = RobotSpec(
    task=SPEC,
    make_task=OpenCatTask,
    body="opencat",
    state=imu_and_joints(c.JOINTS),
    actuators=Actuators(
        c.JOINTS, lambda _: lambda angles: np.clip(angles, c.LOWEST, c.HIGHEST), c.JOINTS, rest=math.nan
    ),
    worlds=WORLDS,
    parameters=PARAMETERS,
    references=Walks,
    control=Control,
    limits=LIMITS,
    tracker=WalkTracker,
    episodes=WalkEpisodes,
    controlled_stop=lambda _: LyingDown(),
    crash="it fell",
    urdf=c.URDF,
    hyperparameters=HYPERPARAMETERS,
    off_policy_config=OFF_POLICY_CONFIG,
    identification=IDENTIFICATION,
    repair=REPAIR,
    calibration=CalibrationSpec(
        RandomWalks,
        seconds=30.0,
        guards=("tilt_rad",),
        grace=0.0,
        widest={"tilt_rad": 0.6},  # well short of the tilt that counts as a fall
        goal=GoalRegion({"roll": 0.1, "pitch": 0.1}, dwell=10),
        faults={"servo": (0, 0.2), "payload": (1, 3), "push": (0.3, 1.0), "latency": (0.1, 0.3), "noise": (5, 50)},
        onsets=(2.0, 4.0),
        horizon=3.0,
        robots=1000,
    ),
)
