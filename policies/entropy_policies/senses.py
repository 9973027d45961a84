"""What the monitor reads of a robot. It does not depend on the terms that a policy observes."""

from typing import TYPE_CHECKING

import numpy as np

from entropy_sim import state
from entropy_sim.state import ODOMETRY, StateLayout

if TYPE_CHECKING:
    from entropy_policies.control import ControlStep

INTERVAL = 0.04  # s between readings
ACTIVE, JUDGED, MEASURED = range(3)  # the first columns of a row


class Senses:
    """A row of numbers for each robot, every `stride` control steps. This base suits any robot.

    `read_motion` needs only states and commands, so it also serves logs flown by another controller.

    Attributes:
        responses: The names of what the dynamics model predicts.
        watched: Those of them that count towards `surprise`.
        signed: Those whose sign matters. The others fail alike in both directions.
        couplings: [response, drive]: which of the model's inputs act on which response.
        cues: The names of what else tells of the risk.
        ignored: The signals that do not.
        rows: [robot, column]. The views below divide it.
        active: Whether the dynamics model applies, as it does not to a robot that rests on the floor.
        judged: Whether the risks are estimated. Otherwise they are 0.
        measured: The responses. They are NaN where nothing new was sensed.
        drives: The inputs of the dynamics model.
        cued: The cues.
        signals: A copy of the robot's and the policy's signals.
    """

    responses: tuple[str, ...]
    watched: tuple[str, ...]
    signed: tuple[str, ...]
    couplings: np.ndarray
    cues: tuple[str, ...]
    ignored: tuple[str, ...] = ("state_age_s", "invalid_states")

    def __init__(self, control: "ControlStep", signals: tuple[str, ...], layout: StateLayout = ODOMETRY) -> None:
        self.control, self.layout = control, layout
        self.stride = max(1, round(INTERVAL / control.period))
        self._describe()
        self.names = (*self.cues, *signals)
        edges = np.cumsum([MEASURED, *self.couplings.shape, len(self.cues), len(signals)]).tolist()
        self.first_named = edges[2]  # the column of `names[0]`
        self.rows = np.zeros((len(control.commands), edges[-1]), np.float32)
        flags, self.measured, self.drives, self.cued, self.signals = np.split(self.rows, edges[:-1], axis=1)
        self.active, self.judged = flags.T
        flags[:] = 1

    def _describe(self) -> None:
        """Set the names and the couplings."""
        twist = self.layout.names[state.VELOCITY :] if self.layout is ODOMETRY else ()
        self.responses = self.watched = self.signed = twist or ("gravity_x", "gravity_y")
        self.couplings = np.ones((len(self.responses), self.control.commands.shape[1] + 2 + len(twist)), bool)
        self.cues = tuple(name + " (observed)" for name in self.control.term_names)

    def read_motion(self, before: np.ndarray, states: np.ndarray, commands: np.ndarray, elapsed: float) -> None:
        """Fill in `active`, `measured` and `drives`, from two states `elapsed` s apart and the mean command between."""
        if self.layout is ODOMETRY:
            self.measured[:] = states[:, state.VELOCITY :]
            self.drives[:] = np.hstack([commands, self._gravity(before), before[:, state.VELOCITY :]])
        else:
            is_new = states[:, state.IMU_AGE, None] < before[:, state.IMU_AGE, None] + elapsed / 2
            self.measured[:] = np.where(is_new, self._gravity(states), np.nan)
            self.drives[:] = np.hstack([commands, self._gravity(before)])

    def read_cues(self, states: np.ndarray, reference: object) -> None:
        """Fill in `judged` and `cued`, after `read_motion`."""
        self.cued[:] = self.control.terms

    def _gravity(self, states: np.ndarray) -> np.ndarray:
        """The x and y of its direction, in the body frame."""
        w, x, y, z = states[:, self.layout.attitude].T
        return np.column_stack([2 * (w * y - x * z), -2 * (w * x + y * z)])
