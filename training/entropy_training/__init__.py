"""Learners, run folders, export and evaluation."""
