"""The usual set-up: Stable-Baselines3 on gym-pybullet-drones, with the settings of that project's `learn.py`.

This is another task: climb to 1 m and stay there, with one number commanding all four motors, without noise or lag.
"""

import time
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
from gym_pybullet_drones.envs.HoverAviary import HoverAviary
from gym_pybullet_drones.utils.enums import ActionType
from stable_baselines3 import PPO

SOLVED_RETURN = 474  # where `learn.py` stops


def learn_to_hover(seed: int, seconds: float) -> dict[str, float]:
    """Learn in whole rollouts for at least this long, then fly one episode with the mean action."""
    with redirect_stdout(StringIO()):
        world, trial = (HoverAviary(act=ActionType.ONE_D_RPM) for _ in range(2))
    model = PPO("MlpPolicy", world, seed=seed, device="cpu")
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        model.learn(model.n_steps, reset_num_timesteps=False)

    observation, _ = trial.reset(seed=seed)
    total, ended = 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = trial.step(model.predict(observation, deterministic=True)[0])
        total, ended = total + reward, terminated or truncated
    error = float(np.linalg.norm(trial.pos[0] - trial.TARGET_POS))
    world.close()
    trial.close()
    return {
        "learning, s": elapsed,
        "steps a second": model.num_timesteps / elapsed,
        f"return ({SOLVED_RETURN} is solved)": total,
        "distance from the goal at the end, cm": 100 * error,
    }
