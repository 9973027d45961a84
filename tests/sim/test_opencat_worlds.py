import itertools
import math
from contextlib import closing

import gymnasium
import numpy as np
import pybullet
import pytest
from transforms3d.euler import euler2quat, quat2euler

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.opencat import constants as c
from entropy_sim.opencat import task
from entropy_sim.opencat.body import LIMBS_MASS, turn
from entropy_sim.opencat.bullet_body import BulletBody
from entropy_sim.opencat.description import urdf
from entropy_sim.opencat.imu import settle
from entropy_sim.opencat.interface import CYCLE, MEMORY, SPEC, apply_action, observe
from entropy_sim.opencat.legs import HIPS, paw_place, reach
from entropy_sim.opencat.state import IMU_AGE, PERIOD, TARGETS
from entropy_sim.opencat.world import PASSES, ramp
from entropy_sim.worlds.world import open_world

WORLDS = ["batched", "stiff", "mujoco", "pybullet"]
STAND, LIMP = np.array(c.STAND), np.full(8, np.nan)


def hold(world, pose, steps):
    for _ in range(steps):
        world.step(np.tile(pose, (len(world.robots), 1)))
    return world.robots.copy()


def standing(name, count=3, faults=(), **fixed):
    ranges = {parameter: (value, value) for parameter, value in fixed.items()}
    world = open_world(task.WORLDS, name, count, 0, parse_faults(faults), randomization=ranges)
    world.reset()
    hold(world, STAND, 25)
    return closing(world)


@pytest.fixture
def model():
    client = pybullet.connect(pybullet.DIRECT)
    body = pybullet.loadURDF(str(c.URDF), useFixedBase=True, physicsClientId=client)
    count = pybullet.getNumJoints(body, client)
    links = {pybullet.getJointInfo(body, index, client)[1].decode(): index for index in range(count)}

    def pose(angles):
        for name, angle in zip(c.JOINTS, angles, strict=True):
            pybullet.resetJointState(body, links[name], angle, physicsClientId=client)

    yield client, body, links, pose
    pybullet.disconnect(client)


def test_the_urdf_is_that_of_the_constants():
    assert c.URDF.read_text() == urdf()


def test_our_kinematics_are_those_of_the_urdf(model):
    client, body, links, pose = model
    for angles in np.random.default_rng(0).uniform(c.LOWEST, c.HIGHEST, (10, 8)):
        pose(angles)
        for leg, pair in enumerate(angles.reshape(4, 2)):
            x, _, z = place = pybullet.getLinkState(body, links[f"{c.LEGS[leg].name}_paw"], 0, True, client)[0]
            assert paw_place(leg, *pair) == pytest.approx(place, abs=1e-6)
            assert reach(x - HIPS[leg][0], -z) == pytest.approx(pair, abs=1e-4)


def test_the_joint_ranges_hold_both_poses_and_no_collision(model):
    client, body, links, pose = model
    assert all((np.array(c.LOWEST) <= own).all() and (np.array(c.HIGHEST) >= own).all() for own in (c.STAND, c.REST))
    front, back = ([links[f"left_{end}_{part}"] for part in ("hip", "knee", "paw")] for end in ("front", "back"))
    trunk = (-1, links["battery"], links["head"])
    pairs = [*itertools.product(front, back), *itertools.product((front[2], back[2]), trunk)]
    for a, b, d, e in itertools.product(*(np.linspace(c.LOWEST[joint], c.HIGHEST[joint], 5) for joint in (0, 1, 6, 7))):
        pose([a, b, a, b, d, e, d, e])
        assert not any(pybullet.getClosestPoints(body, body, 0, *pair, physicsClientId=client) for pair in pairs)


@pytest.mark.parametrize(
    ("step", "written"), [(6, [0, 1.5, 4.5, 6, 6]), (5, [0, 1.25, 3.75, 5, 5]), (2, [0, 2, 2, 2, 2])]
)
def test_the_firmware_ramps_a_frame_from_the_period_after_it(step, written):
    with standing("batched", 1) as world:
        robot, targets, seen = world.robots[0], np.zeros(8), []
        robot["delay"] = 1 - 1e-9
        hold(world, STAND + math.radians(step), 1)
        for this_pass in range(PASSES):
            ramp(robot, this_pass, targets)
            seen.append(math.degrees(targets[0] - STAND[0]))
    assert seen == pytest.approx(written)


def test_targets_are_whole_degrees_in_range_and_a_frame_apart():
    with standing("batched") as world:
        for command in np.random.default_rng(0).normal(STAND, 2, (20, 3, 8)).repeat(8, axis=0):
            before = np.degrees(world.states[:, TARGETS:])
            now = np.degrees(world.step(command)[:, TARGETS:])
            assert now == pytest.approx(now.round()) and np.abs(now - before).max() < 6.001
            assert now == pytest.approx(now.clip(np.degrees(c.LOWEST), np.degrees(c.HIGHEST)))


