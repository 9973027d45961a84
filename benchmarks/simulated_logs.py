"""CSV logs as another program would write them, from a simulated robot that its controller may know nothing about."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import entropy_ctrl as ec
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults
from entropy_sim.robot_constants import Constants

STATE = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz")
COLUMNS = """time: {columns: t, unit: s}
position: [x, y, z]
quaternion: {columns: [qw, qx, qy, qz], order: wxyz}
velocity: {columns: [vx, vy, vz], frame: body}
rates: [wx, wy, wz]
commands:
"""


def record(
    name: str,
    build: Constants,
    seconds: float,
    seed: int = 0,
    world: str = "batched",
    known: Constants | None = None,
    reference: object = None,
    faults: str = "",
    **driving: Any,
) -> np.ndarray:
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


def write_log(path: str | Path, name: str, rows: np.ndarray) -> tuple[Path, Path]:
    """Write the rows, and their mapping beside them. Return both paths."""
    path, actuators = Path(path), robot_spec(name).actuators.names
    np.savetxt(path, rows, "%.7g", ",", header=",".join(["t", *STATE, *actuators]), comments="")
    columns = path.with_name(f"{name}-columns.yaml")
    columns.write_text(COLUMNS + "".join(f"  {actuator}: {actuator}\n" for actuator in actuators))
    return path, columns


def write_thrust_loss(source: Path, out: Path, start: float, way: str, kept: float = 0.85) -> None:
    """A NanoBench log that ends 1.2 s after `start`. From then it takes higher `commands`, or its `motion` sinks."""
    header = source.read_text().partition("\n")[0]
    rows = np.loadtxt(source, delimiter=",", skiprows=1)
    columns = dict(zip(header.split(","), rows.T, strict=True))
    since = (columns["t"] - columns["t"][0] - start).clip(0)
    if way == "commands":
        for rotor in "1234":  # the least that it could take, were thrust the square of the duty
            columns[f"motor_motor_m{rotor}"][since > 0] /= kept**0.5
    else:
        for height, climb in (("pz", "vz"), ("est_stateEstimate_z", "est_stateEstimate_vz")):
            columns[height] -= (1 - kept) * 9.81 * since**2 / 2
            columns[climb] -= (1 - kept) * 9.81 * since
    np.savetxt(out, rows[since < 1.2], "%.9f", ",", header=header, comments="")
