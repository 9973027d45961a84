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
from entropy_sim.progress import counted
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_training.calibration.dynamics import fit_dynamics
from entropy_training.calibration.networks import EntropyNetwork, RiskNetwork
from entropy_training.calibration.rollouts import Readings, read, without_senses
from entropy_training.forks import in_parallel

_BATCH = 400  # robots simulated at once
_FROM_START = 0.12  # the share of faults that are there from the first step
_FOCUSED, _NEAR = 0.7, 0.1  # the share of faults drawn near a telling one, and how near, as a share of the range
_LEVELS = -2.0, 3.0  # the log odds of the policy's risk at which robots switch
_LATEST = 0.6  # horizons after its fault, by which a robot has switched. Most do so far sooner.
_AFTER_SWITCH = 0.8  # horizons that are simulated after the last switch
_SHORTEST = 0.4  # horizons that must follow a sample, for its label to count
_LATE_STOPS = 0.25  # the share of stops that come under the fallback, and not straight from the policy
_BEFORE_SWITCH = 3  # readings that count as the moment of a switch
_EVERY = 3  # readings, between other samples
_UPDATES, _ROUNDS = 400, 2
_HARD_SHARE = 0.012  # of the envelope's samples, which each round adds to the hard negatives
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
        self._seconds = spec.onsets[1] + (_LATEST + _AFTER_SWITCH) * spec.horizon
        self._previous = previous
        healthy = usual.rows[:, ~usual.failed]
        self._dynamics = previous.dynamics if previous else fit_dynamics(usual.senses, healthy, spec.effects)
        robots = max(32, round(effort * spec.robots))
        batches = 2 * -(-robots // (2 * _BATCH))
        self._updates = round(_UPDATES * min(max(effort, 0.3), 4) ** 0.5)
        self._telling: list[Fault] = []  # the faults so far under which the response decided the outcome
        self._parts: tuple[list[Samples], ...] = [], [], []  # under the policy, at a switch, and under the fallback
        first = previous
        for batch in counted(range(batches), "simulating faults", "batches"):
            # Half are otherwise healthy, since one fault by itself is the usual case.
            trial = self._try(robots // batches, [*seed, batch], (envelope, DEFAULT_RANGES)[batch % 2])
            if not batch:
                self._inputs = previous.inputs if previous else _varying(usual, trial.readings)
                self._usual = self._going_on(usual, 0, every=1)
                self._parts[0].append(Samples(*(part[::_EVERY] for part in self._usual)))
            self._parts[0].append(self._going_on(trial.readings, trial.onsets))
            first = first or self.fit(rounds=0)
            self._switch(trial, first)

    def fit(self, entropy: bool = True, rounds: int = _ROUNDS) -> RiskModel:
        """The risk model. Without `entropy` it reads neither the policy's signals nor its own two entropies.

        Each of the `rounds` fits it again, with more weight on the samples of the envelope that came nearest to an
        alarm. Such hard negatives are rare, and yet they alone set the threshold.
        """
        generator, previous = torch.Generator().manual_seed(int(self._random.integers(2**62))), self._previous
        sets = [_joined(parts) for parts in self._parts if parts]
        centres, spreads = np.array([previous.centres, previous.spreads]) if previous else _scales(sets[0].features)
        names = Features(self._senses, self._inputs, self._dynamics, 1).names
        hidden = [] if entropy else [index for index, name in enumerate(names) if name in self._policy.signals]
        spreads[: AVERAGES * len(names)].reshape(-1, AVERAGES)[hidden] = 1e30
        rows = [_rows(each.features, centres, spreads) for each in (*sets, self._usual)]

        every, features = _joined(sets), np.vstack([own[:, : len(centres)] for own in rows[:-1]])
        errors = every.errors / (np.nan_to_num(np.nanmedian(np.abs(sets[0].errors[::7]), axis=0)) + 1e-6)
        network = EntropyNetwork(features, errors, every.entropies, generator)
        entropies = network.starting_from(previous.entropies if previous else None).fit(self._updates // 2).stored()
        for own in rows:
            add_entropies(Layers(entropies)(np.delete(own, (-3, -2), axis=1)), own)
            own[:, -3:-1] *= entropy

        usual, hard, start = rows.pop(), np.zeros(0, int), previous.risks if previous else None
        groups = [(own[:, :-1], each.labels) for own, each in zip(rows, sets, strict=True)]
        risks = start or RiskNetwork(groups, generator).fit(self._updates // 2).stored()
        costs = self._robot.calibration.costs
        for _ in counted(range(rounds), "learning risks", "rounds"):
            chances = expit(Layers(risks)(usual))
            regrets = chances[:, 0] - (chances[:, 1:] + (1 - chances[:, 1:]) * costs).min(axis=1)
            hard = np.append(hard, np.argsort(-regrets)[: round(_HARD_SHARE * len(usual))])
            both = [*groups, (usual[hard, :-1], self._usual.labels[hard])]
            risks = RiskNetwork(both, generator).starting_from(start).fit(self._updates).stored()
        return RiskModel(
            inputs=self._inputs,
            dynamics=self._dynamics,
            centres=centres.tolist(),
            spreads=spreads.tolist(),
            entropies=entropies,
            risks=risks if entropy else _without_entropies(risks),
            costs=costs,
        )

    def _try(self, count: int, seed: Sequence[int], randomization: Randomization) -> Trial:
        spec, random = self._robot.calibration, self._random
        kinds = [name for name in spec.faults if name in self._robot.parameters.faults]
        onsets = random.uniform(*spec.onsets, count) * (random.random(count) > _FROM_START)
        faults = [
            [self._draw(kinds[index % len(kinds)], onset)] if kinds else []
            for index, onset in enumerate(onsets.tolist())
        ]
        readings = read(self._robot, self._policy, count, seed, self._seconds, randomization, faults)
        return Trial(seed, randomization, faults, np.ceil(onsets / self._interval), readings)

    def _draw(self, kind: str, onset: float) -> Fault:
        """A fault of this kind, or more often one near an earlier fault under which the response mattered."""
        ranges, random = self._robot.calibration.faults, self._random
        if not self._telling or random.random() > _FOCUSED:
            return Fault(kind, random.uniform(*ranges[kind]), onset)
        near = self._telling[random.integers(len(self._telling))]
        low, high = ranges[near.name]
        return Fault(near.name, min(max(random.normal(near.size, _NEAR * (high - low)), low), high), onset)

    def _going_on(self, readings: Readings, onsets: np.ndarray | int, every: int = _EVERY) -> Samples:
        now = np.arange(len(readings.rows))[:, None]
        chosen = (now >= onsets) & self._spaced(readings, every)
        return self._samples(readings, chosen, policy=readings.ends - now < self._horizon)

    def _switch(self, trial: Trial, model: RiskModel) -> None:
        """Run a trial's robots again with each other response, and keep the samples."""
        random, alone, count = self._random, trial.readings, len(trial.onsets)
        now = np.arange(len(alone.rows))[:, None]
        risks = estimate(model, alone)[:, :, SIGNALS.index(RISK)]
        deadlines = trial.onsets + 1 + _LATEST * self._horizon * random.random(count) ** 2
        due = (now >= trial.onsets) & ((risks > expit(random.uniform(*_LEVELS, count))) | (now >= deadlines))
        switches, is_late = due.argmax(axis=0), random.random(count) < _LATE_STOPS
        stops = switches + is_late * np.ceil(0.2 * self._horizon * random.random(count) ** 2)
        same = self._robot, self._policy, count, trial.seed, self._seconds, trial.randomization, trial.faults
        both = in_parallel(lambda moments: without_senses(read(*same, switches, moments)), [None, stops])
        handed, stopped = (Readings(self._senses, *parts) for parts in both)

        def just_before(moments: np.ndarray) -> np.ndarray:
            return (now <= moments) & (now > moments - _BEFORE_SWITCH) & (now >= trial.onsets)

        going_on, falling_back = (each.ends - now < self._horizon for each in (alone, handed))
        stopping = np.where(is_late, np.nan, stopped.failed)
        at_switch = self._samples(alone, just_before(switches), going_on, falling_back, stopping)
        at_stop = self._samples(stopped, just_before(stops) & is_late & (now > switches), stop=stopped.failed)
        # Whether the policy failed on this robot tells whether it should get control back.
        under = self._samples(handed, (now > switches) & self._spaced(handed), alone.failed, falling_back)
        self._parts[1].extend([at_switch, at_stop])
        self._parts[2].append(under)
        differs = (alone.failed != handed.failed) | (alone.failed != stopped.failed)
        self._telling += [fault for index in np.flatnonzero(differs) for fault in trial.faults[index]]

    def _spaced(self, readings: Readings, every: int = _EVERY) -> np.ndarray:
        now = np.arange(len(readings.rows))[:, None]
        return ((now + np.arange(len(readings.ends))) % every == 0) & (now < len(now) - _SHORTEST * self._horizon)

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
    senses, named = readings[0].senses, np.vstack([np.concatenate(each.named()[::7]) for each in readings])
    columns = zip(senses.names, np.nan_to_num(named).T, strict=True)
    return tuple(name for name, values in columns if name not in senses.ignored and varies(values))


def _rows(features: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The networks' inputs, with room for the entropies and a last column of ones."""
    rows = np.ones((len(features), len(centres) + len(ENTROPIES) + 1), np.float32)
    normalise(features, centres.astype(np.float32), spreads.astype(np.float32), rows)
    return rows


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
