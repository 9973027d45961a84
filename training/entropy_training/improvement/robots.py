"""All that differs from robot to robot in fitting, training further and comparing."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.parameters import Parameter
from entropy_sim.quadrotor import constants as quad
from entropy_sim.quadrotor import firmware
from entropy_sim.quadrotor.parameters import PARAMETERS as _AIRFRAME
from entropy_sim.quadrotor.parameters import RATES_PARAMETERS
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.vehicle import constants as car
from entropy_sim.vehicle.parameters import PARAMETERS as _CHASSIS
from entropy_sim.worlds.task import RobotTask
from entropy_training.improvement import corrections, limits
from entropy_training.improvement.lines import NearTrack
from entropy_training.improvement.opencat.robot import OPENCAT

_MARGINS = dict.fromkeys(("payload", "motor", "thrust", "noise", "friction", "steering"), 0.08) | {"wind": 1.5}
_FURTHER = {"steps": 3_000_000, "actor": (64,), "actor_lr": 1e-2, "std": 0.35}


class Robot(NamedTuple):
    actuators: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    sigmas: tuple[float, ...]  # of each sensed part: position, attitude, velocity and rates, or the attitude alone
    correct: Callable[..., None]
    hopeless: Callable[[dict[str, float], Any, Constants], str | None]  # from the changed values and the reference
    training: dict[str, Any]  # where PPO's settings differ from those for learning the task from nothing
    standard_faults: str  # the gate tries each of these on any two policies. The shipped PPO policy survives them.
    lowest: float = -np.inf  # m. Below it the floor pushes, and the model is not asked to predict.
    near_course: Callable[[int, int, Any, Constants], RobotTask] | None = None  # a task to train on, for its own
    margins: Mapping[str, float] = {}  # by a parameter's first word, the most by which training passes its deviation
    rescued_from: frozenset[str] = frozenset()  # the parameters whose change calls for a second actor
    rescue: Mapping[str, Any] = {}  # as `training`, for that actor
    doubts: Mapping[str, tuple[float, float]] = {}  # spans of the values that a fit can miss, which training covers too
    own_fit: str = ""  # a function to use in place of `fit_robot`
    constants: Constants = STOCK

    def beyond_help(self, values: dict[str, float], course: Any) -> str | None:
        return self.hopeless(values, course, self.constants)

    def values(self, deviations: np.ndarray) -> dict[str, float]:
        return {one.name: one.value(deviation) for one, deviation in zip(self.parameters, deviations, strict=True)}


_QUADROTOR = Robot(
    quad.ROTORS,
    _AIRFRAME.identifiable,
    (quad.POSITION_NOISE, quad.ATTITUDE_NOISE, quad.VELOCITY_NOISE, quad.RATE_NOISE),
    corrections.correct_bodies,
    limits.cannot_hover,
    {**_FURTHER, "steps": 5_000_000},
    "motor=0.78 payload=0.25 wind=8 latency=0.01 noise=4 push=2",
    lowest=0.08,
    margins=_MARGINS,
    # A delay, or a slower body, calls for other gains near the reference, which a second actor could not give.
    rescued_from=frozenset(
        one.name for one in _AIRFRAME.identifiable if not one.name.startswith(("inertia", "motor_lag", "latency"))
    ),
)
_RATES = _QUADROTOR._replace(
    actuators=firmware.COMMANDS,
    parameters=RATES_PARAMETERS.identifiable,
    correct=corrections.correct_firmwares,
    training={**_FURTHER, "std": 0.25, "actor_lr": 6e-3, "anchor": 80},
    standard_faults="motor=0.78 payload=0.2 wind=8 latency=0.04 noise=4 push=1",
    rescue={"survival": 0.5, "anchored": 0.9},
)
_CAR_RESCUE = {"steps": 5_000_000, "std": 0.3, "handover": 1.6, "survival": 10.0}
_VEHICLE = Robot(
    car.ACTUATORS,
    _CHASSIS.identifiable,
    (car.POSITION_NOISE, car.ATTITUDE_NOISE, car.VELOCITY_NOISE, car.RATE_NOISE),
    corrections.correct_bodies,
    limits.cannot_corner,
    {"method": "rescue", **_CAR_RESCUE},
    "friction=0.8 steering=0.65 payload=0.7 latency=0.04 noise=5 push=1",
    near_course=NearTrack,
    margins=_MARGINS,
    rescue=_CAR_RESCUE,
)
_OPENCAT = Robot(**OPENCAT)
ROBOTS = {"quadrotor": _QUADROTOR, "quadrotor-rates": _RATES, "vehicle": _VEHICLE, "opencat": _OPENCAT}


def robot_of(policy: Policy) -> Robot:
    if (task := policy.metadata.task) not in ROBOTS:
        ours = f"not for a robot that improve and compare know: {', '.join(ROBOTS)}"
        raise InputError(f"{policy.name}: is a policy for '{task}', and {ours}")
    return ROBOTS[task]._replace(constants=policy.metadata.constants)
