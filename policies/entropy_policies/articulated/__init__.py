"""The parts of a RobotSpec for a robot that a URDF or an MJCF describes."""
