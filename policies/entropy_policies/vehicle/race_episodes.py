"""A racing car's episodes. Each starts from rest, and fails when any part of the car crosses an edge."""

from collections.abc import Sequence

import numpy as np

from entropy_policies.episodes import Episodes, Metrics, Rollout
from entropy_policies.vehicle.episodes import TrackEpisodes
from entropy_policies.vehicle.race_control import RaceControl
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.tracks.circuits import Circuit, nearest_row, random_circuit
from entropy_sim.tracks.speeds import TOP_SPEED
from entropy_sim.tracks.track import SPACING
from entropy_sim.vectors import norm, vector
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.constants import PERIOD
from entropy_sim.vehicle.race_task import SCORING, reward, true_motion
from entropy_sim.vehicle.task import true_errors

_BETWEEN_STARTS, _CLEAR_ROWS = 40, 400  # rows of a random track: between its cars, and unused at each end


class RaceEpisodes(TrackEpisodes):
    """One lap from the start of the centre line. The error is the distance from that line, which is no fault."""

    control: RaceControl

    def __init__(self, control: RaceControl, reference: Circuit | None, faults: Sequence[Fault] = ()) -> None:
        super().__init__(control, reference, faults)
        assert reference is not None
        control.enter(reference.frame, nearest_row(reference.frame, reference.start), reference.top_speed)
        self._clearances = np.full(len(self.now), np.inf)

    def before_motion(self, step: int) -> None:
        control, track = self.control, self._track
        assert control.frame is not None
        cars, lines = (self.world.robots, control.memories, control.racers), (track.rows, control.frame)
        self.over = _measure(control.car, self.now, self._laps, self._clearances, cars, lines, step, self._fewest_steps)

    def finish(self, rollout: Rollout) -> None:
        super().finish(rollout)
        rollout.extra["edge_distance_m"] = self._clearances

    def metrics(self, rollout: Rollout) -> Metrics:
        return super().metrics(rollout) | {"edge_distance_m": float(self._clearances.min())}


class RandomRaces(Episodes):
    """Each car starts at a place of its own on one long random track."""

    control: RaceControl

    def __init__(self, control: RaceControl, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, steps)
        starts = _CLEAR_ROWS + _BETWEEN_STARTS * np.arange(len(self.now))
        rows = round(1.25 * (starts[-1] + steps * PERIOD * TOP_SPEED / SPACING)) + _CLEAR_ROWS  # the frame is shorter
        self._circuit, abreast = random_circuit.__wrapped__(rows, int(random.integers(2**62)))  # not to be cached
        control.memories["progress"] = centre = abreast[starts].astype(int)
        control.enter(self._circuit.frame, starts, TOP_SPEED)
        self.world_options = {"start": np.array([self._circuit.pose(row) for row in centre])}
        self._lost = np.zeros(len(starts), bool)

    def reference(self, step: int) -> np.ndarray:
        return self._circuit.rows

    def before_motion(self, step: int) -> None:
        _find_lost(self.control.car, self.world.robots, self.control.racers, self._circuit.frame, self._lost)

    def failed(self) -> np.ndarray:
        return self._lost


@kernel
def _find_lost(car: Chassis, robots: np.ndarray, racers: np.ndarray, frame: np.ndarray, lost: np.ndarray) -> None:
    for index in range(len(robots)):
        lost[index] |= robots[index].crashed or true_motion(car, robots[index], racers[index], frame)[1] < 0


@kernel
def _measure(
    car: Chassis,
    steps: np.ndarray,
    laps: np.ndarray,
    clearances: np.ndarray,
    cars: tuple[np.ndarray, np.ndarray, np.ndarray],
    lines: tuple[np.ndarray, np.ndarray],
    step: int,
    fewest_steps: int,
) -> bool:
    """Returns whether every episode is over."""
    (robots, memories, racers), (rows, frame), all_done = cars, lines, True
    for index in range(len(robots)):
        now, lap, robot = steps[index], laps[index], robots[index]
        now.reward, now.scored = 0.0, not lap.done
        if lap.done:
            continue
        rate, clearance, slip = true_motion(car, robot, racers[index], frame)
        now.error, now.speed = true_errors(robot, memories[index], rows)[0], norm(vector(robot.velocity))
        if not lap.time:
            # Progress sums to the same in any lap. Weighted by its rate, it sums to more in a faster one.
            now.reward = reward(SCORING.rewards, rate, clearance, slip) * abs(rate) / TOP_SPEED
            lap.time = step * PERIOD if memories[index].progress >= len(rows) else 0.0
        clearances[index], lap.lost = min(clearances[index], clearance), robot.crashed or clearance < 0
        lap.done = lap.lost or (lap.time > 0 and step >= fewest_steps)
        all_done &= lap.done
    return all_done
