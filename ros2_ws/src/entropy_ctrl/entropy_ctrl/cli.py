"""The `entropy-ctrl` command. Each subcommand is one Python function, imported when it is called."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any, NoReturn

from entropy_ctrl.printing import as_text

_TRAINING_PACKAGES = ("torch", "onnx", "tensorboard", "tqdm", "matplotlib", "plotly", "jinja2", "av", "PIL")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


class _Settings(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, pairs: Any, _: Any = None
    ) -> None:
        settings = vars(namespace).setdefault(self.dest, {})
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals:
                parser.error(f"{self.option_strings[0]} takes KEY=VALUE, not '{pair}'")
            settings[key] = self.parse(value)

    def parse(self, text: str) -> object:
        return None if text.lower() in ("none", "null") else text


class _Arguments(_Settings):
    """Each value is read as YAML, so that 3 is a number and [1, 2] a list."""

    def parse(self, text: str) -> object:
        from ruamel.yaml import YAML, YAMLError

        try:
            value = YAML(typ="safe", pure=True).load(text)
        except (YAMLError, ValueError):
            return text
        return value if text and isinstance(value, str | int | float | list | None) else text


class _Bags(argparse.Action):
    """A pattern such as bags/failure-* also finds the page that `report` has left beside a bag."""

    def __call__(self, _: argparse.ArgumentParser, namespace: argparse.Namespace, paths: Any, __: Any = None) -> None:
        reports = {f"{path}.html" for path in paths}
        setattr(namespace, self.dest, [path for path in paths if path not in reports])


def _add_reference_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reference", metavar="FILE", help="a file or a built-in name (default figure-eight, lap or walk)")
    add("--absolute", action="store_true", help="do not shift a polynomial file to the hover point")
    add("--speed-scale", type=float, metavar="X", help="a factor on a track's speeds (default 1)")
    add("--seed", type=int, metavar="N", help="draws the robots and their noise")


def _add_faults(parser: argparse.ArgumentParser, meaning: str = "inject faults") -> None:
    parser.add_argument(
        "--fault", dest="faults", action="extend", nargs="+", metavar="NAME=SIZE[@SECONDS]", help=meaning
    )


def _add_flight_options(parser: argparse.ArgumentParser) -> None:
    _add_reference_options(parser)
    _add_faults(parser)
    parser.add_argument(
        "--no-monitor", dest="monitor", action="store_false", help="hand over only on a non-finite signal"
    )


def _add_link_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="P", help="a policy file, a run folder, a shipped name or classical (default ROBOT-ppo)")
    add("--driver", metavar="D", help="pybullet (default), emulator, serial, crazyflie, base or a plugin's")
    add("--port", metavar="P", help="a serial port, or a Crazyflie's URI")
    add(
        "--set",
        dest="settings",
        action=_Settings,
        nargs="+",
        metavar="KEY=VALUE",
        help="any other launch argument, such as watchdog",
    )
    add("--namespace", metavar="NAME", help="default ROBOT, or ROBOT_hw for hardware")
    add("--network", action="store_true", help="let other machines reach the nodes")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="entropy-ctrl", description="Train a robot policy, score it, and run it over ROS 2.")
    parser.add_argument("--version", action="version", version=version("entropy-ctrl"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        # An option that is left out keeps the function's own default.
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        sub.add_argument("--json", action="store_true", default=False, help="print one JSON object")
        sub.set_defaults(function=function)
        return sub

    command("tasks", "entropy_training.listing:listing", "list tasks, learners, faults, shipped policies and plugins")

    add = command(
        "train", "entropy_training.train:train", "train a policy, export it and check the export"
    ).add_argument
    add("task", help="one of ours or a plugin's, or any Gymnasium id")
    add("--algo", metavar="A", help="the learner (default ppo)")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--steps", type=int, metavar="N", help="steps in all, those before a resume included")
    add("--out", metavar="DIR", help="a new run folder (default: a dated one under runs/)")
    add(
        "--set", dest="settings", action=_Settings, nargs="+", metavar="KEY=VALUE", help="change the learner's settings"
    )
    add("--robot-config", metavar="FILE", help="YAML: how your robot's mass, arm or wheelbase differs from ours")
    add(
        "--env-arg",
        dest="env_kwargs",
        action=_Arguments,
        nargs="+",
        metavar="KEY=VALUE",
        help="for a Gymnasium environment's constructor",
    )
    add("--demos", action=_Bags, nargs="+", metavar="PATH", help="good demonstrations: bags, .npz files or datasets")
    add("--failures", action=_Bags, nargs="+", metavar="PATH", help="failed demonstrations")
    add("--resume", action="store_true", help="continue the run in --out")
    add("--device", help="cpu (default) or cuda")
    add("--threads", type=int, metavar="N", help="for torch (default 1)")
    add("--no-monitor", dest="monitor", action="store_false", help="do not calibrate a robot's policy")

    sub = command(
        "calibrate", "entropy_training.calibration.calibrate:calibrate", "fit the monitor, for a rate of false alarms"
    )
    add = sub.add_argument
    add("policy", help="a policy file, a run folder or a shipped name")
    add("bags", action=_Bags, nargs="*", metavar="BAG", help="good runs of this policy (default: simulated ones)")
    add("--rate", type=float, metavar="PER_HOUR", help="the most false alarms (default 1)")
    add("--out", metavar="FILE", help="default NAME-calibrated.onnx, beside the policy")
    add("--signals", nargs="+", metavar="NAME", help="those to set thresholds for, in place of the robot's usual ones")
    _add_faults(sub, "for half of the robots, as normal")
    add("--best-effort", action="store_true", help="if the rate is out of reach in simulation, settle for a higher one")
    add("--seed", type=int, metavar="N", help="draws the simulated robots (default 0)")

    sub = command("eval", "entropy_training.evaluate:evaluate", "score a policy beside the classical controller")
    sub.add_argument("policy", help="a policy file, a run folder or a shipped name")
    sub.add_argument("--world", choices=("pybullet", "batched"), help="default pybullet")
    sub.add_argument("--episodes", type=int, metavar="N", help="default 20")
    sub.add_argument("--starts", metavar="KIND", help="for arm, nav-open, nav-closed and pusht: where episodes begin")
    sub.add_argument("--video", metavar="FILE", help="save a clip of one episode, as a new .mp4")
    _add_flight_options(sub)

    sub = command("run", "entropy_ctrl.run:run", "run the ROS 2 stack")
    add = sub.add_argument
    add("robot", help="quadrotor, vehicle, opencat or a plugin's")
    _add_link_options(sub)
    _add_flight_options(sub)
    add("--duration", type=float, metavar="S", help="from arming (default: to the reference's end; 0: until Ctrl-C)")
    add("--record", metavar="DIR", help="keep everything, in a new bag")
    add("--failure-folder", metavar="DIR", help="where failure bags go (default bags)")
    add("--lockstep", action="store_true", help="step as soon as each state is answered")
    add("--gui", action="store_true", help="open PyBullet's window")
    add("--use-sim-time", action="store_true", help="run the nodes on /clock, which a simulation publishes")

    sub = command("improve", "entropy_training.improvement.improve:improve", "failure bags in, better policy out")
    sub.add_argument("policy")
    sub.add_argument("bags", action=_Bags, nargs="+", metavar="BAG")
    sub.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    sub.add_argument("--set", dest="settings", action=_Settings, nargs="+", metavar="KEY=VALUE", help="for training")
    sub.add_argument("--episodes", type=int, metavar="N", help="of the gate (default 50)")
    _add_reference_options(sub)

    sub = command("compare", "entropy_training.improvement.compare:compare", "say whether a new policy is better")
    sub.add_argument("old")
    sub.add_argument("new")
    sub.add_argument("--out", metavar="FILE", help="a new JSON file, for report")
    sub.add_argument("--episodes", type=int, metavar="N", help="default 50")
    sub.add_argument("--monitor", action="store_true", help="run the episodes with the monitor on")
    _add_reference_options(sub)
    _add_faults(sub)

    add = command("call", "entropy_ctrl.client:call", "arm, stop or reset a running stack").add_argument
    add("namespace", help="such as vehicle_hw")
    add("request", help="arm, disarm, estop, clear_estop, reset, resume or mark_failure")
    add("--network", action="store_true", help="reach nodes on other machines")

    sub = command("doctor", "entropy_ctrl.doctor:doctor", "check the install, a policy and a robot, moving nothing")
    sub.add_argument("robot", nargs="?", help="without one, only the install is checked")
    _add_link_options(sub)
    sub.add_argument("--open-port", action="store_true", help="open a serial port, though that may reset the board")

    add = command(
        "diagnose", "entropy_training.diagnosis.diagnose:diagnose", "show where entropy misleads a run"
    ).add_argument
    add("run", help="a run folder")
    add("--out", metavar="DIR", help="where the pictures go (default RUN/diagnosis)")
    add("--seed", type=int, metavar="N", help="draws the episodes (default 0)")

    add = command(
        "reproduce", "entropy_training.reproduction.papers:reproduce", "run a paper's experiment, or continue it"
    ).add_argument
    add("name", help="such as toy, control, mebac or efp-navigation; an unknown one lists them all")
    add("--size", help="quick (default), small or paper")
    add("--out", metavar="DIR", help="where experiments share their runs (default runs/reproduction)")
    add("--tasks", nargs="+", metavar="TASK", help="only these of its tasks")
    add("--demos", nargs="+", metavar="PATH", help="the human Push-T demonstrations, where they are needed")
    add("--budgets", type=int, metavar="N", help="the most for a cell that has not levelled off (default 1; 0: report)")
    add("--jobs", type=int, metavar="N", help="runs at once (default 1, or all that a cluster can take)")
    add("--address", metavar="HOST:PORT", help="run on this Ray cluster")

    add = command("report", "entropy_training.reports.report:report", "write one offline HTML page").add_argument
    add("source", metavar="PATH", help="a run, a sweep, a comparison or a bag")
    add("--out", metavar="FILE", help="default PATH.html; only an earlier report is replaced")
    add("--namespace", metavar="NAME", help="one robot of a bag's several")

    add = command("sweep", "entropy_training.sweeps.sweep:sweep", "train a grid of runs, or continue it").add_argument
    add("file", help="YAML: tasks, algos, seeds, settings and vary")
    add("--out", metavar="DIR", help="default runs/NAME, after the file")
    add("--jobs", type=int, metavar="N", help="runs at once (default: one a core)")
    add("--address", metavar="HOST:PORT", help="run on this Ray cluster")
    add("--dry-run", action="store_true", help="check the file and list its runs")

    add = command(
        "import", "entropy_training.importing.import_policy:import_policy", "make a policy file of another's actor"
    ).add_argument
    add("file", help="a Stable-Baselines3 zip, or an ONNX actor")
    add("--task", help="one of ours, or any Gymnasium id")
    add("--robot-config", metavar="FILE", help="YAML: how its robot differs from the task's")
    add("--description", metavar="FILE", help="its inputs and outputs, in YAML")
    add("--normaliser", metavar="FILE|none", help="its observation statistics, or none; required")
    add("--actions", metavar="MEANING", help="of an ONNX actor's output: direct, unit, tanh or scores")
    add("--output", metavar="NAME", help="which of several ONNX outputs is the action")
    add("--activation", metavar="NAME", help="only where a zip does not name it")
    add("--expect", metavar="FILE", help="an .npz of obs and action from the source, to be matched")
    add("--out", metavar="FILE", help="default NAME-imported.onnx")

    add = command("inspect", "entropy_ctrl.inspection:inspect", "describe a policy, bag or reference").add_argument
    add("source", metavar="PATH")
    add("--absolute", action="store_true", help="do not shift a polynomial file to the hover point")
    return parser


def main(arguments: Sequence[str] | None = None, after_imports: Callable[[], object] = lambda: None) -> int:
    parser = _parser()
    if "_ARGCOMPLETE" in os.environ:  # a shell asks how to go on
        resolve_name("entropy_ctrl.completion:complete")(parser)
    options = vars(parser.parse_args(arguments))
    function, as_json = options.pop("function"), options.pop("json")
    logging.basicConfig(format="warning: %(message)s")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a pool of threads only slows arrays this small
    try:
        return _call(function, options, as_json, after_imports)
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "stopped", file=sys.stderr)
        return 130


def _call(function: str, options: dict[str, Any], as_json: bool, after_imports: Callable[[], object]) -> int:
    from entropy_sim.errors import CheckFailed, InputError
    from entropy_sim.garbage import collect_seldom

    collect_seldom()
    try:
        with redirect_stdout(sys.stderr):  # whatever a task prints is not the result
            command = resolve_name(function)
            after_imports()
            result = command(**options)
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_PACKAGES:
            raise
        return _fail(f"{error.name} is not installed: install this project's `train` extra", 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except InputError as error:
        return _fail(str(error), 2)
    except CheckFailed as error:
        return _fail(str(error), 1)
    text = json.dumps(result) if as_json else result.as_text() if hasattr(result, "as_text") else as_text(result)
    sys.stdout.write(f"{text}\n")  # in one piece, as a reader such as `head` may not wait for a second
    if problem := result.get("recording_problem"):
        return _fail(problem, 2)
    return int(result.get("passed") is False)


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
