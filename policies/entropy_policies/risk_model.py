"""The monitor's learned part, as a policy file stores it."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, NonNegativeFloat, model_validator
from typing_extensions import Self

# The chance of failing if the policy goes on, if the fallback takes over, and if the robot stops.
RISK, FALLBACK_RISK, STOP_RISK = RISKS = ("risk", "fallback_risk", "stop_risk")
PREDICTIVE_ENTROPY, REACHABILITY_ENTROPY = ENTROPIES = ("predictive_entropy", "reachability_entropy")
SURPRISE = "surprise"
REGRET = "regret"  # the expected cost of going on, less that of the best other response

Matrix = list[list[float]]
Cost = Annotated[float, Field(ge=0, le=1)]


class Dynamics(BaseModel, frozen=True, allow_inf_nan=False):
    """A linear model of how the robot responds to its commands."""

    weights: Matrix  # [response, regressor]
    scales: list[NonNegativeFloat]  # the RMS of each response's smoothed error; 0 leaves it out of `surprise`


class Network(BaseModel, frozen=True, allow_inf_nan=False):
    """One ReLU layer, beside a linear path from input to output. The last column of each matrix is its bias."""

    hidden: Matrix
    output: Matrix
    shortcut: Matrix

    @model_validator(mode="after")
    def _require_shapes(self) -> Self:
        (units, inputs), (outputs, below) = np.shape(self.hidden), np.shape(self.output)
        if below != units + 1 or np.shape(self.shortcut) != (outputs, inputs):
            raise ValueError("its layers do not fit each other")
        return self


class RiskModel(BaseModel, frozen=True, allow_inf_nan=False):
    """Estimates the three risks from what the robot senses.

    Attributes:
        inputs: The cues and signals whose moving averages are the networks' features.
        dynamics: Fitted in simulation. Its errors are features too.
        logged_dynamics: Fitted to a real robot's logs. If there is one, `surprise` comes from it.
        centres: Of each feature.
        spreads: Of each feature.
        entropies: Gives the log standard deviation of each response's next error, and the reachability entropy.
        risks: Gives the log odds of the three risks, from the features and those two entropies.
        costs: Of handing over and of stopping, where a crash costs 1.
    """

    inputs: tuple[str, ...]
    dynamics: Dynamics
    logged_dynamics: Dynamics | None = None
    centres: list[float]
    spreads: list[Annotated[float, Field(gt=0)]]
    entropies: Network
    risks: Network
    costs: tuple[Cost, Cost]

    @property
    def weighs_entropies(self) -> bool:
        """Only a model that was fitted for an ablation does not."""
        return bool(np.array(self.risks.hidden)[:, -1 - len(ENTROPIES) : -1].any())

    @model_validator(mode="after")
    def _require_shapes(self) -> Self:
        features, responses = len(self.centres), len(self.dynamics.scales)
        wanted = [(responses + 1, features + 1), (len(RISKS), features + len(ENTROPIES) + 1), (features,)]
        if [np.shape(part) for part in (self.entropies.shortcut, self.risks.shortcut, self.spreads)] != wanted:
            raise ValueError("its networks do not fit its features")
        return self
