"""Matching a description with a task: where each input of the actor comes from, and where each output goes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.catalogue import TASKS
from entropy_sim.custom.functions import functions_of
from entropy_sim.custom.including import included_modules
from entropy_sim.errors import InputError
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.yaml_file import YamlFile, unknown
from entropy_training.gym_task import MAX_OBSERVATION_SIZE
from entropy_training.importing.description import (
    BODY,
    EULER,
    HEADING,
    MATRIX,
    NO_HISTORY,
    REFERENCE,
    WORLD,
    Description,
    Entry,
    History,
    Observation,
)

ATTITUDE, REFERENCE_YAW, LAST_OUTPUT = "attitude", "reference_yaw", "last_output"
_PARTS = {MATRIX: [row + column for row in "xyz" for column in "xyz"], EULER: ["roll", "pitch", "yaw"]}
_FRAME_TERMS = {BODY: ATTITUDE, HEADING: ATTITUDE, REFERENCE: REFERENCE_YAW}  # the term that orients each
_STATE_FRAMES = {"position": WORLD, "velocity": BODY, "rates": BODY}
Refuse = Callable[[str, str], InputError]  # makes the error for a key of one entry, from its cause


class Term(NamedTuple):
    """Channels of the task's observation. A vector whose frame is known can be turned into another."""

    channels: tuple[Channel, ...]
    frame: str | None = None


class Input(NamedTuple):
    """One entry of the description's observations."""

    entry: Observation
    size: int
    term: Term | None = None  # None for constants and the actor's last output
    minus: Term | None = None
    order: list[int] | None = None


class Wiring(NamedTuple):
    spec: TaskSpec  # with the observations that the policy file takes
    action_space: Box | Discrete  # of the actor's outputs
    inputs: Sequence[Input] = ()  # none if it takes the task's observations as they are
    outputs: tuple[np.ndarray, np.ndarray] | None = None  # the task's actions are outputs @ matrix + offset
    history: History = NO_HISTORY
    frame_terms: Mapping[str, Term] = {}  # the attitude and the reference's yaw, where a frame needs them


