"""RLtools' SAC, through its Python package, which compiles C++ for each setting.

It steps single environments, always has two critics, one rate and hidden layers of one width, and has neither
n-step returns nor a normaliser.
"""

import hashlib
import sys
from contextlib import redirect_stdout
from itertools import count
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from rltools import SAC

from benchmarks.peers.sac_trials import Trial

_ASK_EVERY = 16  # steps, since reading the clock takes a share of so short a step
_compiled: set[str] = set()  # by this process; an earlier one's cache would hide the start-up


def _environment(task: str, length: int, seed: int) -> SimpleNamespace:
    """Bare, as RLtools counts steps itself, and with actions from -1 to 1, as it demands."""
    environment: Any = gymnasium.make(task).unwrapped
    environment.reset(seed=seed)
    reach, step = environment.action_space.high, environment.step
    return SimpleNamespace(
        spec=SimpleNamespace(max_episode_steps=length),
        observation_space=environment.observation_space,
        action_space=gymnasium.spaces.Box(-1, 1, reach.shape),
        reach=reach,
        reset=environment.reset,
        step=lambda action: step(action * reach),
    )


def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    interval = settings.steps_per_update
    warm_up = max(settings.warm_up, settings.batch)  # it demands a full batch
    parameters = {
        "GAMMA": settings.gamma,
        "ACTOR_BATCH_SIZE": settings.batch,
        "CRITIC_BATCH_SIZE": settings.batch,
        "CRITIC_TRAINING_INTERVAL": interval,
        "CRITIC_TARGET_UPDATE_INTERVAL": interval,
        "ACTOR_TRAINING_INTERVAL": interval * settings.actor_every,
        "CRITIC_POLYAK": 1 - settings.tau,
        "N_WARMUP_STEPS": warm_up,
        "STEP_LIMIT": 10**9,
        "REPLAY_BUFFER_CAP": settings.buffer_size,
        "ACTOR_HIDDEN_DIM": settings.actor[0],
        "ACTOR_NUM_LAYERS": len(settings.actor) + 1,
        "CRITIC_HIDDEN_DIM": settings.critic[0],
        "CRITIC_NUM_LAYERS": len(settings.critic) + 1,
        "COLLECT_EPISODE_STATS": False,
        "ALPHA": settings.alpha,
        "ADAPTIVE_ALPHA": False,
        "OPTIMIZER_ALPHA": settings.critic_lr,
    }
    name = hashlib.sha256(repr((task, parameters)).encode()).hexdigest()[:12]
    environment = _environment(task, trial.goal.length, seed)
    with redirect_stdout(sys.stderr):
        options = {"enable_evaluation": False, "interface_name": name, "force_recompile": name not in _compiled}
        state = SAC(lambda: environment, **options, **parameters).State(seed)
    _compiled.add(name)
    trial.start(lambda observations: np.array([state.action(row) for row in observations]) * environment.reach)
    for steps in count(0, _ASK_EVERY):
        if not trial.goes_on(steps, max(0, steps - warm_up) // interval):
            return
        for _ in range(_ASK_EVERY):
            state.step()
