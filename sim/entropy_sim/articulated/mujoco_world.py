"""The batched world: MuJoCo's rollouts, with a model for each robot."""

import copy
import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from entropy_sim.articulated.description import Description
from entropy_sim.articulated.mjcf import mjcf_text, require_mujoco, substeps
from entropy_sim.articulated.world import ArticulatedWorld
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault

_PER_THREAD, _MOST_THREADS = 16, 8


class MujocoWorld(ArticulatedWorld):
    """The records are the whole state: each period starts from them, with no warm start of the solver."""

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), *, robot: Description) -> None:
        super().__init__(count, seed, faults, robot=robot)
        self._mujoco = mujoco = require_mujoco()
        from mujoco.rollout import Rollout

        try:
            self._nominal = model = mujoco.MjModel.from_xml_string(mjcf_text(robot))
        except ValueError as error:
            raise InputError(f"MuJoCo cannot simulate the {robot.name}: {' '.join(str(error).split())}") from None
        threads = _threads(count)
        self._pool, self._data = (
            Rollout(nthread=threads * (threads > 1)),
            [mujoco.MjData(model) for _ in range(threads)],
        )
        # MuJoCo's state is the time, the positions and the velocities, with a free joint as our record has it.
        positions, velocities = ("position", "attitude") * robot.floating, ("velocity", "rates") * robot.floating
        self._views = [self.robots[name] for name in (*positions, "joint_positions", *velocities, "joint_velocities")]
        self._edges = np.cumsum([1, *(view.shape[1] for view in self._views)]).tolist()
        self._start = np.zeros((count, self._edges[-1]))
        self._controls = np.zeros((count, substeps(robot), model.nu))
        self._path = np.zeros((count, substeps(robot), self._edges[-1]))

    def close(self) -> None:
        self._pool.close()

    @cached_property
    def _models(self) -> list:
        """Made at the first step. System identification opens large worlds only to draw their robots."""
        return [copy.copy(self._nominal) for _ in self.robots]

    def _move(self) -> None:
        if len(changed := self._changed()):
            self._adopt(changed)
        np.concatenate(self._views, axis=1, out=self._start[:, 1:])
        self._controls[:] = self.due[:, None]
        arguments = self._models, self._data, self._start, self._controls
        self._pool.rollout(*arguments, skip_checks=True, nstep=self._path.shape[1], state=self._path)
        end = self._path[:, -1]
        if (diverged := ~(np.abs(end).max(axis=1) < 1e6)).any():
            end[diverged], self.robots["crashed"][diverged] = self._start[diverged], True
        for view, first, last in zip(self._views, self._edges, self._edges[1:], strict=False):
            view[:] = end[:, first:last]

    def _adopt(self, rows: np.ndarray) -> None:
        """Write these robots' parameters into their models. A link's inertia follows its mass."""
        nominal, first, robots = self._nominal, 2 - self.robot.floating, self.robots
        for row, masses, gains, efforts in zip(rows.tolist(), self.masses(rows), *self.actuation(rows), strict=True):
            model, damping = self._models[row], robots["damping"][row]
            model.body_mass[first:] = masses
            model.body_inertia[first:] = nominal.body_inertia[first:] * (masses / nominal.body_mass[first:])[:, None]
            model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1:3] = gains[:, 0], -gains[:, 1:]
            model.actuator_forcerange[:] = efforts[:, None] * (-1, 1)
            model.dof_damping[:], model.dof_frictionloss[:] = (
                damping * nominal.dof_damping,
                damping * nominal.dof_frictionloss,
            )
            model.geom_friction[0, 0] = robots["friction"][row]
            self._mujoco.mj_setConst(model, self._data[0])


def _threads(count: int) -> int:
    """One for each core that the process may use, within OMP_NUM_THREADS. The results do not depend on it."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(allowed) if allowed.isdigit() else len(os.sched_getaffinity(0))
    return max(1, min(cores, count // _PER_THREAD, _MOST_THREADS))
