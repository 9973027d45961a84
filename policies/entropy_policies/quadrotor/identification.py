"""How a quadrotor is identified from its logs."""

import math

from entropy_policies.identification import IdentificationSpec
from entropy_sim.quadrotor.constants import ROTORS, VOLUME_HEIGHT
from entropy_sim.quadrotor.parameters import PARAMETERS

IDENTIFICATION = IdentificationSpec(
    reference="multisine",
    horizon_s=0.5,
    given_attitude=True,
    home=(0.0, 0.0, VOLUME_HEIGHT / 2),
    overrides={"top_speed": math.inf},
    clock="load_time",
    shares={"thrust": tuple(rotor.replace("rotor", "motor") for rotor in ROTORS)},
    conditions=("wind_x", "wind_y"),
    steady=("drag_xy", "drag_z", "drag_height", "rotor_drag", "thrust_curve", "thrust_tilt_x", "thrust_tilt_y", "sag"),
    fluctuations={"gust": ("wind_x", "wind_y")},
    residual=tuple(name for name in PARAMETERS if name.startswith("residual_")),
    advice={
        "mass": "motion shows only thrust over mass; weigh the robot, and give its mass in --robot-config",
        "arm": "motion shows only torque over inertia; measure from the centre to a rotor, and give it likewise",
        "inertia_z": "turn the heading back and forth",
        "inertia": "roll and pitch briskly",
        "motor_lag": "roll and pitch briskly, and climb and sink",
        "latency": "roll and pitch briskly",
        "rotor_drag": "roll and pitch briskly, and turn the heading back and forth",
        "motor": "fly level in still air, at several headings",
        "thrust_tilt": "fly at several headings, since at one a tilt acts as a wind does",
        "thrust": "climb and sink briskly",
        "drag_z": "climb and sink at 0.5 m/s or more",
        "drag": "fly to and fro at 1 m/s or more",
        "sag": "fly for a minute on one battery",
    },
)
