"""The control step of the car."""
