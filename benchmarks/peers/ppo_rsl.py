"""rsl_rl on the batched world."""

import math
from contextlib import redirect_stdout
from io import StringIO

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from benchmarks.peers.ppo_common import ACTIONS, GroupedAdam, PeerSettings, Stopwatch, Worlds, linear_layers


class BatchedVecEnv(VecEnv):
    def __init__(self, worlds: Worlds) -> None:
        self.worlds, self.num_envs, self.num_actions = worlds, worlds.count, ACTIONS
        self.device, self.cfg = "cpu", dict[str, object]()
        self._observations = worlds.reset()

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": torch.from_numpy(self._observations)}, [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        step = self.worlds.step(actions.numpy())
        ended = step.terminated | step.truncated
        self._observations = self.worlds.reset(ended) if ended.any() else step.observations
        extras = {"time_outs": torch.from_numpy(step.truncated)} if step.truncated.any() else {}
        return self.get_observations(), torch.from_numpy(step.rewards), torch.from_numpy(ended), extras


def _network(widths: tuple[int, ...]) -> dict:
    shape = (
        {"hidden_dims": widths, "activation": "relu"} if widths else {"network_cfg": {"class_name": torch.nn.Linear}}
    )
    return {"class_name": "MLPModel", **shape}


def learn(settings: PeerSettings, seed: int, stopwatch: Stopwatch) -> None:
    torch.manual_seed(seed)
    batch = settings.num_envs * settings.rollout
    updates = math.ceil(settings.steps / batch)
    spread = {"class_name": "GaussianDistribution", "init_std": settings.std, "std_type": "log"}
    config = {
        "num_steps_per_env": settings.rollout,
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": _network(settings.actor) | {"distribution_cfg": spread},
        "critic": _network(settings.critic),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": settings.epochs,
            "num_mini_batches": batch // settings.minibatch,
            "clip_param": settings.clip,
            "gamma": settings.gamma,
            "lam": settings.gae_lambda,
            "entropy_coef": 0.0,
            "max_grad_norm": settings.max_grad_norm,
            "use_clipped_value_loss": False,
            "schedule": "fixed",
        },
    }
    worlds = Worlds(settings, seed)
    with redirect_stdout(StringIO()):
        runner = OnPolicyRunner(BatchedVecEnv(worlds), config)
    ppo = runner.alg
    groups = ([*part.parameters()] for part in (ppo.actor.mlp, ppo.critic, ppo.actor.distribution))
    ppo.optimizer = GroupedAdam(settings, *groups)
    for values in linear_layers(ppo.actor)[-1]:
        values *= 0.01  # start near hover, as the others do

    def updated(_: OnPolicyRunner, index: int, *__: dict) -> None:
        ppo.optimizer.decay(1 - (index + 1) / updates)
        stopwatch.updated((index + 1) * batch, final=index + 1 == updates)

    runner.iteration_callbacks.append(updated)
    stopwatch.start(worlds.normaliser, lambda: linear_layers(ppo.actor))
    runner.learn(updates)
