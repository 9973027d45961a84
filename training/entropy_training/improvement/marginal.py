"""Finding the earlier repairs that a policy only just holds. With fewer episodes, fine-tuning would lose them."""

from entropy_policies.policy import Policy
from entropy_policies.registry import robot_of
from entropy_training.improvement.cases import under_way
from entropy_training.improvement.repairs import Repair, at_worst, repairs_of
from entropy_training.rollout import rollout

_ROBOTS, _MOST_FAILURES = 50, 1


def marginal_repairs(policy: Policy, reference: object, seed: int) -> list[Repair]:
    """Those of its repairs whose fault still makes it fail, at the largest size that is trained for."""
    robot = robot_of(policy)

    def is_marginal(repair: Repair) -> bool:
        for case in under_way(robot, [at_worst(robot, repair, reference, policy.metadata.constants)]):
            episodes = case.episodes(robot, policy, reference, _ROBOTS, monitor=False)
            if rollout(robot, episodes, "batched", seed, alter=case.alter).failed.sum() > _MOST_FAILURES:
                return True
        return False

    return list(filter(is_marginal, repairs_of(robot, policy)))
