"""The ROS 2 nodes. They move messages; the decisions are made in plain objects."""
