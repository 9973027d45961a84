"""The RobotSpec of a robot that a URDF or an MJCF describes."""

import math
from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from entropy_policies.articulated.control import Control, crash_distances, limits_of, tilts
from entropy_policies.articulated.episodes import PaceEpisodes, PoseEpisodes, RandomEpisodes, TargetEpisodes
from entropy_policies.articulated.hyperparameters import hyperparameters_of
from entropy_policies.articulated.observer import correct_joints, sigmas_of
from entropy_policies.articulated.references import Paces, Poses, Targets, TargetTracker, VelocityTracker
from entropy_policies.articulated.stop import TimedStop
from entropy_policies.identification import IdentificationSpec
from entropy_policies.repair import RepairSpec
from entropy_policies.spec import Actuators, CalibrationSpec, GoalRegion, RobotSpec
from entropy_sim.articulated.description import Description
from entropy_sim.articulated.interface import Interface
from entropy_sim.articulated.parameters import mass_names, motor_names, table_of
from entropy_sim.articulated.task import ArticulatedTask, worlds_of
from entropy_sim.articulated.urdf import urdf_file
from entropy_sim.yaml_file import YamlFile

_GOAL = 0.1  # of a joint's span, and the sine of a tilt


def spec_from_file(file: YamlFile, section: Mapping[str, object]) -> RobotSpec:
    """The robot of a task file's `robot:` section."""
    from entropy_sim.articulated.section import read_description  # a stored robot needs no reader

    return spec_of(read_description(file, section))


@lru_cache(maxsize=32)
def spec_of(robot: Description) -> RobotSpec:
    interface, names = Interface(robot), tuple(joint.name for joint in robot.actuated)
    by_position, by_effort = (
        tuple(name for name, one in zip(names, robot.actuators, strict=True) if one.control == control)
        for control in ("position", "effort")
    )

    def crashed(sensed: np.ndarray) -> bool:
        beyond = np.abs(interface.offsets(sensed[None])) > crash_distances(robot)
        return bool(beyond.any() or tilts(sensed[None])[0] > robot.crash_tilt)

    return RobotSpec(
        task=interface.spec,
        make_task=partial(ArticulatedTask, robot),
        body=robot.name.replace("-", "_"),
        state=robot.layout,
        actuators=Actuators(
            names,
            lambda _: lambda values: np.clip(values, *interface.limits),
            by_position,
            math.nan,
            by_effort=by_effort,
        ),
        worlds=worlds_of(robot),
        parameters=table_of(robot),
        references=partial(Paces if robot.speeds else Targets if robot.targeted else Poses, interface=interface),
        control=partial(Control, robot),
        has_classical=False,
        limits=limits_of(robot),
        tracker=VelocityTracker if robot.speeds else TargetTracker,
        episodes=PaceEpisodes if robot.speeds else TargetEpisodes if robot.targeted else PoseEpisodes,
        controlled_stop=lambda _: TimedStop(interface),
        crash="it fell" if robot.floating else "a joint went too far from its pose",
        crashed=crashed,
        falls_in_stop=any(joint.crash and joint.name not in names for joint in robot.joints),
        urdf=urdf_file(robot),
        hyperparameters=hyperparameters_of(robot),
        identification=_identification(robot),
        repair=RepairSpec(
            correct=partial(correct_joints, np.array(robot.sensed), robot.imu),
            fine_tuning={} if robot.floating else {"ppo": {"steps": 800_000}},  # 40 rollouts go to warming up
            standard_faults=_standard_faults(robot),
        ),
        calibration=_calibration(robot),
    )


def _identification(robot: Description) -> IdentificationSpec:
    spec = IdentificationSpec(horizon_s=0.2, sigmas=sigmas_of(robot))
    if not robot.walks:
        return spec
    advice = {"mass_": "weigh it", "friction": "measure it, since the fit takes the feet not to slip"}
    return spec._replace(predictor="entropy_training.identification.force_balance:ForceBalance", advice=advice)


def _standard_faults(robot: Description) -> str:
    own = "payload=0.3 friction=0.5 push=0.5" if robot.floating else f"{mass_names(robot)[-1]}=1.5"
    return f"{own} {motor_names(robot)[0]}=0.7 latency={robot.period} noise=3"


def _calibration(robot: Description) -> CalibrationSpec:
    """Its fallback is its stop, so the two cost the same."""
    spans = zip(robot.joints, robot.spans(), strict=True)
    terms = {False: "joint_positions", True: "target_errors"}
    goal = {f"{terms[bool(joint.targets)]}[{joint.name}]": _GOAL * span for joint, span in spans if span < math.inf}
    motors = motor_names(robot)
    faults = {"latency": (0, min(0.25, 10 * robot.period)), "noise": (1.0, 30.0)}
    faults |= dict.fromkeys(motors[:3], (0.0, 0.6))
    if robot.floating:
        faults |= {"payload": (0.5, 3), "push": (0.5, 3), "friction": (0.05, 0.4)}
    else:
        faults |= dict.fromkeys(mass_names(robot)[-3:], (1.0, 20.0))
    return CalibrationSpec(
        RandomEpisodes,
        seconds=20.0,
        guards=(),
        grace=0.0,
        goal=GoalRegion({"gravity_x": _GOAL, "gravity_y": _GOAL} if robot.imu else goal, round(0.2 / robot.period)),
        faults=faults,
        onsets=(1.0, 2.0),
        horizon=2.0,
        costs=(0.2, 0.2),
        robots=400,
    )
