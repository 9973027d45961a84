"""Diagnosing whether the entropy bonus misleads a trained policy."""
