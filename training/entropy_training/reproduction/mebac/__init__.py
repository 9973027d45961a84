"""The experiments of "Maximum Entropy Bayesian Actor Critic"."""
