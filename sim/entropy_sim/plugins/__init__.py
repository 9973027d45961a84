"""Robots, tasks and drivers from other packages: finding them, and simulating a robot from its model."""