def test_the_imu_reports_the_attitude_five_times_a_second_at_most():
    with standing("stiff", 1) as world:  # in the others, a stand creeps round
        world.robots["attitude"] = euler2quat(0, 0, 2)
        settle(world.robots[0])
        states = np.array([world.step(STAND[None])[0].copy() for _ in range(250)])
    fresh = states[:, IMU_AGE] == 0
    assert 42 <= fresh.sum() <= 50 and states[:, IMU_AGE].max() <= 0.2 + 1e-9
    assert np.array_equal(np.diff(states[:, :IMU_AGE], axis=0).any(axis=1), fresh[1:])
    assert quat2euler(states[-1, :IMU_AGE]) == pytest.approx((0, 0, 2), abs=0.1)


@pytest.mark.parametrize("name", WORLDS)
def test_it_stands_on_its_paws_and_lies_on_its_battery_when_limp(name):
    with standing(name) as world:
        assert world.robots["position"][:, 2] == pytest.approx(0.0795, abs=0.002)
        hold(world, c.REST, 25)
        assert hold(world, LIMP, 50)["position"][:, 2] == pytest.approx(0.0225, abs=0.001)
        assert world.states[0, TARGETS:] == pytest.approx(c.REST) and not world.robots["crashed"].any()


def test_swinging_legs_turn_the_torso_alike_in_every_world():
    pitches = []
    for name in WORLDS:
        with standing(name) as world:
            world.robots["position"][:, 2] = 5
            pitches.append([quat2euler(attitude)[1] for attitude in hold(world, c.LOWEST, 20)["attitude"]])
    assert np.abs(pitches).min() > 0.05 and np.array(pitches[:3]) == pytest.approx(np.array([pitches[3]] * 3), rel=0.1)


@pytest.mark.parametrize("name", WORLDS)
def test_faults_act_from_their_time(name):
    with standing(name, faults=["push=2@1.2", "friction=1.5"]) as world:
        assert not hold(world, STAND, 5)["crashed"].any() and hold(world, STAND, 15)["crashed"].all()
    with standing(name, faults=["push=0.5@1", "friction=0.1@1"]) as world:
        before = world.robots["position"][:, 1].copy()
        slid = hold(world, STAND, 40)["position"][:, 1] - before
        assert slid == pytest.approx(0.5**2 / (2 * c.GRAVITY * world.robots["friction"]), rel=0.1)
    with standing(name, faults=["latency=0.2@1"]) as world:
        before = world.robots["angles"].copy()
        assert hold(world, c.REST, 6)["angles"] == pytest.approx(before, abs=0.005)
        assert np.abs(hold(world, c.REST, 2)["angles"] - before).max() > 0.02
    with standing(name, faults=["servo=0@1", "payload=1@1"]) as world:
        world.robots["position"][:, 2] = 5
        moved = hold(world, STAND + 0.3, 10)["angles"] - STAND
        assert (moved[:, 0] < 0.15).all() and moved[:, 1:] == pytest.approx(0.3, abs=0.05)
        assert (world.robots["mass"] > 0.3).all()
    with pytest.raises(InputError, match="the opencat has no such fault"):
        open_world(task.WORLDS, name, 1, 0, parse_faults(["wind=1"]))


@pytest.mark.parametrize("name", WORLDS)
def test_on_a_slope_it_senses_the_tilt_and_slides_as_a_block_would(name):
    with standing(name, slope=0.15, friction=1.0, imu_bias=0, trim=0) as world:
        hold(world, STAND, 25)
        true, sensed = (quat2euler(attitude)[1] for attitude in (world.robots["attitude"][0], world.states[0, :4]))
        assert sensed - true == pytest.approx(-0.15, abs=0.02)  # the nose is up
        world.robots["friction"], world.robots["edited"] = 0.05, True
        before, after = (hold(world, STAND, steps)["velocity"][:, 0] for steps in (5, 25))
        assert before - after == pytest.approx(c.GRAVITY * (math.sin(0.15) - 0.05 * math.cos(0.15)), rel=0.05)


@pytest.mark.parametrize("name", WORLDS)
def test_a_joint_loses_its_backlash_at_each_reversal(name):
    with standing(name, backlash=math.radians(4)) as world:
        world.robots["position"][:, 2] = 20
        high, low = (hold(world, STAND + math.radians(offset), 12)["angles"] for offset in (10, -10))
        assert np.degrees(high - low) == pytest.approx(16, abs=0.2)


def test_pybullets_friction_is_the_same_at_every_heading():
    moves = []
    for yaw in (0, 0.8):
        with standing("pybullet", 1) as world:
            turn(world.robots[0], yaw)
            before = world.robots[0].copy()
            for step in range(20):  # the sides shuffle against each other, so every paw skids
                hold(world, STAND + 0.3 * math.sin(step / 4) * np.array([1, 0, -1, 0, -1, 0, 1, 0]), 1)
            moves.append(quat2euler(world.robots["attitude"][0])[2] - quat2euler(before["attitude"])[2])
    assert abs(moves[0]) > 0.05 and moves[1] == pytest.approx(moves[0], rel=0.05)


