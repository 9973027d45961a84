"""A check in a second contact model: MuJoCo moves every link, with its soft contacts and its own solver.

The URDF, the servos, the firmware and the IMU are those of the other worlds. The contacts keep MuJoCo's default
softness, with the elliptic cones and the `impratio` that its manual recommends against slip.
"""

import copy
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import JOINT_COUNT
from entropy_sim.opencat.imu import sense, vertical
from entropy_sim.opencat.world import PASS, PASSES, OpenCatWorld, ramp
from entropy_sim.rotations import quaternion
from entropy_sim.vectors import clamp, store, vector

try:
    import mujoco
except ImportError as error:
    raise InputError(f"world 'mujoco' needs this project's `mujoco` extra: {error}") from None

SUBSTEP = PASS / 2
_SHELL_FRICTION = 0.5  # of all but the paws, as in PyBullet
_LEAST_TORQUE = 1e-9  # at 0, MuJoCo would drop the servo's constraint
_FIRST_ANGLE, _FIRST_SPEED = 7, 6  # in qpos and qvel, after the torso's free joint


@cache
def _model() -> Any:
    spec = mujoco.MjSpec.from_string(c.URDF.read_text("utf-8"))
    spec.compiler.fusestatic, spec.memory = False, 2**18
    spec.body("base_link").add_freejoint()
    for geom in spec.geoms:
        geom.contype, geom.conaffinity, geom.friction[0] = 1, 0, _SHELL_FRICTION  # they touch only the floor
    # A contact has the larger friction of its two geoms.
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), contype=0, friction=(0, 0, 0))
    model = spec.compile()
    assert tuple(model.joint(1 + index).name for index in range(JOINT_COUNT)) == c.JOINTS
    model.opt.timestep, model.opt.cone, model.opt.impratio = SUBSTEP, mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    model.dof_solimp[:, :2] = mujoco.mjMAXIMP
    return model


class MujocoWorld(OpenCatWorld):
    """Each robot has a model of its own, since the model holds its masses, friction and slope.

    A servo is a motor with a wanted speed and a torque limit. In MuJoCo that is a joint's dry friction, whose
    constraint is told to reach that speed in place of 0.
    """

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        super().__init__(count, seed, faults)
        model = _model()
        self._models = [copy.copy(model) for _ in range(count)]
        self._data = [mujoco.MjData(one) for one in self._models]
        self._torso, self._head = model.body("base_link").id, model.body("head").id
        self._paws = [model.body(f"{leg.name}_paw").geomadr[0] for leg in c.LEGS]
        self._positions, self._velocities = np.zeros((count, model.nq)), np.zeros((count, model.nv))
        self._accelerations = np.zeros((count, JOINT_COUNT))

    def _move(self) -> None:
        robots, positions, velocities = self.robots, self._positions, self._velocities
        _write_all(robots, positions, velocities)
        for model, data, robot, position, velocity in zip(
            self._models, self._data, robots, positions, velocities, strict=True
        ):
            self._adopt_parameters(model, data, robot)
            data.qpos, data.qvel = position, velocity
        rows = list(zip(self._models, self._data, self._accelerations, positions, velocities, strict=True))
        for substep in range(round(PASSES * PASS / SUBSTEP)):
            _drive_all(robots, substep, self._targets, self._accelerations)
            for model, data, accelerations, position, velocity in rows:
                mujoco.mj_step1(model, data)
                data.efc_aref[:JOINT_COUNT] = accelerations  # with no equality constraints, friction comes first
                mujoco.mj_step2(model, data)
                position[:], velocity[:] = data.qpos, data.qvel
            _read_all(robots, positions, velocities)

    def _adopt_parameters(self, model: Any, data: Any, robot: np.void) -> None:
        torques = c.LIMP_TORQUE if robot["limp"] else np.maximum(robot["torques"], _LEAST_TORQUE)
        model.dof_frictionloss[_FIRST_SPEED:] = torques
        if not robot["edited"]:
            return
        model.body_mass[[self._torso, self._head]] = robot["mass"], robot["head_mass"]
        model.body_iquat[self._torso], model.body_inertia[self._torso] = (1, 0, 0, 0), robot["inertia"]
        model.geom_friction[self._paws, 0] = robot["friction"]
        model.opt.gravity = np.multiply(vertical(robot), -c.GRAVITY)
        mujoco.mj_setConst(model, data)
        data.qacc_warmstart, robot["edited"] = 0, False


@kernel
def _write_all(robots: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> None:
    """A free joint has the records' layout: a quaternion with w first, and rates in the body frame."""
    for index in range(len(robots)):
        robot = robots[index]
        store(positions[index], 0, vector(robot.position) + quaternion(robot.attitude))
        store(velocities[index], 0, vector(robot.velocity) + vector(robot.rates))
        for joint in range(JOINT_COUNT):
            positions[index, _FIRST_ANGLE + joint] = robot.angles[joint]
            velocities[index, _FIRST_SPEED + joint] = robot.speeds[joint]


@kernel
def _read_all(robots: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> None:
    for index in range(len(robots)):
        robot, position, velocity = robots[index], positions[index], velocities[index]
        store(robot.position, 0, vector(position))
        store(robot.attitude, 0, quaternion(position, 3))
        store(robot.velocity, 0, vector(velocity))
        store(robot.rates, 0, vector(velocity, 3))
        for joint in range(JOINT_COUNT):
            robot.angles[joint], robot.speeds[joint] = position[_FIRST_ANGLE + joint], velocity[_FIRST_SPEED + joint]
        sense(robot, SUBSTEP)


@kernel
def _drive_all(robots: np.ndarray, substep: int, targets: np.ndarray, accelerations: np.ndarray) -> None:
    """The accelerations with which each joint would follow its target, with its servo's lag and top speed."""
    for index in range(len(robots)):
        robot = robots[index]
        if substep % 2 == 0:
            ramp(robot, substep // 2, targets[index])
        gain = 0.0 if robot.limp else (1 - np.exp(-SUBSTEP / robot.lag)) / SUBSTEP
        for joint in range(JOINT_COUNT):
            wanted = gain * (targets[index, joint] + robot.trims[joint] - robot.angles[joint])
            accelerations[index, joint] = (
                clamp(wanted, -robot.top_speed, robot.top_speed) - robot.speeds[joint]
            ) / SUBSTEP
