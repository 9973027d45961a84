"""Finding, checking and calling a custom term. The names of its function's arguments choose its inputs."""

import inspect
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType

import numpy as np

from entropy_sim.custom.including import described, included_modules
from entropy_sim.errors import InputError
from entropy_sim.terms import Fingerprint, require_terms

OBSERVATION, REWARD, TERMINATION = "observation", "reward", "termination"
TRUE = "true_"  # begins the name of an input that only a simulator knows
ACTION, PREVIOUS_ACTION = "action", "previous_action"
MAX_SIZE = 256  # numbers in an observation term
_SCALES = np.array([0.01, 0.1, 0.3, 1.0, 1.0, 3.0, 10.0])  # of the inputs in each row of a fingerprint

Sizes = Mapping[str, int]  # of the inputs, by name


class TermError(InputError):
    """A custom term cannot be used. A task file adds the line on which it is named."""

    def __init__(self, message: str, kind: str = "", name: str = "") -> None:
        super().__init__(message)
        self.kind, self.name = kind, name


class Term:
    """A user's function, tried on fixed inputs.

    Args:
        kind: OBSERVATION, REWARD or TERMINATION.
        name: The function's name in its module.
        module: The module that has it.
        sizes: The inputs that this kind of term may take.

    Attributes:
        inputs: The names of the arguments that have no default.
        shape: Of its result for one robot.
        is_condition: Whether it returns booleans.
    """

    def __init__(self, kind: str, name: str, module: ModuleType, sizes: Sizes) -> None:
        self.kind, self.name, self._function = kind, name, getattr(module, name)
        self._file = getattr(module, "__file__", None)
        label = Path(self._file).name if self._file else module.__name__
        self._title = f"the {kind} term '{name}' of {label}"
        self.inputs = tuple(
            one.name for one in inspect.signature(self._function).parameters.values() if one.default is one.empty
        )
        self._require_inputs(sizes)
        samples = self._try_out([_probe(name, sizes[name]) for name in self.inputs])
        self.fingerprint = Fingerprint(label, tuple(np.nan_to_num(samples.astype(float)).ravel().tolist()))

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Its values for a batch of robots. They may be NaN: see `not_finite`."""
        values = self._call(inputs)
        if values.shape != (len(inputs[0]), *self.shape):
            raise self._wrong_shape(values, len(inputs[0]))
        return values

    def not_finite(self, inputs: Sequence[np.ndarray], values: np.ndarray) -> TermError:
        """The error for values that hold a NaN or an infinity, with the inputs of the first such robot."""
        row = np.argwhere(~np.isfinite(values))[0][0]
        given = ", ".join(f"{name}={np.round(one[row], 4)}" for name, one in zip(self.inputs, inputs, strict=True))
        return self.error(f"returned {values[row]} for {given}")

    def error(self, cause: str) -> TermError:
        return TermError(f"{self._title} {cause}", self.kind, self.name)

    def _call(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):  # the caller reports a NaN, once
                # Copies, since a function may change its arguments in place.
                result = self._function(
                    **{name: one.astype(float) for name, one in zip(self.inputs, inputs, strict=True)}
                )
                values = np.asarray(result)
        except (Exception, SystemExit) as error:  # it is the user's code
            raise self.error(f"raised {described(error, self._file)}") from None
        if values.dtype.kind not in "biuf":
            raise self.error(f"must return an array of real numbers, not {type(result).__name__} of {values.dtype}")
        return values

    def _require_inputs(self, sizes: Sizes) -> None:
        known = f"it can take {', '.join(sizes)}"
        if not self.inputs:
            raise self.error(f"has no argument without a default; {known}")
        for name in self.inputs:
            if name in sizes:
                continue
            is_hidden = self.kind == OBSERVATION and (name.startswith(TRUE) or name in (ACTION, PREVIOUS_ACTION))
            sought = "command" if name in (ACTION, PREVIOUS_ACTION) else name.removeprefix(TRUE)
            nearest = get_close_matches(sought if is_hidden else name, sizes, 1)
            advice = f"did you mean '{nearest[0]}'?" if nearest else known
            cause = "a deployed robot does not sense" if is_hidden else "is not an input"
            raise self.error(f"takes '{name}', which {cause}; {advice}")

    def _try_out(self, inputs: list[np.ndarray]) -> np.ndarray:
        values = self._call(inputs)
        self.shape, self.is_condition = values.shape[1:], values.dtype == bool
        is_vector = self.kind == OBSERVATION and len(self.shape) == 1 and 0 < self.shape[0] <= MAX_SIZE
        if values.shape[:1] != _SCALES.shape or (self.shape and not is_vector):
            raise self._wrong_shape(values, len(_SCALES))
        alone = np.concatenate([self([one[row : row + 1] for one in inputs]) for row in range(len(_SCALES))])
        if not np.allclose(alone, values, equal_nan=True):
            raise self.error("must depend on each robot's own inputs alone: not on other robots, past calls or chance")
        return values

    def _wrong_shape(self, values: np.ndarray, count: int) -> TermError:
        vector = f", or ({count}, N) with N fixed and up to {MAX_SIZE}" if self.kind == OBSERVATION else ""
        return self.error(f"must return a row for each robot, so the shape ({count},){vector}, not {values.shape}")


def find_term(
    task: str, kind: str, name: str, sizes: Sizes, built_in: Collection[str], expected: Fingerprint | None
) -> Term:
    """The custom term of this name, from an included module or a plugin.

    Args:
        task: The task's name, for messages.
        kind: OBSERVATION, REWARD or TERMINATION.
        name: The term's name.
        sizes: The inputs that it may take.
        built_in: The task's own terms of this kind, for messages.
        expected: The fingerprint that a policy or a run stored. A function with another is refused.
    """
    refusal = None
    for module in included_modules():
        if _is_function(name, getattr(module, name, None)):
            try:
                term = Term(kind, name, module, sizes)
            except TermError as error:
                if expected is None:
                    raise
                refusal = refusal or error  # another module may have the right one
                continue
            if expected in (None, term.fingerprint):
                return term
            refusal = refusal or term.error("gives other values than in training; restore it, or train again")
    if refusal:
        raise refusal
    if expected:
        remedy = "name that file or its task file with --include, or install the plugin that has it"
        raise TermError(f"needs the {kind} term '{name}' of {expected.module}; {remedy}", kind, name)
    try:
        included = [one for module in included_modules() for one in functions_of(module)]
        require_terms(task, f"{kind} term", [name], dict.fromkeys([*built_in, *included]))
    except InputError as error:
        raise TermError(str(error), kind, name) from None
    raise AssertionError(name)


def functions_of(module: ModuleType) -> Iterator[str]:
    """The names of the public functions that a module defines itself."""
    for name, value in vars(module).items():
        if _is_function(name, value) and getattr(value, "__module__", module.__name__) == module.__name__:
            yield name


def _is_function(name: str, value: Callable[..., object] | None) -> bool:
    """Whether it is public and written in Python, or wraps such a function as `functools.partial` does."""
    return name[:1] != "_" and inspect.isfunction(inspect.unwrap(getattr(value, "func", value)))  # type: ignore[arg-type]


def _probe(name: str, size: int) -> np.ndarray:
    """Values of an input, which are the same on every machine and with every version of NumPy."""
    rows, columns = np.ogrid[1 : len(_SCALES) + 1, 1 : size + 1]
    values = np.sin(rows * columns * 1.7 + rows**2 + zlib.crc32(name.encode()) % 100)
    values[::2] = np.abs(values[::2])  # for inputs that cannot be negative
    is_quaternion = name.endswith("attitude") and size == 4
    values *= 1 / np.linalg.norm(values, axis=1, keepdims=True) if is_quaternion else _SCALES[:, None]
    return values[:, 0] if size == 1 else values
