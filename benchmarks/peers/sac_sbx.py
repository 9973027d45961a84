"""SBX, which is Stable-Baselines3 in JAX: its SAC, CrossQ and DroQ."""

from types import SimpleNamespace
from typing import Any

import jax
from sbx import SAC, CrossQ

from benchmarks.peers import sac_sb3
from benchmarks.peers.ppo_common import CRITIC_GAIN
from benchmarks.peers.sac_trials import Trial

jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds hand-overs
_first_states: dict[str, tuple] = {}


def learn_sac(task: str, settings: SimpleNamespace, seed: int, trial: Trial, **policy: object) -> None:
    model = _build(SAC, task, settings, seed, policy, tau=settings.tau)
    actor, critics = model.policy.actor_state, model.policy.qf_state
    _start_small(actor.params["params"], [critics.params["params"], critics.target_params["params"]], settings)
    _run(model, trial, task, settings.actor, settings.critic, settings.critics, settings.alpha, policy)


def learn_droq(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    """In SBX, DroQ is SAC with dropout and layer normalization in its critics."""
    learn_sac(task, settings, seed, trial, dropout_rate=settings.dropout, layer_norm=True)


def learn_crossq(task: str, settings: SimpleNamespace, seed: int, trial: Trial) -> None:
    model = _build(CrossQ, task, settings, seed, {})
    _start_small(model.policy.actor_state.params, [model.policy.qf_state.params], settings)
    rates = settings.actor_lr, settings.critic_lr  # only CrossQ compiles these in
    _run(model, trial, task, settings.actor, settings.critic, settings.critics, settings.alpha, rates)


def _build(algorithm: type, task: str, settings: SimpleNamespace, seed: int, policy: dict, **options: Any) -> Any:
    options |= {"qf_learning_rate": settings.critic_lr, "policy_delay": settings.actor_every}
    return sac_sb3.build(algorithm, task, settings, seed, policy, **options)


def _start_small(actor: dict, critics: list[dict], settings: SimpleNamespace) -> None:
    for head in range(2):  # the mean's and the log std's
        actor[f"Dense_{len(settings.actor) + head}"]["kernel"] *= sac_sb3.ACTOR_GAIN
    for weights in critics:
        (layers,) = weights.values()
        layers[f"Dense_{len(settings.critic)}"]["kernel"] *= CRITIC_GAIN


def _run(model: Any, trial: Trial, *compiled_in: object) -> None:
    # JAX keys compiled code by function object. Borrow the first model's functions, so that only it compiles.
    policy = model.policy
    states = (policy.actor_state, policy.qf_state, model.ent_coef_state)
    firsts = _first_states.setdefault(repr(compiled_in), states)
    policy.actor_state, policy.qf_state, model.ent_coef_state = (
        state.replace(apply_fn=first.apply_fn, tx=first.tx) for state, first in zip(states, firsts, strict=True)
    )
    sac_sb3.run(model, trial)
