"""Running the stack as real ROS 2 nodes, one process each, without `ros2 launch`."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from entropy_ctrl.client import require_ros
from entropy_ctrl.drivers.link import check_port, require_passed
from entropy_ctrl.network import environment
from entropy_ctrl.node_lock import acquire_lock
from entropy_ctrl.parameters import validated
from entropy_ctrl.processes import module_command
from entropy_ctrl.robots import Robot
from entropy_ctrl.rviz import require_rviz, rviz_config
from entropy_ctrl.stack import OPTIONAL_NODES, StackOptions, node_parameters, resolve
from entropy_policies.bags.writer import require_new_bag
from entropy_sim.custom.including import included_task
from entropy_sim.display import require_display
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import fault_list, parse_faults
from entropy_sim.files import require_writable
from entropy_sim.interrupts import deferred_stop
from entropy_sim.progress import status_line
from entropy_sim.results import Result

_EXIT_WAIT = 30.0  # seconds, enough for a node that is still compiling its kernels
_WATCHER_EXIT_WAIT = 3.0
_PR_SET_PDEATHSIG = 1
_STOPPED_EARLY = "stopped before the nodes had started"


class RunSummary(Result):
    """The result of `run`."""

    steps: int  # control periods
    missed: int  # periods with no command in time
    late: int  # commands dropped because the next state was already out
    rejected: int  # commands dropped as malformed
    latency_p50_ms: float | None  # from a state to its command
    latency_p99_ms: float | None
    failed: bool
    failure: str | None
    policy: str  # the last that was loaded
    alarms: int
    last_alarm: str | None
    stopped_by_monitor: bool
    rmse_m: float | None  # of the sensed position
    fallback_share: float | None  # of the steps behind `rmse_m`, which the policy did not control
    speed_mps: float | None
    bags: list[str]  # those written
    recording_problem: str | None
    passed: bool  # on hardware only: that it neither failed nor was stopped by the monitor


def run(
    robot: str,
    *,
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    duration: float | None = None,
    settings: Mapping[str, object] | None = None,
    **options: object,
) -> RunSummary:
    """Run a robot's driver, policy and recorder nodes, until the duration is over or Ctrl-C.

    Args:
        robot: The robot's name, or a task file, which is then included.
        fault: A fault to inject in simulation, as `NAME=SIZE` or `NAME=SIZE@SECONDS`, or several.
        faults: More of the same.
        duration: Seconds from arming, or 0 for no end. The default is one pass of the reference, and no end for
            hardware that is given no reference.
        settings: Launch arguments by name, as `--set` gives them.
        **options: Launch arguments too, such as `policy`, `driver`, `port`, `reference`, `record` and `view`.
    """
    require_ros()
    given = {**(settings or {}), **options, "robot": included_task(robot)}
    own = {"fault": ",".join(fault_list(fault, faults)) or None, "duration": duration}
    for name, value in own.items():
        if value is not None and name in given:
            raise InputError(f"{name} is given twice, by --{name} and by --set")
    given |= {name: value for name, value in own.items() if value is not None}
    # Ctrl-C sets a flag, since a KeyboardInterrupt can be lost inside an import or a compiled function.
    with deferred_stop() as stop, TemporaryDirectory() as folder:
        stack, parameters = _prepare(validated(StackOptions, given), timed="duration" in given)
        if stop.is_set():
            raise KeyboardInterrupt(_STOPPED_EARLY)
        summary = RunSummary(_supervise(stack, parameters, Path(folder), stop))
    if stack.hardware:
        summary["passed"] = not (summary.failed or summary.stopped_by_monitor)
    return summary


def _prepare(asked: StackOptions, timed: bool) -> tuple[StackOptions, dict[str, dict[str, object]]]:
    """Check the options, and return them complete, with each node's parameters. Failing here gives one early error."""
    stack, policy = resolve(asked)
    robot = Robot.of(stack)
    robot.load_policy(policy or stack.policy)
    one_pass = robot.duration(parse_faults(stack.fault))
    acquire_lock(str(Path(stack.full_namespace, "driver"))).close()
    require_writable(Path(stack.failure_folder))
    if stack.rviz:
        require_rviz()
    if stack.gui:
        require_display()
    if stack.record:
        require_writable(Path(stack.record))
        require_new_bag(Path(stack.record))
    require_passed(check_port(stack.driver, stack.port))
    if stack.hardware:
        print(f"To arm it: entropy-ctrl call {stack.full_namespace} arm", file=sys.stderr)
    # Hardware begins wherever it stands and may be held to a top speed, so no duration is known beforehand.
    by_progress = stack.hardware and robot.references.knows_progress and stack.reference != robot.references.still
    if not timed and not by_progress and (asked.reference or not stack.hardware):
        stack = stack.model_copy(update={"duration": one_pass})
    parameters = node_parameters(stack)
    parameters["driver"]["extend_duration"] = not timed
    parameters["policy"]["one_pass"] = by_progress and not timed
    return stack, parameters


