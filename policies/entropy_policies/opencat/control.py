"""The control step for any number of OpenCats: standing up, actor, monitor and fallback."""

import numpy as np

from entropy_policies.control import MonitoredControl
from entropy_policies.monitor import Limits
from entropy_policies.opencat.poses import ease
from entropy_policies.opencat.trot import GAIT, TUNED, Gait, trot
from entropy_policies.policy import Policy
from entropy_sim.kernels import kernel
from entropy_sim.opencat import interface
from entropy_sim.opencat.body import JOINT_COUNT, tilt
from entropy_sim.opencat.constants import STAND
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, PERIOD, TARGETS
from entropy_sim.vectors import quaternion

# `_watch_all` fills them in, in this order.
LIMITS = {
    "state_age_s": Limits(high=0.14),
    "imu_age_s": Limits(high=0.55, margin=0.2),  # one lost record passes, and two do not
    "tilt_rad": Limits(high=0.4, margin=0.15),
    "action_size": Limits(),
    "invalid_states": Limits(high=0.0),
}


class Control(MonitoredControl):
    """The fallback is a stand. Without a policy, the classical trot walks, unmonitored."""

    def __init__(self, policy: Policy | None, count: int = 1, monitored: bool = True, gait: Gait = TUNED) -> None:
        super().__init__(policy, interface.SPEC, LIMITS, count, monitored)
        self.memories = np.zeros(count, interface.MEMORY)
        self.up = np.zeros(count, bool)  # whether it has reached the stand, since the start or an alarm
        self._asked = np.zeros((2, count))
        self._gait = np.array([gait], GAIT)

    def reset(self) -> None:
        self.memories[:], self.up[:] = 0, False
        self.monitor.reset()

    def step(
        self,
        states: np.ndarray,
        speed: float | np.ndarray,
        yaw_rate: float | np.ndarray,
        state_age: float = PERIOD,
        invalid: int = 0,
    ) -> np.ndarray:
        """Joint angles for valid `states` [robot, 13], a period after the last.

        `state_age` is the true time since the last step, and `invalid` counts the states refused in that time.
        """
        self._asked[0], self._asked[1] = speed, yaw_rate
        _observe_all(self.memories, self.up, states, self._asked, self.observations)
        acted = self._act(state_age)
        _watch_all(states, self.actions, state_age, invalid, self.monitor.signals)
        if acted:
            self.monitor.update()
        fallback = self.monitor.fallback
        _command_all(self._gait, acted, fallback, self.up, self.memories, states, self.actions, self.commands)
        return self.commands


@kernel
def _observe_all(
    memories: np.ndarray, up: np.ndarray, states: np.ndarray, asked: np.ndarray, observations: np.ndarray
) -> None:
    for robot in range(len(states)):
        speed, yaw_rate = asked[0, robot], asked[1, robot]
        interface.observe(memories[robot], states[robot], up[robot] * speed, up[robot] * yaw_rate, observations[robot])


@kernel
def _watch_all(states: np.ndarray, actions: np.ndarray, age: float, invalid: int, signals: np.ndarray) -> None:
    for robot in range(len(states)):
        signals[robot, 0] = age
        signals[robot, 1] = states[robot, IMU_AGE]
        signals[robot, 2] = tilt(quaternion(states[robot], ATTITUDE))
        signals[robot, 3] = 0.0
        for action in actions[robot]:
            signals[robot, 3] += abs(action) / JOINT_COUNT
        signals[robot, 4] = invalid


@kernel
def _command_all(
    gait: np.ndarray,
    acted: bool,
    fallback: np.ndarray,
    up: np.ndarray,
    memories: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    commands: np.ndarray,
) -> None:
    for robot in range(len(states)):
        memory, sensed, command = memories[robot], states[robot], commands[robot]
        if fallback[robot] or not up[robot]:
            interface.halt(memory)
            up[robot] = ease(sensed[TARGETS:], STAND, command) and not fallback[robot]
        elif acted:
            interface.apply_action(memory, sensed, actions[robot], command)
        else:
            trot(gait[0], memory, sensed, command)
