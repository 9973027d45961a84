"""How an OpenCat is fine-tuned and gated."""

from entropy_policies.repair import RepairSpec

REPAIR = RepairSpec(
    identify="entropy_training.opencat.identification:identify",
    standard_faults="servo=0.4 friction=0.5 payload=0.8 latency=0.08 noise=3 push=0.15",
)
