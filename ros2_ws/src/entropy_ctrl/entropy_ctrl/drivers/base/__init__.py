"""A car through its own ROS 2 base."""
