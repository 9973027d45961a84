"""Turning a diagnosis into a verdict and a recommendation."""

from typing import Literal, NamedTuple

from entropy_training.diagnosis.q_values import Comparison
from entropy_training.learners.adaent import SacAdaEnt
from entropy_training.learners.sac import Sac, SacAuto
from entropy_training.learners.sql import Sql

MISLED_FROM = 0.05  # of the states
TOO_RANDOM_FROM = 0.25  # of a step's mean absolute reward, and of plain Q's mean range in a state
FEWEST_BACKUPS = 5  # updates * tau, the steps ahead that soft Q has had time to see

Verdict = Literal["misled", "too random", "too early", "not judged", "clear"]


class Advice(NamedTuple):
    verdict: Verdict
    recommendation: str
    fix: str | None = None  # an option of `train`


FOR_DDPG = Advice("clear", "Entropy is not the cause: DDPG has no entropy term. The picture shows its plain Q.")
FOR_PPO = Advice("clear", "Entropy does not mislead PPO, whose values hold none. The picture shows its advantage.")
FOR_PPO_WITH_BONUS = Advice(
    "not judged",
    "PPO's values hold no entropy, but its bonus can keep the policy too random. Compare a run without it.",
    "--set entropy_weight=0",
)


def advise(learner: Sac, comparison: Comparison) -> Advice:
    if learner.updates * learner.settings.tau < FEWEST_BACKUPS:
        return Advice("too early", f"After {learner.updates} updates it is too early to tell. Train for longer.")
    disagreement, cost, reward = comparison.disagreement, comparison.randomness_cost, comparison.reward_size
    cooler = _lower_temperature(learner, reward)
    adaptive = "--algo sql-adaent" if isinstance(learner, Sql) else "--algo sac-adaent"
    remedy = cooler if isinstance(learner, SacAdaEnt) else adaptive
    if disagreement.misled.mean() >= MISLED_FROM:
        cause = "Entropy misleads this run: its policy gives up reward to reach states where it can act more randomly."
        either = cooler if remedy == cooler else f"{cooler} or with {remedy}"
        return Advice("misled", f"{cause} If its return is too low, train again with {either}.", remedy)
    if cost > TOO_RANDOM_FROM * max(reward, comparison.q_range):
        cause = f"Entropy outweighs the reward: acting randomly costs {cost:.3g} a step, and a step's reward is about"
        return Advice("too random", f"{cause} {reward:.3g} in size. If the return is too low, use {cooler}.", cooler)
    if disagreement.misled.any():
        cause = "Entropy is unlikely to be the cause: it misleads in few states."
        return Advice("clear", f"{cause} If the policy fails just at those, train again with {remedy}.")
    reason = (
        "the policy does not follow soft Q" if disagreement.disagree.any() else "soft and plain Q agree on what to do"
    )
    return Advice(
        "clear",
        f"Entropy does not mislead this run: {reason}. "
        "If its return is too low, train for longer, or look at the reward, the action bounds and exploration.",
    )


def _lower_temperature(learner: Sac, reward_size: float) -> str:
    if isinstance(learner, SacAuto):  # its alpha is only a start. Lowering the target by 2 narrows the policy sevenfold
        return f"--set target_entropy={learner.settings.target_entropy - 2:g}"
    alpha = float(learner.alpha)
    return f"--set alpha={min(alpha, reward_size / learner.action_size or alpha) / 10:.2g}"
