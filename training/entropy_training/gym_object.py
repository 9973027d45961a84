"""A Gymnasium environment that is given as an object, or as a function that makes one, in place of an id."""

import json
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from itertools import islice

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from entropy_sim.errors import InputError
from entropy_training.gym_process import PROBE_STEPS, MakeEnv, copies_are_independent, in_child, random_steps
from entropy_training.json_file import Json

EnvSource = gymnasium.Env | MakeEnv
_CACHES = ("_cached_spec", "_saved_kwargs")  # Gymnasium's own records of how a wrapper was made
OBJECT = "object:"  # begins the task name of an environment that no id can make again


class _Borrowed(gymnasium.Wrapper):
    """The caller's own environment, which is theirs to close."""

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec

    def close(self) -> None:
        pass


def open_env(source: EnvSource) -> gymnasium.Env:
    """Borrow the environment, or call the function."""
    if isinstance(source, gymnasium.Env):
        return _Borrowed(source)
    if not isinstance(env := source() if callable(source) else source, gymnasium.Env):
        kinds = "a name, one gymnasium.Env, or a function that makes one"
        raise InputError(f"a task is {kinds}, not {type(env).__name__}; the setting num_envs makes copies of it")
    return env


def plan_copies(source: EnvSource, count: int, probe: bool) -> tuple[MakeEnv, bool]:
    """Return a function that makes each of `count` copies, and whether each needs a process of its own.

    One copy of an object is the object itself. More are deep copies, if these behave as it does and are independent.
    Otherwise each is the object in a forked process.
    """
    make = partial(open_env, source)
    if not isinstance(source, gymnasium.Env):
        return make, not (probe and copies_are_independent(make))
    copy = partial(deepcopy, source)
    # EzPickle copies by calling the constructor again, which loses whatever was changed since.
    copyable = count > 1 and not isinstance(source.unwrapped, EzPickle)
    if copyable and _behave_alike(make, copy) and copies_are_independent(copy):
        return copy, False
    return make, count > 1


def identify_env(source: EnvSource) -> tuple[str, Json]:
    """Return the task name and the arguments that a run on this environment records.

    They are its Gymnasium id and arguments, if these make one that behaves alike. Otherwise it is `object:CLASS`.
    """

    def describe() -> tuple[str, tuple[str, Json] | None]:
        with closing(open_env(source)) as env:
            return type(env.unwrapped).__name__, _registration(env.spec)

    kind, made = in_child(describe) or ("Env", None)  # if it cannot be made, opening the task will say why
    if made and _behave_alike(partial(open_env, source), partial(gymnasium.make, made[0], **made[1])):
        return made
    return OBJECT + kind, {}


def _behave_alike(first: MakeEnv, second: MakeEnv) -> bool:
    """Whether two environments have the same outcomes for the same seeds and actions, wrappers and attributes."""
    expected = in_child(partial(_fingerprint, first))
    return expected is not None and expected == in_child(partial(_fingerprint, second))


def _fingerprint(make: MakeEnv) -> list[object]:
    """Attributes are read after the seeded steps, so that earlier episodes leave no trace in them."""
    with closing(make()) as env:
        found = [env.observation_space, env.action_space, *islice(random_steps(env), PROBE_STEPS)]
        layers = [env.env if isinstance(env, _Borrowed) else env]
        while isinstance(layers[-1], gymnasium.Wrapper):
            layers.append(layers[-1].env)
        for layer in layers:
            attributes = {name: _plain(value) for name, value in vars(layer).items() if name not in _CACHES}
            found.append((type(layer).__qualname__, attributes))
        return found


def _plain(value: object) -> object:
    """Numbers, arrays and text as something that compares by value. Of other objects, only the type."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if is_json(value) else type(value).__qualname__


def _registration(spec: EnvSpec | None) -> tuple[str, Json] | None:
    registered = spec and gymnasium.registry.get(spec.id)
    if not spec or not registered or spec.additional_wrappers != registered.additional_wrappers:
        return None
    own, usual = ({"max_episode_steps": each.max_episode_steps, **each.kwargs} for each in (spec, registered))
    changed = {key: value for key, value in own.items() if key not in usual or repr(value) != repr(usual[key])}
    # Our own ids stand for batched tasks, which take no arguments.
    return (spec.id, changed) if is_json(changed) and not (changed and spec.namespace == "entropy") else None


def is_json(value: object) -> bool:
    """Whether it would come back unchanged from a run's config or a policy file."""
    with suppress(TypeError, ValueError):
        return json.loads(json.dumps(value, allow_nan=False)) == value
    return False
