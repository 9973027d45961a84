"""A stand-in for a Crazyflie on cflib's UDP link, with the simulated quadrotor behind it.

It is written from the behaviour of firmware 2026.08, and shares no sign, unit or gain with the driver or with training.
"""
