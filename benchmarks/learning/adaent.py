"""AdaEnt beside SAC."""

import time

import torch
from torch import Tensor

from benchmarks.cells import spread
from benchmarks.run import Add, Run
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_training.gym_task import open_task
from entropy_training.learners.adaent import SacAdaEnt, similarity
from entropy_training.learners.off_policy import with_each
from entropy_training.learners.sac import Sac
from entropy_training.reproduction.sizes import paper_settings
from entropy_training.train import torch_set_up


def make(kind: type[Sac], task: str, seed: int, paper: bool) -> Sac:
    settings = kind.settings_class.for_task(task, paper_settings(kind.settings_class, task) if paper else {})
    config = robot_spec(task).feedforward_config if task in ROBOTS else None
    return kind(open_task(task, settings.num_envs, seed, config=config), settings, seed, torch.device("cpu"))


def seconds_per_update(learner: Sac, updates: int) -> float:
    """Stepping the task included."""
    began, before = time.process_time(), learner.updates
    while learner.updates < before + updates:
        learner.train_step()
    return (time.process_time() - began) / (learner.updates - before)


def reference_switch(learner: SacAdaEnt, states: Tensor, actions: Tensor) -> Tensor:
    """In float64, one draw at a time."""
    landscapes = (
        torch.cat([critics.double_value(with_each(action[None], states).double()) for action in actions])
        for critics in (learner.critics, learner.plain)
    )
    return similarity(*landscapes) < learner.settings.threshold


def report_switch(learner: SacAdaEnt, batches: int, add: Add) -> None:
    switches = []
    for _ in range(batches):
        learner.batch.draw()
        inputs = learner.batch.now
        same, other = map(learner.policy(inputs.actor).actions, learner.noise(2, 100, *inputs.actions.shape))
        references = [reference_switch(learner, inputs.actor, actions) for actions in (same, other)]
        switches.append(torch.stack([learner.misled(inputs.actor, same), *references]))
    ours, *references = torch.cat(switches, dim=1)
    add("States that switch", f"{ours.float().mean():.0%} of {len(ours):,}")
    for name, reference in zip(("the same", "other"), references, strict=True):
        switched, unswitched = ours[reference].float().mean(), (~ours)[~reference].float().mean()
        add(f"Agreement on {name} 100 draws", f"{switched:.1%} of switches, and {unswitched:.1%} of the rest")


def adaent(run: Run, task: str = "quadrotor", *, seed: int = 0, paper: bool = False) -> None:
    """What AdaEnt costs beside SAC, and how well its switch agrees with a float64 reference.

    --paper takes the paper's settings in place of the tuned ones.
    """
    first_updates, rounds, updates, batches = run.size((2000, 7, 40, 4), (1, 1, 1, 1))
    with torch_set_up(1):
        sac, ours = (make(kind, task, seed, paper) for kind in (Sac, SacAdaEnt))
        assert isinstance(ours, SacAdaEnt)
        seconds_per_update(sac, 1)
        seconds_per_update(ours, first_updates)
        # In turns, so that a busy machine slows both alike.
        times = [[seconds_per_update(learner, updates) for learner in (sac, ours)] for _ in range(rounds)]
        add = run.table("cost", "What", "Figure")
        add("SAC's updates a second", spread(1 / quick for quick, _ in times))
        add("An AdaEnt update over SAC's", spread((slow / quick for quick, slow in times), 2))
        report_switch(ours, batches, add)
