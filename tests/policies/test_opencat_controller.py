import math
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from transforms3d.euler import euler2quat, quat2euler

from entropy_policies.bags.layout import Source
from entropy_policies.controller import Controller
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.poses import LyingDown
from entropy_policies.opencat.references import WALKS
from entropy_policies.policy import load_policy
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.opencat.constants import HIGHEST, LOWEST, REST, STAND
from entropy_sim.opencat.state import IMU_AGE, TARGETS
from entropy_sim.opencat.task import WORLDS
from entropy_sim.worlds.world import open_world

STORED = Path(__file__).parents[1] / "released/policies/opencat-ppo.onnx"
PERIOD_NS = 40_000_000
AT_REST = [1, 0, 0, 0, 0, *REST]


class Cat:
    def __init__(self, walk="walk", seed=0):
        self.controller, self.world = Controller("opencat-ppo", WALKS[walk]), open_world(WORLDS, "batched", 1, seed)
        self.sensed, self.truth = self.world.reset()[0], self.world.robots[0]

    def run(self, steps, twist=None, alter=lambda sensed: sensed):
        """How far each command is from the targets before it, in degrees."""
        moves = []
        for _ in range(steps):
            if twist:
                self.controller.drive(*twist)
            assert self.controller.step(alter(self.sensed.tolist()), int(self.truth["steps"]) * PERIOD_NS) is not None
            command = self.controller.command
            assert command == pytest.approx(np.radians(np.degrees(command).round()).clip(LOWEST, HIGHEST))
            moves.append(round(np.degrees(np.abs(command - self.sensed[TARGETS:]).max()), 6))
            self.world.step(command[None])
        return moves

    def speed(self, **options):
        before = self.truth["position"].copy()
        self.run(56, **options)
        return np.linalg.norm(self.truth["position"] - before) / (56 * 0.04)

    @property
    def stands(self):
        return np.allclose(self.controller.command, STAND) and self.truth["position"][2] > 0.075


def test_it_stands_up_gently_and_then_walks_within_the_firmwares_limit():
    cat = Cat()
    assert max(cat.run(35)) == 2 and cat.stands and not cat.controller.tracker.scored
    assert max(cat.run(40)) == 6 and cat.controller.tracker.scored
    assert cat.speed() == pytest.approx(0.15, rel=0.2) and not cat.controller.monitor.alarms[0]


def test_it_sees_and_commands_what_training_would():
    with closing(make_task("opencat", 1, 0)) as task:
        policy, episode = load_policy("opencat-ppo"), task._episodes[0]
        control, observations = Control(policy), task.reset()
        control.up[:] = True  # where training begins
        for _ in range(200):
            commands = control.step(task.world.states, (episode["speed"], episode["yaw_rate"]))
            assert control.observations == pytest.approx(observations, abs=1e-6)
            observations = task.step(control.actions).observations
            assert commands == pytest.approx(task.world.states[:, TARGETS:])
        assert np.linalg.norm(task.world.robots["position"][0, :2]) > 0.1


def test_on_zero_it_does_not_move_at_all():
    cat = Cat("stand")
    cat.run(40)
    assert max(cat.run(50, (0, 0))) == 0 and cat.stands


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opencat-ppo", "opencat-sac-adaent"])
def test_after_ten_minutes_of_standing_it_has_not_moved_and_walks_as_before(name):
    control, world = Control(load_policy(name), monitored=False), open_world(WORLDS, "stiff", 1, 0)
    world.reset()

    def distance(walk, seconds):
        before = world.robots["position"][0].copy()
        for _ in range(25 * seconds):
            world.step(control.step(world.states, WALKS[walk]))
        return np.linalg.norm(world.robots["position"][0] - before)

    distance("stand", 3)
    first = distance("walk", 4)
    distance("stand", 3)
    assert distance("stand", 600) < 0.002 and control.commands[0] == pytest.approx(STAND)
    assert distance("walk", 4) == pytest.approx(first, rel=0.1) and first > 0.4


