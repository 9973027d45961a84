"""Learning from demonstrations: Entropic Flow Policy, its parts and its baselines."""
