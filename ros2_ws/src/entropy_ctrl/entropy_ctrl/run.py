"""Running the stack as real ROS 2 nodes, one process each, without `ros2 launch`."""

import ctypes
import json
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from entropy_ctrl.claims import claim
from entropy_ctrl.client import require_ros
from entropy_ctrl.network import environment
from entropy_ctrl.parameters import validated
from entropy_ctrl.robots import open_robot
from entropy_ctrl.stack import StackOptions, nodes, settled
from entropy_policies.bags.writer import require_new_bag
from entropy_sim.display import require_display
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.faults import parse_faults
from entropy_sim.files import require_writable
from entropy_sim.interrupts import deferred_stop

_EXIT_WAIT = 30.0  # seconds, enough for a node that is still compiling its kernels
_PR_SET_PDEATHSIG = 1


def run(
    robot: str,
    *,
    faults: Sequence[str] = (),
    duration: float | None = None,
    settings: Mapping[str, object] | None = None,
    **options: object,
) -> dict[str, Any]:
    """Go until `duration` or Ctrl-C. `options` and `settings` alike are those of StackOptions.

    By default the duration is one pass of the reference, and has no end for hardware that is given none.
    """
    require_ros()
    if own := {"fault", "duration"}.intersection(settings or ()):
        raise InputError(f"{min(own)} is not for --set; give it as --{min(own)}")
    given = {**(settings or {}), **options, "robot": robot, "fault": ",".join(faults), "duration": duration or 0}
    asked = validated(StackOptions, given)
    stack = settled(asked)
    # The nodes check these too. Checking first gives one error, before anything has started.
    kind = open_robot(stack.robot, stack.reference, stack.absolute, stack.speed_scale, stack.constants)
    kind.controlled_stop()  # it refuses constants that the robot cannot have
    kind.load_policy(stack.policy)
    one_pass = kind.duration(parse_faults(faults))
    claim(str(Path(stack.full_namespace, "driver"))).close()
    require_writable(Path(stack.failure_folder))
    if stack.gui:
        require_display()
    if stack.record:
        require_writable(Path(stack.record))
        require_new_bag(Path(stack.record))
    if stack.driver == "serial":
        resolve_name("entropy_ctrl.drivers.opencat.checks:require_port")(stack.port)
    if stack.hardware:
        print(f"To arm it: entropy-ctrl call {stack.full_namespace} arm", file=sys.stderr)
    if duration is None and (asked.reference or not stack.hardware):
        stack = stack.model_copy(update={"duration": one_pass})
    with TemporaryDirectory() as folder:
        return _supervise(stack, Path(folder))


def start_node(name: str, stack: StackOptions, parameters: dict[str, Any], folder: Path) -> subprocess.Popen:
    """Start a node in a session of its own. It gets SIGTERM if this process dies."""
    parameter_file = folder / f"{name}.yaml"
    parameter_file.write_text(json.dumps({"/**": {"ros__parameters": parameters}}, ensure_ascii=False), "utf-8")
    arguments = ["--ros-args", "--params-file", str(parameter_file), "-r", f"__ns:={stack.full_namespace}"]
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "entropy_ctrl.node_main", name, *arguments],
        env=environment(stack.network),
        stdin=subprocess.DEVNULL,
        stdout=2,  # stdout is for the result
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )


def _supervise(stack: StackOptions, folder: Path) -> dict[str, Any]:
    processes: dict[str, subprocess.Popen] = {}
    with deferred_stop() as stop, ExitStack() as exits:
        with suppress(ValueError):  # only the main thread has signals
            # Suspended by Ctrl-Z, this would leave the robot going, with no Ctrl-C to stop it.
            exits.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, lambda *_: stop.set()))
        # They stop in the reverse order: the driver lands while the recorder still listens.
        for name, parameters in reversed(nodes(stack).items()):
            summary = {"summary_file": str(folder / f"{name}.json")}
            processes[name] = start_node(name, stack, parameters | summary, folder)
            exits.callback(_end, processes[name])
        while not stop.is_set() and all(process.poll() is None for process in processes.values()):
            time.sleep(0.05)
        if not stop.is_set() and processes["driver"].poll() is None:
            time.sleep(0.3)  # a node has died: let the driver's own watchdog answer for it
    result: dict[str, Any] = {}
    for name, process in reversed(processes.items()):
        if process.returncode == 2:
            raise InputError(f"the {name} node refused to run")
        if process.returncode == -signal.SIGTERM and stop.is_set():
            raise KeyboardInterrupt("stopped before the nodes had started")
        if process.returncode:
            raise CheckFailed(f"the {name} node died with status {process.returncode}")
        result |= json.loads((folder / f"{name}.json").read_text())
    result["failure"] = result.pop("straying") or result["failure"]
    return result | {"failed": result["failure"] is not None}


def _end(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(_EXIT_WAIT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
