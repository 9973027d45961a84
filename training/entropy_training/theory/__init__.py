"""Exact answers to where entropy misleads, after "When Maximum Entropy Misleads Policy Optimization"."""
