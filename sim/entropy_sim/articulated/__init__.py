"""Robots that a task file describes by a URDF or an MJCF."""
