"""ROS 2 nodes, drivers and the recorder."""
