"""The Crazyflie 2 quadrotor."""
