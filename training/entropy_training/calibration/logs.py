"""Adapting the monitor to a real robot, from logs of good runs under any controller."""

import logging
import math
from collections.abc import Sequence
from os.path import realpath
from pathlib import Path

import numpy as np

from entropy_policies.bags.flight import Recording, require_robot
from entropy_policies.bags.layout import MARKED, Phase
from entropy_policies.limits import Limits
from entropy_policies.logs.reading import read_log
from entropy_policies.policy import Policy
from entropy_policies.replay import LogReadings, surprises_of
from entropy_policies.risk_model import PREDICTIVE_ENTROPY, REGRET, SURPRISE
from entropy_policies.senses import ACTIVE
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError
from entropy_training.calibration import conformal
from entropy_training.calibration.dynamics import fit_dynamics
from entropy_training.calibration.thresholds import Fitted, regret_limits, scores_of

logger = logging.getLogger(__name__)

ENOUGH_S = 45.0  # of motion, for any rate
# Minutes of logs do not show what an hour holds, so a threshold lies this many times above their peak.
HEADROOM = 1.5
_EPISODE_S = 1.0


def read_good_logs(
    paths: Sequence[str | Path], columns: str | Path | None, policy: Policy, robot: RobotSpec, rate: float
) -> list[LogReadings]:
    """Read logs, and refuse them if they hold a failure or too little motion."""
    logs = []
    for number, path in enumerate(paths):
        if realpath(path) in map(realpath, paths[:number]):
            raise InputError(f"{path}: is given twice")
        recording = read_log(path, columns, robot)
        _require_good(path, recording, policy)
        if recording.loss:
            logger.warning("%s: %s", path, recording.loss)
        logs.append(LogReadings(recording, robot, policy.metadata.constants))
    needed = min(ENOUGH_S, _EPISODE_S * conformal.episodes_needed(2, conformal.chance(rate, _EPISODE_S)) + 5)
    if (seconds := sum(map(_moving_s, logs))) < needed:
        raise InputError(
            f"too little data: the logs hold {seconds:.3g} s of usable motion, and it takes {needed:.3g} s"
        )
    return logs


