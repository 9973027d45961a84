"""`pusht`: a disc pushes a T onto its outline. Physics, starts and score are gym-pusht's own."""

import math
import os
from typing import SupportsFloat

import gymnasium
import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.study.base import box
from entropy_sim.study.goal import GoalTask, goal_record
from entropy_sim.study.hyperparameters import imitation
from entropy_sim.task import Channel, TaskSpec

FIELD = 512.0  # px
GOAL = (256.0, 256.0, math.pi / 4)
# In the block's frame, whose origin is the middle of the bar's outer edge: the corners of its bar and of its stem.
BAR, STEM = ((-60.0, 0.0), (60.0, 30.0)), ((-15.0, 30.0), (15.0, 120.0))
CENTRE = (0.0, 45.0)  # of gravity
PUSHER_RADIUS = 15.0
PERIOD = 0.1
EPISODE_STEPS = 300
# The paper's starts. Its block is always near one pose, which setting the angle turns into about (288, 363).
_PAPER_PUSHERS = {"standard": (256.0, 50.0), "perturbed": (288.0, 280.0), "straight": (288.0, 50.0)}
_PAPER_BLOCK, _PAPER_RANGE = (256.0, 350.0, math.pi / 4), np.array([8, 8, 8, 8, 0.1])
_NETWORKS = {"batch": 1024, "hidden": (256,) * 4, "lr": 3e-3, "weight_decay": 0.05, "head_hidden": (128, 128)}
_CHUNKS = {"chunk": 16, "play": 4, "hindsight": 40}
_GUIDANCE = {"head_steps": 2000, "failure_steps": 300, "guidance": 0.3, "guide_without_failures": True}


def with_moves(states: np.ndarray) -> np.ndarray:
    """An episode's observations, from gym-pusht's states: pusher x and y, block x, y and angle."""
    return np.hstack([states, np.diff(states[:, :2], axis=0, prepend=states[:1, :2])])


def simulator() -> gymnasium.Env:
    """Make gym-pusht's environment, patched to recompute coverage only when the block has moved."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        from gym_pusht.envs import PushTEnv
    except ImportError as error:
        raise InputError(f"task 'pusht' needs this project's `pusht` extra: {error}") from None
    environment = PushTEnv()
    measure = environment._get_coverage
    known: dict[tuple[float, ...], float] = {}

    def coverage() -> float:
        if (pose := (*environment.block.position, environment.block.angle)) not in known:
            known.clear()
            known[pose] = measure()
        return known[pose]

    environment._get_coverage = coverage
    return environment


class PushT(GoalTask):
    """Push-T. The reward is the coverage over 0.95, capped at 1. The benchmark scores an episode by its best reward."""

    STARTS = ("benchmark", *_PAPER_PUSHERS)
    spec = TaskSpec(
        "pusht",
        (
            *(Channel(f"{body}_{axis}", "px") for body in ("pusher", "block") for axis in "xy"),
            Channel("block_angle", "rad"),
            *(Channel(f"pusher_move_{axis}", "px") for axis in "xy"),  # over the last step
        ),
        (Channel("target_x", "px"), Channel("target_y", "px")),
        box([0, 0], [FIELD, FIELD]),
        PERIOD,
    )
    restores_by_replay = True  # the simulator's contacts cannot be saved
    hyperparameters = imitation(**_NETWORKS, **_CHUNKS, **_GUIDANCE, scripted=300, scripted_failures=120)
    layout = goal_record(("begun", bool), ("played", np.int64), ("actions", np.float32, (EPISODE_STEPS, 2)))

    def __init__(self, count: int, seed: int, starts: str | None = None) -> None:
        super().__init__(count, seed, starts)
        self._simulators = [simulator() for _ in range(count)]

    def reset_envs(self, indices: np.ndarray, copies: np.ndarray, observations: np.ndarray) -> None:
        copies["stream"][indices] += np.uint64(1)
        for field, value in {"begun": True, "arrived": False, "over": False, "played": 0}.items():
            copies[field][indices] = value
        for index in indices.tolist():
            observations[index] = *self._begin(index), 0, 0

    def step_envs(self, actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
        observations, rewards, terminated, truncated = step
        actions = actions.clip(0, FIELD)
        for index in np.flatnonzero(~copies["over"]).tolist():
            copy = copies[index]
            copy["actions"][copy["played"]] = actions[index]
            state, rewards[index], arrived = self._push(index, actions[index])
            observations[index] = *state, *(state[:2] - observations[index, :2])
            copy["played"] += 1
            copy["arrived"], copy["over"] = arrived, arrived or copy["played"] == EPISODE_STEPS
            terminated[index], truncated[index] = arrived, copy["over"] and not arrived

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        super().restore(snapshot)
        for index in np.flatnonzero(self.copies["begun"]).tolist():
            self._begin(index)
            for action in self.copies["actions"][index, : self.copies["played"][index]]:
                self._push(index, action)

    def _begin(self, index: int) -> np.ndarray:
        seed, state = int(self.copies["stream"][index]), None
        if pusher := _PAPER_PUSHERS.get(self.STARTS[self.copies["starts"][index]]):
            state = np.random.default_rng(seed).uniform(-_PAPER_RANGE, _PAPER_RANGE) + np.append(pusher, _PAPER_BLOCK)
        return self._simulators[index].reset(seed=seed, options={"reset_to_state": state})[0]

    def _push(self, index: int, action: np.ndarray) -> tuple[np.ndarray, SupportsFloat, bool]:
        # Its arithmetic on a tuple is several times quicker than on an array.
        return self._simulators[index].step(tuple(action.tolist()))[:3]
