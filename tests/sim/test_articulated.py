"""Robots from a URDF or an MJCF: reading them, and their two simulators."""

import codecs
import math
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pybullet_data
import pytest

from entropy_ctrl.cli import main
from entropy_ctrl.drivers.polled import Driver
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_policies.controller import Controller
from entropy_policies.registry import robot_spec
from entropy_sim.articulated.description import Description
from entropy_sim.articulated.mjcf import _warn_once, mjcf_text
from entropy_sim.catalogue import make_task
from entropy_sim.environments import TaskEnv
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.task_file import read_task_file
from entropy_sim.terms import TaskConfig
from entropy_training.sweeps.grid import read_runs

mujoco = pytest.importorskip("mujoco")

EXAMPLES, BULLET = Path(__file__).parents[2] / "examples", Path(pybullet_data.getDataPath())
GYM = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
PENDULUM = """<?xml version="1.0"?>
<robot name="pendulum">
  <link name="stand"/>
  <link name="arm">
    <inertial><origin xyz="0 0 -0.5"/><mass value="2"/><inertia ixx="0.1" ixy="0" ixz="0" iyy="0.1" iyz="0" izz="0.01"/>
    </inertial>
    <collision><geometry><sphere radius="0.1"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="stand"/><child link="arm"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="30" velocity="9"/>
  </joint>
</robot>
"""
SECTION = "robot:\n  model: model.xml\n  actuators:\n    shoulder: {control: effort}\n"
TETRAHEDRON = "v 0 0 0\nv .2 0 0\nv 0 .2 0\nv 0 0 .2\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def load(folder, section=SECTION, model=PENDULUM):
    (folder / "model.xml").write_bytes(model if isinstance(model, bytes) else model.encode())
    (folder / "thing.yaml").write_text(section)
    return robot_spec(read_task_file(folder / "thing.yaml").task)


def described(spec):
    return Description.model_validate_json(spec.task.description)


def exact_world(spec, name, faults=(), count=1):
    """Robots with their nominal parameters, in their pose."""
    fixed = {name: (row.nominal,) * 2 for name, row in spec.parameters.items() if row.randomization}
    world = spec.open_world(name, count, 0, parse_faults(faults), {}, randomization=fixed)
    world.restart(np.ones(count, bool), spread=0)
    return closing(world)


@pytest.mark.slow
@pytest.mark.parametrize("world", ["mujoco", "pybullet"])
def test_a_pendulum_swings_with_its_known_period(tmp_path, world):
    with exact_world(load(tmp_path), world) as opened:
        opened.robots["joint_positions"], angles = 0.05, []
        for _ in range(200):
            opened.step(np.zeros((1, 1)))
            angles.append(opened.robots["joint_positions"][0, 0])
    swing = 0.05 * np.cos(math.sqrt(2 * 9.81 * 0.5 / (0.1 + 2 * 0.25)) * 0.02 * np.arange(1, 201))
    assert angles == pytest.approx(swing, abs=0.001)


@pytest.mark.parametrize("world", ["mujoco", "pybullet"])
@pytest.mark.parametrize(
    ("actuator", "command", "faults", "balance"),
    [
        ("kp: 20, kd: 3", 0.5, "", lambda angle: 20 * (0.5 - angle) - 9.81 * math.sin(angle)),
        ("kp: 20, kd: 3", 0.5, "kp=0.5 mass_arm=2", lambda angle: 10 * (0.5 - angle) - 19.62 * math.sin(angle)),
        ("kp: 20, kd: 3, effort: 2", 1.5, "motor_shoulder=0.5", lambda angle: 1 - 9.81 * math.sin(angle)),
        ("control: velocity, kd: 3, scale: 5", 1.0, "", lambda angle: 3 - 9.81 * math.sin(angle)),
        ("control: effort", 4.0, "", lambda angle: 4 - 9.81 * math.sin(angle)),
        ("kp: 20, kd: 3", math.nan, "", math.sin),
    ],
)
def test_an_actuator_settles_where_its_effort_meets_gravity(tmp_path, world, actuator, command, faults, balance):
    section = (
        SECTION.replace("control: effort", actuator) + "  joints: {shoulder: {damping: 3}}\n  pose: {shoulder: 0.2}"
    )
    with exact_world(load(tmp_path, section), world, faults) as opened:
        for _ in range(200):
            opened.step(np.array([[command]]))
        assert balance(opened.robots["joint_positions"][0, 0]) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("name", ["hopper", "half_cheetah", "ant", "humanoid", "reacher", "inverted_double_pendulum"])
