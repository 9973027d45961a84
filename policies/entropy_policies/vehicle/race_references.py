"""The references of `vehicle-race`: a circuit to race on. Goals, paths and `cmd_vel` are followed as by `vehicle`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from entropy_policies.vehicle.race_control import RaceControl
from entropy_policies.vehicle.references import NO_APPROACH, Tracks, TrackTracker
from entropy_sim.errors import InputError
from entropy_sim.tracks.circuits import Circuit, load_circuit, nearest_row
from entropy_sim.tracks.files import BUILT_IN, DEFAULT_CIRCUIT, read_line
from entropy_sim.tracks.track import LEFT, RIGHT, Track, offset, projected
from entropy_sim.vehicle.chassis import chassis, require_steerable

_ALIGNED = 0.9  # rad from the track's direction, within which a car between the edges may race at once
_BEYOND = 0.15  # m by which a car seems to be over an edge before it counts as lost, since a localizer errs
_LONGEST_CATCH_UP = 50  # periods


@dataclass(frozen=True)
class Circuits(Tracks):
    default = DEFAULT_CIRCUIT

    def load(self, name: str) -> Track | None:
        if name == self.still:
            return None
        circuit = load_circuit(name, self.speed_scale)
        require_steerable(circuit, chassis(self.constants))
        return circuit

    def check_for_hardware(self, name: str) -> None:
        super().check_for_hardware(name)
        if name not in (self.still, *BUILT_IN) and read_line(name).widths is None:
            raise InputError(f"{name}: on hardware a race needs the track's widths, as w_tr_right and w_tr_left")


class RaceTracker(TrackTracker):
    """It races once the car is on a circuit. Its signals are those of the centre line."""

    _control: RaceControl

    def advance(self, states: np.ndarray, periods: int) -> np.ndarray:
        rows, control = super().advance(states, periods), self._control
        if self.arc is not None or self.approach.track is not None or not isinstance(self._track, Circuit):
            control.frame = None
        elif control.frame is None:
            frame = self._track.frame
            control.enter(frame, nearest_row(frame, self._pose()), min(self._track.top_speed, self.top_speed))
        else:
            for _ in range(min(periods - 1, _LONGEST_CATCH_UP)):
                control.racers["progress"] = projected(control.frame, control.racers["progress"][0], *self._pose()[:2])
        control.racers["skipped"] = periods - 1
        self.scored = control.frame is not None  # a lap counts from a standing start
        return rows

    def join(self, reference: Track | None) -> None:
        self._control.frame = None
        if not (isinstance(reference, Circuit) and self._is_on(reference)):
            return super().join(reference)
        self._track, self.arc, self.approach = self._within_top_speed(reference), None, NO_APPROACH
        self.rows, self._lap_end = self._track.rows, math.inf
        self.memory["progress"] = nearest_row(self.rows, self._pose())

    def halt_if_lost(self) -> str | None:
        if self._control.frame is None or self.arc is not None:
            return super().halt_if_lost()
        if self._control.racers["clearance"][0] > -_BEYOND:
            return None
        self.drive(0, 0)
        return "it left the track"

    def warm_up(self, step: Callable[[], object]) -> None:
        super().warm_up(step)
        projected(self.rows, 0.0, 0.0, 0.0)

    def _is_on(self, circuit: Circuit) -> bool:
        x, y, yaw = pose = self._pose()
        row = nearest_row(circuit.rows, pose)
        ahead, left = offset(circuit.rows, float(row), x, y)
        inside = -circuit.rows[row, RIGHT] < left < circuit.rows[row, LEFT] and abs(ahead) < 1
        return bool(inside and abs(math.remainder(yaw - circuit.pose(row)[2], math.tau)) < _ALIGNED)
