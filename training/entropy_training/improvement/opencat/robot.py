"""What can differ between OpenCats, and how one is trained further."""

from typing import Any

import numpy as np

from entropy_sim.opencat import constants as cat
from entropy_sim.opencat.body import LIMBS_MASS
from entropy_sim.opencat.state import PERIOD as CAT_PERIOD
from entropy_training.improvement.corrections import correct_bittles
from entropy_training.improvement.parameters import Parameter, latency, payload, share, spoken

_CAT_MASS = float(np.mean(cat.TORSO_MASSES) + np.mean(cat.HEAD_MASSES)) + LIMBS_MASS
PARAMETERS = (
    *(
        share(f"servo_{joint}", f"the {spoken(joint)} servo's torque", 0.4, {("torques", index): 1}, 0.01)
        for index, joint in enumerate(cat.JOINTS)
    ),
    *(
        Parameter(
            f"trim_{joint}",
            f"the {spoken(joint)} is off, or sags under load, by {{:+.2f}} rad",
            *(0, 2 * cat.LARGEST_TRIM, -0.6, 0.6),
            {("trims", index): 1},
            False,
        )
        for index, joint in enumerate(cat.JOINTS)
    ),
    share("friction", "the paws' grip", 0.5, {"friction": 1}, 0.05),
    payload(0.15, {"mass": _CAT_MASS}, False)._replace(lowest=-0.3),
    share("servo_speed", "the servos' top speed", 0.9, {"top_speed": 1}, 0.1),
    share("servo_lag", "the servos' lag", 0.7, {"lag": 1}),
    latency(CAT_PERIOD, 0.03),
)
OPENCAT: dict[str, Any] = {
    "actuators": cat.JOINTS,
    "parameters": PARAMETERS,
    "sigmas": (2 * cat.IMU_NOISE,),
    "correct": correct_bittles,
    "hopeless": lambda values, reference, constants: None,
    "training": {"steps": 3_000_000, "actor": (64,), "actor_rate": 3e-3, "spread": 0.35},
    "probe": 0.3,
    "caveat": "An OpenCat senses so little that its fit often misses a change, or blames the wrong part.",
}