def test_an_mjcf_keeps_its_dynamics(tmp_path, name):
    """They have several joints in a body, joints off its origin or with a `ref`, and fixed bodies."""
    original = mujoco.MjModel.from_xml_path(str(GYM / f"{name}.xml"))
    joint = original.joint(original.actuator_trnid[0, 0]).name
    spec = load(tmp_path, f"robot: {{model: {GYM / name}.xml, actuators: {{{joint}: {{control: effort}}}}}}")
    ours, random, forces = mujoco.MjModel.from_xml_string(mjcf_text(described(spec))), np.random.default_rng(0), []
    positions, (velocities, accelerations) = random.normal(0, 0.5, ours.nq), random.normal(0, 2, (2, ours.nv))
    for model in (original, ours):
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.qacc = positions, velocities, accelerations
        mujoco.mj_inverse(model, data)
        forces.append(data.qfrc_inverse.copy())
    assert forces[1] == pytest.approx(forces[0], rel=0.01, abs=0.05)
    assert described(spec).actuators[0].effort == original.actuator_gear[0, 0] * original.actuator_ctrlrange[0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("a1/a1.urdf", "floating: true, pose: {'*_upper_joint': 0.8, '*_lower_joint': -1.5}"),
        ("mini_cheetah/mini_cheetah.urdf", "floating: true, inertia: shapes, joints: {'*': {limits: [-3, 3]}}"),
        ("kuka_iiwa/model.urdf", "pose: {lbr_iiwa_joint_2: 0.5}"),
    ],
)
def test_both_simulators_move_a_public_urdf_alike(tmp_path, model, settings):
    actuators = "actuators: {'*': {kp: 60, kd: 2, effort: 100}}"
    spec = load(tmp_path, f"robot: {{model: 'package://pybullet_data/{model}', {actuators}, {settings}}}")
    robot, poses = described(spec), []
    command = np.array([[joint.pose + 0.15 for joint in robot.joints]])
    for name in ("mujoco", "pybullet"):
        with exact_world(spec, name) as world:
            world.robots["position"][:, 2] += 5 * robot.floating  # in free fall, where the dynamics must be the same
            world.robots["rates"] = np.multiply((0.5, -1, 2), robot.floating)
            for _ in range(15):
                world.step(command)
            poses.append(world.robots["link_poses"][0, :, :3].copy())
    assert poses[0] == pytest.approx(poses[1], abs=0.015)


@pytest.mark.parametrize("world", ["mujoco", "pybullet"])
def test_the_quadruped_stands_and_its_stop_lays_it_down(world):
    spec = robot_spec(read_task_file(EXAMPLES / "quadruped.yaml").task)
    stop, pose = spec.controlled_stop({}), np.array([joint.pose for joint in described(spec).joints])
    with exact_world(spec, world) as opened:
        robots = opened.robots
        for _ in range(25):
            opened.step(pose[None])
        assert (
            robots["position"][0, 2] == pytest.approx(0.3, abs=0.02) and np.abs(robots["feet"][0, :, 2]).max() < 0.006
        )
        stop.begin(opened.states[0], pose)
        while (command := stop.command(opened.states[0])) is not None:
            opened.step(command[None])
            assert abs(robots["velocity"][0, 2]) < 0.4
        assert robots["position"][0, 2] < 0.13 and not robots["crashed"][0]


