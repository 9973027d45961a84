"""`toy`: two decisions, where entropy makes the bad branch look better (Section 4 of the paper)."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.study.base import StudyTask, box, record
from entropy_sim.study.hyperparameters import OFF_POLICY
from entropy_sim.task import Channel, TaskSpec

STATES = ("start", "good", "bad", "won", "missed", "lost")
START, GOOD, BAD, WON, MISSED, LOST = range(len(STATES))
REWARDS = (0.0, 0.0, 0.0, 1.0, -20.0, -1.0)  # for entering each state
WINDOW = 0.1  # in the good state, actions this near to zero win

# They show the paper's outcome in seconds: SAC takes the bad branch, and PPO and AdaEnt the good one.
_NETWORKS = {"actor": (32, 32), "critic": (32, 32)}
_HYPERPARAMETERS = {
    "off-policy": OFF_POLICY
    | _NETWORKS
    | {"steps": 48_000, "num_envs": 32, "rollout": 10, "updates": 20, "batch": 128, "warm_up": 0, "tau": 0.05}
    | {"optimiser": "soap", "actor_lr": 3e-3, "critic_lr": 6e-3, "alpha": 1.0},
    # PPO's success rests on its narrow start, as in the paper's code.
    "ppo": _NETWORKS
    | {"steps": 120_000, "num_envs": 128, "rollout": 16, "epochs": 10, "minibatch": 512, "decay_steps": None}
    | {"optimiser": "adam", "actor_lr": 1e-4, "critic_lr": 1e-3, "std_lr": 3e-3, "std": math.exp(-2)},
}


@kernel
def _enter(copy: Record, state: int, observation: np.ndarray) -> None:
    copy.state = state
    for other in range(len(observation)):
        observation[other] = other == state


@kernel
def _reset(indices: np.ndarray, copies: np.ndarray, observations: np.ndarray) -> None:
    for index in indices:
        _enter(copies[index], START, observations[index])


@kernel
def _step(actions: np.ndarray, copies: np.ndarray, *step: np.ndarray) -> None:
    observations, rewards, terminated, _ = step
    for index in range(len(copies)):
        state, action = copies[index].state, actions[index, 0]
        if state == START:
            state = GOOD if action < 0 else BAD
        elif state == GOOD:
            state = WON if abs(action) <= np.float32(WINDOW) else MISSED
        elif state == BAD:
            state = LOST
        _enter(copies[index], state, observations[index])
        rewards[index] = REWARDS[state]
        terminated[index] = state >= WON


class Toy(StudyTask):
    spec = TaskSpec("toy", tuple(Channel(state) for state in STATES), (Channel("action"),), box([-1], [1]))
    hyperparameters = _HYPERPARAMETERS
    layout = record(("state", np.int64))
    reset_envs, step_envs = staticmethod(_reset), staticmethod(_step)
