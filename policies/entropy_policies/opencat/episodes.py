"""An OpenCat's episodes: stand up from rest, and keep a speed and yaw rate."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes, Metrics, Rollout
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import Walk, duration
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat.body import euler_angles
from entropy_sim.opencat.interface import TOP_REVERSE, TOP_SPEED, TOP_YAW_RATE
from entropy_sim.opencat.state import PERIOD
from entropy_sim.opencat.task import PACE, SCORING, reward
from entropy_sim.rotations import quaternion

_WALK = np.dtype([*PACE, *((name, float) for name in ("turn", "x", "y", "yaw"))])
_RUN_UP = round(2.5 / PERIOD)  # steps to stand up and reach the speed
_LEVER = 0.1  # m, which turns an error in yaw rate into a speed of the paws
_HELD = 100  # steps, for each random speed and yaw rate
_BEYOND = 1.3  # times the top speeds are asked for, so that the top speeds themselves get a share
_ZERO_SHARE = 0.25  # of the random speeds, and of the yaw rates


class WalkEpisodes(Episodes):
    """Speeds are along the robot's heading, and a fallen robot has none. The error is of the mean speed and turn.

    The reference is one walk, or an array [2, robot] of them.
    """

    error_name = "pace_error_mps"

    def __init__(self, control: Control, reference: Walk | np.ndarray, faults: Sequence[Fault] = ()) -> None:
        super().__init__(control, round(duration(faults) / PERIOD), faults)
        self._up, self._walks = control.up, np.zeros(len(self.now), _WALK)
        self._asked = np.zeros((2, len(self.now)))
        self._asked[0], self._asked[1] = reference

    def reference(self, step: int) -> np.ndarray:
        return self._asked

    def after_motion(self, step: int) -> None:
        _measure(self.now, self._walks, self.world.robots, self.control.memories, self._asked, step >= _RUN_UP)
        self.now["overridden"] = ~self._up  # after a hand-back, it has yet to stand up

    def finish(self, rollout: Rollout) -> None:
        rollout.extra["yaw_rate_radps"] = yaw_rates = self._walks["turn"] / (rollout.scored_steps * PERIOD)
        rollout.errors = np.hypot(rollout.speeds - self._asked[0], _LEVER * (yaw_rates - self._asked[1]))

    def _tracking(self, rollout: Rollout) -> Metrics:
        speeds, yaw_rates = rollout.speeds, rollout.extra["yaw_rate_radps"]
        return {
            "speed_mps": float(speeds.mean()),
            "slowest_mps": float(speeds.min()),
            "fastest_mps": float(speeds.max()),
            "yaw_rate_radps": float(yaw_rates.mean()),
            "yaw_rate_std_radps": float(yaw_rates.std()),
        }


class RandomWalks(Episodes):
    """Each robot's speed and yaw rate change every few seconds."""

    def __init__(self, control: ControlStep, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, steps)
        shape = (math.ceil(steps / _HELD), len(self.now), 2)
        asked = _BEYOND * random.uniform((-TOP_REVERSE, -TOP_YAW_RATE), (TOP_SPEED, TOP_YAW_RATE), shape)
        self._asked = asked * (random.random(shape) > _ZERO_SHARE)

    def reference(self, step: int) -> np.ndarray:
        return self._asked[step // _HELD].T


@kernel
def _measure(
    steps: np.ndarray,
    walks: np.ndarray,
    robots: np.ndarray,
    memories: np.ndarray,
    asked: np.ndarray,
    scored: bool,
) -> None:
    for index in range(len(robots)):
        now, walk, robot = steps[index], walks[index], robots[index]
        speed, yaw_rate = asked[0, index], asked[1, index]
        x, y, yaw = robot.position[0], robot.position[1], euler_angles(quaternion(robot.attitude))[2]
        # Against what was asked for, and not the ramp: a fallback that stands has not done it.
        earned = reward(SCORING.rewards, robot, memories[index], walk, speed, yaw_rate)
        now.scored, now.reward, now.speed = scored, 0.0, 0.0
        if scored and not robot.crashed:
            now.reward = earned
            now.speed = ((x - walk.x) * np.cos(yaw) + (y - walk.y) * np.sin(yaw)) / PERIOD
            walk.turn += (yaw - walk.yaw + np.pi) % (2 * np.pi) - np.pi
        now.error = now.speed - speed
        walk.x, walk.y, walk.yaw = x, y, yaw
