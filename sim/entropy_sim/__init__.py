"""Robots, tasks, references, injected faults and the worlds that simulate them."""
