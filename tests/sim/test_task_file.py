"""Task files and custom terms, as far as the simulation goes."""

from contextlib import closing
from textwrap import dedent

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.task_file import read_task_file
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Variation
from entropy_sim.worlds.linearization import Linearization

ROBOT_TASKS = ["quadrotor", "quadrotor-rates", "vehicle", "vehicle-race", "opencat"]
TERMS = """\
import numpy as np

def upright(attitude): return attitude[:, 0] ** 2
def calm(true_rates): return -np.square(true_rates).sum(axis=1)
def spinning(true_rates): return np.abs(true_rates).max(axis=1)
def always(true_mass): return true_mass > 0
def smooth(action, previous_action): return -np.square(action - previous_action).sum(axis=1)
def high(true_position): return true_position[:, 2] > 0.5
def cheat(true_velocity): return true_velocity
def typo(velocty): return velocty
def scalar(velocity): return np.linalg.norm(velocity)
def turned(velocity): return velocity.T
def root(true_velocity): return np.sqrt(true_velocity[:, 0])
def broken(velocity): return velocity[:, 5]
def centred(velocity): return velocity - velocity.mean(axis=0)
def silent(velocity): velocity *= 2
def overturn(rates): return rates[:, 0]
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "mine.py").write_text(TERMS)

    def read(text, base="quadrotor", defaults=None):
        (path := tmp_path / "task.yaml").write_text(f"base: {base}\nterms: mine.py\n{dedent(text)}")
        return read_task_file(path).config(defaults)

    return read


def test_a_file_says_only_what_differs(read):
    text = """\
        observations: {add: [upright, position], remove: rates}
        rewards: {heading_error: 4, rate_error: false, calm: 1e-2}
        terminations: {tracking_error_m: false, always: true}
        start: {floor_share: 0}
        randomization: {mass: [0.028, 0.036], payload: {low: 0, high: 0.4, share: 0.5}, gust: false}
    """
    config = read(text, defaults=TaskConfig(observations=("velocity", "rates")))
    assert config.observations == ("velocity", "upright", "position")
    assert config.rewards == {"heading_error": 4, "rate_error": 0, "calm": 0.01} and config.start == {"floor_share": 0}
    assert config.terminations["tracking_error_m"] > 1e6 and config.functions.keys() == {"upright", "calm", "always"}
    assert config.randomization == {
        "mass": (0.028, 0.036),
        "payload": Variation(0, 0.4, share=0.5),
        "gust": Variation(0, 0),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reward: {}", "line 3: unknown key 'reward'; did you mean 'rewards'"),
        ("rewards:\n  heading_error: 1\n  position_eror: 1", "line 5: .*did you mean 'position_error'"),
        ("rewards:\n  clam: 0", "line 4: .*did you mean 'calm'"),
        ("rewards:\n  calm: -1", "line 4: .*a penalty returns negative values"),
        ("rewards:\n  calm: lots", "line 4: .*finite number"),
        ("rewards:\n  calm:", "line 4: calm has no value"),
        ("rewards:\n  overturn: 1", "line 4: 'overturn' is both a term of the task and a function of yours"),
        ("rewards:\n  root: 1", r"line 4: the reward term 'root' of mine.py returned nan for true_velocity=\[-"),
        ("rewards:\n  cheat: 1", r"line 4: .*shape \(7,\), not \(7, 3\)"),
        ("terminations:\n  tilt_rad: true", "line 4: 'tilt_rad' needs a number"),
        ("terminations:\n  always: 2", "line 4: .*returns booleans"),
        ("start:\n  position: 1", "line 4: .*did you mean 'position_m'"),
        ("randomization:\n  mas: [1, 2]", "line 4: .*did you mean 'mass'"),
        ("randomization:\n  gust: [0, 1]\n  mass: [28, 36]", "line 5: the range of mass must rise and lie from"),
        ("randomization:\n  mass:\n    low: 1\n    hihg: 2", "line 6: unknown key 'hihg'; did you mean 'high'"),
        ("observations:\n  remove:\n  - rates\n  - rate_eror", "line 6: .*did you mean 'rate_error'"),
        ("observations:\n- rates\n- uprigth", "line 5: .*did you mean 'upright'"),
        ("observations:\n  add: [rates, rates]", "line 4: .*listed twice"),
        ("observations:\n  add: cheat", "line 4: .*a deployed robot does not sense; did you mean 'velocity'"),
        ("observations:\n  add: typo", "line 4: .*'velocty', which is not an input; did you mean 'velocity'"),
        ("observations:\n  add: scalar", r"line 4: .*a row for each robot.*not \(\)"),
        ("observations:\n  add: turned", r"line 4: .*a row for each robot.*not \(3, 7\)"),
        ("observations:\n  add: broken", r"line 4: .*raised IndexError at .*mine.py line 14"),
        ("observations:\n  add: centred", "line 4: .*each robot's own inputs"),
        ("observations:\n  add: silent", "line 4: .*not NoneType"),
    ],
)
def test_a_mistake_gets_one_error_with_its_line(read, text, message):
    with pytest.raises(InputError, match=rf"^\S*task.yaml: {message}[^\n]*$"):
        read(text)


def test_a_bad_base_or_module_is_named(read, tmp_path):
    for base, message in [("quadroter", "did you mean 'quadrotor'"), ("toy", "no terms to change")]:
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            read("", base)
    (tmp_path / "mine.py").write_text("\ndef broken(:\n")
    with pytest.raises(InputError, match=r"line 2: .*mine.py cannot be imported: SyntaxError.*line 2"):
        read("")
    (tmp_path / "mine.py").unlink()
    with pytest.raises(InputError, match=r"line 2: .*mine.py: no such file"):
        read("")


@pytest.mark.parametrize("name", ROBOT_TASKS)
def test_custom_terms_join_the_observation_the_reward_and_the_endings(read, name):
    config = read("observations: {add: upright}\nrewards: {calm: 0.5}\nterminations: {spinning: 0.3}", name)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (6, 16, 8))
    with closing(make_task(name, 16, 0)) as base, closing(make_task(name, 16, 0, config)) as task:
        base.reset(), task.reset()
        for action in actions[..., : len(task.spec.actions)]:
            usual, step = base.step(action), task.step(action)
        rates, w = task.world.robots["rates"], task.world.states[:, 0 if name == "opencat" else 3]
        assert step.observations == pytest.approx(np.c_[usual.observations, w**2])
        assert task.reward_terms()["calm"] == pytest.approx(-0.5 * np.square(rates).sum(axis=1))
        assert (step.rewards <= usual.rewards).all() and step.rewards.sum() < usual.rewards.sum()
        assert np.array_equal(step.terminated, usual.terminated | (np.abs(rates).max(axis=1) >= 0.3))
        assert step.terminated.sum() > usual.terminated.sum()


@pytest.mark.parametrize(("name", "scales"), [("quadrotor", (1, 8)), ("vehicle", (1, 8)), ("opencat", (6,))])
def test_the_reward_follows_from_the_terms_in_info(read, name, scales):
    envs = gymnasium.make_vec(f"entropy/{name}-v0", 8, config=read("rewards: {calm: 0.5}", name))
    envs.reset(seed=0), envs.action_space.seed(0)
    for _ in range(5):
        _, rewards, *_, info = envs.step(0.3 * envs.action_space.sample())
    terms = {key: values for key, values in info["reward_terms"].items() if key[0] != "_"}
    assert terms.keys() == envs._task.spec.config.rewards.keys()
    assert rewards == pytest.approx(np.mean([1 / (1 - sum(terms.values()) / scale) for scale in scales], 0), rel=1e-5)


def test_a_snapshot_continues_exactly(read):
    config, actions = read("observations: {add: [upright, command]}\nrewards: {smooth: 1}"), np.eye(4, dtype="f4")
    first, second = (make_task("quadrotor", 4, seed, config) for seed in (0, 1))
    first.reset(), (observed := first.step(actions).observations.copy())
    second.restore(first.snapshot())
    assert np.array_equal(second.reset(np.zeros(4, bool)), observed)
    assert np.array_equal(first.step(-actions).rewards, second.step(-actions).rewards)


def test_the_gradient_of_a_reward_on_successive_actions_is_exact(read):
    off = "".join(f"{name}: 0, " for name in make_task("quadrotor", 1, 0).spec.config.rewards if name != "overturn")
    task = make_task("quadrotor", 3, 0, read(f"rewards: {{{off}smooth: 2}}\nstart: {{thrown_share: 0}}"))
    actions, model = np.random.default_rng(0).uniform(-0.1, 0.1, (8, 3, 4)).astype("f4"), Linearization(task, 8, 8)
    task.reset()
    for step, action in enumerate(actions):
        model.step(step, action)
    model.begin_backward(1.0, 1e9)
    zeros = np.zeros((len(task.spec.observations), 3), np.float32)
    found = [model.backward(step, zeros, None).T.copy() for step in reversed(range(8))][::-1]
    changes = np.diff(actions, axis=0, prepend=0)
    assert found == pytest.approx(-4 * np.diff(changes, axis=0, append=0), abs=1e-3)


def test_a_threshold_has_a_gradient_whose_integral_is_its_step(read):
    custom = make_task("quadrotor", 1, 0, read("rewards: {high: 3}")).custom
    positions = np.linspace(0, 1, 2000)[:, None, None].repeat(3, 2)
    _, gradient = custom.gradient(positions, np.zeros((2000, 1), bool))
    assert gradient.mean(axis=(0, 1)) == pytest.approx([0, 0, 3], rel=0.03)


@pytest.mark.parametrize("name", ROBOT_TASKS)
def test_an_environment_gives_the_true_state_and_a_picture(name, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with closing(gymnasium.make(f"entropy/{name}-v0", render_mode="rgb_array")) as env:
        world = env.unwrapped._task.world
        assert env.reset(seed=0)[1]["true_state"][:13] == pytest.approx(world.truth(0))
        info = env.step(np.ones_like(env.action_space.low))[-1]
        assert info["true_state"][:13] == pytest.approx(world.truth(0))
        assert info["reward_terms"].keys() == env.unwrapped._task.spec.config.rewards.keys()
        picture = env.render()
        assert picture.shape == (360, 640, 3) and picture.dtype == np.uint8
        world.robots["attitude"] = 0.5
        assert (env.render() != picture)[130:230, 270:370].any(axis=2).mean() > 0.02


def test_the_environments_keep_to_gymnasiums_conventions(read, tmp_path):
    read("observations: {add: upright}\nterminations: {always: true}")
    with closing(gymnasium.make("entropy/quadrotor-v0", config=tmp_path / "task.yaml")) as env:
        assert env.observation_space.shape == (35,)
    check_env(gymnasium.make("entropy/quadrotor-v0").unwrapped)
    envs = gymnasium.make_vec("entropy/quadrotor-v0", 2, config=tmp_path / "task.yaml", autoreset_mode="SameStep")
    envs = DictInfoToList(envs)
    envs.reset(seed=0)
    for info in envs.step(np.zeros((2, 4)))[-1]:
        assert (info["final_info"]["true_state"] != info["true_state"]).any()
        assert info["final_info"]["reward_terms"]["position_error"] < 0
    with pytest.raises(InputError, match="no render mode 'rgb_array'"):
        gymnasium.make("entropy/toy-v0", render_mode="rgb_array")
