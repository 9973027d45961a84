"""SBX, which is Stable-Baselines3 in JAX, on the batched world."""

from typing import Any

import jax
import numpy as np
import optax
from sbx import PPO

from benchmarks.peers import ppo_sb3 as sb3
from benchmarks.peers.ppo_common import CRITIC_GAIN, Layers, PeerSettings, PeerTask
from benchmarks.peers.ppo_runs import Stopwatch
from benchmarks.peers.search import Settings
from entropy_sim.task import Task

jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds hand-overs
_first_policies: dict[tuple, Any] = {}


def _grouped_adam(
    learning_rate: float, actor_lr: float, critic_lr: float, std_lr: float, mask: np.ndarray | None
) -> optax.GradientTransformation:
    """As `GroupedAdam`. SBX uses one optimiser for both networks, and only the actor has a spread."""

    def scaled(updates: dict, _: object) -> dict:
        parts = updates["params"]
        rate = actor_lr if "log_std" in parts else critic_lr
        rates = {name: std_lr if name == "log_std" else rate for name in parts}
        parts = {name: optax.tree.scale(rates[name], part) for name, part in parts.items()}
        if mask is not None and "log_std" in parts:
            parts["Dense_0"]["kernel"] *= mask.T
        return {"params": parts}

    return optax.chain(optax.adam(learning_rate), optax.stateless(scaled))


def learn(task: Task, fields: Settings, seed: int, stopwatch: Stopwatch) -> None:
    settings = PeerSettings(**fields)
    worlds = PeerTask(task, settings)
    options = {name: getattr(settings, name) for name in ("actor_lr", "critic_lr", "std_lr")} | {"mask": worlds.mask}
    model = sb3.build(
        PPO,
        worlds,
        settings,
        seed,
        stopwatch,
        activation_fn=jax.nn.relu,
        optimizer_class=_grouped_adam,
        optimizer_kwargs=options,
    )
    policy = model.policy
    policy.vf_state.params["params"][f"Dense_{len(settings.critic)}"]["kernel"] *= CRITIC_GAIN
    if worlds.mask is not None:
        policy.actor_state.params["params"]["Dense_0"]["kernel"] *= worlds.mask.T

    # JAX keys compiled code by function object. Borrow the first model's functions, so that only it compiles.
    first = _first_policies.setdefault((settings.actor, settings.critic, settings.max_grad_norm), policy)
    policy.actor_state = policy.actor_state.replace(apply_fn=first.actor_state.apply_fn, tx=first.actor_state.tx)
    policy.vf_state = policy.vf_state.replace(apply_fn=first.vf_state.apply_fn, tx=first.vf_state.tx)
    model.vf = first.vf
    one = np.zeros((1, len(worlds.spec.observations)), np.float32)
    model.vf.apply(policy.vf_state.params, one).flatten()  # compiles what a time limit needs

    def layers() -> Layers:
        dense = [policy.actor_state.params["params"][f"Dense_{index}"] for index in range(len(settings.actor) + 1)]
        return [(np.asarray(layer["kernel"]).T, np.asarray(layer["bias"])) for layer in dense]

    sb3.run(model, stopwatch, layers)
