"""CSV logs as another program would write them, from a simulated robot that its controller may know nothing about."""

from contextlib import closing
from pathlib import Path

import numpy as np

import entropy_ctrl as ec
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults

STATE = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz")
COLUMNS = """time: {columns: t, unit: s}
position: [x, y, z]
quaternion: {columns: [qw, qx, qy, qz], order: wxyz}
velocity: {columns: [vx, vy, vz], frame: body}
rates: [wx, wy, wz]
commands:
"""


def record(name, build, seconds, seed=0, world="batched", known=None, reference=None, faults="", **driving):
    """Rows of time, state and command, under the classical controller of a robot with the `known` constants.

    In our own worlds the robot has exactly the values of `build`, and the nominal ones besides.
    """
    robot = robot_spec(name)
    reference = reference or robot.identification.reference or robot.open_references().default
    controller = ec.Controller("classical", reference, robot=name, constants=known or {}, monitor=False, **driving)
    options = controller.references.world_options(controller.tracker.first)
    if world != "rotorpy":
        values = robot.parameters.configured(build).items()
        options["randomization"] = {key: (one, one) for key, one in values if robot.parameters[key].randomization}
    rows = []
    with closing(robot.open_world(world, 1, seed, parse_faults(faults), build, **options)) as simulator:
        states = simulator.reset()
        for step in range(round(seconds / robot.period)):
            controller.step(states[0].tolist(), round(step * robot.period * 1e9))
            rows.append([step * robot.period, *states[0], *controller.command])
            states = simulator.step(controller.command[None])
    return np.array(rows)


def write_log(path, name, rows):
    """Write the rows, and their mapping beside them. Return both paths."""
    path, actuators = Path(path), robot_spec(name).actuators.names
    np.savetxt(path, rows, "%.7g", ",", header=",".join(["t", *STATE, *actuators]), comments="")
    columns = path.with_name(f"{name}-columns.yaml")
    columns.write_text(COLUMNS + "".join(f"  {actuator}: {actuator}\n" for actuator in actuators))
    return path, columns
