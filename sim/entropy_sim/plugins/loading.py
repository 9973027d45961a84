"""Loading a robot's model. Each of its methods is tried first, so that a mistake shows before anything moves."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.errors import InputError
from entropy_sim.plugins.model import Actuator, RobotModel
from entropy_sim.plugins.parameters import table_of
from entropy_sim.plugins.situation import Situation, at_origin, standing
from entropy_sim.plugins.table import Plugin
from entropy_sim.plugins.world import MOST_ACTUATORS
from entropy_sim.task import Channel, TaskSpec

SHORTEST_PERIOD, LONGEST_PERIOD = 0.01, 0.1
LONGEST_STOP = 8.0  # seconds. At shutdown the recorder waits for ten.
SIGNALS = ("state_age_s", "invalid_states", "tracking_error_m", "speed_mps", "action_size")  # of every such robot

_TRIED = MOST_ACTUATORS + 1  # robots, so that an array the wrong way round cannot pass
_DERIVED = "corners", "bounds", "reachable", "observe_into"  # members that no model overrides
_MISSPELT = 0.83  # the similarity of two names, from which one is taken for the other. lost_M and lost_m have 5/6.
_LABEL = re.compile(r"(.*?)(?: \[(.*)\])?", re.DOTALL)

Result = TypeVar("Result")


@cache
def load_model(plugin: Plugin) -> RobotModel:
    """Import, check and complete the model that a plugin names."""
    kind = plugin.load(RobotModel)
    try:
        model: RobotModel = kind()
        if mistake := next(_mistakes(model), None):
            raise InputError(mistake)
        observations = _try_out(plugin.name, model)
    except InputError as error:
        raise plugin.error(str(error)) from None
    except Exception as error:
        raise plugin.failure("its attributes cannot be used", error) from None
    actions = tuple(Channel(actuator.name, actuator.unit) for actuator in model.actuators)
    space = Box(*model.bounds.astype(np.float32))
    extras = tuple(Channel(f"last_command_{name}", unit) for name, unit in actions)
    model.spec = TaskSpec(plugin.name, observations, actions, space, model.period, extras=extras)
    return model


def _mistakes(model: RobotModel) -> Iterator[str]:
    if missing := [name for name in ("period", "actuators", "speed", "arena", "tour") if not hasattr(model, name)]:
        yield f"it lacks {', '.join(missing)}"
    own = {name for kind in type(model).__mro__ if kind is not RobotModel for name in vars(kind)} | {*vars(model)}
    defaulted = [name for name in vars(RobotModel) if name[0] != "_" and name not in (*own, *_DERIVED)]
    for name in sorted(own - {*dir(RobotModel), *RobotModel.__annotations__}):
        if name[0] != "_" and (meant := get_close_matches(name, defaulted, 1, _MISSPELT)):
            yield f"'{name}' looks like a misspelling of '{meant[0]}'; if it is the model's own, rename it"
    if not SHORTEST_PERIOD <= model.period <= LONGEST_PERIOD:
        yield f"period must be from {SHORTEST_PERIOD} to {LONGEST_PERIOD} s, not {model.period}"
    if not 0 <= model.stop_s <= LONGEST_STOP:
        yield f"stop_s must be from 0 to {LONGEST_STOP:g}, not {model.stop_s}"
    if not (0 < model.speed < np.inf and 0 < model.lost_m < np.inf):
        yield "speed and lost_m must be positive"
    actuators = [actuator for actuator in model.actuators if isinstance(actuator, Actuator)]
    if not 1 <= len({actuator.name for actuator in actuators}) == len(model.actuators) <= MOST_ACTUATORS:
        yield f"actuators must be from 1 to {MOST_ACTUATORS} Actuators, with different names"
    for name, low, high, *_ in actuators:
        if not (-np.inf < low <= 0 <= high < np.inf and low < high):
            yield f"the range of '{name}' must be finite and hold 0, which is rest"
    corners, tour = model.corners, np.array(model.tour, float)
    if corners.shape != (2, 3) or not (np.isfinite(corners).all() and (corners[0] <= corners[1]).all()):
        yield "arena must be its lowest and its highest corner, each as x, y and z"
    if tour.shape[1:] != (3,) or not ((corners[0] <= tour) & (tour <= corners[1])).all():
        yield "tour must be points of x, y and z inside the arena"
    if np.shape(model.noise) != (4,):
        yield "noise must be four standard deviations: of position, attitude, velocity and rates"
    if not Path(model.urdf).is_file():
        yield f"urdf: {model.urdf} is not a file"


def _try_out(robot: str, model: RobotModel) -> tuple[Channel, ...]:
    """Call each of the model's methods, and return the observations' names and units."""
    states, commands = at_origin(_TRIED), np.zeros((_TRIED, len(model.actuators)))
    own = _call(model.start, states, np.random.default_rng(0))
    if not (isinstance(own, dict) and all(np.shape(values)[:1] == (_TRIED,) for values in own.values())):
        raise InputError("start must return a dict of arrays, each with a row for each robot")
    model.own_shapes = {name: np.shape(values)[1:] for name, values in own.items()}
    model.parameter_table = table = table_of(robot, model)
    own |= {name: np.full(np.shape(own[name]), one.nominal) for name, one in table.items() if one.randomization}
    _call(model.move, states, {name: np.array(values, float) for name, values in own.items()}, commands)
    _require_shape("move", states.rows, states.rows.shape)
    _require_shape("crashed", _call(model.crashed, states), (_TRIED,))

    now = Situation(states.rows, standing(states.position), commands)
    _require_shape("reward", _call(model.reward, now), (_TRIED,))
    _require_shape("fallback", _call(model.fallback, now), commands.shape)
    _require_shape("stop", _call(model.stop, now), commands.shape)
    observed, signals = _columns(model.observe, now), _columns(model.signals, now)
    if not observed:
        raise InputError("observe returns nothing")
    if taken := [name for name in signals if name in (*SIGNALS, "mode") or name.startswith("reference_")]:
        raise InputError(f"signals: the name '{taken[0]}' is taken")
    for name, limits in model.limits.items():
        if name not in (*SIGNALS, *signals) or not hasattr(limits, "patience"):
            raise InputError(f"limits: '{name}' must be given Limits, and be one of {', '.join([*SIGNALS, *signals])}")
    model.own_signals = signals
    return tuple(Channel(*match.groups("")) for label in observed if (match := _LABEL.fullmatch(label)))


def _call(method: Callable[..., Result], *arguments: object) -> Result:
    try:
        return method(*arguments)
    except Exception as error:
        raise InputError(f"{method.__name__} raised {type(error).__name__}: {' '.join(str(error).split())}") from None


def _columns(method: Callable[[Situation], object], now: Situation) -> tuple[str, ...]:
    if not isinstance(named := _call(method, now), dict):
        raise InputError(f"{method.__name__} must return a dict of arrays, by name")
    for name, values in named.items():
        _require_shape(f"{method.__name__}: '{name}'", values, (_TRIED,))
    return tuple(named)


def _require_shape(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    if np.shape(values) != shape:
        raise InputError(f"{name} must have the shape {shape} for {_TRIED} robots, not {np.shape(values)}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} is not finite for a robot at rest on its target")
