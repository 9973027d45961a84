"""The control step and the stop of a robot that a plugin describes."""
