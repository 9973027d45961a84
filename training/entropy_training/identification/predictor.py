"""The prediction errors of many candidate robots, each of which is given the logs' commands."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

import numpy as np

from entropy_policies.spec import RobotSpec
from entropy_sim import state
from entropy_sim.alterations import Alterations
from entropy_sim.parameters import Parameter
from entropy_sim.robot_constants import Constants
from entropy_sim.worlds.world import COMMAND_HISTORY, World
from entropy_training.identification.dataset import Dataset

BLOCK = 5  # steps whose residuals are summed. Noise averages out, and a wrong model does not.
LATENCY = "latency"
_DRAWS = 512  # robots whose mean is the nominal one
_LEAD_IN = 1.0  # seconds for which a log's first command is held beforehand, to set the unsensed actuators
_LANE, _OVERLAP = 24.0, 3.0  # seconds. Long logs are cut into lanes that run side by side, each begun this early.
_RANDOM = ("gust", "command_loss")  # fields that would make a replay differ each time


def open_replay(robot: RobotSpec, count: int, values: Constants) -> World:
    """Open a batched world of robots that have exactly these values. Unlike in a config, latency may be negative."""
    table, latency = robot.parameters, values.get(LATENCY, 0.0)
    constants = {**values, LATENCY: 0.0} if latency < 0 else values
    fixed = {name: (value, value) for name, value in table.configured(constants).items() if table[name].randomization}
    world = robot.open_world("batched", count, 0, (), constants, randomization=fixed)
    world.robots["slot_mask"] = COMMAND_HISTORY - 1
    world.reset()
    world.changes.apply_due()
    world.robots["delay"] = (world.robots["delay"] + min(latency, 0) / robot.period).clip(min=0)
    for field, value in {**dict.fromkeys(_RANDOM, 0), **robot.identification.overrides}.items():
        if field in (world.record.names or ()):
            world.robots[field] = value
    return world


class Predictor:
    """Runs the batched world along logs as an observer: each step, it is corrected towards the sensed state.

    Args:
        datasets: Of one robot. Rows count through all of them in turn.
        parameters: Those in which candidates deviate from the datasets' robot config.

    Attributes:
        rows: The first row of each block of residuals.
        states: The sensed ones, by row.
        commands: Those that answer them.
        sigmas: The usual size of each part of a residual.
        redundant: Parameters that others can stand in for exactly. If free, they would make all those look uncertain.
        bias: The tolerances by which a fitted parameter may be off, however long the logs are.
    """

    redundant: tuple[str, ...] = ()
    bias = 0.0

    def __init__(self, datasets: Sequence[Dataset], parameters: Sequence[Parameter]) -> None:
        robot, sigmas = datasets[0].robot, datasets[0].sigmas
        self.robot, self.parameters, self.sigmas = robot, parameters, sigmas
        self.states, self.commands, gains, weights = (
            np.concatenate([getattr(data, part) for data in datasets])
            for part in ("states", "commands", "gains", "weights")
        )
        rows, self._own, restarts = _lanes([len(data.states) for data in datasets], robot.period)  # [step, lane]
        self._rows, self._sensed, self._commands = rows, self.states[rows], self.commands[rows]
        self._gains, self._weights = np.where(restarts, 1.0, gains[rows]), weights[rows] * self._own[..., None]
        self._weights = np.tile(self._weights, len(sigmas))[:, :, None]
        self._clocks = np.concatenate([(data.rows - data.rows[0]) * robot.period for data in datasets])[rows]
        positions = self._sensed[..., state.ODOMETRY.position]
        self._moves = np.diff(positions, axis=0, prepend=positions[:1])
        if robot.identification.home:
            positions[:] = robot.identification.home

        counts = self._weights.any(axis=(2, 3)).T.reshape(-1, BLOCK).sum(axis=1)
        self._kept = counts > 0
        self._scales = 1 / (np.sqrt(counts[self._kept])[:, None, None] * sigmas[:, None])
        self.rows = rows.T.ravel()[::BLOCK][self._kept]
        self.centre(datasets[0].constants, np.zeros(len(parameters)))

    def centre(self, values: Constants, deviations: np.ndarray) -> None:
        """Take candidates as changes to the robot with these values, which has these deviations itself."""
        drawn = open_replay(self.robot, _DRAWS, values).robots
        self._nominal = drawn[:1].copy()
        for field in drawn.dtype.names or ():
            if drawn[field].dtype == float:
                self._nominal[field] = drawn[field].mean(axis=0)
        self._nominal["attitude"] = 1, 0, 0, 0
        self._values, self._centre, self._worlds = values, deviations, dict[int, World]()

    def set_gain(self, gain: float) -> None:
        """Set the share of each residual that the observer removes, which must be below 1."""
        self.gain = self._gains[self._gains < 1] = gain

    def residuals(self, before: np.ndarray, after: np.ndarray | None = None, switches: object = ()) -> np.ndarray:
        """Return [candidate, block, part, axis] in sigmas.

        Args:
            before: The deviations [candidate, parameter] at the start.
            after: Those while the candidate is changed.
            switches: The rows [candidate, switch] at which it changes, changes back, and so on. Only for one lane.
        """
        sums = self._run(before, after, np.atleast_2d(np.array(switches, int)))
        found = sums.transpose(2, 1, 0, 3, 4).reshape(len(before), -1, *sums.shape[3:])[:, self._kept]
        found *= self._scales
        return np.nan_to_num(found, copy=False, nan=1e3).clip(-1e3, 1e3, out=found)

    def snapshots(self, rows: np.ndarray) -> np.ndarray:
        """Return the central robot's record at each of these rising rows: as sensed, and with its actuators."""
        records, wanted = np.zeros(len(rows), self._nominal.dtype), np.isin(self._rows, rows) & self._own
        places, residuals = np.searchsorted(rows, self._rows), np.zeros((1, *self._scales.shape[1:2], 3))

        def keep(step: int, robots: np.ndarray) -> None:
            for lane in np.flatnonzero(wanted[step]):
                record = records[places[step, lane] :][:1]
                record[:] = robots[lane]
                self.robot.repair.correct(record, self._sensed[step, lane], 1.0, residuals)

        self._run(self._centre[None], None, np.zeros((1, 0), int), keep)
        return records

    def _run(
        self,
        before: np.ndarray,
        after: np.ndarray | None,
        switches: np.ndarray,
        watch: Callable[[int, np.ndarray], None] | None = None,
    ) -> np.ndarray:
        """Return the sums of weighted residuals, as [block, lane, candidate, part, axis]."""
        (steps, lanes), count, spec = self._rows.shape, len(before), self.robot.identification
        if (size := lanes * count) not in self._worlds:
            self._worlds[size] = open_replay(self.robot, size, self._values)
        world, correct = self._worlds[size], self.robot.repair.correct
        robots, commands = world.robots, np.zeros((lanes, count, self.commands.shape[1]))
        robots[:] = self._nominal
        Alterations(self.parameters, robots.dtype, np.tile(before - self._centre, (lanes, 1))).apply(
            robots, np.arange(size)
        )
        due = self._switches(robots.dtype, before, after, switches)
        sums = np.zeros((steps // BLOCK, lanes, count, self._scales.shape[1], 3))
        residuals, grid = np.zeros_like(sums[0]), robots.reshape(lanes, count)
        flat = residuals.reshape(lanes, count, -1)
        parts, positions = list(zip(grid, residuals, strict=True)), grid["position"]
        clocks = grid[spec.clock] if spec.clock else np.zeros(grid.shape)
        for step, gains in enumerate(self._gains.tolist()):
            if spec.home:
                positions -= self._moves[step, :, None]
            clocks[:] = self._clocks[step, :, None]
            for (lane, found), sensed, gain in zip(parts, self._sensed[step], gains, strict=True):
                correct(lane, sensed, gain, found)
            flat *= self._weights[step]
            sums[step // BLOCK] += residuals
            for change, which in due.get(step, ()):
                change.apply(robots, which)
            if watch:
                watch(step, robots)
            commands[:] = self._commands[step, :, None]
            world.step(commands.reshape(size, -1))
        return sums

    def _switches(
        self, record: np.dtype, before: np.ndarray, after: np.ndarray | None, switches: np.ndarray
    ) -> dict[int, list[tuple[Alterations, np.ndarray]]]:
        """By step, each change that is due and the candidates that it is for."""
        due = defaultdict(list)
        if after is not None:
            assert self._rows.shape[1] == 1, "a change is searched for only in a short log"
            changes = [Alterations(self.parameters, record, sign * (after - before)) for sign in (1, -1)]
            for index, rows in enumerate(switches.T):
                steps = np.broadcast_to(np.searchsorted(self._rows[:, 0], rows), len(before))
                for step in np.unique(steps).tolist():
                    due[step].append((changes[index % 2], np.flatnonzero(steps == step)))
        return due


def predictor_of(datasets: Sequence[Dataset], parameters: Sequence[Parameter]) -> Predictor:
    """The kind of predictor that this robot's parameters are fitted with."""
    own = datasets[0].robot.identification.predictor
    return (resolve_name(own) if own else Predictor)(datasets, parameters)


def _lanes(lengths: Sequence[int], period: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay the logs' rows out as [step, lane]. Also return where each counts, and where the observer starts afresh."""

    def in_blocks(steps: float) -> int:
        return BLOCK * math.ceil(steps / BLOCK)

    lead_in, firsts = in_blocks(_LEAD_IN / period), np.cumsum([0, *lengths])
    offsets = [np.arange(-lead_in, in_blocks(length)) for length in lengths]
    rows = np.concatenate([a + own.clip(0, n - 1) for a, own, n in zip(firsts, offsets, lengths, strict=False)])
    real = np.concatenate([(own >= 0) & (own < n) for own, n in zip(offsets, lengths, strict=True)])
    lanes = math.ceil(len(rows) * period / _LANE)
    length, overlap = in_blocks(len(rows) / lanes), in_blocks(_OVERLAP / period) * (lanes > 1)
    steps = np.arange(-overlap, length)[:, None]
    places = steps + length * np.arange(lanes)
    real = real.take(places, mode="clip") & (places >= 0) & (places < len(rows))
    return rows.take(places, mode="clip"), real & (steps >= 0), ~real | (steps == -overlap)
