"""How an OpenCat is fine-tuned and gated."""

from entropy_policies.repair import RepairSpec

REPAIR = RepairSpec(
    identify="entropy_training.opencat.identification:identify",
    fine_tuning={"ppo": {"steps": 2_500_000, "actor_lr": 1e-3}},  # in the batched world, which is slower
    share=0.5,  # falls are rare even under a fault, and PPO learns only from those that it meets
    # Under a heavy fault a step earns so little that a fall would hardly cost anything.
    rewards={"fall": 45.0},
    standard_faults="servo=0.4 friction=0.5 payload=0.8 latency=0.08 noise=3 push=0.15",
)