def test_a_robot_whose_simulation_diverges_crashes_alone_and_quietly(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with exact_world(load(tmp_path), "mujoco", count=2) as world:
        world.robots["joint_velocities"][0] = 1e12
        assert np.isfinite(world.step(np.zeros((2, 1)))).all() and world.robots["crashed"].tolist() == [True, False]
    assert "WARNING" not in "".join(capfd.readouterr()) and not list(tmp_path.glob("MUJOCO*"))


def test_the_number_of_threads_changes_no_result(tmp_path, monkeypatch):
    spec, states = load(tmp_path), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        with closing(spec.open_world("mujoco", 64, 0, (), {})) as world:
            world.reset()
            world.robots["joint_velocities"][::16] = 1e12  # so that the threads have something to warn of
            states.append([world.step(np.ones((64, 1))).copy() for _ in range(5)])
    assert np.array_equal(*states)


def test_without_a_policy_it_only_stops(tmp_path):
    spec = load(tmp_path, SECTION.replace("effort", "effort, kd: 2"))
    assert Controller("classical", robot=spec.name).step([1, 0, 0, 0, 0, 0.3, 1.5], 0) == pytest.approx([-3])


def test_a_plugins_driver_reads_its_state_and_must_say_how_it_goes_limp(tmp_path):
    class Board(Driver):
        reading = (1, 0, 0, 0, 0, 0.3, 1.5)
        open = write = release = lambda *_: None

        def read(self):
            return self.reading

    robot = Robot(load(tmp_path, SECTION + "  crash: {joints: {shoulder: 1}}").name)
    with pytest.raises(InputError, match="needs a `rest` of its own"):
        Board(robot, DriverParameters())
    Board.rest = lambda _: None
    (board := Board(robot, DriverParameters())).step(None)
    assert board.state.tolist() == list(board.reading) and board.trouble() is None
    board.reading = (1, 0, 0, 0, 0, 1.2, 0)
    board.step(None)
    assert board.trouble() == "a joint went too far from its pose"


@pytest.mark.slow
def test_a_snapshot_continues_exactly_and_the_terms_add_up_to_the_reward():
    name = read_task_file(EXAMPLES / "quadruped.yaml").task
    first, second, actions = (
        make_task(name, 3, 0),
        make_task(name, 3, 1),
        np.random.default_rng(0).normal(size=(9, 3, 12)),
    )
    first.reset()
    first.step(actions[0])
    second.restore(first.snapshot())
    for action in actions:
        step, again = first.step(action), second.step(action)
        assert np.array_equal(step.observations, again.observations) and np.array_equal(step.rewards, again.rewards)
    assert sum(first.reward_terms().values()) == pytest.approx(step.rewards, abs=1e-5)


def test_a_task_file_changes_its_terms_and_adds_the_users(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def low(true_joint_positions):\n    return -true_joint_positions**2\n\n"
        "def twice(joint_velocities):\n    return 2 * joint_velocities\n"
    )
    changes = "terms: mine.py\nobservations: [joint_velocities, twice]\nrewards: {low: 3, pose: false}\n"
    load(tmp_path, SECTION + changes + "randomization: {mass_arm: [3, 3]}")
    task = make_task("thing", 2, 0, read_task_file(tmp_path / "thing.yaml").config())
    task.reset()
    observations, terms, robots = task.step(np.ones((2, 1))).observations, task.reward_terms(), task.world.robots
    assert observations[:, 1] == pytest.approx(2 * observations[:, 0]) and robots["mass_arm"].tolist() == [3, 3]
    assert terms["low"] == pytest.approx(-3 * robots["joint_positions"][:, 0] ** 2) and not terms["pose"].any()


@pytest.mark.parametrize("where", ["workspace", "package"])
def test_a_mesh_is_found_in_its_package(tmp_path, monkeypatch, where):
    meshes = tmp_path / ("install/share/arm_description/meshes" if where == "workspace" else "src/meshes")
    meshes.mkdir(parents=True)
    (meshes / "arm.obj").write_text(TETRAHEDRON)
    (folder := tmp_path / "src/urdf").mkdir(parents=True)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    mesh = '<mesh filename="package://arm_description/meshes/arm.obj" scale="2 2 2"/>'
    (shape,) = described(load(folder, model=PENDULUM.replace('<sphere radius="0.1"/>', mesh))).links[1].shapes
    corners = sorted(shape.support()[:, :3].round(4).tolist())
    assert corners == [[0, 0, 0], [0, 0, 0.4], [0, 0.4, 0], [0.4, 0, 0]]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + PENDULUM.replace("\n", "\r\n").encode(),
        PENDULUM.encode("utf-16"),
        PENDULUM.replace('"1.0"?>', '"1.0" encoding="ISO-8859-1"?><!-- Jörg -->').encode("latin-1"),
        PENDULUM.replace("</robot>", '<gazebo><plugin name="$(find x)"/></gazebo><transmission/></robot>').encode(),
    ],
    ids=["windows", "utf-16", "latin-1", "gazebo"],
)
def test_a_urdf_as_it_is_really_saved_gives_the_same_robot(tmp_path, saved):
    assert load(tmp_path, model=saved).task.description == load(tmp_path).task.description


