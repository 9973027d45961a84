"""The learners by name. Listing them does not import torch."""

ALGORITHMS = {
    "bptt": "entropy_training.learners.bptt.learner:Bptt",
    "ppo": "entropy_training.learners.ppo:Ppo",
    "sac": "entropy_training.learners.sac:Sac",
    "sac-auto": "entropy_training.learners.sac:SacAuto",
    "sac-adaent": "entropy_training.learners.adaent:SacAdaEnt",
    "ddpg": "entropy_training.learners.ddpg:Ddpg",
    "sql": "entropy_training.learners.sql:Sql",
    "sql-adaent": "entropy_training.learners.adaent:SqlAdaEnt",
    "bac": "entropy_training.learners.bayesian.actor_critic:Bac",
    "mebac": "entropy_training.learners.bayesian.actor_critic:Mebac",
    "efp": "entropy_training.learners.imitation.methods:Efp",
    "bc": "entropy_training.learners.imitation.methods:Bc",
    "mdn-bc": "entropy_training.learners.imitation.methods:MdnBc",
    "diffusion": "entropy_training.learners.imitation.methods:Diffusion",
    "guided-bc": "entropy_training.learners.imitation.methods:GuidedBc",
}
