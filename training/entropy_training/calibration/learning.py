"""Learning the risks, from robots in and beyond the envelope that each try every response.

The policy first goes on, whatever happens. The same robots are then run again with the same noise, once to hand over
and once to stop. Each switches when a first estimate of the policy's risk reaches a random level, or else at a random
time. The moment depends only on what has been sensed by then, so the outcomes are unbiased labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from entropy_policies.features import AVERAGES, INNOVATION, Features
from entropy_policies.policy import Policy, varies
from entropy_policies.risk import SIGNALS, Layers, RiskEstimator, add_entropies, normalise
from entropy_policies.risk_model import ENTROPIES, RISK, Network, RiskModel
from entropy_policies.senses import JUDGED, MEASURED
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import Fault
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_training.calibration.dynamics import fit_dynamics
from entropy_training.calibration.networks import EntropyNetwork, RiskNetwork
from entropy_training.calibration.rollouts import Readings, read

COSTS = 0.03, 0.3  # of handing over and of stopping, where a crash costs 1

_BATCH = 400  # robots simulated at once
_FROM_START = 0.12  # the share of faults that are there from the first step
_LEVELS = -2.0, 3.0  # the log odds of the policy's risk at which robots switch
_DEADLINES = 0.04, 0.6  # horizons after its fault, by which a robot has switched
_AFTER_SWITCH = 0.8  # horizons that are simulated after the last switch
_SHORTEST = 0.4  # horizons that must follow a sample, for its label to count
_LATE_STOPS = 0.25  # the share of stops that come under the fallback, and not straight from the policy
_BEFORE_SWITCH = 3  # readings that count as the moment of a switch
_EVERY = 3  # readings, between other samples
_FIRST_UPDATES, _ENTROPY_UPDATES, _RISK_UPDATES = 150, 300, 600
_FAILURE_RISE = 2.0  # of the reachability entropy, over the last horizon before a failure


class Samples(NamedTuple):
    features: np.ndarray  # [sample, feature]
    labels: np.ndarray  # [sample, risk]: 1 for a failure, and NaN where unknown
    errors: np.ndarray  # [sample, response]: the dynamics model's, at the next reading
    entropies: np.ndarray  # [sample]: the reachability entropy


class Trial(NamedTuple):
    """A batch of robots with faults, under the policy alone."""

    seed: Sequence[int]
    randomization: Randomization
    faults: list[list[Fault]]
    onsets: np.ndarray  # readings
    readings: Readings


class Learning:
    """Simulates what the risks are learned from. `fit` then gives the model.

    Args:
        robot: The policy's robot.
        policy: Without a monitor's model.
        envelope: How the robots that it was trained for vary.
        usual: Readings of such robots.
        seed: Draws the robots, their faults and the networks' weights.
        effort: A factor on the number of robots.
        previous: The model of a similar policy. Its features are kept, and its networks are fine-tuned.
    """

    def __init__(
        self,
        robot: RobotSpec,
        policy: Policy,
        envelope: Randomization,
        usual: Readings,
        seed: Sequence[int],
        effort: float = 1.0,
        previous: RiskModel | None = None,
    ) -> None:
        self._robot, self._policy, self._senses, self._random = robot, policy, usual.senses, np.random.default_rng(seed)
        spec, self._interval = robot.calibration, usual.senses.stride * robot.period
        self._horizon = spec.horizon / self._interval
        self._seconds = spec.onsets[1] + (_DEADLINES[1] + _AFTER_SWITCH) * spec.horizon
        self._previous = previous
        self._dynamics = previous.dynamics if previous else fit_dynamics(usual.senses, usual.rows[:, ~usual.failed])
        robots = max(32, round(effort * spec.robots))
        batches = 2 * -(-robots // (2 * _BATCH))
        # Half are otherwise healthy, since one fault by itself is the usual case.
        trials = [self._try(robots // batches, [*seed, n], (DEFAULT_RANGES, envelope)[n % 2]) for n in range(batches)]
        self._inputs = previous.inputs if previous else _varying(usual, trials[0].readings)
        going_on = [self._going_on(usual, 0), *(self._going_on(trial.readings, trial.onsets) for trial in trials)]
        self._groups = [_joined(going_on)]
        self._updates = round(_RISK_UPDATES * min(max(effort, 0.3), 4) ** 0.5)
        first = previous or self.fit(updates=_FIRST_UPDATES)
        switched = [self._switched(trial, first) for trial in trials]
        self._groups += [_joined([part for parts in group for part in parts]) for group in zip(*switched, strict=True)]

    def fit(self, entropy: bool = True, updates: int | None = None) -> RiskModel:
        """The risk model. Without `entropy` it reads neither the policy's signals nor its own two entropies."""
        generator, usual = torch.Generator().manual_seed(int(self._random.integers(2**62))), self._groups[0]
        previous, updates = self._previous, updates or self._updates
        centres, spreads = np.array([previous.centres, previous.spreads]) if previous else _scales(usual.features)
        names = Features(self._senses, self._inputs, self._dynamics, 1).names
        hidden = [] if entropy else [index for index, name in enumerate(names) if name in self._policy.signals]
        spreads[: AVERAGES * len(names)].reshape(-1, AVERAGES)[hidden] = 1e30
        rows = [np.ones((len(each.features), len(centres) + len(ENTROPIES) + 1), np.float32) for each in self._groups]
        for each, own in zip(self._groups, rows, strict=True):
            normalise(each.features, centres.astype(np.float32), spreads.astype(np.float32), own)

        every = _joined(self._groups)
        errors = every.errors / (np.nan_to_num(np.nanmedian(np.abs(usual.errors[::7]), axis=0)) + 1e-6)
        features = np.vstack([own[:, : len(centres)] for own in rows])
        network = EntropyNetwork(features, errors, every.entropies, generator)
        network.starting_from(previous.entropies if previous else None)
        entropies = network.fit(min(updates, _ENTROPY_UPDATES)).stored()
        for own in rows:
            add_entropies(Layers(entropies)(np.delete(own, (-3, -2), axis=1)), own)
            own[:, -3:-1] *= entropy
        groups = [(own[:, :-1], each.labels) for own, each in zip(rows, self._groups, strict=True)]
        risks = RiskNetwork(groups, generator).starting_from(previous.risks if previous else None).fit(updates).stored()
        return RiskModel(
            inputs=self._inputs,
            dynamics=self._dynamics,
            centres=centres.tolist(),
            spreads=spreads.tolist(),
            entropies=entropies,
            risks=risks if entropy else _without_entropies(risks),
            costs=COSTS,
        )

    def _try(self, count: int, seed: Sequence[int], randomization: Randomization) -> Trial:
        spec, random = self._robot.calibration, self._random
        kinds = [name for name in spec.faults if name in self._robot.parameters.faults]
        onsets = random.uniform(*spec.onsets, count) * (random.random(count) > _FROM_START)
        faults = [
            [Fault(name, random.uniform(*spec.faults[name]), onset)] if kinds else []
            for name, onset in zip(np.resize(kinds or [""], count).tolist(), onsets.tolist(), strict=True)
        ]
        readings = read(self._robot, self._policy, count, seed, self._seconds, randomization, faults)
        return Trial(seed, randomization, faults, np.ceil(onsets / self._interval), readings)

    def _going_on(self, readings: Readings, onsets: np.ndarray | int) -> Samples:
        now = np.arange(len(readings.rows))[:, None]
        chosen = (now >= onsets) & self._spaced(readings)
        return self._samples(readings, chosen, policy=readings.ends - now < self._horizon)

    def _switched(self, trial: Trial, model: RiskModel) -> tuple[list[Samples], list[Samples]]:
        """The samples at the moments of switching, and those under the fallback."""
        random, alone, count = self._random, trial.readings, len(trial.onsets)
        now = np.arange(len(alone.rows))[:, None]
        risks = estimate(model, alone)[:, :, SIGNALS.index(RISK)]
        deadlines = trial.onsets + self._horizon * random.uniform(*_DEADLINES, count)
        due = (now >= trial.onsets) & ((risks > expit(random.uniform(*_LEVELS, count))) | (now >= deadlines))
        switches, is_late = due.argmax(axis=0), random.random(count) < _LATE_STOPS
        stops = switches + is_late * np.ceil(0.2 * self._horizon * random.random(count) ** 2)
        same = self._robot, self._policy, count, trial.seed, self._seconds, trial.randomization, trial.faults
        handed, stopped = read(*same, switches), read(*same, switches, stops)

        def just_before(moments: np.ndarray) -> np.ndarray:
            return (now <= moments) & (now > moments - _BEFORE_SWITCH) & (now >= trial.onsets)

        going_on, falling_back = (each.ends - now < self._horizon for each in (alone, handed))
        stopping = np.where(is_late, np.nan, stopped.failed)
        at_switch = self._samples(alone, just_before(switches), going_on, falling_back, stopping)
        at_stop = self._samples(stopped, just_before(stops) & is_late & (now > switches), stop=stopped.failed)
        # Whether the policy failed on this robot tells whether it should get control back.
        under = self._samples(handed, (now > switches) & self._spaced(handed), alone.failed, falling_back)
        return [at_switch, at_stop], [under]

    def _spaced(self, readings: Readings) -> np.ndarray:
        now = np.arange(len(readings.rows))[:, None]
        return ((now + np.arange(len(readings.ends))) % _EVERY == 0) & (now < len(now) - _SHORTEST * self._horizon)

    def _samples(
        self,
        readings: Readings,
        chosen: np.ndarray,
        policy: np.ndarray | float = np.nan,
        fallback: np.ndarray | float = np.nan,
        stop: np.ndarray | float = np.nan,
    ) -> Samples:
        """The `chosen` [reading, robot] of those that are judged and precede any failure, with these labels."""
        rows, now = readings.rows, np.arange(len(readings.rows))[:, None]
        chosen = chosen & (now < np.minimum(readings.ends, len(rows) - 1)) & (rows[:, :, JUDGED] > 0)
        features = Features(self._senses, self._inputs, self._dynamics, rows.shape[1])
        values, errors = [features.values[:0]], [features.residuals.errors[:0, :, INNOVATION]]
        for step in range(chosen.any(axis=1).nonzero()[0].max(initial=-2) + 2):
            features.update(rows[step], readings.fallback[step])
            values.append(features.values[chosen[step]])
            if step:
                is_new = np.isfinite(rows[step, :, MEASURED]) & (features.residuals.readings > 1)
                errors.append(
                    np.where(is_new[:, None], features.residuals.errors[:, :, INNOVATION], np.nan)[chosen[step - 1]]
                )
        labels = np.column_stack([np.broadcast_to(each, chosen.shape)[chosen] for each in (policy, fallback, stop)])
        return Samples(
            np.vstack(values), labels.astype(np.float32), np.vstack(errors), self._reachability(readings)[chosen]
        )

    def _reachability(self, readings: Readings) -> np.ndarray:
        """[reading, robot]: log(1 + the readings until it settles in the goal region). A failure never does."""
        now, settled = np.arange(len(readings.rows))[:, None], readings.at_goal.copy()
        for ahead in range(1, self._robot.calibration.goal.dwell // self._senses.stride + 1):
            settled[:-ahead] &= readings.at_goal[ahead:]
        arrivals = np.minimum.accumulate(np.where(settled & (now < readings.ends), now, np.inf)[::-1])[::-1]
        left = np.minimum(arrivals - now, self._horizon)
        doom = np.where(np.isinf(arrivals), np.clip(1 - (readings.ends - now) / self._horizon, 0, 1), 0)
        return np.log1p(left) + _FAILURE_RISE * doom


def estimate(model: RiskModel, readings: Readings) -> np.ndarray:
    """The signals [reading, robot, SIGNALS] that a model gives for these readings."""
    estimator, signals = RiskEstimator("the policy", model, readings.senses, len(readings.ends)), []
    for rows, fallback in zip(readings.rows, readings.fallback, strict=True):
        estimator.update(rows, fallback)
        signals.append(estimator.signals.copy())
    return np.array(signals)


def _varying(*readings: Readings) -> tuple[str, ...]:
    """The cues and signals that tell anything."""
    senses, named = readings[0].senses, np.vstack([np.vstack(each.named()[::7]) for each in readings])
    columns = zip(senses.names, np.nan_to_num(named).T, strict=True)
    return tuple(name for name, values in columns if name not in senses.ignored and varies(values))


def _scales(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the spread of each feature. Quantiles keep the crashes out of them."""
    low, centres, high = np.quantile(features[:: len(features) // 4000 + 1], (0.1, 0.5, 0.9), axis=0)
    spreads = np.maximum((high - low) / 2.5, 0.1 * features[::7].std(axis=0))
    spreads = np.where(spreads > 1e-6, spreads, 1.0)
    spreads[-2:] = 0.5  # two flags
    return centres, spreads


def _joined(parts: Sequence[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _without_entropies(network: Network) -> Network:
    kept = np.ones(len(network.hidden[0]))
    kept[-1 - len(ENTROPIES) : -1] = 0
    return network.model_copy(
        update={name: (kept * getattr(network, name)).tolist() for name in ("hidden", "shortcut")}
    )