def test_the_entropy_depends_on_the_state_and_the_action_on_the_past():
    policy, cat, entropies = load_policy("opencat-ppo"), Cat(), []
    cat.run(90)
    for _ in range(14):
        cat.run(1)
        entropies.append(cat.controller.signals()[cat.controller.signal_names.index("entropy")])
    fresh, control = policy.bind(1), cat.controller.control
    fresh.observations[:] = control.observations
    fresh.run()
    assert np.ptp(entropies) > 0.3 and np.abs(fresh.outputs["action"] - control.actions).max() > 0.05


def test_cmd_vel_expires_and_the_walk_does_not_come_back_until_a_restart():
    cat = Cat()
    cat.run(80, (0.1, 0))
    assert cat.speed(twist=(0.1, 0)) == pytest.approx(0.1, rel=0.2)
    cat.run(11)
    assert cat.controller.tracker.target()[0] == 0.1
    cat.run(1)
    assert cat.controller.tracker.target()[0] < 0.1
    cat.run(25)
    cat.controller.reset()
    assert max(cat.run(30)) == 0 and cat.stands
    cat.controller.restart()
    assert max(cat.run(30)) == 6


def test_requests_are_held_to_what_it_can_do():
    cat = Cat("stand")
    cat.run(150, (1e300, -1e300))
    assert cat.controller.tracker.target() == pytest.approx((0.17, -0.5)) and not cat.truth["crashed"]
    with pytest.raises(InputError, match="not finite"):
        cat.controller.drive(math.nan, 0)
    with pytest.raises(InputError, match="reference's speed or yaw rate is not finite"):
        Controller("classical", (math.nan, 0), robot="opencat")


def test_neither_the_sign_of_the_quaternion_nor_the_wrap_of_yaw_matters():
    def turned(sensed):
        roll, pitch, yaw = quat2euler(sensed[:IMU_AGE])
        return [*-euler2quat(roll, pitch, yaw + 3), *sensed[IMU_AGE:]]

    plain, other = Cat("left"), Cat("left")
    assert plain.run(120) == other.run(120, alter=turned)
    assert plain.controller.control.observations == pytest.approx(other.controller.control.observations, abs=1e-5)
    assert quat2euler(plain.truth["attitude"])[2] > 0.3


def test_a_board_without_yaw_turns_and_then_goes_straight():
    def no_yaw(sensed):
        return [*euler2quat(*quat2euler(sensed[:IMU_AGE])[:2], 0), *sensed[IMU_AGE:]]

    cat = Cat("left")
    cat.run(200, alter=no_yaw)
    assert quat2euler(cat.truth["attitude"])[2] > 0.5 and cat.controller.control.memories["heading_error"] == 0


def tipped(sensed):
    return [*euler2quat(0.7, 0, 0), *sensed[IMU_AGE:]]


def test_a_stumble_drops_it_to_the_floor_and_a_second_keeps_it_there():
    cat = Cat()
    cat.controller = Controller(STORED, WALKS["walk"])  # its tilt limit trips at once
    cat.run(90)
    assert max(cat.run(15, alter=tipped)) == 6 and cat.controller.command == pytest.approx(REST)
    assert cat.controller.monitor.reason().startswith("tilt_rad") and cat.truth["position"][2] < 0.045
    assert max(cat.run(49)) == 0 and max(cat.run(30)) == 2
    cat.run(30)
    assert cat.controller.source is Source.POLICY and cat.speed() > 0.12
    cat.run(1, alter=tipped)
    cat.run(300)
    assert cat.controller.command == pytest.approx(REST) and "stumbles is 2" in cat.controller.monitor.reason()


