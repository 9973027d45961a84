"""Domain randomization around identified faults: the task on which a policy is fine-tuned."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from entropy_policies.policy import Policy
from entropy_policies.registry import robot_of
from entropy_policies.spec import RobotSpec
from entropy_sim import state
from entropy_sim.alterations import LONGEST_DELAY, Alterations, numbers_of
from entropy_sim.kernels import Record, kernel
from entropy_sim.parameters import PUSH
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import about_z, axes_of, product, quaternion, to_world, yaw_of
from entropy_sim.task import Task
from entropy_sim.vectors import clamp, plus, store, vector
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import COMMAND_HISTORY
from entropy_training.identification.changes import Estimate
from entropy_training.identification.dataset import Dataset, rotations, world_velocities
from entropy_training.improvement.cases import Repair, standard_faults
from entropy_training.improvement.findings import same_kind, values_of
from entropy_training.task_wrapper import TaskWrapper

_FAULTY_SHARE = 0.75  # of the environments
_START_SHARE = 0.25  # of their episodes, which start in a state from before a failure
_SIZES = 0.6, 1.2, 1.35  # the least, likeliest and most of a change. Beyond 1 lies the margin of safety.
_KNOWN_SIZES = 0.6, 1.2  # the same, of a standard fault or an earlier repair
_DRAWS = 256
_UNOBSERVED_SHARE = 0.35  # the chance of each change that identification can miss
_LEAD = 1.0  # seconds before the failure, from which states are taken
_FARTHEST, _STEEPEST = 0.4, 0.7  # m and rad. An episode that starts beyond these cannot be saved.


def batched_task(make_task: Callable[..., Task], count: int, seed: int, constants: Constants) -> RobotTask:
    """Make a robot's task in the batched world, with room for any delay."""
    task = make_task(count, seed, world="batched", constants=constants)
    assert isinstance(task, RobotTask)
    task.world.robots["slot_mask"] = COMMAND_HISTORY - 1
    return task


def sample_faults(policy: Policy, estimates: Sequence[Estimate], reference: object, seed: int) -> np.ndarray:
    """Draw rows of deviations: each estimated change, smaller and larger, within its errors, and never infeasible."""
    robot, constants, random = robot_of(policy), policy.metadata.constants, np.random.default_rng(seed)
    repair, parameters, rows = robot.repair, robot.parameters.identifiable, []
    # A third more of a large change would be a far harder task, and teach little.
    widest = np.array([repair.margins.get(one.name.split("_")[0], np.inf) for one in parameters]) / (_SIZES[-1] - 1)
    for change, errors in ((one.change, one.errors) for one in estimates):
        shares = random.triangular(*_SIZES, (_DRAWS, 1))
        sizes = shares.clip(max=1) * change + (shares - 1).clip(min=0) * change.clip(-widest, widest)
        drawn = sizes + (change != 0) * random.normal(0, np.minimum(errors, abs(change) / 4), sizes.shape)
        rows += [change, *(row for row in drawn if not repair.infeasible(values_of(robot, row), reference, constants))]
    return np.array(rows + [_unobserved(robot, random) for _ in rows if repair.unobservable])


def _unobserved(robot: RobotSpec, random: np.random.Generator) -> list[float]:
    spans = {name: span for name, span in robot.repair.unobservable.items() if random.random() < _UNOBSERVED_SHARE}
    parameters = robot.parameters.identifiable
    return [one.deviation(random.uniform(*spans[one.name])) if one.name in spans else 0 for one in parameters]


def with_known_faults(
    robot: RobotSpec, rows: np.ndarray, earlier: Sequence[Repair], share: float, seed: int
) -> np.ndarray:
    """Add a column for a push, and make this share of the rows standard faults and earlier repairs.

    Training on them keeps the robustness that the policy has. So as not to train on the gate's own cases, a standard
    fault strikes any actuator or axis of its kind, and in either direction if it has one.
    """
    random, parameters = np.random.default_rng([seed, 1]), (*robot.parameters.identifiable, PUSH)
    known = [[np.append(repair.deviations(robot), repair.push)] for repair in earlier]
    for fault in standard_faults(robot):
        own = robot.parameters.faults[fault.name]
        units = np.eye(len(parameters))[[same_kind(one, own) for one in parameters]]
        signs = (1, -1) if own.bounds and not sum(own.bounds) else (1,)
        if variants := [sign * own.deviation(fault.size) * unit for unit in units for sign in signs]:
            known.append(variants)
    count = round(len(rows) * share / (1 - share)) if known else 0
    added = [random.choice(known[index % len(known)]) * random.uniform(*_KNOWN_SIZES) for index in range(count)]
    return np.vstack([np.pad(rows, ((0, 0), (0, 1))), *added])


