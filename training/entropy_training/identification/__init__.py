"""System identification: of a robot from its logs, and of what changed in a failure bag."""
