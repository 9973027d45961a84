"""The classical controller: diagonal pairs take turns, with strides set by the speed, the yaw rate and the heading."""

import math
from typing import NamedTuple

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat.constants import STAND
from entropy_sim.opencat.interface import CYCLE
from entropy_sim.opencat.legs import HIPS, paw_place, reach
from entropy_sim.opencat.state import PERIOD, TARGETS
from entropy_sim.opencat.world import next_target


class Gait(NamedTuple):
    lift: float  # m
    lift_lead: float  # of the lift over the stride, in cycles
    shift: float  # m, of all paws forward from the stand
    crouch: float  # m
    tuck: float  # m per rad/s, of all paws towards the middle, where they slide less in a turn
    speed_gain: float
    turn_gain: float  # m/s of a side, per rad/s
    heading_gain: float  # m/s of a side, per rad
    top_speed: float  # m/s, beyond which the link could not keep up with the stride


GAIT = np.dtype([(name, float) for name in Gait._fields])
# From benchmarks/tune_trot.py.
TUNED = Gait(0.00421, -0.0263, -0.00433, 0.00297, 0.0401, 1.14, 0.049, 0.0789, 0.194)


@kernel
def trot(gait: Record, memory: Record, sensed: np.ndarray, command: np.ndarray) -> None:
    turn = gait.turn_gain * memory.yaw_rate - gait.heading_gain * memory.heading_error
    forward = min(gait.speed_gain * memory.speed, gait.top_speed - abs(turn))
    for leg in range(len(HIPS)):
        hip, knee = 2 * leg, 2 * leg + 1
        phase = (memory.tick / CYCLE + leg / 2) % 1  # a paw swings in the first half
        speed = forward - math.copysign(1.0, HIPS[leg][1]) * turn
        ahead = gait.shift + speed * CYCLE * PERIOD * (0.25 - abs(phase - 0.5))
        ahead -= math.copysign(1.0, HIPS[leg][0]) * gait.tuck * abs(memory.yaw_rate)
        up = gait.crouch + gait.lift * max(0.0, math.sin(math.tau * (phase + gait.lift_lead)))
        x, _, z = paw_place(leg, STAND[hip], STAND[knee])
        hip_angle, knee_angle = reach(x - HIPS[leg][0] + memory.stride * ahead, -z - memory.stride * up)
        command[hip] = next_target(hip, sensed[TARGETS + hip], hip_angle)
        command[knee] = next_target(knee, sensed[TARGETS + knee], knee_angle)
