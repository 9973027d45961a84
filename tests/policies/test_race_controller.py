import math

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import BoundPolicy
from entropy_sim.faults import parse_faults
from entropy_sim.tracks.circuits import load_circuit
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world

PERIOD_NS = 20_000_000
CIRCUIT = load_circuit("circuit")


class Racer:
    def __init__(self, start=CIRCUIT.start, faults=(), top_speed=math.inf, monitor=True):
        self.controller = Controller("vehicle-race", CIRCUIT, monitor=monitor)
        self.tracker, self.monitor = self.controller.tracker, self.controller.monitor
        self.tracker.top_speed = top_speed
        self.world = open_world(WORLDS, "batched", 1, 0, parse_faults(faults), start=start)
        self.sensed, self.truth = self.world.reset()[0], self.world.robots[0]

    def run(self, seconds, every=1, until=lambda: False):
        """The signals of each step, by name. It gets a state `every` so many periods."""
        signals = []
        for _ in range(round(50 * seconds / every)):
            command = self.controller.step(self.sensed.tolist(), int(self.truth["steps"]) * PERIOD_NS)
            signals.append(self.controller.signals())
            for _ in range(every):
                self.world.step(command[None])
            if until():
                break
        return dict(zip(self.controller.signal_names, np.transpose(signals), strict=True))

    def lap(self, seconds, every=1):
        signals = self.run(seconds, every, lambda: self.tracker.finished)
        assert self.tracker.finished
        return signals


@pytest.mark.parametrize("every", [1, 2])
def test_it_laps_on_its_own_line_faster_than_the_centre_lines_speeds(every):
    racer = Racer(monitor=every == 1)
    signals = racer.lap(0.8 * CIRCUIT.duration, every)
    assert signals["edge_distance_m"].min() > 0 and signals["tracking_error_m"].max() > 0.5
    assert 7.5 < signals["speed_mps"].max() < 8.3 and racer.monitor.alarms[0] == 0


def test_it_races_from_where_it_stands_on_the_track():
    x, y, yaw = CIRCUIT.pose(400)
    signals = Racer((x - 0.5 * math.sin(yaw), y + 0.5 * math.cos(yaw), yaw + 0.2)).lap(0.85 * CIRCUIT.duration)
    assert signals["edge_distance_m"].min() > 0


def test_off_the_track_it_drives_there_slowly_and_then_races():
    racer = Racer((5, -6, 2.5))
    approach = racer.run(20, until=lambda: racer.tracker.scored)
    assert len(approach["speed_mps"]) > 100 and np.median(approach["speed_mps"]) < 1.7
    assert racer.lap(CIRCUIT.duration)["edge_distance_m"].min() > 0 and racer.monitor.alarms[0] == 0


def test_it_keeps_to_a_bases_top_speed():
    signals = Racer(top_speed=2.0).lap(CIRCUIT.length / 2)
    assert signals["speed_mps"].max() < 2.15 and signals["edge_distance_m"].min() > 0


@pytest.mark.parametrize("onset", [2.5, 5, 8, 11])
def test_the_fallback_takes_over_at_racing_speed_and_stays_on_the_track(monkeypatch, onset):
    racer = Racer()
    racer.run(onset)
    monkeypatch.setattr(BoundPolicy, "run", lambda self: self.outputs["action"].fill(math.nan))
    signals = racer.run(5)
    assert racer.controller.source == "fallback" and not racer.truth["crashed"]
    assert signals["edge_distance_m"].min() > 0 and signals["speed_mps"][-1] < 3.3


def test_a_car_that_leaves_the_track_is_halted():
    racer, reasons = Racer(faults=["steering=0@2"], monitor=False), []
    racer.run(8, until=lambda: reasons.append(racer.tracker.halt_if_lost()) or reasons[-1])
    assert reasons[-1] == "it left the track" and racer.run(4)["speed_mps"][-1] < 0.15


def test_cmd_vel_takes_it_out_of_the_race():
    racer = Racer()
    racer.run(0.3)
    racer.run(4, until=lambda: racer.controller.drive(1.0, 0.2))
    assert racer.sensed[[7, 12]] == pytest.approx((1.0, 0.2), abs=0.12) and racer.monitor.alarms[0] == 0


def test_it_races_as_well_after_a_long_wait():
    racer = Racer()
    racer.controller.follow("still")
    assert racer.run(60)["speed_mps"].max() < 0.2
    racer.controller.follow(CIRCUIT)
    assert racer.lap(0.8 * CIRCUIT.duration)["edge_distance_m"].min() > 0 and racer.monitor.alarms[0] == 0


def test_a_restart_forgets_the_grip_and_the_recurrent_state():
    racer = Racer()
    standing = racer.sensed.tolist()
    first = racer.controller.step(standing, 0)
    racer.controller.restart()
    racer.run(6)
    racer.controller.restart()
    assert np.array_equal(racer.controller.step(standing, 0), first)
