"""Races against other libraries, and an adapter for each."""