def test_training_draws_robots_from_the_whole_envelope():
    with closing(make_task("opencat", 2000, 0)) as batch:
        batch.reset()
        batch.step(np.zeros((2000, 8)))
        robots = batch.world.robots
    spans = {name: (robots[name].min(), robots[name].max()) for name in ("friction", "backlash")}
    assert spans["friction"] == pytest.approx((0.3, 1.2), abs=0.01)
    assert np.degrees(spans["backlash"]) == pytest.approx((0, 2), abs=0.02)
    assert np.degrees(np.arcsin(np.abs(robots["slope"]).max())) == pytest.approx(5, abs=0.05)
    assert (robots["mass"] + robots["head_mass"] + LIMBS_MASS).max() > 1.3 * 0.3
    weak = robots["torques"] < c.SERVO_TORQUES[0]
    assert weak.sum(axis=1).max() == 1 and weak.any(axis=0).all() and robots["torques"].min() < 0.3 * 0.15


def test_a_robots_episode_does_not_depend_on_its_batch():
    few, many = (open_world(task.WORLDS, "batched", count, 0) for count in (3, 40))
    few.reset(), many.reset()
    assert np.array_equal(hold(few, STAND, 20)["attitude"], hold(many, STAND, 20)["attitude"][:3])


def test_a_bare_body_follows_its_writes_and_feels_its_attitude():
    with closing(BulletBody(0, parse_faults(["push=2@0.5", "friction=1.5"]))) as body:
        for pose in np.linspace(c.REST, [*c.REST[:4], *c.STAND[4:]], 50):
            body.write(pose)
            body.advance(0.021)
        body.advance(1)
        roll, pitch, _, felt = body.imu()
        assert pitch > 0.3 and abs(roll) < 0.1 and not body.fallen  # the nose is down
        assert felt == pytest.approx((-9.81 * math.sin(pitch), 0, 9.81 * math.cos(pitch)), abs=0.7)
        body.write(c.STAND)
        body.start_faults()
        body.advance(0.48)
        assert abs(body.truth()[1]) < 0.01
        body.advance(0.5)
        assert body.fallen
        body.reset()
        assert not body.fallen and body.truth()[2] < 0.04


def test_the_second_step_mirrors_the_first():
    rng, swap = np.random.default_rng(0), np.arange(8) ^ 2
    targets, action, results = STAND + np.radians(rng.integers(-9, 9, 8)), rng.uniform(-1, 1, 8), []
    for side, tick, order in [(1, 2, np.arange(8)), (-1, 2 + CYCLE // 2, swap)]:
        memory = np.array([(0.1, side * 0.2, 1, tick, 0, 0)], MEMORY)[0]
        sensed = np.array([*euler2quat(side * 0.1, 0.05, side * 0.2), PERIOD, *targets[order]])
        observation, command = np.zeros(len(SPEC.observations), np.float32), np.zeros(8)
        observe(memory, sensed, 0.1, side * 0.2, observation)
        apply_action(memory, sensed, action.astype(np.float32), command)
        results.append([*observation, *command[order]])
    assert results[0] == pytest.approx(results[1], abs=1e-6) and results[0][2:5] == pytest.approx(
        [0.2, 0.1, 0.05], 0.02
    )


def test_a_snapshot_continues_exactly():
    task, other = make_task("opencat", 4, 0), make_task("opencat", 4, 1)
    actions = np.random.default_rng(0).uniform(-1, 1, (40, 4, 8))
    task.reset()
    for action in actions[:22]:
        task.step(action)
    other.restore(task.snapshot())
    for action in actions[22:]:
        assert all(map(np.array_equal, task.step(action), other.step(action)))


def test_a_snapshot_of_an_earlier_release_begins_new_episodes():
    task, size = make_task("opencat", 4, 0), 2840  # bytes of a robot's record then
    task.step(np.ones((4, 8)))
    task.restore({"robots": task.snapshot()["robots"].reshape(4, -1)[:, :size].ravel()})
    assert not task.world.robots["steps"].any() and task.world.states[:, TARGETS:] == pytest.approx(
        np.tile(STAND, (4, 1))
    )


def test_no_gait_is_built_in_and_a_seed_repeats():
    with closing(gymnasium.make("entropy_sim:entropy/opencat-v0")) as env:
        first, _ = env.reset(seed=3)
        steps = [env.step(np.zeros(8, np.float32)) for _ in range(250)]
        assert [step[3] for step in steps] == [False] * 249 + [True]
        assert not np.abs([step[0][-8:] for step in steps]).max() > 1e-6
        assert np.array_equal(env.reset(seed=3)[0], first)
