"""Estimating the risk of failing under each response, from what the robot senses."""

import math

import numpy as np

from entropy_policies.features import AVERAGES, Features, Residuals, regressor_mask
from entropy_policies.monitor import expected_cost
from entropy_policies.risk_model import ENTROPIES, REGRET, RISKS, SURPRISE, Network, RiskModel
from entropy_policies.senses import JUDGED, Senses
from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel

SIGNALS = (SURPRISE, *ENTROPIES, *RISKS, REGRET)
_UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2  # of a standard normal number, in nats
_LARGEST = 5.0


class Reader:
    """Has the senses read at every `stride`th step."""

    def __init__(self, senses: Senses) -> None:
        self.senses = senses
        self._sum = np.zeros_like(senses.control.commands)
        self._steps, self._elapsed = 0, 0.0
        self.reset()

    def reset(self) -> None:
        self._before: np.ndarray | None = None

    @property
    def is_next(self) -> bool:
        """Whether the next call of `due` takes a reading."""
        return self._before is not None and self._steps + 1 >= self.senses.stride

    def due(self, states: np.ndarray, commands: np.ndarray, elapsed: float) -> bool:
        """Take the states, and the commands for the `elapsed` s before them. If due, fill in the senses' motion."""
        if self._before is not None:
            self._sum += commands
            self._steps, self._elapsed = self._steps + 1, self._elapsed + elapsed
            if self._steps < self.senses.stride:
                return False
            self.senses.read_motion(self._before, states, self._sum / self._steps, self._elapsed)
        was_running, self._before = self._before is not None, states.copy()
        self._sum.fill(0)
        self._steps, self._elapsed = 0, 0.0
        return was_running


class Layers:
    """A stored network, ready to run on rows whose last column is 1."""

    def __init__(self, network: Network) -> None:
        hidden, output, shortcut = (np.array(part, np.float32) for part in dict(network).values())
        shortcut[:, -1] += output[:, -1]
        self._first = np.vstack([hidden, shortcut]).T.copy()
        self._second = np.vstack([output[:, :-1].T, np.eye(len(output), dtype=np.float32)])
        self._floors = np.repeat(np.array([0, -np.inf], np.float32), [len(hidden), len(output)])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        sums = rows.dot(self._first)
        return np.maximum(sums, self._floors, out=sums).dot(self._second)


class Networks:
    """The two networks of a risk model."""

    def __init__(self, model: RiskModel) -> None:
        self._centres, self._spreads = np.array(model.centres, np.float32), np.array(model.spreads, np.float32)
        padded = {  # it takes the same rows as the risks' network
            name: np.insert(getattr(model.entropies, name), [-1] * len(ENTROPIES), 0, axis=1).tolist()
            for name in ("hidden", "shortcut")
        }
        self._entropies, self._risks = Layers(model.entropies.model_copy(update=padded)), Layers(model.risks)
        self._costs = model.costs

    def __call__(self, features: np.ndarray, outputs: np.ndarray) -> None:
        """Fill in `outputs` [row, ENTROPIES, RISKS and REGRET]."""
        rows = np.ones((len(features), features.shape[1] + len(ENTROPIES) + 1), np.float32)
        normalise(features, self._centres, self._spreads, rows)
        add_entropies(self._entropies(rows), rows)
        _store(rows, self._risks(rows), self._costs, outputs)


class RiskEstimator:
    """Keeps `signals` [robot, SIGNALS] up to date. They hold between readings."""

    def __init__(self, name: str, model: RiskModel, senses: Senses, count: int) -> None:
        responses, regressors = regressor_mask(senses).shape
        if missing := [each for each in model.inputs if each not in senses.names]:
            raise InputError(f"{name}: its monitor reads '{missing[0]}', which this robot lacks; calibrate it again")
        for each in filter(None, (model.dynamics, model.logged_dynamics)):
            if [len(each.scales), *map(len, each.weights)] != [responses, *[regressors] * responses]:
                raise InputError(f"{name}: its monitor's dynamics model does not fit this robot; calibrate it again")
        self.features = Features(senses, model.inputs, model.dynamics, count)
        if self.features.values.shape[1] != len(model.centres):
            raise InputError(f"{name}: damaged metadata: risk: its features do not fit its inputs")
        self._networks, self._centres = Networks(model), np.array(model.centres)
        self._logged = Residuals(model.logged_dynamics, count) if model.logged_dynamics else None
        self.signals = np.zeros((count, len(SIGNALS)))

    def reset(self) -> None:
        self.features.reset()
        self.signals.fill(0)
        if self._logged:
            self._logged.reset()

    def update(self, rows: np.ndarray, fallback: np.ndarray) -> None:
        """Take one of `Senses.rows` for each robot, and where the fallback is in control."""
        features = self.features
        features.update(rows, fallback)
        if self._logged:
            self._logged.update(rows)
        self._networks(features.values, self.signals[:, 1:])
        self.signals[:, -len(RISKS) - 1 :] *= rows[:, JUDGED, None]
        self.signals[:, 0] = (self._logged or features.residuals).surprise

    def chief_cause(self, robot: int) -> str:
        """The input that does most to raise the regret: were it as usual, the regret would be lowest."""
        names = self.features.names
        trials = np.tile(self.features.values[robot], (len(names), 1))
        outputs = np.empty((len(names), len(SIGNALS) - 1))
        columns = np.arange(AVERAGES * len(names))
        trials[columns // AVERAGES, columns] = self._centres[columns]
        self._networks(trials, outputs)
        return names[int(outputs[:, -1].argmin())]


@kernel
def normalise(features: np.ndarray, centres: np.ndarray, spreads: np.ndarray, rows: np.ndarray) -> None:
    """Standardize, and compress the tails, which in a crash are hundreds of times the usual spread."""
    for row in range(len(features)):
        for column in range(len(centres)):
            value = (features[row, column] - centres[column]) / spreads[column]
            rows[row, column] = min(max(value / math.sqrt(1 + abs(value)), -_LARGEST), _LARGEST)


@kernel
def add_entropies(outputs: np.ndarray, rows: np.ndarray) -> None:
    """Turn the first network's outputs into the two entropies, in the last columns but one of `rows`."""
    responses = outputs.shape[1] - 1
    for row in range(len(rows)):
        total = 0.0
        for response in range(responses):
            total += outputs[row, response]
        rows[row, -3], rows[row, -2] = total / responses, max(0.0, outputs[row, responses])


@kernel
def _store(rows: np.ndarray, log_odds: np.ndarray, costs: tuple[float, float], outputs: np.ndarray) -> None:
    for row in range(len(rows)):
        outputs[row, 0], outputs[row, 1] = rows[row, -3] + _UNIT_ENTROPY, rows[row, -2]
        for index in range(log_odds.shape[1]):
            outputs[row, 2 + index] = 1 / (1 + math.exp(-float(log_odds[row, index])))
        fallback, stop = expected_cost(outputs[row, 3], costs[0]), expected_cost(outputs[row, 4], costs[1])
        outputs[row, 5] = outputs[row, 2] - min(fallback, stop)
