"""Between the deviations that least squares works in, and the values of a robot config."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.spec import RobotSpec
from entropy_sim.parameters import NOISE, Parameter
from entropy_sim.robot_constants import Constants
from entropy_training.identification.predictor import LATENCY


def fitted_parameters(robot: RobotSpec) -> list[Parameter]:
    """Those that show in a robot's motion, and that a robot config can hold."""
    return [one for one in robot.parameters.identifiable if one.configurable and one.name != NOISE.name]


class Coordinates:
    """Deviations of these parameters from a robot config: the logarithm of a factor, or an offset.

    Attributes:
        gauge: The linear map that moves the mean of a set of shares into their total, which changes no motion.
    """

    def __init__(self, robot: RobotSpec, constants: Constants, parameters: Sequence[Parameter]) -> None:
        self._robot, self._constants, self.parameters = robot, constants, parameters
        self._origin = robot.parameters.configured(constants)
        self.gauge, names = np.eye(len(parameters)), [one.name for one in parameters]
        for total, shares in robot.identification.shares.items():
            if {total, *shares} <= set(names):
                among = np.isin(names, shares)
                self.gauge += np.outer(np.isin(names, total) * 1.0 - among, among / len(shares))

    def values(self, deviations: np.ndarray) -> dict[str, float]:
        """Each parameter in its unit, to five digits and within its bounds."""
        values = {}
        for one, deviation in zip(self.parameters, deviations.tolist(), strict=True):
            origin, (low, high) = self._origin[one.name], self.bounds(one)
            value = origin * math.exp(deviation) if one.is_factor else origin + deviation
            values[one.name] = min(max(float(f"{value:.5g}"), low), high)
        return values

    def errors(self, deviations: np.ndarray, errors: np.ndarray) -> dict[str, float]:
        """Standard errors in each parameter's unit."""
        sizes = zip(self.parameters, self.values(deviations).values(), errors, strict=True)
        return {one.name: float(f"{error * (value if one.is_factor else 1):.2g}") for one, value, error in sizes}

    def limits(self) -> np.ndarray:
        """The lowest and the highest deviation, as [parameter, 2]."""
        limits = []
        for one in self.parameters:
            ends, origin = np.array(self.bounds(one)), self._origin[one.name]
            limits.append(np.log(np.maximum(ends / origin, 1e-3)) if one.is_factor else ends - origin)
        return np.array(limits)

    def bounds(self, one: Parameter) -> tuple[float, float]:
        """Those of a robot config. But the controller of a log may have had less delay than ours can."""
        others = {name: value for name, value in self._constants.items() if name != one.name}
        nominal = self._robot.parameters.configured(others)[one.name]
        low, high = one.bounds or (nominal / one.leeway, nominal * one.leeway)
        if one.name == LATENCY:
            links = [name for name, row in self._robot.parameters.items() if "delay" in row.effects and row is not one]
            low = -self._robot.period - sum(self._origin[name] for name in links)
        return low, high
