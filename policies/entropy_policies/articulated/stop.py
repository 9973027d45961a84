"""A described robot's stop, which is also its fallback."""

import numpy as np

from entropy_sim.articulated.interface import Interface

_MOVING = 0.75  # the share of a stop's time in which the joints move. They settle in the rest.
_FEET_DOWN = 0.1  # s


class Stop:
    """Joints under position control move to the stop's pose. The others are held at no velocity, or braked by kd."""

    def __init__(self, interface: Interface) -> None:
        self._interface, robot = interface, interface.robot
        self._pose = interface.by_position * np.array([one.stop for one in robot.actuators])
        self._brakes = np.array([one.kd * (one.control == "effort") for one in robot.actuators])
        self.steps = round(robot.stop_s / robot.period)

    def progress(self, steps: np.ndarray) -> np.ndarray:
        """The share of its way that a joint has come after so many steps. It begins and ends slowly."""
        return (1 - np.cos(np.pi * np.minimum(1, steps / max(1, _MOVING * self.steps)))) / 2

    def commands(self, states: np.ndarray, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """[robot, actuator], for stops that began `steps` [robot] ago at the commands `starts`."""
        interface = self._interface
        if interface.robot.feet:  # on two legs it would tip over before it had lain down
            starts = starts - np.minimum(1, steps * interface.robot.period / _FEET_DOWN)[:, None] * self._stride(starts)
        moved = starts + self.progress(steps)[:, None] * (self._pose - starts)
        braking = -self._brakes * states[:, interface.velocities][:, interface.actuated]
        return np.clip(np.where(interface.by_position, moved, np.nan_to_num(braking)), *interface.limits)

    def _stride(self, commands: np.ndarray) -> np.ndarray:
        """The part of these commands that is not on the way from standing to the stop's pose, up to an action of 1."""
        way, offsets = self._pose - self._interface.neutral, commands - self._interface.neutral
        along = np.clip(offsets @ way / (way @ way + 1e-9), 0, 1)
        return np.clip(offsets - along[:, None] * way, -self._interface.scales, self._interface.scales)


class TimedStop(Stop):
    """The driver's. Once its time is over, the robot goes limp."""

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        self._start, self._done = settled[None].copy(), 0

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        self._done += 1
        return self.commands(sensed[None], self._start, np.array([self._done]))[0] if self._done <= self.steps else None
