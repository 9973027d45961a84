"""Starting and ending the stack's nodes one by one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

from benchmarks.run import Run
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.run import start_node
from entropy_ctrl.stack import StackOptions, nodes

NAMESPACE = f"benchmark_{os.getpid()}"


def watchdog(run: Run) -> float:
    """The default, except in a miniature, which must also work on a busy machine."""
    return run.size(DriverParameters.model_fields["watchdog"].default, 1.0)


def start(name: str, folder: Path, **parameters: object) -> Popen:
    parameters["summary_file"] = str(folder / f"{name}.json")
    return start_node(name, StackOptions.model_validate({"namespace": NAMESPACE}), parameters, folder)


def start_stack(folder: Path, **options: object) -> list[Popen]:
    """The driver, the policy node and the recorder, for these launch arguments."""
    stack = StackOptions.model_validate(options | {"namespace": NAMESPACE, "failure_folder": str(folder)})
    return [start(name, folder, **parameters) for name, parameters in nodes(stack).items()]


def summary(name: str, folder: Path) -> dict[str, Any]:
    """What a node wrote as it ended."""
    return json.loads((folder / f"{name}.json").read_text())


@contextmanager
def ending(*processes: Popen) -> Iterator[None]:
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
            process.wait()
