"""How a car is identified from its logs."""

from entropy_policies.identification import IdentificationSpec

_CORNER = "corner at 3 m/s^2 or more, both ways"

IDENTIFICATION = IdentificationSpec(
    reference="slalom",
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
