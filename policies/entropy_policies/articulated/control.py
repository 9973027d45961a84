"""The control step for any number of one described robot: rising to its pose, actor, monitor and stop."""

import numpy as np

from entropy_policies.articulated.stop import Stop
from entropy_policies.control import ControlStep, TaskAndLimits
from entropy_policies.limits import Limits
from entropy_policies.monitor import Stages
from entropy_policies.policy import Policy
from entropy_policies.senses import Senses
from entropy_sim import state
from entropy_sim.articulated.description import Description
from entropy_sim.articulated.interface import Interface, gravity
from entropy_sim.robot_constants import STOCK, Constants

_NEW, _RISING, _ACTING, _STOPPING = range(4)
_NEAR = 0.25  # of its span: how far from its pose a joint under position control may be, for the policy to begin


def limits_of(robot: Description) -> dict[str, Limits]:
    """In the order that `_watch` fills them in. `crash_share` is how far the nearest joint is on its way to a crash."""
    stale = Limits(high=max(0.105, 3.5 * robot.period))
    limits = {"state_age_s": stale, "invalid_states": Limits(high=0.0), "action_size": Limits()}
    if robot.imu:
        limits |= {"imu_age_s": stale, "tilt_rad": Limits(high=0.6 * robot.crash_tilt, margin=0.2 * robot.crash_tilt)}
    return limits | {"crash_share": Limits(high=0.85, margin=0.25)}


def crash_distances(robot: Description) -> np.ndarray:
    """For each sensed joint, the distance from its pose that counts as a crash."""
    return np.array([joint.crash or np.inf for joint in robot.joints if joint.sensed])


def tilts(states: np.ndarray) -> np.ndarray:
    return np.arccos(np.clip(-gravity(states[:, :4])[:, 2], -1, 1))


class JointSenses(Senses):
    """The dynamics model predicts the IMU's rates, or without an IMU the joints' velocities."""

    control: "Control"
    ignored = (*Senses.ignored, "imu_age_s")

    def _describe(self) -> None:
        layout, interface, names = self.layout, self.control.interface, self.control.term_names
        self._responses = layout.rates if interface.robot.imu else layout.joint_velocities
        self.responses = self.watched = self.signed = layout.names[self._responses]
        drives = len(interface.actuated) + len(interface.pose) + len(self.responses) + 2 * interface.robot.imu
        self.couplings = np.ones((len(self.responses), drives), bool)
        left_out = ("last_action[", *("joint_",) * interface.robot.imu)
        self._columns = [at for at, one in enumerate(interface.spec.observations) if not one.name.startswith(left_out)]
        self.cues = tuple(names[column] + " (observed)" for column in self._columns)

    def read_motion(self, before: np.ndarray, states: np.ndarray, commands: np.ndarray, elapsed: float) -> None:
        interface = self.control.interface
        parts = [commands, interface.offsets(before) * interface.has_position, before[:, self._responses]]
        self.measured[:] = states[:, self._responses]
        self.drives[:] = np.hstack([*parts, self._gravity(before)] if interface.robot.imu else parts)
        self.active[:] = self.control.acting()

    def read_cues(self, states: np.ndarray, reference: object) -> None:
        self.judged[:], self.cued[:] = self.active, self.control.terms[:, self._columns]


class Control(ControlStep[np.ndarray]):
    """It has no classical controller. An alarm that hands over stops the robot until it is armed again.

    A robot that begins far from its pose, as one that lies on the floor does, first rises to it in the time of a stop.
    The reference is the numbers of `Interface.asked`, for each robot or for all.
    """

    senses, stages = JointSenses, Stages(final=True)
    episode_arrays = "memories", "_moves"

    def __init__(
        self,
        description: Description,
        policy: Policy | None,
        count: int = 1,
        monitored: bool = True,
        constants: Constants = STOCK,
        robot: TaskAndLimits | None = None,
    ) -> None:
        self.interface = interface = Interface(description)
        super().__init__(policy, interface.spec, limits_of(description), count, monitored, constants, robot)
        self.memories, self._stop = np.zeros(count, interface.memory), Stop(interface)
        self._moves = np.zeros(count, [("mode", int), ("steps", int), ("start", float, (len(interface.actuated),))])
        self._near = np.where(
            interface.by_position, _NEAR * description.spans()[description.sensed][interface.actuated], np.inf
        )
        self._crash = crash_distances(description)

    def reset(self) -> None:
        self.memories[:] = self._moves[:] = 0
        super().reset()

    def acting(self) -> np.ndarray:
        """Where the policy made the last command."""
        return self._moves["mode"] == _ACTING

    def _observe(self, states: np.ndarray, asked: np.ndarray) -> None:
        self.interface.ask(self.memories, asked)
        self.memories["asked"][self._moves["mode"] == _RISING] = self.interface.at_rest
        self.interface.observe(self.memories, states, self.terms)

    def _watch(self, states: np.ndarray, asked: np.ndarray, state_age: float, invalid: int) -> None:
        signals: list[float | np.ndarray] = [state_age, invalid, np.abs(self.actions).mean(axis=1)]
        if self.interface.robot.imu:
            signals += [states[:, state.IMU_AGE], tilts(states)]
        signals.append((np.abs(self.interface.offsets(states)) / self._crash).max(axis=1))
        for column, values in enumerate(signals):
            self.monitor.signals[:, column] = values

    def _command(self, states: np.ndarray, asked: np.ndarray) -> None:
        interface, moves, stopped = self.interface, self._moves, self._in_charge
        if self.acting().all() and not stopped.any():
            self.commands[:] = interface.command(self.memories, self.actions)
            return
        modes, positions = moves["mode"], states[:, interface.positions][:, interface.actuated]
        is_far = (np.abs(positions - interface.neutral) > self._near).any(axis=1)
        rises = np.where(modes == _RISING, moves["steps"] < self._stop.steps, is_far & (modes != _ACTING))
        wanted = np.where(stopped, _STOPPING, np.where(rises, _RISING, _ACTING))
        begins = wanted != modes
        moves["start"][begins] = np.where((modes == _NEW)[:, None], positions, self.commands)[begins]
        moves["mode"], moves["steps"] = wanted, np.where(begins, 1, moves["steps"] + 1)

        acting, starts = self.acting(), moves["start"]
        self.commands[:] = interface.command(self.memories, np.where(acting[:, None], self.actions, 0))
        self.memories["phase"] *= acting
        risen = (
            starts + self._stop.progress(moves["steps"])[:, None] * (interface.neutral - starts)
        ) * interface.by_position
        np.copyto(self.commands, np.clip(risen, *interface.limits), where=(wanted == _RISING)[:, None])
        np.copyto(self.commands, self._stop.commands(states, starts, moves["steps"]), where=stopped[:, None])
