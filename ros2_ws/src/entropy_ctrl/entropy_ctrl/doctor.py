"""Checks before a first run. None of them commands any motion."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from entropy_ctrl.client import client_node
from entropy_ctrl.drivers import DRIVERS
from entropy_ctrl.drivers.link import Finding, check_port, open_link
from entropy_ctrl.node_lock import acquire_lock
from entropy_ctrl.parameters import DriverParameters, validated
from entropy_ctrl.printing import plain
from entropy_ctrl.robots import Robot
from entropy_ctrl.scheduling import measure_jitter
from entropy_ctrl.stack import StackOptions, resolve
from entropy_policies.registry import ROBOTS
from entropy_sim.errors import InputError
from entropy_sim.results import Result

_MARKS = {True: "ok", False: "FAIL", None: "note"}


@dataclass(frozen=True)
class Checkup(Result):
    """The result of `doctor`. Each finding has a `check`, whether it `passed`, a `detail` and a `fix`."""

    passed: bool
    findings: list[dict[str, object]]

    def as_text(self) -> str:
        lines = []
        for check, passed, detail, fix in (Finding(**row) for row in self.findings):  # type: ignore[arg-type]
            lines += [f"{_MARKS[passed]:6}{check}: {plain(detail)}", *[f"      -> {fix}"] * (bool(fix) and not passed)]
        return "\n".join(lines)


def doctor(
    robot: str | None = None,
    *,
    open_port: bool = False,
    settings: Mapping[str, object] | None = None,
    **options: object,
) -> Checkup:
    """Check the installation, a policy and the connection to a robot, without commanding any motion.

    Args:
        robot: The robot's name. Without one, only the installation is checked.
        open_port: Open a serial port without asking, although that may reset the board.
        settings: Launch arguments by name, as for `run`.
        **options: Launch arguments too, such as `policy`, `driver` and `port`.
    """
    given = {**(settings or {}), **options}
    if given and not robot:
        raise InputError(f"name the robot to check: {', '.join(ROBOTS)}")
    stack = validated(StackOptions, {**given, "robot": robot}) if robot else None
    findings = list(_install(stack))
    if stack:
        findings += _robot(stack, open_port, installed=_passed(findings))
    return Checkup(_passed(findings), [row._asdict() for row in findings])


def _passed(findings: list[Finding]) -> bool:
    return all(finding.passed is not False for finding in findings)


def _install(stack: StackOptions | None) -> Iterator[Finding]:
    needs = [(name, True, "reinstall this project") for name in ("numba", "onnxruntime", "pybullet", "serial")]
    needs += [(name, True, "source ROS 2, or install the `ros` extra") for name in ("rclpy", "nav_msgs", "std_srvs")]
    for driver, entry in DRIVERS.own.items():
        needs += [(name, bool(stack and stack.driver == driver), fix) for name, fix in entry.requires]
    needs += [("torch", False, "to train, install the `train` extra")]
    missing = [need for need in needs if not find_spec(need[0])]
    yield from (Finding("install", False if vital else None, f"{name} is missing", fix) for name, vital, fix in missing)
    if not any(vital for _, vital, _ in missing):
        yield Finding("install", True, f"all that is needed is in {sys.prefix}")


def _robot(stack: StackOptions, open_port: bool, installed: bool) -> Iterator[Finding]:
    try:
        stack, policy = resolve(stack)
        robot = Robot.of(stack)
        policy = robot.load_policy(policy or stack.policy)
        robot.controller(policy, stack.monitor)
    except InputError as error:
        yield Finding("policy", False, str(error), "`entropy-ctrl tasks` lists the shipped policies")
        return
    name = policy.name if policy else stack.policy
    fitted = f"{robot.name} with {stack.constants}" if stack.constants else robot.name
    yield Finding("policy", True, f"{name} fits {fitted}, and keeps up with {1 / robot.period:.0f} Hz")
    if installed:
        yield from measure_jitter(robot.period) if stack.hardware else ()
        yield from _link(stack, robot, open_port)


def _link(stack: StackOptions, robot: Robot, open_port: bool) -> Iterator[Finding]:
    yield from (port_findings := check_port(stack.driver, stack.port))
    if not _passed(port_findings):
        return
    if warning := DRIVERS[stack.driver].opening_warning:
        print(warning, file=sys.stderr)
        if not (open_port or _agreed()):
            yield Finding("board", None, "not checked", "put the robot where it can move, and add --open-port")
            return
    parameters = validated(DriverParameters, stack.model_dump(include=set(DriverParameters.model_fields)))
    try:
        with ExitStack() as exits:
            exits.enter_context(acquire_lock(str(Path(stack.full_namespace, "driver"))))
            node = exits.enter_context(client_node(stack.full_namespace, stack.network))
            link = open_link(robot, parameters)
            exits.enter_context(closing(link)).connect(node)
            yield Finding("link", True, f"the {stack.driver} driver opens")
            yield from link.findings()
    except InputError as error:
        yield Finding("link", False, str(error))


def _agreed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Open it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
