"""Loading and running a policy file."""

import copy
import hashlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from entropy_policies import metadata
from entropy_policies.actors import BoundPolicy, ChunkPlayer
from entropy_policies.limits import Limits
from entropy_policies.metadata import ACTION, CHUNK, NEXT_STATE, NOISE, OBSERVATION, PREDICTION, REACHABILITY, STATE
from entropy_policies.risk_model import ENTROPIES, REGRET, RISKS, SURPRISE
from entropy_policies.shipped import SHIPPED, default_policy, shipped_policies
from entropy_sim.catalogue import TASKS
from entropy_sim.custom.including import declare, is_task_file
from entropy_sim.errors import InputError
from entropy_sim.plugins.table import Plugin
from entropy_sim.task import TaskSpec

if TYPE_CHECKING:  # imported on first use: a driver needs the fallback, but not this memory
    import onnxruntime

MAX_BYTES = 2**30
REPLAY_TOLERANCE = 1e-3  # wider than at export, for another processor's rounding
ZIP, HDF5 = b"PK", b"\x89HDF"  # how the files of other libraries begin
_IMPORT = "`entropy-ctrl import` converts a Stable-Baselines3 zip, an ONNX actor or an RLtools checkpoint"
_NOT_SIGNALS = (ACTION, CHUNK, NEXT_STATE, PREDICTION, REACHABILITY)


def load_policy(source: str | Path) -> "Policy":
    """Load a policy and check that it reproduces its stored samples.

    Args:
        source: A policy file, a run folder, a shipped policy's name, or a task's name for its default shipped policy.
    """
    return Policy(str(source), find_policy(source).read_bytes())


def find_policy(source: str | Path) -> Path:
    """The file that a source of `load_policy` names. A file or folder comes before a task of the same name."""
    if isinstance(source, str) and not os.path.lexists(source):
        source = default_policy(source) or source
    path = SHIPPED / f"{source}.onnx" if source in shipped_policies() else Path(source)
    if path.is_dir():
        path /= "policy.onnx"
    if not path.is_file():
        raise InputError(f"{path}: no such policy file; the shipped policies are {', '.join(shipped_policies())}")
    if is_task_file(path):
        raise InputError(f"{path}: not a policy file; for a task file, give the run folder that `train` made from it")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a policy file may hold {MAX_BYTES >> 20} MiB at most")
    return path


def varies(signal: np.ndarray) -> bool:
    """Whether a signal changes at all. A constant one says nothing about the state, so it is not monitored."""
    return bool(np.ptp(signal) > 1e-4)


