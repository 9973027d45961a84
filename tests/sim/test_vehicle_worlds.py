import math
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from entropy_sim import state
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.constants import URDF
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world


@pytest.fixture(params=["batched", "pybullet"])
def nominal(request):
    """Makes a world with one nominal, noiseless car."""
    made = []

    def make(*faults, start=(0, 0, 0)):
        made.append(world := open_world(WORLDS, request.param, 1, 0, parse_faults(["noise=0", *faults]), start=start))
        world.reset()
        cars = world.robots
        cars["mass"], cars["inertia"], cars["friction"], cars["trim"] = c.MASS, c.INERTIA, c.FRICTION, 0
        cars["stiffness"], cars["speed_lag"] = (c.FRONT_STIFFNESS, c.REAR_STIFFNESS), c.SPEED_LAG
        return world

    yield make
    for world in made:
        world.close()


def advance(world, steps, steering, speed):
    for _ in range(steps):
        world.step(np.array([[steering, speed]], float))
    return world.states[0].copy()


def test_a_gentle_bend_matches_the_linear_single_track_model(nominal):
    *_, forward, left, _, _, _, yaw_rate = advance(nominal(), 200, 0.02, 4)
    grip = 1.0489 * 9.81
    assert yaw_rate == pytest.approx(4 * 0.02 / (0.3302 + 16 * (1 / 4.718 - 1 / 5.4562) / grip), rel=0.01)
    assert left == pytest.approx(yaw_rate * (0.17145 - 16 / (5.4562 * grip)), rel=0.02)
    assert forward == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("share", [1, 0.4])
def test_the_tyres_never_give_more_than_their_friction(nominal, share):
    world = nominal(f"friction={share}")
    advance(world, 150, 0, 8)
    velocities = [(advance(world, 1, 0.4, 8), world.robots["velocity"][0].copy())[1] for _ in range(60)]
    most = np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() / c.PERIOD
    assert 0.85 < most / (share * 1.0489 * 9.81) < 1.001


@pytest.mark.parametrize(("faults", "delay"), [((), 1), (("latency=0.06",), 4)])
def test_steering_acts_after_the_delay_at_a_limited_rate_up_to_its_lock(nominal, faults, delay):
    world = nominal("lag=0.03", *faults)  # so quick that only its rate limits it
    advance(world, delay, 1, 0)
    assert world.robots["steering"] == 0
    advance(world, 4, 1, 0)
    assert world.robots["steering"] == pytest.approx(3.2 * 0.08)
    advance(world, 30, 1, 0)
    assert world.robots["steering"] == pytest.approx(0.4189)


def test_a_small_step_of_steering_follows_the_servos_lag(nominal):
    world = nominal("lag=0.1")
    advance(world, 1 + 5, 0.1, 0)
    assert world.robots["steering"] == pytest.approx(0.1 * (1 - 1 / math.e))


def test_faults_have_their_size(nominal):
    sensed = advance(nominal("steering=0.5"), 100, 0.2, 0.7)
    assert sensed[12] == pytest.approx(0.7 * math.tan(0.1) / 0.3302, rel=0.02)
    assert advance(nominal("payload=1"), 11, 0, 10)[7] == pytest.approx(9.51 / 2 * 0.2, rel=0.01)
    pushed = nominal("push=1@0.1", start=(0, 0, math.pi / 2))
    advance(pushed, 6, 0, 0)
    assert pushed.robots["velocity"][0] == pytest.approx((-1 + 1.0489 * 9.81 * 0.02, 0, 0), abs=0.01)


def test_a_car_stands_where_it_is_put_and_nan_does_not_move_it(nominal):
    sensed = advance(nominal(start=(300, -2000, 2.0)), 100, math.nan, math.inf)
    assert (*sensed[:3], state.yaw(sensed)) == pytest.approx((300, -2000, c.REST_HEIGHT, 2), abs=1e-3)


def test_a_spin_is_a_crash_and_ends_at_rest(nominal):
    world = nominal("push=6@1")
    advance(world, 52, 0, 3)
    assert world.robots["crashed"][0] and advance(world, 150, 0, 8)[7:9] == pytest.approx(0, abs=0.01)


def test_the_two_worlds_drive_alike():
    faults = parse_faults(["payload=0.2@0.5 push=1@1 friction=0.8@1.5"])
    worlds = [open_world(WORLDS, name, 4, 1, faults, start=(1, 2, 3)) for name in ("batched", "pybullet")]
    for world in worlds:
        world.reset()
    for commands in np.random.default_rng(0).normal((0.1, 3), (0.2, 0.5), (150, 4, 2)):
        first, second = (world.step(commands) for world in worlds)
    worlds[1].close()
    assert np.abs(first[:, 12]).max() > 0.5
    assert np.delete(first, range(3, 7), 1) == pytest.approx(np.delete(second, range(3, 7), 1), abs=2e-3)


def test_the_urdf_repeats_the_constants():
    link = ElementTree.parse(URDF).find("link")
    assert float(link.find("inertial/mass").get("value")) == c.MASS
    assert tuple(float(link.find("inertial/inertia").get(key)) for key in ("ixx", "iyy", "izz")) == c.INERTIA
    wheels = np.array([origin.get("xyz").split() for origin in link.findall("collision/origin")], float)
    assert set(wheels[:, 0]) == {c.FRONT, -c.REAR} and 0.05 - wheels[:, 2] == pytest.approx(c.REST_HEIGHT)


@pytest.mark.parametrize(
    ("task", "fault"), [("vehicle", "motor"), ("vehicle", "wind"), ("quadrotor", "friction"), ("quadrotor", "steering")]
)
def test_a_robot_refuses_a_fault_that_it_does_not_have(task, fault):
    with pytest.raises(InputError, match=f"fault '{fault}': the {task} has no such fault"):
        make_task(task, 1, 0, faults=[f"{fault}=0.5"])


def test_the_task_is_a_gymnasium_environment():
    environment = gymnasium.make("entropy_sim:entropy/vehicle-v0")
    check_env(environment.unwrapped, skip_render_check=True)
    assert environment.action_space.shape == (2,)


def test_the_task_continues_exactly_from_a_snapshot():
    task, other = make_task("vehicle", 8, 0), make_task("vehicle", 8, 1)
    task.reset()
    other.restore(task.snapshot())
    for actions in np.random.default_rng(0).uniform(-1, 1, (20, 8, 2)):
        assert np.array_equal(task.step(actions).observations, other.step(actions).observations)
