"""Training on from a policy file alone, with the learner that suits its robot."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch
from gymnasium.spaces import Box

from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.former import former_config
from entropy_sim.progress import stage
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig
from entropy_sim.variation import Scenario
from entropy_training.export import export_policy
from entropy_training.improvement.weights import copy_weights, distil
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.bptt.learner import Bptt, BpttSettings
from entropy_training.learners.defaults import default_learner
from entropy_training.learners.ppo import Ppo, PpoSettings
from entropy_training.train import implied_settings, torch_set_up

BPTT, PPO = "bptt", "ppo"
_NETWORK = {BPTT: ("state", "hidden"), PPO: ("actor", "history", "state_dependent_std", "scale_actions")}
# Factors on the settings with which a new policy is trained.
_FACTORS = {BPTT: {"steps": 0.75, "actor_lr": 0.3}, PPO: {"steps": 0.6, "actor_lr": 0.5}}
_HISTORY = (8,)  # for an actor that had none, and so could not tell a faulty robot from a healthy one
_CRITIC_FIRST = 20  # rollouts in which only PPO's critic learns. An untrained one would undo the actor.
_WARM_UP = 20  # rollouts over which the learning rate then rises, while the optimiser learns its scales
_WORDS = {
    (BPTT, True): "bptt fine-tuned the policy",
    (BPTT, False): "The old policy's weights do not fit bptt, which trained a new adaptive policy",
    (PPO, True): "PPO fine-tuned the policy",
    (PPO, False): "PPO fine-tuned a distilled copy of the policy",
}


class FineTuning:
    """How a policy is trained on. Bad settings are refused when it is made.

    A `bptt` policy keeps its weights. Any other for a robot that `bptt` can train makes way for a new `bptt` policy.
    For other robots PPO goes on, with history: from the policy's weights if they fit, or else from a distilled copy.

    Args:
        source: The policy, as `load_policy` takes it.
        changes: Settings that differ from the defaults, by name.

    Attributes:
        kept_weights: Whether the last `run` began from the policy's own. Only then does its monitor still fit.
    """

    def __init__(self, source: str | Path, changes: Mapping[str, object]) -> None:
        self.old = load_policy(source)
        self.old.require_plugin()
        task, training = self.old.metadata.task, self.old.metadata.training
        self._robot = robot_spec(task)
        self.algo = BPTT if training.get("algo") == BPTT else default_learner(task)
        self._continues, kind = training.get("algo") == self.algo, BpttSettings if self.algo == BPTT else PpoSettings
        self.kept_weights, self._anew = False, self.algo == BPTT and not self._continues
        chosen, stored = implied_settings(task, self.algo, self.old.metadata.constants), training.get("settings")
        if not self._anew:
            usual = dict(kind.for_task(task, {}))
            chosen |= {name: type(usual[name])(usual[name] * factor) for name, factor in _FACTORS[self.algo].items()}
            if self.algo == PPO:
                chosen["history"] = usual["history"] or _HISTORY
            chosen |= self._robot.repair.fine_tuning.get(self.algo, {})
        if self._continues and isinstance(stored, dict):
            network = {name: stored[name] for name in _NETWORK[self.algo] if name in stored}
            if not network.get("history"):
                network.pop("history", None)
            if fixed := [name for name in network if name in changes]:
                raise InputError(f"setting {fixed[0]}: fine-tuning keeps the policy's network; use `train` for another")
            chosen |= network
        self.settings = kind.for_task(task, {**chosen, **changes})
        if "decay_steps" not in changes:
            self.settings = self.settings.model_copy(update={"decay_steps": self.settings.steps})
        if self.old.metadata.task_config.functions:
            self.open_task({}, 1, 0).close()  # refuses a missing custom term before any work

    def open_task(self, scenarios: Mapping[str, Scenario], count: int, seed: int, also: tuple[str, ...] = ()) -> Task:
        """The policy's task, on its envelope with these scenarios. It `also` observes those terms."""
        metadata, config = self.old.metadata, self._config()
        terms = tuple(dict.fromkeys([*(config.observations or self._robot.task.terms), *also]))
        rewards = {**config.rewards, **self._robot.repair.rewards}
        randomization = {**self._robot.repair.randomization, **config.randomization, **scenarios}
        config = replace(config, observations=terms, rewards=rewards, randomization=randomization)
        return make_task(metadata.task, count, seed, world="batched", constants=metadata.constants, config=config)

    def run(self, scenarios: Mapping[str, Scenario], seed: int, path: Path) -> str:
        """Train with these scenarios, write the new policy to `path`, and say what was done."""
        settings = self.settings
        with (
            torch_set_up(1),
            closing(self.open_task(scenarios, settings.num_envs, seed)) as task,
            stage("fine-tuning", settings.steps, "steps") as bar,
        ):
            learner = self._learner(task, seed)
            rollouts = -_CRITIC_FIRST * isinstance(learner, Ppo)
            while learner.steps < settings.steps:
                rollouts += 1
                share = 1.0 if self._anew else min(max(rollouts / _WARM_UP, 0.0), 1.0)
                rates = {name: share * rate for name, rate in settings if name in ("actor_lr", "std_lr")}
                learner.settings = learner.settings.model_copy(update=rates)
                learner.train_step()
                bar.done = learner.steps
            training = {"algo": self.algo, "seed": seed, "settings": settings.model_dump(mode="json")}
            export_policy(learner, path, training | {"steps": learner.steps})
        return f"{_WORDS[self.algo, self.kept_weights]} for {settings.steps:,} steps, on the widened envelope."

    def _learner(self, task: Task, seed: int) -> Bptt | Ppo:
        settings, device = self.settings, torch.device("cpu")
        if isinstance(settings, BpttSettings):
            bptt = Bptt(task, settings, seed, device)
            self.kept_weights = self._continues and copy_weights(bptt, self.old, self.old.content)
            if self._continues and not self.kept_weights:
                raise InputError(f"{self.old.name}: its graph is not one that bptt wrote, so it cannot be fine-tuned")
            return bptt
        assert isinstance(settings, PpoSettings) and isinstance(task.spec.action_space, Box)
        ppo = Ppo(task, settings, seed, device)
        self.kept_weights = self._continues and copy_weights(ppo, self.old, self.old.content)
        if not self.kept_weights:
            ppo = Ppo(task, settings, seed, device)  # without what was copied before it turned out not to fit
            distil(ppo, self.old, Bounds(task.spec.action_space, settings.scale_actions), seed)
        return ppo

    def _config(self) -> TaskConfig:
        """The policy's own, over today's envelope if it had none. A new policy keeps only what a variant changed."""
        metadata, robot = self.old.metadata, self._robot
        config = metadata.task_config
        if metadata.format_version < 4:
            config = replace(config, inherit_randomization=True)
        if not self._anew:
            return config
        with closing(robot.make_task(1, 0, world="batched")) as task:
            defaults = task.spec.config, robot.feedforward_config, former_config(metadata.task, TaskConfig())
        rewards, terminations, start, randomization = (
            {
                name: value
                for name, value in getattr(config, section).items()
                if all(getattr(default, section).get(name) != value for default in defaults)
            }
            for section in ("rewards", "terminations", "start", "randomization")
        )
        is_usual = any(config.observations == default.observations for default in defaults)
        variant = TaskConfig(
            observations=() if is_usual else config.observations,
            rewards=rewards,
            terminations=terminations,
            start=start,
            randomization=randomization,
            functions=config.functions,
        )
        return variant.over(robot.recurrent_config)
