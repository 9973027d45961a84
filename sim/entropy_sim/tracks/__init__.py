"""Lines for a car to follow, and the speed to follow them at."""
