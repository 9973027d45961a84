"""Train a robot policy, evaluate it, and run it over ROS 2 under a monitor.

Each command of `entropy-ctrl` is a function here, and returns a typed `Result`:

    import entropy_ctrl as ec

    trained = ec.train("Pendulum-v1", steps=20_000)
    print(ec.evaluate(trained.policy).return_mean)

A name is imported on first use, so importing the package loads neither torch nor rclpy.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

# The one table of the public API. Type checkers and editors read it as code, and `_origin` reads it as data.
if TYPE_CHECKING:
    from entropy_ctrl.client import Reply, call
    from entropy_ctrl.doctor import Checkup, doctor
    from entropy_ctrl.inspection import Description, inspect
    from entropy_ctrl.run import RunSummary, run
    from entropy_ctrl.viewer.player import Viewed, view
    from entropy_policies.bags.flight import Recording
    from entropy_policies.controller import Controller
    from entropy_policies.logs.reading import read_bag
    from entropy_policies.policy import Policy, load_policy
    from entropy_policies.replay import Replayed, replay
    from entropy_policies.spec import RobotSpec
    from entropy_sim.custom.including import include
    from entropy_sim.errors import CheckFailed, InputError
    from entropy_sim.plugins.model import RobotModel
    from entropy_sim.results import Result
    from entropy_training.calibration.calibrate import Calibrated, calibrate
    from entropy_training.diagnosis.diagnose import Diagnosis, diagnose
    from entropy_training.evaluate import Evaluation, Scores, evaluate
    from entropy_training.identification.identify import Identified, identify
    from entropy_training.importing.import_policy import Imported, import_policy
    from entropy_training.improvement.compare import Compared, compare
    from entropy_training.improvement.improve import Improved, improve
    from entropy_training.listing import Listing
    from entropy_training.listing import listing as tasks
    from entropy_training.precompile import Precompiled, precompile
    from entropy_training.reports.report import Report, report
    from entropy_training.reproduction.papers import Reproduction, reproduce
    from entropy_training.sweeps.sweep import Swept, sweep
    from entropy_training.train import Trained, train

__all__ = [
    "Calibrated",
    "CheckFailed",
    "Checkup",
    "Compared",
    "Controller",
    "Description",
    "Diagnosis",
    "Evaluation",
    "Identified",
    "Imported",
    "Improved",
    "InputError",
    "Listing",
    "Policy",
    "Precompiled",
    "Recording",
    "Replayed",
    "Reply",
    "Report",
    "Reproduction",
    "Result",
    "RobotModel",
    "RobotSpec",
    "RunSummary",
    "Scores",
    "Swept",
    "Trained",
    "Viewed",
    "calibrate",
    "call",
    "compare",
    "diagnose",
    "doctor",
    "evaluate",
    "identify",
    "import_policy",
    "improve",
    "include",
    "inspect",
    "load_policy",
    "precompile",
    "read_bag",
    "replay",
    "report",
    "reproduce",
    "run",
    "sweep",
    "tasks",
    "train",
    "view",
]


def _origin(name: str) -> tuple[str, str]:
    """Look a public name up in the imports above. Returns its module, and its name there."""
    import ast
    from pathlib import Path

    return next(
        (str(node.module), alias.name)
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if name == (alias.asname or alias.name)
    )


class _CallableModule(ModuleType):
    """A submodule that stands for its function of the same name, so `run(...)` and `run.run(...)` both work."""

    __wrapped__ = property(lambda self: getattr(self, self.__name__.rpartition(".")[2]))  # for `inspect.signature`
    __doc__ = property(lambda self: self.__wrapped__.__doc__)

    def __call__(self, *arguments: object, **options: object) -> object:
        return self.__wrapped__(*arguments, **options)

    def __reduce__(self) -> tuple[object, ...]:  # for a pool of processes
        return import_module, (self.__name__,)


class _Package(ModuleType):
    """This package. It imports a public name when that is first used."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        module, attribute = _origin(name)
        return vars(self).setdefault(name, getattr(import_module(module), attribute))

    def __setattr__(self, name: str, value: object) -> None:
        if name in __all__ and type(value) is ModuleType:  # importing `run` or `doctor` binds the submodule here
            value.__class__ = _CallableModule
        super().__setattr__(name, value)

    def __dir__(self) -> set[str]:
        return {*vars(self), *__all__}


sys.modules[__name__].__class__ = _Package
