"""Bayesian actor-critics, after "Maximum Entropy Bayesian Actor Critic" (Homer, 2019)."""
