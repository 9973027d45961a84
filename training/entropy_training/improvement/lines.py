"""The lines on which a car is trained further."""

import numpy as np

from entropy_sim.robot_constants import Constants
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import CURVATURE, SPEED, Track, rows_along
from entropy_sim.vehicle.task import VehicleTask
from entropy_sim.worlds.world import COMMAND_HISTORY

_OWN_SHARE, _SLOWED_SHARE = 0.5, 0.25  # of the lines. The rest stay as they are.
_GENTLEST = 2.0  # m/s^2


class NearTrack(VehicleTask):
    """Most of the task's lines are faster than a usual track, and a changed car would learn little by losing them.

    So some give way to stretches of the track and of its mirror image, and some are slowed to its pace.
    """

    def __init__(self, count: int, seed: int, track: Track, constants: Constants) -> None:
        super().__init__(count, seed, constants=constants)
        self.world.robots["slot_mask"] = COMMAND_HISTORY - 1
        self._lines = lines = self._lines.copy()
        own, rows = round(_OWN_SHARE * len(lines)), track.rows[: track.end]
        top = max(rows[:, SPEED].max(), speeds.SLOWEST)
        cornering = max((np.abs(rows[:, CURVATURE]) * rows[:, SPEED] ** 2).max(), _GENTLEST)
        for index, line in enumerate(lines[: own + round(_SLOWED_SHARE * len(lines))]):
            if index < own:
                stretch = rows.take(index * len(rows) // own + np.arange(len(line)), axis=0, mode="wrap")
                line[:] = rows_along((0, 0, 0), (-1) ** index * stretch[:, CURVATURE], 0)
                line[:, SPEED] = stretch[:, SPEED].clip(min=speeds.SLOWEST)
            else:
                line[:, SPEED] = np.minimum(line[:, SPEED], speeds.cornering_speeds(line[:, CURVATURE], top, cornering))
            speeds.limit_speeds(line, closed=False)
