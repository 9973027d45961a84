"""The parts of a RobotSpec that every RobotModel shares."""
