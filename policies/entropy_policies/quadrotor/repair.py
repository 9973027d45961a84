"""How a quadrotor is identified, fine-tuned and gated."""

import math
from collections.abc import Mapping
from functools import partial
from statistics import fmean

import numpy as np

from entropy_policies.observer import correct_bodies
from entropy_policies.repair import RepairSpec
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import firmware, interface, rates_interface
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.forces import thrust_at
from entropy_sim.robot_constants import Constants
from entropy_sim.rotations import yaw_of
from entropy_sim.variation import Variation
from entropy_sim.vectors import plus, store, vector

_MOTORS = [rotor.replace("rotor", "motor") for rotor in c.ROTORS]


def _least_thrust(frame: Airframe, by_rates: bool) -> float:
    """The least that a policy's action can command, as a share of full thrust."""
    command, lowest = np.zeros(4), np.array([-1.0, 0, 0, 0])
    (rates_interface.scale_action if by_rates else interface.mix_action)(frame, lowest, command)
    return (command[0] / 4 if by_rates else thrust_at(command[0])) / c.MAX_THRUST


def _cannot_hover(values: Mapping[str, float], _: object, constants: Constants, by_rates: bool = False) -> str | None:
    """Say why it cannot hover. To hold its heading, each rotor must carry a quarter of the weight and the drag."""
    frame = airframe(constants)
    drag = frame.drag[0] * math.hypot(values["wind_x"], values["wind_y"])
    needed = math.hypot(frame.mass * (1 + values["payload"]) * c.GRAVITY, drag) / (4 * c.MAX_THRUST)
    strengths = [values.get("thrust", 1) * values[motor] for motor in _MOTORS]
    if (left := min(strengths)) < needed:
        return f"hovering takes {needed:.0%} of a healthy rotor's full thrust, and the weakest has {left:.0%}"
    asked = needed * fmean(1 / strength for strength in strengths)
    if by_rates and asked > (most := firmware.MAX_THRUST / (4 * c.MAX_THRUST)):
        return f"hovering takes a command of {asked:.0%} of full thrust, and {most:.0%} is the most that can be sent"
    if asked < (least := _least_thrust(frame, by_rates)):
        return (
            f"hovering takes a command of {asked:.1%} of full thrust, and a policy's least is {least:.1%}. "
            "For a robot that is always this strong, give its `max_thrust` in a robot config, and train anew"
        )
    return None


@kernel
def _correct_with_firmware(robots: np.ndarray, sensed: np.ndarray, gain: float, residuals: np.ndarray) -> None:
    """Correct the bodies, and hide that from the rate loop, so that its integrals converge to the real ones."""
    for index in range(len(robots)):
        robot = robots[index]
        yaw = yaw_of(robot)
        correct_bodies(robots[index : index + 1], sensed, gain, residuals[index : index + 1])
        robot.last_yaw += yaw_of(robot) - yaw
        store(robot.last_rates, 0, plus(vector(robot.last_rates), vector(residuals[index, 3]), gain))


REPAIR = RepairSpec(
    min_height=0.08,
    infeasible=_cannot_hover,
    # Beyond the envelope. Without it, a policy repaired for a delay does worse than before under noise.
    randomization={"noise": Variation(1, 5, share=0.15)},
    standard_faults="motor=0.78 payload=0.25 wind=8 latency=0.01 noise=4 push=2",
)
RATES_REPAIR = REPAIR._replace(
    correct=_correct_with_firmware,
    infeasible=partial(_cannot_hover, by_rates=True),
    standard_faults="motor=0.78 payload=0.2 wind=8 latency=0.04 noise=4 push=1",
)
