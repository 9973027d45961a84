"""From failure bags to a better policy, and the gate that it must pass."""
