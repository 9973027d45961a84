"""A described robot's episodes: keep its pose, go to its targets, or keep a speed and yaw rate."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.articulated.control import Control
from entropy_policies.articulated.references import duration, setpoint_at
from entropy_policies.episodes import Episodes, Metrics, Rollout
from entropy_policies.references import Pace
from entropy_sim.articulated.rewards import FALLEN, Rewards, default_weights, heading_velocity
from entropy_sim.faults import Fault

_RUN_UP = 1.5  # seconds to reach the speed
_HELD = 4.0  # seconds, for each random reference
_RESTING = 0.25  # the share of their numbers that ask for rest


class PoseEpisodes(Episodes):
    """The error is the RMS of the joints' distances from their pose, in spans, up to any failure.

    A floating robot also fails if it sinks to half its height, unless that is its stop. Every policy is scored by the
    default rewards, whatever it was trained on.
    """

    error_name = "pose_error"
    control: Control

    def __init__(self, control: Control, reference: Pace | np.ndarray, faults: Sequence[Fault] = ()) -> None:
        super().__init__(control, round(duration(faults) / control.period), faults)
        self._robot, self._asked = control.interface.robot, np.array(reference, float)
        self._rewards, self._weights = Rewards(control.interface), default_weights(self._robot)
        self._fallen = np.zeros(len(self.now), bool)

    def reference(self, step: int) -> np.ndarray:
        self._before = self.control.memories["action"].copy(), self.world.robots["feet"].copy()
        return self._asked if self._robot.speeds else setpoint_at(self._asked, step * self.control.period)

    def after_motion(self, step: int) -> None:
        robots, now = self.world.robots, self.now
        self._note_falls()
        terms = self._rewards(robots, self.control.memories, *self._before)
        now["scored"], now["overridden"] = ~self.failed(), ~self.control.acting()
        now["error"] = self._errors()
        now["reward"] = now["scored"] * sum(self._weights[name] * values for name, values in terms.items())
        now["speed"] = heading_velocity(robots).real

    def failed(self) -> np.ndarray:
        return self._fallen | super().failed()

    def _errors(self) -> np.ndarray:
        return self._rewards.pose_errors(self.world.robots)

    def _note_falls(self) -> None:
        if self._robot.floating:
            self._fallen |= self.control.acting() & (
                self.world.robots["position"][:, 2] < FALLEN * self._rewards.height
            )

    def _tracking(self, rollout: Rollout) -> Metrics:
        return {self.error_name: float(rollout.errors.mean()), f"{self.error_name}_std": float(rollout.errors.std())}


class TargetEpisodes(PoseEpisodes):
    """The error is the RMS of the joints' distances from their targets, in rad or m, up to any failure."""

    error_name = "target_error"

    def _errors(self) -> np.ndarray:
        return np.sqrt(np.square(self._rewards.target_errors(self.world.robots, self.control.memories)).mean(axis=1))


class PaceEpisodes(PoseEpisodes):
    """Speeds are along the heading, and a robot that has failed has none. The error is of the mean speed and turn."""

    error_name = "pace_error_mps"

    def __init__(self, control: Control, reference: Pace, faults: Sequence[Fault] = ()) -> None:
        super().__init__(control, reference, faults)
        self._turns = np.zeros(len(self.now))

    def after_motion(self, step: int) -> None:
        super().after_motion(step)
        now, going = self.now, ~self.failed()
        now["scored"], now["speed"] = step * self.control.period >= _RUN_UP, going * now["speed"]
        now["error"] = now["speed"] - self._asked[0]
        self._turns += (now["scored"] & going) * self.world.robots["rates"][:, 2]

    def finish(self, rollout: Rollout) -> None:
        rollout.extra["yaw_rate_radps"] = yaw_rates = self._turns / np.maximum(1, rollout.scored_steps)
        # The robot's height turns an error in yaw rate into a speed of its feet.
        rollout.errors = np.hypot(rollout.speeds - self._asked[0], self._rewards.height * (yaw_rates - self._asked[1]))

    def _tracking(self, rollout: Rollout) -> Metrics:
        speeds = {"slowest_mps": float(rollout.speeds.min()), "fastest_mps": float(rollout.speeds.max())}
        return super()._tracking(rollout) | speeds | {"yaw_rate_radps": float(rollout.extra["yaw_rate_radps"].mean())}


class RandomEpisodes(PoseEpisodes):
    """For calibration, which needs no scores. Each robot's reference changes every few seconds."""

    def __init__(self, control: Control, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, control.interface.at_rest)
        self.steps, self._held = steps, round(_HELD / control.period)
        shape = math.ceil(steps / self._held), len(self.now), len(control.interface.asked)
        lowest, highest = control.interface.asked_limits
        drawn = random.uniform(lowest, highest, shape)
        self._asked = np.where(random.random(shape) < _RESTING, control.interface.at_rest, drawn)

    def reference(self, step: int) -> np.ndarray:
        return self._asked[step // self._held]

    def after_motion(self, step: int) -> None:
        self._note_falls()