class DescriptionFile(YamlFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.described = described = self.read(Description)
        for section in ("observations", "actions"):
            if sum(entry.size or 1 for entry in getattr(described, section)) > MAX_OBSERVATION_SIZE:
                raise self.error([section], f"there may be {MAX_OBSERVATION_SIZE} {section} at most")
        for index, entry in enumerate(described.observations):
            if entry.history and not described.history:
                raise self.refuser("observations", index)("history", "needs a section history, with its order")

    def refuser(self, section: str, index: int) -> Refuse:
        return lambda key, cause: self.error([section, index, key], cause)

    def wiring(self, task: TaskSpec | None) -> Wiring:
        """Without a task, the description's names are the policy's. With one, they are looked up in the task."""
        described = self.described
        actions = [channel for entry in described.actions for channel in entry.channels(entry.actuator)]
        self._require_distinct("actions", actions)
        for index, action in enumerate(described.actions):
            _require_sizes(action, action.size or 1, self.refuser("actions", index))
        low, high, scale, offset = (
            np.concatenate([np.broadcast_to(getattr(entry, key), entry.size or 1) for entry in described.actions])
            for key in ("low", "high", "scale", "offset")
        )
        if not scale.all():
            raise self.error(["actions"], "the scale of an action must not be 0")
        space = Box(low.astype(np.float32), high.astype(np.float32))
        if task is None:
            spec = self._own_task(actions, np.sort([scale * space.low + offset, scale * space.high + offset], axis=0))
        elif described.period_s != task.period:
            raise self.error(
                ["period_s"], f"the period of '{task.name}' is {task.period} s, not {described.period_s} s"
            )
        else:
            spec = task
        library = _Library(spec, is_declared=task is None)
        inputs = [
            library.input(entry, len(actions), self.refuser("observations", index))
            for index, entry in enumerate(described.observations)
        ]
        if not library.used:
            raise self.error(["observations"], "the actor must observe something of its task")
        matrix, shift = self._action_map(task, space) if task else (np.eye(len(actions)), np.zeros(len(actions)))
        outputs = scale[:, None] * matrix, offset @ matrix + shift
        return Wiring(library.spec(), space, inputs, outputs, described.history or NO_HISTORY, library.frame_terms)

    def _own_task(self, actions: Sequence[Channel], bounds: np.ndarray) -> TaskSpec:
        described = self.described
        if described.name in TASKS:
            raise self.error(["name"], f"'{described.name}' is one of our tasks; give it with --task too")
        for section in ("observations", "actions"):
            for index, entry in enumerate(getattr(described, section)):
                if keys := entry.model_fields_set & {"frame", "form", "actuator"}:
                    raise self.refuser(section, index)(min(keys), f"{min(keys)} needs a robot; give it with --task")
        named = [entry for entry in described.observations if entry.name and (entry.name != LAST_OUTPUT or entry.size)]
        observations = tuple(channel for entry in named for channel in entry.channels())
        self._require_distinct("observations", observations)
        return TaskSpec(
            described.name, observations, tuple(actions), Box(*bounds.astype(np.float32)), described.period_s
        )

    def _require_distinct(self, section: str, channels: Sequence[Channel]) -> None:
        for name, count in Counter(channel.name for channel in channels).most_common(1):
            if count > 1:
                raise self.error([section], f"'{name}' is among the {section} {count} times")

    def _action_map(self, task: TaskSpec, space: Box) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and offset from the described actions or commands, in their order, to the task's actions."""
        entries, own = self.described.actions, task.action_space
        if not isinstance(own, Box) or len(own.shape) != 1:
            raise self.error(["actions"], f"the actions of '{task.name}' are {own}; import it without a description")
        key, known, matrix, shift = "name", task.actions, np.eye(len(task.actions)), np.zeros(len(task.actions))
        if entries[0].actuator:
            actuators = robot_spec(task.name).actuators if task.name in ROBOTS else None
            if not (actuators and actuators.to_actions):
                names = ", ".join(channel.name for channel in task.actions)
                raise self.error(
                    ["actions", 0], f"'{task.name}' takes no commands by actuator, only the actions {names}"
                )
            key, known = "actuator", tuple(map(Channel, actuators.names, actuators.units))
            matrix, shift = actuators.to_actions(task.constants)
        kind, places, order = "actuator" if entries[0].actuator else "action", [name for name, _ in known], list[int]()
        for index, entry in enumerate(entries):
            refuse = self.refuser("actions", index)
            if not getattr(entry, key):
                raise refuse(key, "give every action by name, or every one by actuator")
            for name, _ in entry.channels(entry.actuator):
                if name not in places:
                    raise refuse(key, unknown(f"{kind} of the task", name, places))
                _require_unit(entry, [known[place := places.index(name)]], refuse)
                bounds = [[each.low[at], each.high[at]] for each, at in ((own, place), (space, len(order)))]
                is_converted = entry.actuator or entry.model_fields_set & {"scale", "offset"}
                if not (is_converted or np.allclose(bounds[0], bounds[1], rtol=1e-6, atol=0)):
                    cause = f"in '{task.name}' their bounds are {bounds[0][0]} to {bounds[0][1]}"
                    raise refuse("low", f"{cause}; to convert, give a scale or an offset")
                order.append(place)
        if missing := [name for place, name in enumerate(places) if place not in order]:
            raise self.error(["actions"], f"'{task.name}' also needs the {kind}s {', '.join(missing)}")
        return matrix[order], shift


class _Library:
    """What a task can observe. It notes the terms that the description uses."""

    def __init__(self, task: TaskSpec, is_declared: bool) -> None:
        self._task, is_robot = task, task.name in ROBOTS and not is_declared
        self._terms: dict[str, tuple[Channel, ...]] = (
            task.observation_terms() if is_robot else {each.name: (each,) for each in task.observations}
        )
        frames = {**_STATE_FRAMES, **robot_spec(task.name).frames} if is_robot else {}
        self._frames = {name: frame for name, frame in frames.items() if len(self._terms.get(name, ())) == 3}
        self._channels = {each.name: (term, each) for term, channels in self._terms.items() for each in channels}
        self._functions = [name for module in included_modules() for name in functions_of(module)] if is_robot else []
        self.used: dict[str, None] = {}
        self.frame_terms: dict[str, Term] = {}

    def spec(self) -> TaskSpec:
        """The task with its usual observations if they suffice, and otherwise with just those that are used."""
        needed = {channel for term in self.used for channel in self._terms[term]}
        return self._task if needed <= set(self._task.observations) else self._task.observing(list(self.used))

    def input(self, entry: Observation, outputs: int, refuse: Refuse) -> Input:
        term = minus = order = None
        if entry.constant is not None:
            return Input(entry, len(entry.constant))
        if entry.name == LAST_OUTPUT and entry.channels()[0].name not in self._channels:
            parts = list(map(str, range(outputs)))
        else:
            term = self._find(entry, entry.name, "name", refuse)
            _require_unit(entry, term.channels, refuse)
            parts = [channel.name.removeprefix(f"{entry.name}_") for channel in term.channels]
        if entry.form and entry.name != ATTITUDE:
            raise refuse("form", f"only the {ATTITUDE} has a form")
        parts = _PARTS.get(entry.form or "", parts)
        if entry.minus:
            minus = self._find(entry, entry.minus, "minus", refuse)
            units = [[channel.unit for channel in each.channels] for each in filter(None, (term, minus))]
            if not term or entry.name == ATTITUDE or units[0] != units[1] or bool(term.frame) != bool(minus.frame):
                raise refuse("minus", f"{entry.minus} cannot be taken from {entry.name}: they are of different kinds")
        self._note_frames(entry, term, minus, refuse)
        if entry.order:
            if strange := [part for part in entry.order if part not in parts]:
                raise refuse("order", unknown(f"part of {entry.name}", strange[0], parts))
            order = list(map(parts.index, entry.order))
        _require_sizes(entry, len(order or parts), refuse)
        return Input(entry, len(order or parts), term, minus, order)

    def _find(self, entry: Observation, name: str, key: str, refuse: Refuse) -> Term:
        if name in self._functions and name not in self._terms:
            try:
                self._terms[name] = self._task.observing([name]).observations
            except InputError as error:
                raise refuse(key, str(error)) from None
        if name in self._terms and entry.size in (None, len(self._terms[name])):
            self.used[name] = None
            return Term(tuple(self._terms[name]), self._frames.get(name))
        names = [channel.name for channel in entry.channels(name)]
        if missing := [each for each in names if each not in self._channels]:
            if name in self._terms:
                raise refuse("size", f"the size of {name} is {len(self._terms[name])}, not {entry.size}")
            known = [*self._terms, *self._functions, LAST_OUTPUT]
            nearest = unknown("observation of the task", missing[0], [*known, *self._channels])
            raise refuse(
                key, nearest if nearest.endswith("?") else unknown("observation of the task", missing[0], known)
            )
        terms, channels = zip(*map(self._channels.__getitem__, names), strict=True)
        self.used |= dict.fromkeys(terms)
        return Term(channels)

    def _note_frames(self, entry: Observation, term: Term | None, minus: Term | None, refuse: Refuse) -> None:
        if entry.name == ATTITUDE and ATTITUDE in self._terms:
            if entry.frame not in (None, WORLD, REFERENCE):
                raise refuse("frame", f"the frame of the {ATTITUDE} is {WORLD} or {REFERENCE}")
            frames = {entry.frame or WORLD, WORLD}
        elif entry.frame and not (term and term.frame):
            raise refuse("frame", f"{entry.name} has no frame; those that have are {', '.join(self._frames) or 'none'}")
        else:
            frames = set(filter(None, (entry.frame, term and term.frame, minus and minus.frame)))
        for frame in sorted(frames - {WORLD}) if len(frames) > 1 else ():
            if (name := _FRAME_TERMS[frame]) not in self._terms:
                raise refuse("frame", f"the frame '{frame}' needs the term {name}, which '{self._task.name}' lacks")
            self.used[name], self.frame_terms[name] = None, Term(tuple(self._terms[name]))


def _require_unit(entry: Entry, channels: Sequence[Channel], refuse: Refuse) -> None:
    for name, unit in channels:
        if entry.unit not in (None, unit):
            raise refuse("unit", f"the task's unit of {name} is '{unit}', not '{entry.unit}'; to convert, give a scale")


def _require_sizes(entry: Entry, size: int, refuse: Refuse) -> None:
    for key in ("scale", "offset", "clip"):
        if (count := len(getattr(entry, key, None) or [0])) not in (1, size):
            raise refuse(key, f"{key} has {count} numbers, and needs 1 or {size}")
