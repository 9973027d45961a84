"""Petoi's Bittle, a quadruped that runs the OpenCat firmware."""
