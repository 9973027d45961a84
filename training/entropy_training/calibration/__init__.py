"""Fitting the monitor: its risk model, and its thresholds."""
