"""What AdaEnt costs beside SAC, and how well its switch agrees with a 100-sample reference.

python benchmarks/adaent.py Hopper-v5 --paper
"""

import argparse
import time
from statistics import median

import torch
from torch import Tensor

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_training.gym_task import open_task
from entropy_training.learners.adaent import SacAdaEnt, similarity
from entropy_training.learners.off_policy import with_each
from entropy_training.learners.sac import Sac
from entropy_training.reproduction.sizes import paper_settings

ROUNDS, ROUND_UPDATES, BATCHES = 7, 40, 4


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


def report_switch(learner: SacAdaEnt) -> None:
    switches = []
    for _ in range(BATCHES):
        learner.batch.draw()
        inputs = learner.batch.now
        same, other = map(learner.policy(inputs.actor).actions, learner.noise(2, 100, *inputs.actions.shape))
        references = [reference_switch(learner, inputs.actor, actions) for actions in (same, other)]
        switches.append(torch.stack([learner.misled(inputs.actor, same), *references]))
    ours, *references = torch.cat(switches, dim=1)
    print(f"switched: {ours.float().mean():.0%} of {len(ours)} states")
    for name, reference in zip(("the same", "other"), references, strict=True):
        switched, unswitched = ours[reference].float().mean(), (~ours)[~reference].float().mean()
        print(f"agreement with a reference on {name} 100 draws: {switched:.1%} switched, {unswitched:.1%} unswitched")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--paper", action="store_true", help="the paper's settings, not the tuned ones")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--updates", type=int, default=2000, help="to learn for before the switch is examined")
    arguments = parser.parse_args()
    sac, adaent = (make(kind, arguments.task, arguments.seed, arguments.paper) for kind in (Sac, SacAdaEnt))
    assert isinstance(adaent, SacAdaEnt)
    seconds_per_update(sac, 1)
    seconds_per_update(adaent, arguments.updates)
    # In turns, so that a busy machine slows both alike.
    rounds = [[seconds_per_update(learner, ROUND_UPDATES) for learner in (sac, adaent)] for _ in range(ROUNDS)]
    ratios = [slow / quick for quick, slow in rounds]
    print("updates a second: sac {:.0f}, sac-adaent {:.0f}".format(*(1 / median(t) for t in zip(*rounds, strict=True))))
    print(f"cost: {median(ratios):.2f} times SAC's ({min(ratios):.2f} to {max(ratios):.2f})")
    report_switch(adaent)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with torch.inference_mode():
        main()