def start_node(
    name: str,
    stack: StackOptions,
    parameters: dict[str, object],
    folder: Path,
    program: Sequence[str] = (),
    log: int = 2,
) -> subprocess.Popen:
    """Start one of our nodes, or else `program`, in a session of its own. It gets SIGTERM if this process dies."""
    program = program or [*module_command("entropy_ctrl.node_main"), name]
    parameter_file = folder / f"{name}.yaml"
    parameter_file.write_text(json.dumps({"/**": {"ros__parameters": parameters}}, ensure_ascii=False), "utf-8")
    arguments = ["--ros-args", "--params-file", str(parameter_file), "-r", f"__ns:={stack.full_namespace}"]
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        [*program, *arguments],
        env=environment(stack.network),
        stdin=subprocess.DEVNULL,
        stdout=log,  # stdout is for the result
        stderr=log,
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def _supervise(stack: StackOptions, by_node: dict[str, dict], folder: Path, stop: threading.Event) -> dict[str, object]:
    """Run the nodes until one exits or `stop` is set, and merge their summaries."""
    processes: dict[str, subprocess.Popen] = {}
    status = folder / "status.txt"
    by_node["recorder"]["status_file"] = str(status)
    with status_line(lambda _: status.read_text("utf-8") if status.exists() else "") as open_log, ExitStack() as exits:
        log = open_log()
        with suppress(ValueError):  # only the main thread has signals
            # Ctrl-Z stops the run too. Suspending it would leave the robot moving, out of reach of Ctrl-C.
            exits.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, lambda *_: stop.set()))
        # These are not among the processes, since the run goes on without them.
        optional = {name: by_node.pop(name) for name in OPTIONAL_NODES if name in by_node}
        watchers = {name: start_node(name, stack, parameters, folder, log=log) for name, parameters in optional.items()}
        for process in watchers.values():
            exits.callback(_end, process, _WATCHER_EXIT_WAIT)
        if stack.rviz:
            viewer = [require_rviz(), "-d", str(rviz_config(stack.full_namespace, folder))]
            exits.callback(_end, start_node("rviz2", stack, {"use_sim_time": stack.use_sim_time}, folder, viewer, log))
        # They stop in the reverse order: the driver lands while the recorder still listens.
        for name, parameters in reversed(by_node.items()):
            summary = {"summary_file": str(folder / f"{name}.json")}
            processes[name] = start_node(name, stack, parameters | summary, folder, log=log)
            exits.callback(_end, processes[name])
        while not stop.is_set() and all(process.poll() is None for process in processes.values()):
            time.sleep(0.05)
            for name in [name for name, process in watchers.items() if process.poll() is not None]:
                os.write(log, f"the {name} node has ended; the robot goes on\n".encode())
                del watchers[name]
        for name, process in processes.items():
            if process.returncode not in (None, 0, 2):  # now, since the others can take seconds to end
                os.write(log, f"the {name} node has died; stopping the others\n".encode())
        if not stop.is_set() and processes["driver"].poll() is None:
            time.sleep(0.3)  # a node has died: give the driver's watchdog time to react
    result: dict[str, object] = {}
    for name, process in reversed(processes.items()):
        if process.returncode == 2:
            raise InputError(f"the {name} node refused to run")
        if process.returncode == -signal.SIGTERM and stop.is_set():
            raise KeyboardInterrupt(_STOPPED_EARLY)
        if process.returncode:
            raise CheckFailed(f"the {name} node died with status {process.returncode}")
        result |= json.loads((folder / f"{name}.json").read_text())
    started = result.pop("has_had_a_state") and (stack.hardware or result["steps"])
    if stop.is_set() and not started:
        raise KeyboardInterrupt(_STOPPED_EARLY)
    result["failure"] = result.pop("tracking_failure") or result["failure"]
    return result | {"failed": result["failure"] is not None}


def _end(process: subprocess.Popen, seconds: float = _EXIT_WAIT) -> None:
    process.terminate()
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
