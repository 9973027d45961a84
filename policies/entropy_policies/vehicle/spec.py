"""The F1TENTH car, commanded by steering angle and speed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from entropy_policies.limits import Limits
from entropy_policies.spec import Actuators, CalibrationSpec, GoalRegion, RobotSpec
from entropy_policies.vehicle import race_control
from entropy_policies.vehicle.braking import Braking, EmergencyStop
from entropy_policies.vehicle.control import LIMITS, Control
from entropy_policies.vehicle.episodes import RandomTracks, TrackEpisodes
from entropy_policies.vehicle.hyperparameters import (
    FEEDFORWARD_CONFIG,
    HYPERPARAMETERS,
    RACE_HYPERPARAMETERS,
    RECURRENT_CONFIG,
)
from entropy_policies.vehicle.identification import IDENTIFICATION
from entropy_policies.vehicle.imitation import PursuitTask
from entropy_policies.vehicle.logs import LOGS
from entropy_policies.vehicle.race_episodes import RaceEpisodes, RandomRaces
from entropy_policies.vehicle.race_references import Circuits, RaceTracker
from entropy_policies.vehicle.references import Tracks, TrackTracker
from entropy_policies.vehicle.repair import RACE_REPAIR, REPAIR
from entropy_sim.robot_constants import Constants
from entropy_sim.state import ODOMETRY
from entropy_sim.terms import TaskConfig
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import chassis
from entropy_sim.vehicle.interface import SPEC
from entropy_sim.vehicle.parameters import PARAMETERS
from entropy_sim.vehicle.race_task import RaceTask
from entropy_sim.vehicle.task import WORLDS, VehicleTask


def _clip(constants: Constants) -> Callable[[Sequence[float]], np.ndarray]:
    car = chassis(constants)
    return lambda command: np.clip(command, (-car.max_steering_right, c.MIN_SPEED), (car.max_steering, c.MAX_SPEED))


VEHICLE = RobotSpec(
    task=SPEC,
    make_task=VehicleTask,
    body="vehicle",
    state=ODOMETRY,
    actuators=Actuators(c.ACTUATORS, _clip, by_position=("steering",)),
    worlds=WORLDS,
    parameters=PARAMETERS,
    references=Tracks,
    control=Control,
    limits=LIMITS,
    tracker=TrackTracker,
    episodes=TrackEpisodes,
    controlled_stop=lambda constants: Braking(chassis(constants)),
    emergency_stop=lambda constants: EmergencyStop(chassis(constants)),
    crash="it spun out",
    urdf=c.URDF,
    hyperparameters=HYPERPARAMETERS,
    recurrent_config=RECURRENT_CONFIG,
    feedforward_config=FEEDFORWARD_CONFIG,
    demonstrator=PursuitTask,
    replayable=True,
    logs=LOGS,
    identification=IDENTIFICATION,
    repair=REPAIR,
    calibration=CalibrationSpec(
        RandomTracks,
        seconds=17.0,  # before the fastest car has reached its line's end
        guards=("tracking_error_m", "heading_error_rad", "slip_rad", "yaw_rate_error_radps"),
        grace=0.1,
        widest={"tracking_error_m": 0.8, "lookahead_error_m": 0.8, "slip_rad": 0.65},  # at 0.79 rad it has spun out
        sudden={"lookahead_error_m": Limits(high=0.8, margin=0.3, patience=2)},
        goal=GoalRegion({"lateral_error": 0.08, "lateral_error_rate": 0.4}, dwell=5),
        faults={
            "friction": (0.25, 0.75),
            "steering": (0.1, 0.7),
            "latency": (0.04, 0.26),
            "lag": (0.1, 0.6),
            "push": (1, 5),
            "noise": (5, 50),
            "drift": (0.05, 0.5),
        },
        onsets=(1.0, 3.5),
        horizon=4.0,
        costs=(0.03, 0.4),  # the fallback already brakes to half speed, so a stop seldom saves more
        robots=1500,
    ),
)
VEHICLE_RACE = replace(
    VEHICLE,
    task=RaceTask.spec,
    make_task=RaceTask,
    references=Circuits,
    control=race_control.RaceControl,
    limits=race_control.LIMITS,
    tracker=RaceTracker,
    episodes=RaceEpisodes,
    hyperparameters=RACE_HYPERPARAMETERS,
    recurrent_config=TaskConfig(),
    feedforward_config=TaskConfig(),
    demonstrator=None,
    replayable=False,
    repair=RACE_REPAIR,
    calibration=VEHICLE.calibration._replace(
        episodes=RandomRaces,
        goal=GoalRegion({"offset": 0.5, "lateral_speed": 2.0}, dwell=5),
        guards=("heading_error_rad", "slip_rad", "yaw_rate_error_radps", "edge_distance_m"),
        widest={"slip_rad": 0.75},
        sudden={},
        costs=(0.03, 0.2),
        robots=800,
    ),
)
