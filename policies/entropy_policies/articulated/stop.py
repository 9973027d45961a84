"""A described robot's stop, which is also its fallback."""

import numpy as np

from entropy_sim.articulated.interface import Interface

_MOVING = 0.75  # the share of a stop's time in which the joints move. They settle in the rest.


class Stop:
    """Joints under position control move to the stop's pose. The others are held at no velocity, or braked by kd."""

    def __init__(self, interface: Interface) -> None:
        self._interface, robot = interface, interface.robot
        self._pose = np.array([one.stop for one in robot.actuators])
        self._brakes = np.array([one.kd * (one.control == "effort") for one in robot.actuators])
        self.steps = round(robot.stop_s / robot.period)

    def progress(self, steps: np.ndarray) -> np.ndarray:
        """The share of its way that a joint has come after so many steps. It begins and ends slowly."""
        return (1 - np.cos(np.pi * np.minimum(1, steps / max(1, _MOVING * self.steps)))) / 2

    def commands(self, states: np.ndarray, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """[robot, actuator], for stops that began `steps` [robot] ago at the commands `starts`."""
        interface = self._interface
        moved = starts + self.progress(steps)[:, None] * (self._pose - starts)
        braking = -self._brakes * states[:, interface.velocities][:, interface.actuated]
        return np.clip(np.where(interface.by_position, moved, np.nan_to_num(braking)), *interface.limits)


class TimedStop(Stop):
    """The driver's. Once its time is over, the robot goes limp."""

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._start, self._done = settled[None].copy(), 0

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        self._done += 1
        return self.commands(sensed[None], self._start, np.array([self._done]))[0] if self._done <= self.steps else None