@pytest.mark.parametrize("policy", ["opencat-ppo", STORED])
def test_only_a_new_record_can_surprise_it(policy):
    cat = Cat()
    cat.controller = Controller(policy, WALKS["walk"])
    cat.run(200)
    column, values, fresh = cat.controller.signal_names.index("surprise"), [], []
    for _ in range(100):
        fresh.append(cat.sensed[IMU_AGE] == 0)
        cat.run(1)
        values.append(cat.controller.signals()[column])
    assert np.array_equal(np.diff(values) != 0, fresh[1:]) and 0.4 < np.mean(values) < 1.6


def test_a_file_with_the_usual_dynamics_head_still_walks():
    policy = load_policy(STORED)
    heads = policy.metadata.heads
    usual = heads.model_copy(update={"scales": tuple(scale._replace(column=2) for scale in heads.scales)})
    cat = Cat()
    cat.controller = Controller(policy.changed(heads=usual, thresholds={}), WALKS["walk"])
    cat.run(90)
    assert cat.speed() > 0.12


def test_lost_records_bring_it_to_a_stand_without_a_jump_and_it_walks_on_after():
    def alter(sensed):
        return [*sensed[:IMU_AGE], 0.6, *sensed[TARGETS:]]

    cat = Cat()
    cat.run(90)
    assert max(cat.run(40, alter=alter)) == 2 and cat.stands
    assert cat.controller.source is Source.FALLBACK and cat.controller.monitor.reason().startswith("imu_age_s")
    assert max(cat.run(49)) == 0
    cat.run(25)
    assert cat.controller.source is Source.POLICY and cat.speed() > 0.12


def test_an_action_that_is_not_finite_never_reaches_a_joint(monkeypatch):
    cat = Cat()
    cat.run(90)
    monkeypatch.setattr(
        type(cat.controller.control._actor), "run", lambda _: cat.controller.control.actions.fill(np.nan)
    )
    assert max(cat.run(30)) == 2 and cat.stands and cat.controller.source is Source.FALLBACK


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [(6, math.nan, "not finite"), (4, math.inf, "not finite"), (0, 0, "unit"), (4, -1, "future"), (5, 75, "radians")],
)
def test_a_bad_state_gets_no_command_and_trips_the_monitor(column, value, problem):
    controller, bad = Controller("opencat-ppo"), AT_REST.copy()
    bad[column] = value
    assert controller.step(bad, 0) is None and problem in controller.problem
    assert (
        controller.step(AT_REST, PERIOD_NS) is not None
        and controller.source is Source.FALLBACK
        and np.isfinite(controller.signals()).all() is not None
    )


def test_arming_again_leaves_no_history():
    used, fresh = Cat("left"), Cat("left")
    used.run(100)
    used.controller.reset()
    for step in range(20):
        for cat in (used, fresh):
            assert cat.controller.step([*euler2quat(0, 0, 1), 0, *STAND], step * PERIOD_NS) is not None
        assert np.array_equal(used.controller.control.observations, fresh.controller.control.observations)
        assert np.array_equal(used.controller.control.actions, fresh.controller.control.actions)


@pytest.mark.parametrize("steps", range(80, 94, 3))
def test_the_controlled_stop_holds_and_then_lies_down_from_any_phase(steps):
    cat, stop = Cat(seed=steps), LyingDown()
    cat.run(steps)
    stop.begin(cat.sensed, cat.controller.command)
    commands = [cat.sensed[TARGETS:].copy()]
    while (command := stop.command(np.full(13, np.nan))) is not None:
        commands.append(command)
        cat.world.step(command[None])
    moves = np.degrees(np.abs(np.diff(commands, axis=0))).max(axis=1)
    assert not moves[:12].any() and moves.max() < 2.001 and len(moves) < 70
    assert commands[-1] == pytest.approx(REST) and cat.truth["position"][2] < 0.04 and not cat.truth["crashed"]


def test_another_robots_policy_is_refused():
    with pytest.raises(InputError, match="quadrotor"):
        Controller("quadrotor-ppo", robot="opencat")