def failure_states(data: Dataset) -> np.ndarray:
    """The states before the failure, relative to their reference and in its frame. Without one, only the tilt."""
    robot, period = data.robot, data.recording.period_s
    near = slice(max(0, data.failure - round(_LEAD / period)), data.failure + 1)
    attitudes = rotations(data.states[:, robot.state.attitude])
    signals = {name: values[data.rows] for name, values in data.recording.signals.items()}
    yaws = signals.get("reference_yaw", np.full(len(attitudes), np.nan))
    yaws = np.unwrap(np.where(np.isfinite(yaws), yaws, attitudes.as_euler("xyz")[:, 2]))
    to_reference = Rotation.from_rotvec(np.outer(-yaws, (0, 0, 1)))
    rows = np.zeros((len(attitudes), state.STATE_SIZE))
    rows[:, state.ATTITUDE : state.VELOCITY] = np.roll((to_reference * attitudes).as_quat(), 1, axis=1)
    tilts = np.arccos(attitudes.as_matrix()[:, 2, 2].clip(-1, 1))
    rows[:, state.POSITION + 2] = robot.repair.half_length * tilts
    if robot.state is state.ODOMETRY and "reference_x" in signals:
        axes = np.array([f"reference_{axis}" in signals for axis in "xyz"])  # one on the floor has no height
        points = np.column_stack([signals.get(f"reference_{axis}", np.zeros(len(rows))) for axis in "xyz"])
        gaps = data.states[:, : state.ATTITUDE] - points, world_velocities(data.states) - _rate(points, period)
        rows[:, : state.ATTITUDE], rows[:, state.VELOCITY : state.RATES] = (to_reference.apply(g) * axes for g in gaps)
        rows[:, state.RATES :] = data.states[:, state.RATES :] - np.outer(_rate(yaws, period), (0, 0, 1))
    usable = np.isfinite(rows).all(axis=1) & (np.linalg.norm(rows[:, :3], axis=1) < _FARTHEST) & (tilts < _STEEPEST)
    usable &= (data.gains < 1) & robot.repair.start_at_failures
    return rows[near][usable[near]]


def _rate(values: np.ndarray, period: float) -> np.ndarray:
    """Differentiate over several steps, since a reference point may follow the robot's noisy position."""
    return gaussian_filter1d(np.gradient(values, period, axis=0), 3, axis=0)


class RandomizedTask(TaskWrapper):
    """A robot's task in which most robots get a fault, just after an episode's first observation.

    Args:
        policy: Gives the robot, its config and the variant of its task.
        reference: What the gate will ask for. Some robots train near it.
        faults: Rows of `with_known_faults` to draw from.
        starts: Rows of `failure_states` to draw from.
    """

    def __init__(
        self, policy: Policy, reference: object, count: int, seed: int, faults: np.ndarray, starts: np.ndarray
    ) -> None:
        near = (robot := robot_of(policy)).repair.make_task
        make_task = partial(near, reference, config=policy.metadata.task_config) if near else robot.make_task
        super().__init__(task := batched_task(make_task, count, seed, policy.metadata.constants))
        self._faulty, self._starts = task.world.robots[: round(_FAULTY_SHARE * count)], starts
        self._full = Alterations((*robot.parameters.identifiable, PUSH), self._faulty.dtype, faults)
        self.ramp(1.0)

    def ramp(self, share: float) -> None:
        """Give later episodes this share of their fault. At 0 they are the plain task's."""
        full, starts = self._full, self._starts if share else self._starts[:0]
        self._alterations = numbers_of(self._faulty), full.columns, full.scales**share, full.shifts * share, starts

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else which
        observations = self.task.reset(which)
        _alter_all(which, self._faulty, *self._alterations)
        return observations


@kernel
def _displace(robot: Record, start: np.ndarray) -> None:
    heading = about_z(yaw_of(robot))
    axes = axes_of(heading)
    store(robot.attitude, 0, product(heading, quaternion(start, state.ATTITUDE)))
    store(robot.position, 0, plus(vector(robot.position), to_world(axes, vector(start, state.POSITION))))
    store(robot.velocity, 0, plus(vector(robot.velocity), to_world(axes, vector(start, state.VELOCITY))))
    store(robot.rates, 0, plus(vector(robot.rates), vector(start, state.RATES)))


@kernel
def _alter_all(
    which: np.ndarray,
    robots: np.ndarray,
    numbers: np.ndarray,
    columns: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot, own = robots[index], numbers[index]
            row = int(uniform(robot, 0.0, len(scales)))
            for place in range(len(columns)):
                own[columns[place]] = own[columns[place]] * scales[row, place] + shifts[row, place]
            robot.delay = clamp(robot.delay, 0.0, LONGEST_DELAY)
            if len(starts) and uniform(robot, 0.0, 1.0) < _START_SHARE:
                _displace(robot, starts[int(uniform(robot, 0.0, len(starts)))])
