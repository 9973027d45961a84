"""The experiments of "When Maximum Entropy Misleads Policy Optimization"."""
