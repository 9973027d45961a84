"""Flying the quadrotor: the classical controller and the control step."""
