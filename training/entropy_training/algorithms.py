"""The learners by name. Listing them does not import torch."""

ALGORITHMS = {
    "ppo": "entropy_training.learners.ppo:Ppo",
}
