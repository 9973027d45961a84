import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.tracks.circuits import load_circuit, nearest_row, random_circuit
from entropy_sim.tracks.track import CURVATURE, LEFT, RIGHT
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import F1TENTH
from entropy_sim.vehicle.grip import ESTIMATE, update_grip
from entropy_sim.vehicle.race_interface import clearances
from entropy_sim.vehicle.race_task import SCORING, reward
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world


def ring(folder, right, left, turn=math.tau):
    """Anticlockwise, with a radius of 10 m."""
    angles = np.linspace(0, turn, 200, endpoint=False)
    columns = np.column_stack([10 * np.cos(angles), 10 * np.sin(angles), np.full((200, 2), (right, left))])
    np.savetxt(file := folder / "ring.csv", columns, delimiter=",", header="x,y,w_tr_right,w_tr_left", comments="")
    return file


def test_a_frames_edges_are_those_of_the_file(tmp_path):
    frame = load_circuit(ring(tmp_path, right=1.5, left=0.5)).frame
    radii = np.hypot(frame[:, 0], frame[:, 1])
    assert radii + frame[:, RIGHT] == pytest.approx(11.5, abs=0.01)
    assert radii - frame[:, LEFT] == pytest.approx(9.5, abs=0.01)


def test_a_frame_is_smoother_than_its_centre_line_and_stays_inside():
    for circuit in (load_circuit("circuit"), random_circuit(3000, 0)[0]):
        assert circuit.frame[:, [RIGHT, LEFT]].min() > 0.25
        assert np.square(circuit.frame[:, CURVATURE]).sum() < 0.8 * np.square(circuit.rows[:, CURVATURE]).sum()


@pytest.mark.parametrize(
    ("shape", "cause"), [((1, 1, 3.0), "ends where it begins"), ((0.3, 0.3), r"0\.60 m wide, and a race needs 0\.8 m")]
)
def test_a_track_that_is_open_or_too_narrow_is_refused(tmp_path, shape, cause):
    with pytest.raises(InputError, match=rf"ring\.csv.*{cause}"):
        load_circuit(ring(tmp_path, *shape))


def hairpins(folder, width):
    """Two straights 1.4 m apart, so that the centre line turns at a radius of 0.7 m. It starts in mid-straight."""
    bend = 10 + 0.7 * np.exp(1j * np.linspace(-math.pi / 2, math.pi / 2, 12))
    half = np.concatenate([np.arange(0, 10, 0.2) - 0.7j, bend, np.arange(9.8, 0.1, -0.2) + 0.7j])
    line = np.append(half, -half)
    np.savetxt(file := folder / "pins.csv", np.c_[line.real, line.imag, np.full((len(line), 2), width)], delimiter=",")
    return f"{file}#x,y,w_tr_right,w_tr_left"


def test_a_hairpin_that_is_too_tight_for_the_centre_line_is_taken_wide(tmp_path):
    rows = load_circuit(hairpins(tmp_path, (1.0, 0.6))).rows
    from_wall = np.hypot(np.maximum(np.abs(rows[:, 0]) - 10, 0), rows[:, 1])
    assert np.abs(rows[:, CURVATURE]).max() <= 1.1 and 0.1 + 0.155 < from_wall.min() < from_wall.max() < 1.7 - 0.155
    assert rows[0, :2] == pytest.approx((0, -0.7), abs=0.05)
    with pytest.raises(InputError, match="not feasible"):
        load_circuit(hairpins(tmp_path, (0.3, 0.6)))


def test_clearance_is_that_of_the_body_and_not_of_its_centre(tmp_path):
    frame = load_circuit(ring(tmp_path, 1, 1)).frame

    def at(yaw):
        row = nearest_row(frame, (10.5, 0, math.pi / 2))
        return clearances(F1TENTH, frame, float(row), 10.5, 0.0, math.cos(yaw), math.sin(yaw))

    assert at(math.pi / 2) == pytest.approx((1.5 - 0.155, 0.5 - 0.155), abs=0.01)
    assert at(math.pi / 2 - 0.3)[1] == pytest.approx(0.5 - 0.155 - 0.29 * math.sin(0.3), abs=0.015)


def test_progress_earns_less_near_an_edge_and_in_a_slide():
    weights = SCORING["rewards"]
    assert reward(weights, 4.0, 0.5, 0.1) == 0.5
    assert reward(weights, 4.0, 0.0, 0.1) < 0.05 < reward(weights, 4.0, 0.5, 0.6) < 0.4


@pytest.mark.parametrize("share", [0.6, 0.85, 1.1])
def test_grip_is_estimated_long_before_the_tyres_saturate(share):
    world = open_world(WORLDS, "batched", 1, 0, parse_faults([f"friction={share}"]))
    (sensed,), estimate = world.reset(), np.zeros(1, ESTIMATE)[0]
    for step in range(300):
        world.step(np.array([[0.07 * math.sin(step / 20), min(4.0, step / 20)]]))  # up to 3 m/s^2 of cornering
        update_grip(F1TENTH, estimate, sensed[7], sensed[8], sensed[12], c.PERIOD)
    assert 1 / estimate["compliance"] == pytest.approx(world.robots["friction"][0], rel=0.12)


@pytest.mark.parametrize("speed", [0.0, 6.0])
def test_noise_at_rest_or_on_a_straight_is_no_evidence_of_grip(speed):
    estimate = np.zeros(1, ESTIMATE)[0]
    for forward, left, yaw_rate in np.random.default_rng(0).normal((speed, 0, 0), (0.03, 0.03, 0.02), (3000, 3)):
        update_grip(F1TENTH, estimate, forward, left, yaw_rate, c.PERIOD)
    assert 1 / estimate["compliance"] == pytest.approx(0.9)


def test_a_car_at_full_throttle_leaves_the_track_and_its_episode_ends():
    task, ended = make_task("vehicle-race", 16, 0), np.zeros(16, bool)
    task.reset()
    for _ in range(400):
        ended |= task.step(np.tile([0.0, 1.0], (16, 1))).terminated
    assert ended.mean() > 0.8


def test_the_task_is_a_gymnasium_environment():
    check_env(gymnasium.make("entropy_sim:entropy/vehicle-race-v0").unwrapped, skip_render_check=True)
