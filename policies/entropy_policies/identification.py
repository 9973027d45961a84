"""The part of a robot's definition that says how it is identified from logs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import Vector


class IdentificationSpec(NamedTuple):
    """How a robot's parameters are fitted and the fit is scored. The defaults suit any robot with odometry.

    Attributes:
        reference: A short, safe built-in reference that excites its dynamics. By default, its usual one.
        horizon_s: How far ahead the validation predicts.
        given_attitude: Whether the validation takes the attitude from the log, for a robot that is unstable in it.
        home: Where the simulated robot is kept during a replay, if it could otherwise meet the edge of its world.
        overrides: Values for fields of the record during a replay, such as a limit that other controllers exceed.
        clock: The field of the record that holds the seconds under power.
        origins: By name, the points of the body at which other people's logs may give the state, in place of the centre
            of mass: each as a function of the robot config. The one that fits best is taken.
        shares: By a factor, the factors that share it out, such as each rotor's. Their geometric mean is made 1.
        unexcited: From the rows of the logs' states, the parameters that such motion cannot show. They are not fitted.
        conditions: Parameters of the surroundings. They are fitted where they show, and left out of the robot config.
        steady: Parameters that do not change in service, and so are never taken for a fault.
        fluctuations: By a parameter that gives the RMS length of a random vector, those that are its horizontal axes.
        residual: The weights of a learned residual, which are offsets that move no actuator.
        advice: By the start of a parameter's name, what would determine it. Those that no log can are always listed.
        method: A module of the training package whose `fit` and `attitude_errors` take the place of least squares and
            of the validation. Needed for a robot that has neither odometry nor `sigmas`.
        sigmas: For a robot that measures its joints, the usual size of each part of `RepairSpec.correct`'s residuals.
        predictor: "module:class" in the training package, whose residuals are fitted in place of a replay's.
    """

    reference: str = ""
    horizon_s: float = 1.0
    given_attitude: bool = False
    home: Vector | None = None
    overrides: Mapping[str, float] = {}
    clock: str = ""
    origins: Mapping[str, Callable[[Constants], Vector]] = {}
    shares: Mapping[str, tuple[str, ...]] = {}
    unexcited: Callable[[np.ndarray], tuple[str, ...]] = lambda _: ()
    conditions: tuple[str, ...] = ()
    steady: tuple[str, ...] = ()
    fluctuations: Mapping[str, tuple[str, ...]] = {}
    residual: tuple[str, ...] = ()
    advice: Mapping[str, str] = {}
    method: str = ""
    sigmas: tuple[float, ...] = ()
    predictor: str = ""