def adapt(policy: Policy, robot: RobotSpec, logs: Sequence[LogReadings], rate: float, signals: Sequence[str]) -> Fitted:
    """Fit a dynamics model to the logs, and set thresholds above all that they show.

    The risks stay as learned in simulation. Their thresholds only rise, if the bags of this policy call for that.
    """
    metadata, rows = policy.metadata, np.concatenate([log.rows for log in logs])[:, None]
    assert metadata.risk and metadata.calibration
    dynamics, thresholds = fit_dynamics(logs[0].senses, rows, robot.calibration.effects), dict(metadata.thresholds)
    if not (peak := max(float(surprises_of(log, dynamics).max(initial=0)) for log in logs)):
        raise InputError("too little data: the logs hold no unbroken motion of a few seconds")
    thresholds[SURPRISE] = Limits(high=HEADROOM * peak, margin=(HEADROOM - 1) * peak / 2)
    known = thresholds.get(REGRET, Limits()).bounds()[1]
    # A bag notes its monitor's thresholds, unless that was off. Another monitor's regret says nothing of this one's.
    spans = [log.recording.spans_under(policy.fingerprint) for log in logs]
    alike = [[span for span in own if span.limits.get(REGRET, (0, math.inf))[1] in (known, math.inf)] for own in spans]
    if others := alike.count([]):
        logger.warning("%d of the bags had another monitor, so they do not change the threshold of regret", others)
    for name, sign, patience, _ in scores_of(policy, robot, [REGRET, *signals]):
        own = [
            log.recorded(name)[(log.recording.sources == "policy") & log.recording.rows_in(its)]
            for log, its in zip(logs, alike if name == REGRET else spans, strict=True)
        ]
        values = sign * np.concatenate([[], *own])
        if name == SURPRISE or (name == REGRET and not np.isfinite(values).any()):
            continue
        if len(values := values[np.isfinite(values)]) < patience:
            raise InputError(f"the logs lack the signal {name}; only a bag that was recorded under this policy has it")
        level = float(conformal.sustained(values, patience).max())
        if name == REGRET:
            thresholds[REGRET] = regret_limits(max(HEADROOM * level, known), patience)
        else:
            margin, known_limits = (
                (HEADROOM - 1) * abs(level - float(np.median(values))),
                thresholds.get(name, Limits()),
            )
            edge = {"high": level + margin} if sign > 0 else {"low": -level - margin}
            thresholds[name] = known_limits._replace(margin=margin / 2, patience=patience, **edge)
    if (usual := thresholds.get(PREDICTIVE_ENTROPY)) and PREDICTIVE_ENTROPY not in signals:
        own = [
            log.recorded(PREDICTIVE_ENTROPY)[log.recording.rows_in(its)] for log, its in zip(logs, alike, strict=True)
        ]
        entropies = np.concatenate([[-math.inf] * usual.patience, *own])
        level = float(conformal.sustained(np.nan_to_num(entropies, nan=-math.inf), usual.patience).max())
        thresholds[PREDICTIVE_ENTROPY] = usual._replace(high=max(usual.bounds()[1], level + usual.margin))
    # Conformal prediction vouches only for the logs' peak, whatever the headroom.
    episodes = math.floor(sum(map(_moving_s, logs)) / _EPISODE_S)
    bound = conformal.rate(conformal.bounded_chance(1 + len(signals), episodes), _EPISODE_S)
    if bound > rate:
        logger.warning("%d s of logs vouch only for under %.3g false alarms an hour; more lower that", episodes, bound)
    hours = episodes * _EPISODE_S / 3600
    note = metadata.calibration.model_copy(update={"source": "bags", "rate_per_hour": bound, "hours": hours})
    model = metadata.risk.model_copy(update={"logged_dynamics": dynamics})
    expected = conformal.rate((1 + len(signals)) / (episodes + 1), _EPISODE_S) + note.guard_rate_per_hour
    return Fitted(policy.changed(risk=model, thresholds=thresholds, calibration=note), note, expected, episodes)


def adapted_like(policy: Policy, previous: Policy) -> Policy:
    """The policy, with what logs have told another's monitor of the same robot."""
    model, before = policy.metadata.risk, previous.metadata
    if not (model and before.risk and before.risk.logged_dynamics and SURPRISE in before.thresholds):
        return policy
    model = model.model_copy(update={"logged_dynamics": before.risk.logged_dynamics})
    thresholds = policy.metadata.thresholds | {SURPRISE: before.thresholds[SURPRISE]}
    if entropies := [
        each[PREDICTIVE_ENTROPY] for each in (thresholds, before.thresholds) if PREDICTIVE_ENTROPY in each
    ]:
        thresholds[PREDICTIVE_ENTROPY] = max(entropies, key=Limits.bounds)
    return policy.changed(risk=model, thresholds=thresholds)


def _moving_s(log: LogReadings) -> float:
    return float(log.rows[:, ACTIVE].sum()) * log.senses.stride * log.senses.control.period


def _require_good(path: str | Path, recording: Recording, policy: Policy) -> None:
    if not recording.mapped:
        require_robot(path, recording, policy.metadata.task, policy.metadata.constants)
    if "reason" in recording.about:
        raise InputError(f"{path}: is a failure bag ({recording.about['reason']}); give logs of good runs")
    if any(alarm.reason == MARKED for alarm in recording.alarms):
        raise InputError(f"{path}: holds a marked failure; give logs of good runs")
    if any(change.phase == Phase.CRASHED for change in recording.phases):
        raise InputError(f"{path}: holds a crash; give logs of good runs")
    if not np.isfinite(recording.applied).all(axis=1).any():
        raise InputError(f"{path}: holds no commands; map them in --columns")
