"""The OpenCat's observation terms and the meaning of its action, for training and for the controller alike.

In the second half of each cycle, left and right are swapped in both. So a policy learns one step, not two, and
cannot limp or favour one way of turning.
"""

import math

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import JOINT_COUNT, euler_angles
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, IMU_PERIOD, PERIOD, TARGETS
from entropy_sim.opencat.world import next_target
from entropy_sim.rotations import quaternion
from entropy_sim.task import Channel, Part, TaskSpec
from entropy_sim.vectors import clamp, store

CYCLE = 14  # periods of the gait's clock
TOP_SPEED, TOP_REVERSE, TOP_YAW_RATE = 0.22, 0.1, 0.5

SPEC = TaskSpec(
    name="opencat",
    observations=(
        Channel("speed", "m/s"),  # as asked for: the board measures neither
        Channel("yaw_rate", "rad/s"),
        Channel("heading_error", "rad"),
        Channel("roll", "rad"),
        Channel("pitch", "rad"),
        Channel("imu_age", "s"),
        *(Channel(f"{wave}_{clock}") for clock in ("clock", "double_clock") for wave in ("sin", "cos")),
        *(Channel(f"speed_by_{wave}_clock", "m/s") for wave in ("sin", "cos")),
        *(Channel(f"yaw_rate_by_{wave}_clock", "rad/s") for wave in ("sin", "cos")),
        Channel("yaw_rate_size", "rad/s"),
        *(Channel(f"{joint}_from_stand", "rad") for joint in c.JOINTS),
    ),
    actions=tuple(Channel(joint) for joint in c.JOINTS),
    action_space=Box(-1, 1, (JOINT_COUNT,), np.float32),
    period=PERIOD,
    extras=(Channel("stride"),),
    sensed=(Part("attitude", 4), Part("", 1), Part("joint_targets", JOINT_COUNT, "rad")),
)

MEMORY = np.dtype(
    [
        ("speed", float),  # what the robot should have now: what was asked for, reached by a ramp
        ("yaw_rate", float),
        ("stride", float),  # from 0 at a stand to 1 in a walk
        ("tick", np.int64),  # of the gait's clock
        ("heading", float),  # that it should have now, in the IMU's own terms
        ("heading_error", float),
    ],
    align=True,
)

_SPEED_STEP, _YAW_RATE_STEP, _STRIDE_STEP = 0.3 * PERIOD, 1.5 * PERIOD, PERIOD / 0.3
_TURN_COST = 0.1  # m/s of the top speed that each rad/s takes, since the outer legs must go faster
_LARGEST_HEADING_ERROR = 0.3  # rad; beyond it, the wanted heading follows the robot's
_HEADING_FORGOTTEN = PERIOD / 4.0
_HALF_CYCLE = CYCLE // 2
_NO_YAW = 1e-9  # a source without yaw reports zero
_KEPT, _ACTION_RANGE = 0.65, math.radians(11)
_FIRST_JOINT, _STRIDE = 15, 23  # columns of the library


@kernel
def feasible(speed: float, yaw_rate: float, top_speed: float) -> tuple[float, float]:
    """The nearest speed (m/s) and yaw rate (rad/s) that the robot can walk at."""
    yaw_rate = clamp(yaw_rate, -TOP_YAW_RATE, TOP_YAW_RATE)
    return clamp(speed, -TOP_REVERSE, top_speed - _TURN_COST * abs(yaw_rate)), yaw_rate


@kernel
def halt(memory: Record) -> None:
    memory.speed = memory.yaw_rate = memory.stride = 0.0


@kernel
def _follow(memory: Record, speed: float, yaw_rate: float) -> None:
    """Ramp towards this speed and yaw rate, and advance the gait's clock."""
    memory.speed = clamp(speed, memory.speed - _SPEED_STEP, memory.speed + _SPEED_STEP)
    memory.yaw_rate = clamp(yaw_rate, memory.yaw_rate - _YAW_RATE_STEP, memory.yaw_rate + _YAW_RATE_STEP)
    memory.tick = (memory.tick + 1) % CYCLE if memory.stride else 0
    moving = speed != 0 or yaw_rate != 0 or memory.speed != 0 or memory.yaw_rate != 0
    memory.stride = clamp(memory.stride + (_STRIDE_STEP if moving else -_STRIDE_STEP), 0.0, 1.0)


@kernel
def _steer(memory: Record, yaw: float, age: float) -> None:
    """Compare the IMU's yaw with the heading that was due when it was taken."""
    memory.heading += PERIOD * memory.yaw_rate
    error = (yaw - memory.heading + age * memory.yaw_rate + math.pi) % math.tau - math.pi
    most = _LARGEST_HEADING_ERROR if memory.stride and abs(yaw) > _NO_YAW else 0.0
    memory.heading_error = clamp(error * (1 - _HEADING_FORGOTTEN), -most, most)
    memory.heading += error - memory.heading_error


@kernel
def _is_mirrored(memory: Record) -> bool:
    return memory.tick >= _HALF_CYCLE


@kernel
def side(memory: Record) -> float:
    """-1 while left and right are swapped, and otherwise 1."""
    return -1.0 if _is_mirrored(memory) else 1.0


@kernel
def channel(memory: Record, joint: int) -> int:
    """A joint's place in the observation and the action."""
    return joint ^ 2 if _is_mirrored(memory) else joint  # the same joint of the leg opposite


@kernel
def observe(memory: Record, sensed: np.ndarray, speed: float, yaw_rate: float, observation: np.ndarray) -> None:
    """Fill in the observation terms, for a speed and yaw rate that are `feasible`. Call it once a period."""
    roll, pitch, yaw = euler_angles(quaternion(sensed, ATTITUDE))
    _steer(memory, yaw, sensed[IMU_AGE])
    _follow(memory, speed, yaw_rate)
    sign, phase = side(memory), math.tau * (memory.tick % _HALF_CYCLE) / CYCLE
    speed, yaw_rate, sine, cosine = memory.speed, sign * memory.yaw_rate, math.sin(phase), math.cos(phase)
    store(observation, 0, (speed, yaw_rate, sign * memory.heading_error, sign * roll, pitch))
    store(observation, 5, (min(sensed[IMU_AGE], IMU_PERIOD), sine, cosine, 2 * sine * cosine, 1 - 2 * sine * sine))
    store(observation, 10, (speed * sine, speed * cosine, yaw_rate * sine, yaw_rate * cosine, abs(yaw_rate)))
    for joint in range(JOINT_COUNT):
        observation[_FIRST_JOINT + channel(memory, joint)] = sensed[TARGETS + joint] - c.STAND[joint]
    if len(observation) > _STRIDE:
        observation[_STRIDE] = memory.stride


@kernel
def apply_action(memory: Record, sensed: np.ndarray, action: np.ndarray, command: np.ndarray) -> None:
    """An action moves each target, which by itself sinks back to the stand. No gait is built in."""
    for joint in range(JOINT_COUNT):
        last = sensed[TARGETS + joint]
        offset = _KEPT * (last - c.STAND[joint]) + _ACTION_RANGE * clamp(action[channel(memory, joint)], -1.0, 1.0)
        command[joint] = next_target(joint, last, c.STAND[joint] + memory.stride * offset)
