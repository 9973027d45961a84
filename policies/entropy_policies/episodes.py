"""What a batch of simulated robots is asked to do in a rollout, and how it is scored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from entropy_policies.control import ControlStep
from entropy_sim.faults import Fault
from entropy_sim.worlds.world import World

Metrics = dict[str, float | dict[str, int] | None]

# What each robot did in one step. `overridden` is for a robot that is not under the policy although no alarm stands.
STEP = np.dtype([("error", float), ("speed", float), ("reward", float), ("scored", bool), ("overridden", bool)], True)


@dataclass
class Rollout:
    """The outcome of a batch of episodes. Each array has one entry for each episode.

    Attributes:
        failed: Whether it crashed or was lost.
        survived: The number of steps before that.
        errors: The tracking error, which for most robots is the RMSE in metres.
        max_errors: The largest error in one step.
        speeds: The mean speed, m/s.
        returns: The sum of the task's reward.
        scored_steps: The number of steps that count towards the errors and speeds.
        fallback_steps: Those of them that the policy did not control.
        alarm_causes: The signal behind the first alarm, or "" if there was none.
        stopped: Whether the monitor stopped the robot.
        given_up: The same, or it was well on its way to a stop when the episode ended.
        extra: The robot's own figures, by name.
        trajectories: What was asked to be recorded, by name, as [step, episode, ...].
    """

    failed: np.ndarray
    survived: np.ndarray
    errors: np.ndarray
    max_errors: np.ndarray
    speeds: np.ndarray
    returns: np.ndarray
    scored_steps: np.ndarray
    fallback_steps: np.ndarray
    alarm_causes: np.ndarray
    stopped: np.ndarray
    given_up: np.ndarray
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    trajectories: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def alarmed(self) -> np.ndarray:
        return self.alarm_causes != ""


class Episodes(ABC):
    """One episode for each robot of a control step. The rollout calls the hooks, which fill in `now`."""

    error_name: ClassVar[str] = "rmse_m"
    world: World  # set by the rollout

    def __init__(self, control: ControlStep, steps: int, faults: Sequence[Fault] = ()) -> None:
        self.control, self.steps, self.faults = control, steps, faults
        self.world_options: Mapping[str, object] = {}
        self.now = np.zeros(len(control.commands), STEP)
        self.over = False  # set it to end the rollout early
        control.reset()

    @abstractmethod
    def reference(self, step: int) -> object:
        """The reference input of the control step."""

    def before_motion(self, step: int) -> None:  # noqa: B027
        """Called when the command is made, with the world still at the state that it answers."""

    def after_motion(self, step: int) -> None:  # noqa: B027
        """Called when the world has moved on by a period."""

    def failed(self) -> np.ndarray:
        """Which episodes have failed so far."""
        return self.world.robots["crashed"]

    def finish(self, rollout: Rollout) -> None:  # noqa: B027
        """Add to the outcome what only this robot knows."""

    def metrics(self, rollout: Rollout) -> Metrics:
        """The figures of `eval`."""
        return {
            **self._tracking(rollout),
            "fallback_share": float(rollout.fallback_steps.sum() / max(1, rollout.scored_steps.sum())),
            "speed_mps": float(rollout.speeds.mean()),
            "return_mean": float(rollout.returns.mean()),
            "failure_rate": float(rollout.failed.mean()),
            "alarm_rate": float(rollout.alarmed.mean()),
            "stop_rate": float(rollout.stopped.mean()),
            "alarm_causes": dict(Counter(rollout.alarm_causes[rollout.alarmed].tolist())),
        }

    def _tracking(self, rollout: Rollout) -> Metrics:
        errors = rollout.errors
        return {
            "rmse_m": float(errors.mean()),
            "rmse_std_m": float(errors.std()),
            "max_error_m": float(rollout.max_errors.max()),
        }
