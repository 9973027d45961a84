"""rsl_rl on the batched world."""

from contextlib import redirect_stdout
from io import StringIO

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from benchmarks.peers.ppo_common import ENDLESS, GroupedAdam, PeerSettings, PeerTask, linear_layers
from benchmarks.peers.ppo_runs import Stopwatch
from benchmarks.peers.search import Settings
from entropy_sim.task import Task


class BatchedVecEnv(VecEnv):
    def __init__(self, worlds: Task) -> None:
        self.worlds, self.num_envs, self.num_actions = worlds, worlds.count, len(worlds.spec.actions)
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


def learn(task: Task, fields: Settings, seed: int, stopwatch: Stopwatch) -> None:
    settings = PeerSettings(**fields)
    worlds = PeerTask(task, settings)
    torch.manual_seed(seed)
    batch = settings.num_envs * settings.rollout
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
            "num_mini_batches": max(1, batch // settings.minibatch),
            "clip_param": settings.clip,
            "gamma": settings.gamma,
            "lam": settings.gae_lambda,
            "entropy_coef": 0.0,
            "max_grad_norm": settings.max_grad_norm,
            "use_clipped_value_loss": False,
            "schedule": "fixed",
        },
    }
    with redirect_stdout(StringIO()):
        runner = OnPolicyRunner(BatchedVecEnv(worlds), config)
    ppo = runner.alg
    groups = ([*part.parameters()] for part in (ppo.actor.mlp, ppo.critic, ppo.actor.distribution))
    ppo.optimizer = GroupedAdam(settings, worlds.mask, *groups)
    for values in linear_layers(ppo.actor)[-1]:
        values *= 0.01  # start near hover, as the others do

    def updated(_: OnPolicyRunner, index: int, *__: dict) -> None:
        stopwatch.updated((index + 1) * batch)
        ppo.optimizer.decay(stopwatch.remaining)

    runner.iteration_callbacks.append(updated)
    stopwatch.start(lambda: worlds.policy_file(linear_layers(ppo.actor)))
    runner.learn(ENDLESS)