class Policy:
    """A loaded policy file.

    Args:
        name: What messages call it.
        content: The bytes of the ONNX file.
        replay: Whether to check that it reproduces its stored samples.

    Attributes:
        metadata: Its task, terms, training and monitor thresholds.
        signals: The names of its outputs that the monitor can watch.
        recurrent: Whether it takes a `state` and gives a `next_state`.
        bare: Its graph without the signals, if that was made. A control step runs it between the monitor's readings.
    """

    bare: "onnxruntime.InferenceSession | None" = None

    def __init__(self, name: str, content: bytes, replay: bool = True) -> None:
        self.name, self.content = name, content
        self._session = open_session(name, content)
        self.metadata = _read_metadata(name, self._session)
        self.outputs = tuple(output.name for output in self._session.get_outputs())
        self.signals = tuple(output for output in self.outputs if output not in _NOT_SIGNALS)
        self._shapes = {port.name: port.shape[1:] for port in self._session.get_inputs()}
        self.recurrent = STATE in self._shapes
        self._random = np.random.default_rng(0)
        if replay:
            self._replay()

    def __call__(
        self, observations: np.ndarray, noise: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Run the graph once, and return its outputs by name.

        Args:
            observations: [batch, n], in the order and units of `metadata.observations`.
            noise: For a sampler, standard normal draws. By default it draws its own.
            state: For a recurrent policy, the last call's `next_state`. By default zeros, which begin an episode.
        """
        return dict(zip(self.outputs, self._session.run(None, self._inputs(observations, noise, state)), strict=True))

    def bind(self, count: int, seed: int = 0) -> BoundPolicy:
        """An actor on fixed buffers, which carries chunks and recurrent state from step to step.

        Args:
            count: The number of robots.
            seed: That of a sampler's noise.
        """
        inputs = self._inputs(np.zeros((count, len(self.metadata.observations))), None, None)
        outputs = self(inputs[OBSERVATION])
        if NOISE in inputs or CHUNK in outputs:
            return ChunkPlayer(self._session, inputs, outputs, self.metadata.playback, seed)
        return BoundPolicy(self._session, inputs, outputs)

    @property
    def fingerprint(self) -> str:
        """A hash of its stored samples, which tells actors apart. Renaming or calibrating a file keeps it."""
        samples = [self.metadata.samples.get(name) for name in (OBSERVATION, ACTION)]
        return hashlib.sha256(json.dumps(samples).encode()).hexdigest()[:12]

    def changed(self, **fields: object) -> "Policy":
        """The same graph, with these fields of its metadata replaced."""
        other = copy.copy(self)
        other.metadata = self.metadata.model_copy(update=fields)
        return other

    def on_hardware(self) -> "Policy":
        """This policy as a real robot runs it. Only a file with `heads` differs.

        Its thresholds from simulation are for nominal robots, and a real one would exceed them at once.
        """
        calibration = self.metadata.calibration
        is_nominal = self.metadata.heads and calibration and calibration.source == "simulation"
        return self.changed(thresholds={}) if is_nominal else self

    def robot(self) -> Plugin | None:
        """The robot from a URDF or an MJCF that the file describes, if it does."""
        if not self.metadata.description:
            return None
        from entropy_sim.articulated.stored import stored_robot  # most policies never need it

        if (robot := stored_robot(self.metadata.description, self.name)).name != self.metadata.task:
            raise InputError(f"{self.name}: damaged metadata: it describes another robot than '{self.metadata.task}'")
        return robot

    def require_plugin(self) -> None:
        """Refuse a policy whose task comes from a package that is not installed. One that it describes is declared."""
        task, package = self.metadata.task, self.metadata.plugin
        if robot := self.robot():
            declare(robot)
        if package and task not in TASKS:
            raise InputError(f"{self.name}: its task {task!r} needs the plugin {package!r}, which is not installed")

    def check_compatible(self, spec: TaskSpec) -> None:
        """Refuse a task whose name, period, observations or actions are not exactly the policy's."""
        if differences := self.metadata.differences(spec):
            raise InputError(f"{self.name}: does not fit the task '{spec.name}': {'; '.join(differences)}")

    def variant_of(self, spec: TaskSpec) -> TaskSpec:
        """A robot's task with the observation terms that this policy lists. An incompatible task is refused."""
        if spec.name == self.metadata.task:
            try:
                config = self.metadata.task_config
                spec = spec._replace(config=replace(spec.config, functions=config.functions))
                spec = spec.observing(config.observations)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        self.check_compatible(spec)
        return spec

    def signal_limits(self) -> dict[str, Limits]:
        """For each signal, the file's thresholds, or none if it has none or the signal is constant."""
        thresholds, samples = self.metadata.thresholds, self.metadata.samples
        return {
            name: thresholds.get(name, Limits()) if varies(np.array(samples[name], float)) else Limits()
            for name in self.signals
        }

    def describe(self) -> dict[str, object]:
        """What `inspect` prints, ready for JSON."""
        watched = self.metadata.thresholds | self.signal_limits()
        monitored = [name for name, limits in watched.items() if limits != Limits()]
        fields = self.metadata.model_dump(mode="json", exclude={"samples", "risk", "description"}) | {
            "recurrent": self.recurrent
        }
        if risk := self.metadata.risk:
            weighed = [name for name in self.signals if name in risk.inputs]
            monitored = list(dict.fromkeys([REGRET, *RISKS, *weighed, *ENTROPIES, SURPRISE, *monitored]))
            costs = dict(zip(("fallback", "stop"), risk.costs, strict=True))
            fields["risk"] = {"inputs": list(risk.inputs), "costs": costs, "adapted": risk.logged_dynamics is not None}
        return {"kind": "policy", **fields, "signals": list(self.signals), "monitored_signals": monitored}

    def _inputs(
        self, observations: np.ndarray, noise: np.ndarray | None, state: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        inputs, count = {OBSERVATION: observations}, len(observations)
        if NOISE in self._shapes:
            inputs[NOISE] = self._random.standard_normal((count, *self._shapes[NOISE])) if noise is None else noise
        if self.recurrent:
            inputs[STATE] = np.zeros((count, *self._shapes[STATE])) if state is None else state
        return {name: np.asarray(values, np.float32) for name, values in inputs.items()}

    def _replay(self) -> None:
        samples = self.metadata.samples
        if missing := {OBSERVATION, ACTION, *self.outputs, *self._shapes} - samples.keys():
            raise InputError(f"{self.name}: has no samples of {', '.join(sorted(missing))}")
        try:
            observations = np.reshape(samples[OBSERVATION], (-1, len(self.metadata.observations)))
            results = self(observations, np.array(samples.get(NOISE, ())), np.array(samples.get(STATE, ())))
            gaps = {
                name: largest_gap(results[name], np.array(samples[name], float)) for name in (ACTION, *self.outputs)
            }
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.name}: cannot replay its samples: {cause_of(error)}") from error
        for name, gap in gaps.items():
            if not gap <= REPLAY_TOLERANCE:
                raise InputError(f"{self.name}: its output '{name}' is off by {gap:.2g} from what its trainer gave")
        if self._shapes.get(STATE) != (list(results[NEXT_STATE].shape[1:]) if NEXT_STATE in results else None):
            raise InputError(f"{self.name}: its input '{STATE}' and its output '{NEXT_STATE}' need one fixed shape")
        playback, length = self.metadata.playback, results[CHUNK].shape[1] if CHUNK in results else 1
        if not playback.fits(length):
            raise InputError(f"{self.name}: damaged metadata: playback: {playback} does not fit chunks of {length}")
        if (heads := self.metadata.heads) and not (
            [np.shape(results.get(name, ())) for name in (PREDICTION, REACHABILITY)]
            == [(len(observations), len(heads.scales)), (len(observations),)]
            and max(scale.column for scale in heads.scales) < observations.shape[1]
        ):
            raise InputError(f"{self.name}: damaged metadata: heads: they do not fit the graph")


def row_gaps(actual: np.ndarray, expected: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """The largest difference in each row: relative to the value, or to `unit` where the value is smaller."""
    gaps = np.abs(actual - expected.reshape(actual.shape)) / np.maximum(unit, np.abs(actual))
    return gaps.reshape(len(gaps), -1).max(axis=1)


def largest_gap(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(row_gaps(actual, expected).max())


def cause_of(error: Exception) -> str:
    """The message of an ONNX Runtime error, without its error code, source file and function signature."""
    return re.sub(
        r"^\[ONNXRuntimeError\] : \d+ : \w+ : (.*?\.(cc|h):\d+ .*\) (?=[A-Z]))?", "", " ".join(str(error).split())
    )


def open_session(name: str, content: bytes) -> "onnxruntime.InferenceSession":
    import onnxruntime

    if not content:
        raise InputError(f"{name}: the file is empty")
    if content.startswith((ZIP, HDF5)):
        raise InputError(f"{name}: not a policy file; {_IMPORT}")
    options = onnxruntime.SessionOptions()
    # A pool of threads would spin between steps, and gains nothing on a small network.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:
        raise InputError(f"{name}: not a whole ONNX model that this runtime can load: {cause_of(error)}") from error


def _read_metadata(name: str, session: "onnxruntime.InferenceSession") -> metadata.Metadata:
    text = session.get_modelmeta().custom_metadata_map.get(metadata.METADATA_KEY)
    if text is None:
        inputs, outputs = (
            ", ".join(f"'{port.name}' {port.shape}" for port in ports)
            for ports in (session.get_inputs(), session.get_outputs())
        )
        raise InputError(
            f"{name}: not a policy file: it takes {inputs} and gives {outputs}, but lacks the metadata that names"
            f" its task, period, observations and actions; {_IMPORT}"
        )
    try:
        fields = json.loads(text)
        if (version := fields["format_version"]) <= metadata.FORMAT_VERSION:
            return metadata.Metadata.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name}: damaged metadata: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{name}: damaged metadata: {error}") from error
    raise InputError(
        f"{name}: has format version {version}, and this release reads up to {metadata.FORMAT_VERSION}; upgrade"
    )
