"""The learners by name. Listing them does not import torch."""

ALGORITHMS = {
    "ppo": "entropy_training.learners.ppo:Ppo",
    "sac": "entropy_training.learners.sac:Sac",
    "sac-auto": "entropy_training.learners.sac:SacAuto",
    "sac-adaent": "entropy_training.learners.adaent:SacAdaEnt",
    "ddpg": "entropy_training.learners.ddpg:Ddpg",
    "sql": "entropy_training.learners.sql:Sql",
    "sql-adaent": "entropy_training.learners.adaent:SqlAdaEnt",
}
