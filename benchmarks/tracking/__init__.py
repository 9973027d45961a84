"""Policies against classical controllers, in our simulators and in others."""
