"""The control step for any number of OpenCats: standing up, actor, monitor and fallback."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.control import ControlStep, TaskAndLimits
from entropy_policies.heads import SURPRISE
from entropy_policies.metadata import PREDICTION
from entropy_policies.monitor import SENSOR_NOISE, Limits, Stages
from entropy_policies.opencat import surprise
from entropy_policies.opencat.poses import drop, ease
from entropy_policies.opencat.senses import CatSenses
from entropy_policies.opencat.trot import GAIT, TUNED, Gait, trot
from entropy_policies.policy import Policy
from entropy_sim.kernels import kernel
from entropy_sim.opencat import interface
from entropy_sim.opencat.body import JOINT_COUNT, tilt
from entropy_sim.opencat.constants import STAND
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, PERIOD, TARGETS
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.rotations import quaternion

# `_watch_all` fills them in, in this order.
LIMITS = {
    "state_age_s": Limits(high=0.14),
    "imu_age_s": Limits(high=0.55, margin=0.2),  # one lost record passes, and two do not
    "tilt_rad": Limits(high=0.4, margin=0.15),
    "action_size": Limits(),
    "invalid_states": Limits(high=0.0),
}
_TILT = list(LIMITS).index("tilt_rad")
_STUMBLES = "stumbles"  # the alarms that made it drop, since it last stayed upright for `_FORGIVEN` steps
_OF_STUMBLES, _FORGIVEN = len(LIMITS), round(60 / PERIOD)
_STEEP = 0.25  # rad, at which even a stand gives way to dropping
_FOOTING = np.dtype([("low", bool), ("stumbles", np.int64), ("upright", np.int64)], align=True)


class Control(ControlStep[Sequence[float | np.ndarray]]):
    """On bad data the fallback stands, and on any other alarm it drops to the floor.

    Without a policy, the classical trot walks, unmonitored, with one `gait` or a list of them for the robots in turn.
    """

    senses = CatSenses
    episode_arrays = "memories", "up", "_footings"
    stages = Stages(stops={_STUMBLES: Limits(high=1)})  # after a second fall, it stays down

    def __init__(
        self,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        gait: Gait | list[Gait] = TUNED,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        super().__init__(policy, interface.SPEC, LIMITS | {_STUMBLES: Limits()}, count, monitored, constants, robot)
        self.memories = np.zeros(count, interface.MEMORY)
        self.up = np.zeros(count, bool)  # whether it has reached the stand, since the start or an alarm
        self._asked = np.zeros((2, count))
        start = policy.metadata.task_config.start if policy else {}
        self.top_speed = float(start.get("top_speed_mps", interface.TOP_SPEED))  # the most that it was trained for
        self._gaits = np.resize(np.array(gait, GAIT), count)
        self._footings, self._expected = np.zeros(count, _FOOTING), np.zeros(count, surprise.MEMORY)
        heads = policy.metadata.heads if policy else None
        self._smoothing = heads.smoothing if heads and surprise.gives_intervals(heads) else None
        self._unmodelled = surprise.unmodelled_spread(heads) if heads else 0.0

    def reset(self) -> None:
        self.memories[:] = self._footings[:] = self._expected[:] = 0
        self.up[:] = False
        super().reset()

    def _observe(self, states: np.ndarray, asked: Sequence[float | np.ndarray]) -> None:
        self._asked[0], self._asked[1] = asked  # speed and yaw rate, for all robots or for each
        _observe_all(self.memories, self.up, states, self._asked, self.top_speed, self.terms)

    def _watch(self, states: np.ndarray, asked: object, state_age: float, invalid: int) -> None:
        _watch_all(states, self.actions, self._footings, state_age, invalid, self.monitor.signals)
        if self._smoothing:
            self._update_surprise(states, state_age)

    def _command(self, states: np.ndarray, asked: object) -> None:
        _note_stumbles(self._footings, self.monitor.watches, self.monitor.signals)
        acted, fallback, low = self._actor is not None, self.monitor.fallback, self._footings["low"]
        _command_all(self._gaits, acted, fallback, low, self.up, self.memories, states, self.actions, self.commands)

    def _update_surprise(self, states: np.ndarray, state_age: float) -> None:
        assert self._actor is not None and self._smoothing
        if state_age > 1.5 * PERIOD:  # this is not the state that was predicted
            self._expected["foreseen"] = False
        signals = (self.monitor.signals[:, self.monitor.names.index(name)] for name in (SURPRISE, SENSOR_NOISE))
        known = self.up, self.memories, states, self.terms, self._actor.outputs[PREDICTION]
        _judge_all(self._expected, *known, self._smoothing, self._unmodelled, *signals)


@kernel
def _observe_all(
    memories: np.ndarray,
    up: np.ndarray,
    states: np.ndarray,
    asked: np.ndarray,
    top_speed: float,
    observations: np.ndarray,
) -> None:
    for robot in range(len(states)):
        speed, yaw_rate = interface.feasible(asked[0, robot], asked[1, robot], top_speed)
        interface.observe(memories[robot], states[robot], up[robot] * speed, up[robot] * yaw_rate, observations[robot])


@kernel
def _watch_all(
    states: np.ndarray, actions: np.ndarray, footings: np.ndarray, age: float, invalid: int, signals: np.ndarray
) -> None:
    for robot in range(len(states)):
        signals[robot, 0] = age
        signals[robot, 1] = states[robot, IMU_AGE]
        signals[robot, 2] = tilt(quaternion(states[robot], ATTITUDE))
        signals[robot, 3] = 0.0
        for action in actions[robot]:
            signals[robot, 3] += abs(action) / JOINT_COUNT
        signals[robot, 4] = invalid
        signals[robot, 5] = footings[robot].stumbles


@kernel
def _judge_all(
    expected: np.ndarray,
    up: np.ndarray,
    gaits: np.ndarray,
    states: np.ndarray,
    observations: np.ndarray,
    predictions: np.ndarray,
    smoothing: float,
    unmodelled: float,
    surprises: np.ndarray,
    noises: np.ndarray,
) -> None:
    for robot in range(len(states)):
        memory = expected[robot]
        if up[robot]:
            surprise.judge(memory, gaits[robot], states[robot], observations[robot], smoothing, unmodelled)
            surprise.expect(memory, gaits[robot], states[robot], predictions[robot])
        else:  # the head knows only the policy's own walking
            memory.foreseen, memory.energy = False, 0.0
        surprises[robot], noises[robot] = math.sqrt(memory.energy), memory.noise


@kernel
def _note_stumbles(footings: np.ndarray, watches: np.ndarray, signals: np.ndarray) -> None:
    for robot in range(len(footings)):
        footing, watch = footings[robot], watches[robot]
        of_motion = (watch.cause == _TILT or watch.cause > _OF_STUMBLES) and math.isfinite(watch.value)
        low = watch.fallback and (footing.low or of_motion or signals[robot, _TILT] > _STEEP)
        footing.upright = 0 if low else footing.upright + 1
        footing.stumbles = 0 if footing.upright > _FORGIVEN else footing.stumbles + (low and not footing.low)
        footing.low = low


@kernel
def _command_all(
    gaits: np.ndarray,
    acted: bool,
    fallback: np.ndarray,
    low: np.ndarray,
    up: np.ndarray,
    memories: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    commands: np.ndarray,
) -> None:
    for robot in range(len(states)):
        memory, sensed, command = memories[robot], states[robot], commands[robot]
        if low[robot]:
            interface.halt(memory)
            drop(sensed[TARGETS:], command)
            up[robot] = False
        elif fallback[robot] or not up[robot]:
            interface.halt(memory)
            up[robot] = ease(sensed[TARGETS:], STAND, command) and not fallback[robot]
        elif acted:
            interface.apply_action(memory, sensed, actions[robot], command)
        else:
            trot(gaits[robot], memory, sensed, command)
