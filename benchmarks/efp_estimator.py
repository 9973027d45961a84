"""The estimator's rank correlation with steps left, on unseen episodes: `python benchmarks/efp_estimator.py [PUSH_T]`.

States at the goal are left out: in a tracking task most are, and all tie. Every fifth good episode is held out.
"""

import sys
from contextlib import closing

import numpy as np
import torch
from report import SEEDS, show
from scipy.stats import spearmanr

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.catalogue import make_task
from entropy_training.demonstrations.episodes import Outcome
from entropy_training.demonstrations.scripted import script
from entropy_training.demonstrations.sources import read_demonstrations
from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.guide import Guide
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.train import torch_set_up

CPU = torch.device("cpu")


def correlation(spec, episodes, settings, seed):
    held = [index % 5 == seed % 5 and episode.outcome is Outcome.GOOD for index, episode in enumerate(episodes)]
    taught, unseen = ([e for e, out in zip(episodes, held, strict=True) if out == side] for side in (False, True))
    guide = Guide(DemonstrationDataset(spec, taught, settings, CPU), settings, torch.Generator().manual_seed(seed))
    guide.entropy.fit(settings.head_steps)
    test = DemonstrationDataset(spec, unseen, settings.model_copy(update={"hindsight": 0}), CPU)
    under_way = np.flatnonzero(test.steps_left > 0)
    return spearmanr(guide.entropy(test.features[under_way])[:, 0], test.steps_left[under_way]).statistic


def main(human):
    for task in ("arm", "nav-open", "nav-closed", "vehicle", "quadrotor", *["pusht"] * bool(human)):
        settings, values = ImitationSettings.for_task(task, {}), []
        config = robot_spec(task).feedforward_config if task in ROBOTS else None
        with closing(make_task(task, 1, 0)) as opened, torch_set_up(1):
            for seed in SEEDS:
                counts = settings.scripted, settings.scripted_failures, seed, settings.demonstrator
                episodes = (
                    read_demonstrations(opened.spec, human) if task == "pusht" else script(task, *counts, config=config)
                )
                values.append(correlation(opened.spec, episodes, settings, seed))
        show(task, values)


if __name__ == "__main__":
    main(sys.argv[1:])
