"""The stock firmware of a BiBoard (260717, 251121), on a pseudo-terminal with a PyBullet body.

It follows the makers' source, PetoiCamp/OpenCatEsp32-Quadruped-Robot, and takes nothing from the driver.
"""

from entropy_sim.state import STATE_SIZE

# On the channel to a parent, it sends its port or an error, and then rows of the true state. It takes RESET, and
# FAULTS followed by their text.
TRUTH_SIZE = 8 * STATE_SIZE
RESET, FAULTS = b"reset", b"faults "
