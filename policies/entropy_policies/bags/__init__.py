"""Writing and reading rosbag2 folders, without ROS."""
