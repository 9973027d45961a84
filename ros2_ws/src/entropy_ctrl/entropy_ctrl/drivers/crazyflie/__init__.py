"""A Crazyflie 2 through cflib, commanded by thrust and rates."""
