"""Foreseeing how a push ends, by playing its policy ahead on a learned model."""
