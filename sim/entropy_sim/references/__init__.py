"""What a quadrotor is asked to fly: hovers, goals, paths, generated curves and files."""
