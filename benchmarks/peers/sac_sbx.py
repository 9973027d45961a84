"""SBX's SAC, which is Stable-Baselines3's in JAX, on our tasks."""

import math
from types import SimpleNamespace
from typing import Any

import jax
from sbx import SAC

from benchmarks.peers import sac_sb3
from benchmarks.peers.ppo_common import CRITIC_GAIN
from benchmarks.peers.sac_trials import Trial

jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds hand-overs
_first_states: dict[tuple, tuple] = {}


def _start_small(policy: Any, settings: SimpleNamespace) -> None:
    actor, depth = policy.actor_state.params["params"], len(settings.actor)
    mean, log_spread = actor[f"Dense_{depth}"], actor[f"Dense_{depth + 1}"]
    mean["kernel"] *= sac_sb3.ACTOR_GAIN
    log_spread["kernel"] *= sac_sb3.ACTOR_GAIN
    log_spread["bias"] += math.log(settings.std)
    for weights in (policy.qf_state.params, policy.qf_state.target_params):
        (critics,) = weights["params"].values()
        critics[f"Dense_{len(settings.critic)}"]["kernel"] *= CRITIC_GAIN


def learn(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    options = {"qf_learning_rate": settings.critic_lr, "policy_delay": settings.actor_every}
    model = sac_sb3.build(SAC, task, settings, seed, {}, **options)
    policy = model.policy
    if settings.small_start:
        _start_small(policy, settings)

    # JAX keys compiled code by function object. Borrow the first model's functions, so that only it compiles.
    states = (policy.actor_state, policy.qf_state, model.ent_coef_state)
    firsts = _first_states.setdefault((task, settings.actor, settings.critic, settings.critics, settings.alpha), states)
    policy.actor_state, policy.qf_state, model.ent_coef_state = (
        state.replace(apply_fn=first.apply_fn, tx=first.tx) for state, first in zip(states, firsts, strict=True)
    )
    sac_sb3.run(model, trial)
