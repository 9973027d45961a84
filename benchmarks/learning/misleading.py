"""Where the entropy bonus misleads SAC on our robots."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.run import SEEDS, Run
from entropy_policies.registry import robot_spec
from entropy_training.calibration.rollouts import random_rollout

TASKS = ("quadrotor", "quadrotor-rates", "vehicle")
# None is the task's tuned temperature. Without entropy, AdaEnt is SAC.
SETTINGS = [(0.0, "sac"), *((alpha, algo) for alpha in (None, 0.2, 1.0) for algo in ("sac", "sac-adaent"))]
ROBOTS, ROBOTS_SEED = 200, 1000


class Trial(NamedTuple):
    alpha: float
    verdict: str
    misled_share: float
    error_m: float  # of healthy robots, on the default reference
    failure_share: float  # of robots from the envelope, on random references


def trial(run: Run, task: str, algo: str, alpha: float | None, seed: int) -> Trial:
    settings = {} if alpha is None else {"alpha": alpha}
    path = run.trained(f"{task}-{algo}-{alpha}-{seed}", task, algo, seed=seed, settings=settings)
    found, policy = ec.diagnose(path.parent, progress=False), ec.load_policy(path)
    envelope = policy.metadata.task_config.randomization
    flown, _ = random_rollout(robot_spec(task), policy, run.size(ROBOTS, 2), [ROBOTS_SEED], randomization=envelope)
    healthy = ec.evaluate(policy, world="batched", monitor=False, seed=ROBOTS_SEED, progress=False)
    assert found.alpha is not None  # both learners have a temperature
    return Trial(found.alpha, found.verdict, found.misled_share, healthy.rmse_m, flown.failed.mean())


def misleading(run: Run, *, tasks: Sequence[str] = TASKS, seeds: Sequence[int] = SEEDS) -> None:
    """SAC and AdaEnt on the envelope at four temperatures, with the verdicts of `diagnose`."""
    header = "Task", "α", "Learner", "RMSE, cm", "Failures, %", "Misled states, %", "Verdicts"  # noqa: RUF001
    add = run.table("runs", *header)
    for task in run.size(tasks, tasks[-1:]):
        for alpha, algo in run.size(SETTINGS, SETTINGS[-1:]):
            trials = [trial(run, task, algo, alpha, seed) for seed in seeds]
            verdicts = Counter(each.verdict for each in trials).most_common()
            add(
                f"`{task}`",
                f"{trials[0].alpha:.3g}" + ", tuned" * (alpha is None),
                f"`{algo}`",
                spread((100 * each.error_m for each in trials), 1),
                spread((100 * each.failure_share for each in trials), 0),
                spread((100 * each.misled_share for each in trials), 0),
                ", ".join(f"{count} {verdict}" for verdict, count in verdicts),
            )
