"""The Crazyflie, commanded per motor, or by thrust and body rates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from entropy_policies.limits import Limits
from entropy_policies.quadrotor.control import LIMITS, Control, Descent, unmixing
from entropy_policies.quadrotor.episodes import RandomTrajectories, TrajectoryEpisodes
from entropy_policies.quadrotor.hyperparameters import (
    BY_MOTORS,
    BY_RATES,
    FEEDFORWARD_CONFIG,
    RECURRENT_BY_MOTORS,
    RECURRENT_BY_RATES,
    configured_by_rates,
)
from entropy_policies.quadrotor.identification import IDENTIFICATION
from entropy_policies.quadrotor.imitation import GeometricRatesTask, GeometricTask
from entropy_policies.quadrotor.logs import LOGS, RATES_LOGS
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_policies.quadrotor.references import Trajectories, TrajectoryTracker
from entropy_policies.quadrotor.repair import RATES_REPAIR, REPAIR
from entropy_policies.spec import Actuators, CalibrationSpec, GoalRegion, RobotSpec
from entropy_sim.quadrotor import firmware, forces, interface, rates_interface, rates_task, rates_world, task
from entropy_sim.quadrotor.airframe import airframe
from entropy_sim.quadrotor.constants import ROTORS, URDF
from entropy_sim.quadrotor.parameters import PARAMETERS, RATES_PARAMETERS
from entropy_sim.robot_constants import Constants
from entropy_sim.state import ODOMETRY
from entropy_sim.task import TaskSpec
from entropy_sim.terms import group_terms


def _clip_speeds(constants: Constants) -> Callable[[Sequence[float]], np.ndarray]:
    least = airframe(constants).min_speed
    return lambda command: np.array([forces.reachable(speed, least) for speed in command])


def _clip_thrust_and_rates(constants: Constants) -> Callable[[Sequence[float]], np.ndarray]:
    frame = airframe(constants)
    scales = np.array([frame.power, 1, 1, 1])
    return lambda command: scales * [rates_world.reachable(frame, *part) for part in enumerate(command / scales)]


def _action_map(
    mixer: Callable[..., None], constants: Constants, in_newtons: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    frame = airframe(constants)
    hover, matrix = unmixing(frame, mixer)
    return matrix / np.c_[[frame.power if in_newtons else 1, 1, 1, 1]], -hover @ matrix


def _frames(spec: TaskSpec, levelled: Sequence[int] = ()) -> dict[str, str]:
    terms = group_terms([channel.name for channel in spec.library])
    vectors = {name: "heading" if at.start in levelled else "body" for name, at in terms.items() if len(at) == 3}
    return vectors | {f"reference_{name}": "world" for name in ("position", "velocity", "acceleration")}


def _sudden(delay: float) -> dict[str, Limits]:
    """The limits that catch a push, a delay and a loss of thrust. The estimate of the delay comes in whole periods."""
    return {
        "velocity_error_mps": Limits(high=4.0, margin=2.0, patience=5),
        "command_delay_s": Limits(high=delay, margin=0.004, patience=4),
        "thrust_shortfall": Limits(high=0.01, margin=0.005, patience=4),
    }


QUADROTOR = RobotSpec(
    task=interface.SPEC,
    make_task=task.QuadrotorTask,
    body="quadrotor",
    state=ODOMETRY,
    frames=_frames(interface.SPEC),
    actuators=Actuators(
        ROTORS,
        _clip_speeds,
        response=interface.ROTOR_RESPONSE,
        units=("rad/s",) * 4,
        to_actions=partial(_action_map, interface.mix_action),
    ),
    worlds=task.WORLDS,
    parameters=PARAMETERS,
    references=Trajectories,
    control=Control,
    limits=LIMITS,
    tracker=TrajectoryTracker,
    episodes=TrajectoryEpisodes,
    controlled_stop=partial(Descent, Control),
    crash="it hit the floor or left the flight volume",
    urdf=URDF,
    hyperparameters=BY_MOTORS,
    recurrent_config=RECURRENT_BY_MOTORS,
    demonstrator=GeometricTask,
    feedforward_config=FEEDFORWARD_CONFIG,
    replayable=True,
    logs=LOGS,
    identification=IDENTIFICATION,
    repair=REPAIR,
    calibration=CalibrationSpec(
        RandomTrajectories,
        seconds=30.0,
        guards=("tracking_error_m", "heading_error_rad", "tilt_error_rad", "rate_error_radps", "velocity_error_mps"),
        grace=2.0,
        widest={"tracking_error_m": 1.6},
        sudden=_sudden(0.045),
        goal=GoalRegion({"position_error": 0.05, "velocity_error": 0.3}, dwell=10),
        faults={
            "motor": (0.45, 0.8),
            "thrust": (0.5, 0.85),
            "payload": (0.2, 0.8),
            "lag": (0.15, 0.6),
            "latency": (0.02, 0.2),
            "wind": (8, 20),
            "gust": (2, 10),
            "push": (2, 10),
            "noise": (3, 40),
            "drift": (0.05, 0.6),
        },
        onsets=(1.5, 3.5),
        horizon=4.0,
        patience=0.16,  # a change of thrust looks like a fault for a moment
        robots=760,
        effects=(6,),  # the climb, whose lags add up to the very acceleration that is predicted
    ),
)
QUADROTOR_RATES = replace(
    QUADROTOR,
    task=rates_interface.SPEC,
    make_task=rates_task.RatesTask,
    frames=_frames(rates_interface.SPEC, rates_interface.LEVELLED),
    actuators=QUADROTOR.actuators._replace(
        names=firmware.COMMANDS,
        clip=_clip_thrust_and_rates,
        units=("N", *("rad/s",) * 3),
        to_actions=partial(_action_map, rates_interface.scale_action, in_newtons=True),
    ),
    worlds=rates_task.WORLDS,
    parameters=RATES_PARAMETERS,
    control=RatesControl,
    demonstrator=GeometricRatesTask,
    hyperparameters=BY_RATES,
    configured_hyperparameters=configured_by_rates,
    recurrent_config=RECURRENT_BY_RATES,
    controlled_stop=partial(Descent, RatesControl),
    logs=RATES_LOGS,
    repair=RATES_REPAIR,
    # The rate loop's lag counts as delay. A stop is dearer, since the fallback copes with more.
    calibration=QUADROTOR.calibration._replace(sudden=_sudden(0.165), costs=(0.03, 0.3)),
)
