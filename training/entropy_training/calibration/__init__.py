"""Fitting the monitor: its two heads, and its thresholds."""
