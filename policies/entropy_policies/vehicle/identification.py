"""How a car is identified from its logs."""

import numpy as np

from entropy_policies.identification import IdentificationSpec
from entropy_sim.state import RATES, VELOCITY
from entropy_sim.vehicle.chassis import chassis

_CORNER = "corner at 3 m/s^2 or more, both ways"
_GENTLE = 1.0  # m/s^2 sideways, below which the tyres hardly slip


def _unexcited(states: np.ndarray) -> tuple[str, ...]:
    gentle = np.percentile(np.abs(states[:, VELOCITY] * states[:, RATES + 2]), 95) < _GENTLE
    return ("friction", "front_stiffness", "rear_stiffness", "inertia_z") if gentle else ()


IDENTIFICATION = IdentificationSpec(
    reference="slalom",
    origins={"rear axle": lambda constants: (-chassis(constants).rear, 0.0, 0.0)},
    unexcited=_unexcited,
    advice={
        "mass": "the speed loop and the tyres hide it; weigh the car, and give its mass in --robot-config",
        "wheelbase": "motion shows only the steering's gain over the wheelbase; measure it, and give it likewise",
        "friction": "corner until the tyres begin to slide, in a clear space; until then it acts as stiffness does",
        "front_stiffness": _CORNER,
        "rear_stiffness": _CORNER,
        "inertia_z": "weave briskly at 2 m/s or more",
        "steering_lag": "weave briskly",
        "steering": "steer both ways",
        "trim": "steer both ways",
        "latency": "weave briskly",
        "braking": "speed up and slow down",
        "speed": "speed up and slow down",
    },
)
