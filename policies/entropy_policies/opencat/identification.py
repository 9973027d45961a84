"""How an OpenCat is identified from its bags."""

from entropy_policies.identification import IdentificationSpec

IDENTIFICATION = IdentificationSpec(
    reference="left",
    horizon_s=0.2,  # between IMU records
    method="entropy_training.opencat.fitting",
    advice={
        "mass": "an IMU shows only torque over mass; weigh the robot, and give its mass in --robot-config",
        "trim": "walk and turn both ways on a level floor",
        "friction": "turn on the spot",
        "servo": "a servo shows its limits only when it reaches them; walk at full speed, with a known load",
        "latency": "walk at full speed",
    },
)