MJCF = (
    '<mujoco>\n<worldbody>\n<body name="arm">\n<joint name="shoulder"/>\n<geom size="0.1"/></body></worldbody></mujoco>'
)
LIMIT = '<limit lower="-2" upper="2" effort="30" velocity="9"/>'


@pytest.mark.parametrize(
    ("model", "old", "new", "cause"),
    [
        (PENDULUM, '<sphere radius="0.1"/>', '<mesh filename="arm.stl"/>', "line 7: the mesh arm.stl is missing"),
        (PENDULUM, '<sphere radius="0.1"/>', '<mesh filename="package://a/b.stl"/>', "line 7: .*source the workspace"),
        (PENDULUM, '<sphere radius="0.1"/>', '<mesh filename="thing.yaml"/>', "line 7: .* must be STL or OBJ"),
        (PENDULUM, LIMIT, "", "line 9: the revolute joint 'shoulder' has no limits"),
        (PENDULUM, 'lower="-2" upper="2"', 'lower="0" upper="0"', "line 9: .* has no limits"),
        (PENDULUM, 'effort="30"', 'effort="0"', "line 9: the joint 'shoulder' has no effort limit"),
        (PENDULUM, 'effort="30"', 'effort="-1"', "line 9: the joint 'shoulder' has no effort limit"),
        (PENDULUM, LIMIT, LIMIT + '<dynamics damping="-1"/>', "line 9: .*cannot be negative"),
        (PENDULUM, 'xyz="0 1 0"', 'xyz="0 1"', "line 10: attribute 'xyz'"),
        (PENDULUM, '<geometry><sphere radius="0.1"/></geometry>', "", "line 7: missing element: 'geometry'"),
        (PENDULUM, "</robot>", '<link name="camera"/></robot>', "line 13: no joint attaches the link 'camera'"),
        (PENDULUM, "</robot>", '<link name="arm"/></robot>', "line 13: there are two links called 'arm'"),
        (PENDULUM, 'value="2"', 'value="0"', "line 4: the link 'arm' moves but has no mass"),
        (PENDULUM, "inertial>", "other>", "line 4: the link 'arm' moves but has no mass"),
        (PENDULUM, 'value="2"', 'value="2,5"', "line 5: .*'2,5'"),
        (PENDULUM, 'izz="0.01"', 'izz="5"', "line 4: .*inertia: shapes"),
        (PENDULUM, 'child link="arm"', 'child link="arn"', "line 10: unknown link 'arn'; did you mean 'arm'"),
        (PENDULUM, '"revolute"', '"revolut"', "line 9: .*did you mean 'revolute'"),
        (PENDULUM, '"revolute"', '"fixed"', "has no joint that moves"),
        (PENDULUM, LIMIT, LIMIT + '<mimic joint="other"/>', "line 11: .*mimics"),
        (PENDULUM, 'value="2"', 'value="${mass}"', "line 5: is xacro.*`xacro model.xml > model.urdf`"),
        (PENDULUM, "</link>", "", "line 13: is not XML: mismatched tag"),
        (MJCF, '<geom size="0.1"/>', "", "line 3: the link 'arm' moves but has no mass"),
        (MJCF, "<worldbody>", '<asset><mesh file="arm.stl"/></asset><worldbody>', "line 2: .*arm.stl"),
        (MJCF, "<worldbody>", '<include file="more.xml"/><worldbody>', "line 2: cannot include"),
        (MJCF, "<geom", "<goem", "line 5: .*goem"),
        (MJCF, '"shoulder"', '"shoulder" type="ball"', "line 4: a ball joint"),
        (MJCF, "mujoco>", "sdf>", "line 1: is neither a URDF nor an MJCF"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_mistake_in_the_model_is_named_with_its_line(tmp_path, model, old, new, cause):
    with pytest.raises(InputError, match=rf"^\S*model\.xml: {cause}"):
        load(tmp_path, model=model.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("shoulder:", "sholder:", "line 4: unknown joint 'sholder'; did you mean 'shoulder'"),
        ("shoulder:", "'*_hip':", r"line 4: no joint matches '\*_hip'; the model has shoulder"),
        ("control: effort", "kp: 3", "line 4: .*position control, so it needs kd"),
        ("control: effort", "kpp: 3", "line 4: unknown key 'kpp'; did you mean 'kp'"),
        ("control: effort", "kp: .nan, kd: 1", "line 4: .*finite"),
        ("model.xml", "modle.xml", "line 2: the model modle.xml is missing"),
        ("robot:", "robot:\n  name: arm", "line 2: .*'arm': another task has that name; give it a `name`"),
        ("robot:", "robot:\n  name: My Arm", "line 2: .*'My Arm': a name is of lower-case letters"),
        ("robot:", "robot:\n  pose: {shoulder: 45}", "line 2: .*goes from -2 to 2, and cannot be at 45"),
        ("robot:", "robot:\n  stop: {pose: {shoulder: 1}}", "line 2: a stop cannot move 'shoulder'"),
        ("robot:", "robot:\n  cmd_vel: {speed: [0, 1]}", "line 2: cmd_vel needs .*floating: true"),
        ("robot:", "robot:\n  targets: {shoulder: [1, -1]}", "line 2: the targets of 'shoulder' must lie round"),
    ],
)
def test_a_mistake_in_the_section_is_named_with_its_line(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"^\S*thing\.yaml: {cause}"):
        load(tmp_path, SECTION.replace(old, new))


def test_a_limit_that_is_left_out_is_zero(tmp_path):
    assert described(load(tmp_path, model=PENDULUM.replace('lower="-2" ', ""))).joints[0].limits == (0, 2)


def test_mujocos_warnings_are_logged_and_leave_no_file(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    _warn_once.cache_clear()
    with exact_world(load(tmp_path), "mujoco", count=32) as world:
        world.robots["joint_velocities"] = 1e12
        world.step(np.zeros((32, 1)))
        assert world.robots["crashed"].all()
    assert caplog.text.count("unstable") == 1 and not (tmp_path / "MUJOCO_LOG.TXT").exists()


def test_a_floating_robots_height_need_not_end_its_episodes(tmp_path):
    (path := tmp_path / "dog.yaml").write_text(
        (EXAMPLES / "quadruped.yaml").read_text() + "terminations: {height_share: false}"
    )
    assert read_task_file(path).config().terminations["height_share"] < 1e-6


@pytest.mark.slow
def test_its_gymnasium_environment_gives_the_joints_true_state():
    with closing(TaskEnv("cartpole", "rgb_array", EXAMPLES / "cartpole.yaml")) as env:
        env.reset(seed=0)
        observation, reward, *_, info = env.step(np.ones(1))
        assert info["true_state"][13:] == pytest.approx(observation[1:5], abs=0.2) and env.render().std()
        assert sum(info["reward_terms"].values()) == pytest.approx(reward)


def test_sweeps_tell_robots_of_one_name_apart(tmp_path):
    (tmp_path / "model.xml").write_text(PENDULUM)
    for effort in (1, 2):
        section = SECTION.replace("effort", f"effort, effort: {effort}") + "  name: thing"
        (tmp_path / f"{effort}.yaml").write_text(section)
    (file := tmp_path / "sweep.yaml").write_text("tasks: [1.yaml, 2.yaml]")
    robots = [Description.model_validate_json(run.variant.description) for run in read_runs(file)]
    assert [robot.actuators[0].effort for robot in robots] == [1, 2]


def test_editing_a_task_file_does_not_disturb_a_process_that_has_included_it(tmp_path):
    (tmp_path / "mine.py").write_text("def calm(action): return -action**2")
    load(tmp_path, SECTION + "terms: mine.py")
    (tmp_path / "thing.yaml").write_text("robot: [")
    with closing(make_task("thing", 1, 0, TaskConfig(rewards={"calm": 1}))) as task:
        assert "calm" in task.spec.config.functions


@pytest.mark.parametrize(
    ("command", "file", "advice"),
    [("train", BULLET / "cartpole.urdf", "needs a task file"), ("eval", EXAMPLES / "cartpole.yaml", "the run folder")],
)
def test_a_file_of_the_wrong_kind_gets_advice(capsys, command, file, advice):
    assert main([command, str(file)]) == 2 and advice in capsys.readouterr().err


def test_a_misspelt_foot_gets_the_nearest_link(tmp_path):
    with pytest.raises(InputError, match=r"line 14: unknown link 'FR_too'; did you mean 'FR_toe'"):
        load(tmp_path, (EXAMPLES / "quadruped.yaml").read_text().replace("FR_toe", "FR_too"))
