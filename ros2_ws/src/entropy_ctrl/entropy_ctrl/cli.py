"""The `entropy-ctrl` command. Each subcommand parses its options and calls one function of `entropy_ctrl`."""

import json
import logging
import os
import sys
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any, NoReturn

import entropy_ctrl
from entropy_ctrl.printing import as_text

_TRAINING_PACKAGES = ("torch", "onnx", "tensorboard", "matplotlib", "plotly", "jinja2", "av", "PIL", "h5py")
_Given = Iterable[str] | None  # the values of an option


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see `{self.prog} --help`)\n")


class _Settings(Action):
    """Collects KEY=VALUE pairs in a dict."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, pairs: _Given, _: object = None) -> None:
        settings = vars(namespace).setdefault(self.dest, {})
        for pair in pairs or ():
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


class _Bags(Action):
    """Collects bags, and skips their reports, which a pattern such as bags/failure-* matches too."""

    def __call__(self, _: ArgumentParser, namespace: Namespace, given: _Given, __: object = None) -> None:
        paths = list(given or ())
        reports = {f"{path}.html" for path in paths}
        setattr(namespace, self.dest, [path for path in paths if path not in reports])


def _add_reference_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--reference", metavar="FILE", help="a built-in name, a file, or FILE#x,y,... to name its columns")
    add("--absolute", action="store_true", help="do not shift a polynomial file to the hover point")
    add("--speed-scale", type=float, metavar="X", help="a factor on a track's speeds (default 1)")
    add("--seed", type=int, metavar="N", help="seeds the robots and their noise")


def _add_faults(parser: ArgumentParser, meaning: str = "inject faults") -> None:
    parser.add_argument(
        "--fault", dest="faults", action="extend", nargs="+", metavar="NAME=SIZE[@START[..END]]", help=meaning
    )


def _add_settings(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("--set", dest="settings", action=_Settings, nargs="+", metavar="KEY=VALUE", help=meaning)


def _add_env_arguments(parser: ArgumentParser) -> None:
    meaning = "for a Gymnasium environment's constructor"
    parser.add_argument("--env-arg", dest="env_kwargs", action=_Arguments, nargs="+", metavar="KEY=VALUE", help=meaning)


def _add_columns(parser: ArgumentParser) -> None:
    parser.add_argument("--columns", metavar="FILE", help="YAML: maps the columns or topics of other people's logs")


def _add_episode_options(parser: ArgumentParser) -> None:
    _add_reference_options(parser)
    _add_faults(parser)
    add = parser.add_argument
    add("--no-monitor", dest="monitor", action="store_false", help="hand over only on a non-finite signal")


def _add_stack_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="P", help="a policy file, a run folder, a shipped name or classical (default: the robot's)")
    add("--driver", metavar="D", help="the simulator or hardware (default pybullet); an unknown one lists them all")
    add("--port", metavar="P", help="a serial port, or a radio's URI")
    _add_settings(parser, "any other launch argument, such as watchdog")
    add("--namespace", metavar="NAME", help="default ROBOT, or ROBOT_hw for hardware")
    add("--network", action="store_true", help="let other machines reach the nodes")


def _parser() -> ArgumentParser:
    parser = _Parser(prog="entropy-ctrl", description="Train a robot policy, score it, and run it over ROS 2.")
    parser.add_argument("--version", action="version", version=version("entropy-ctrl"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, function: str = "") -> ArgumentParser:
        # An option that is left out keeps the function's own default.
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=SUPPRESS)
        sub.add_argument("--json", action="store_true", default=False, help="print one JSON object")
        sub.set_defaults(function=function or name)
        if name not in ("call", "reproduce"):
            meaning = "a task file, or a module of custom terms, that a policy needs; may be repeated"
            sub.add_argument("--include", action="append", metavar="FILE", help=meaning)
        return sub

    command("tasks", "list tasks, robots, learners, faults, shipped policies and plugins")

    add = command("identify", "fit a robot config to logs of the robot").add_argument
    add("robot", help="one of the robots that `entropy-ctrl tasks` lists")
    add("logs", action=_Bags, nargs="+", metavar="LOG", help="bags, or with --columns any logs; under any controller")
    add("--out", required=True, metavar="FILE", help="the robot config; only one that identify wrote is replaced")
    add("--columns", metavar="FILE", help="YAML: maps the columns or topics of logs that are not our own bags")
    add("--validate", action=_Bags, nargs="+", metavar="LOG", help="held-out logs, on which the fit is scored")
    add("--robot-config", metavar="FILE", help="YAML: what you have measured already, such as the mass")

    sub = command("train", "train a policy, export it and check the export")
    add = sub.add_argument
    add("task", help="one of ours or a plugin's, a task file, or any Gymnasium id")
    add("--algo", metavar="A", help="the learner (default ppo)")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--steps", type=int, metavar="N", help="steps in all, those before a resume included")
    add("--out", metavar="DIR", help="a new run folder (default: a dated one under runs/)")
    _add_settings(sub, "change the learner's settings")
    add("--robot-config", metavar="FILE", help="YAML: your robot's physical parameters, where they differ from ours")
    _add_env_arguments(sub)
    add("--demos", action=_Bags, nargs="+", metavar="PATH", help="good demonstrations: bags, .npz files or datasets")
    add("--failures", action=_Bags, nargs="+", metavar="PATH", help="failed demonstrations")
    _add_columns(sub)
    add("--resume", action="store_true", help="continue the run in --out")
    add("--device", help="cpu (default) or cuda")
    add("--threads", type=int, metavar="N", help="for torch (default 1)")
    add("--no-monitor", dest="monitor", action="store_false", help="do not calibrate a robot's policy")

    sub = command("calibrate", "calibrate the monitor for a rate of false alarms")
    add = sub.add_argument
    add("policy", help="a policy file, a run folder or a shipped name")
    add("bags", action=_Bags, nargs="*", metavar="LOG", help="good runs, to adapt to (default: simulate)")
    _add_columns(sub)
    add("--rate", type=float, metavar="PER_HOUR", help="the most false alarms (default 1)")
    add("--out", metavar="FILE", help="default NAME-calibrated.onnx, beside the policy")
    add("--signals", nargs="+", metavar="NAME", help="those to set thresholds for, in place of regret")
    _add_faults(sub, "faults to treat as normal; half of the robots get them")
    add("--best-effort", action="store_true", help="if the rate is out of reach in simulation, settle for a higher one")
    add("--effort", type=float, metavar="FACTOR", help="on the simulated faults that it learns from (default 1)")
    add("--seed", type=int, metavar="N", help="seeds the simulated robots (default 0)")

    sub = command("replay", "run a policy's monitor over recordings")
    sub.add_argument("policy", help="a policy file, a run folder or a shipped name")
    sub.add_argument("logs", action=_Bags, nargs="+", metavar="LOG", help="bags, or with --columns any logs")
    _add_columns(sub)

    sub = command("eval", "score a policy beside the classical controller", "evaluate")
    sub.add_argument("policy", help="a policy file, a run folder or a shipped name")
    sub.add_argument(
        "--world", metavar="NAME", help="the simulator: pybullet (default), batched, rotorpy, mujoco or a plugin's"
    )
    sub.add_argument("--episodes", type=int, metavar="N", help="default 20")
    sub.add_argument("--starts", metavar="KIND", help="for a task with a goal: where episodes begin")
    sub.add_argument("--video", metavar="FILE", help="save a clip of one episode, as a new .mp4")
    _add_episode_options(sub)

    sub = command("run", "run the ROS 2 stack")
    add = sub.add_argument
    add("robot", help="one of the robots that `entropy-ctrl tasks` lists")
    _add_stack_options(sub)
    _add_episode_options(sub)
    add("--duration", type=float, metavar="S", help="from arming (default: to the reference's end; 0: until Ctrl-C)")
    add("--record", metavar="DIR", help="keep everything, in a new bag")
    add("--failure-folder", metavar="DIR", help="where failure bags go (default bags)")
    add("--lockstep", action="store_true", help="step as soon as each state is answered")
    add("--view", action="store_true", help="show the robot in a browser")
    add("--gui", action="store_true", help="open PyBullet's window")
    add("--use-sim-time", action="store_true", help="run the nodes on /clock, which a simulation publishes")

    sub = command("view", "play a bag in a browser")
    add = sub.add_argument
    add("bag", metavar="BAG", help="a bag, or with --columns any log")
    add("--namespace", metavar="NAME", help="one robot of a bag's several")
    _add_columns(sub)
    add("--robot", metavar="NAME", help="the robot to draw, if the log names none")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default 8080, or the next free one)")

    sub = command("improve", "identify a fault from failure bags, and fine-tune the policy for it")
    sub.add_argument("policy")
    sub.add_argument("bags", action=_Bags, nargs="+", metavar="BAG")
    sub.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    _add_columns(sub)
    _add_settings(sub, "for fine-tuning")
    sub.add_argument("--episodes", type=int, metavar="N", help="of the gate (default 50)")
    _add_reference_options(sub)

    sub = command("compare", "say whether a new policy is better")
    sub.add_argument("old")
    sub.add_argument("new")
    sub.add_argument("--out", metavar="FILE", help="a new JSON file, for report")
    sub.add_argument("--episodes", type=int, metavar="N", help="default 50")
    sub.add_argument("--monitor", action="store_true", help="run the episodes with the monitor on")
    _add_reference_options(sub)
    _add_faults(sub)

    add = command("call", "arm, stop, reset or change a running stack").add_argument
    add("namespace", help="the stack's: ROBOT, or ROBOT_hw for hardware")
    add(
        "request",
        help="arm, disarm, estop, clear_estop, reset, take_over, resume, mark_failure, policy, reference or fault",
    )
    add("value", nargs="?", help="the new policy or reference; or faults to add, as NAME=SIZE[@START[..END]], or none")
    add("--network", action="store_true", help="reach nodes on other machines")

    sub = command("doctor", "check the install, a policy and a robot, moving nothing")
    sub.add_argument("robot", nargs="?", help="without one, only the install is checked")
    _add_stack_options(sub)
    sub.add_argument("--open-port", action="store_true", help="open a serial port, though that may reset the board")

    sub = command("precompile", "compile the simulations and controllers now, and not on their first use")
    sub.add_argument("robots", nargs="*", metavar="ROBOT", help="default: every built-in one")

    add = command("diagnose", "show where entropy misleads a run").add_argument
    add("run", help="a run folder")
    add("--out", metavar="DIR", help="where the pictures go (default RUN/diagnosis)")
    add("--seed", type=int, metavar="N", help="seeds the episodes (default 0)")

    add = command("reproduce", "run a paper's experiment, or continue it").add_argument
    add("name", help="such as toy, control, mebac or efp-navigation; an unknown one lists them all")
    add("--size", help="quick (default), small or paper")
    add("--out", metavar="DIR", help="where experiments share their runs (default runs/reproduction)")
    add("--tasks", nargs="+", metavar="TASK", help="only these of its tasks")
    add("--demos", nargs="+", metavar="PATH", help="the human Push-T demonstrations, where they are needed")
    add("--budgets", type=int, metavar="N", help="the most step budgets until convergence (default 1; 0: only report)")
    add("--seeds", type=int, metavar="N", help="how many seeds each method gets (default 5, or 2 if quick)")
    add("--jobs", type=int, metavar="N", help="runs at once (default 1, or all that a cluster can take)")
    add("--address", metavar="HOST:PORT", help="run on this Ray cluster")

    sub = command("report", "write one offline HTML page")
    add = sub.add_argument
    add("source", metavar="PATH", help="a run, sweep, improvement, comparison, identified config or bag")
    add("--out", metavar="FILE", help="or a folder; default PATH.html; only an earlier report is replaced")
    add("--namespace", metavar="NAME", help="one robot of a bag's several")
    _add_columns(sub)

    add = command("sweep", "train a grid of runs, or continue it").add_argument
    add("file", help="YAML: tasks, algos, seeds, settings and vary")
    add("--out", metavar="DIR", help="default runs/NAME, after the file")
    add("--jobs", type=int, metavar="N", help="runs at once (default: one a core)")
    add("--address", metavar="HOST:PORT", help="run on this Ray cluster")
    add("--dry-run", action="store_true", help="check the file and list its runs")

    sub = command("import", "make a policy file from an actor trained elsewhere", "import_policy")
    add = sub.add_argument
    add("file", help="a Stable-Baselines3 zip, an ONNX actor or an RLtools checkpoint")
    add("--task", help="one of ours, a task file, or any Gymnasium id")
    _add_env_arguments(sub)
    add("--robot-config", metavar="FILE", help="YAML: how its robot differs from the task's")
    add("--description", metavar="FILE", help="its inputs and outputs, in YAML")
    add("--normaliser", metavar="FILE|none", help="its observation statistics, or none; required")
    add("--actions", metavar="MEANING", help="of an ONNX actor's output: direct, unit, tanh or scores")
    add("--output", metavar="NAME", help="which of several ONNX outputs is the action")
    add("--activation", metavar="NAME", help="only where a zip does not name it")
    add("--expect", metavar="FILE", help="an .npz of obs and action from the source, to be matched")
    add("--out", metavar="FILE", help="default NAME-imported.onnx")

    sub = command("inspect", "describe a policy, bag, log or reference")
    add = sub.add_argument
    add("source", metavar="PATH")
    _add_columns(sub)
    add("--robot-config", metavar="FILE", help="YAML: the robot for which a reference is judged")
    add("--absolute", action="store_true", help="do not shift a polynomial file to the hover point")
    return parser


def main(arguments: Sequence[str] | None = None, after_imports: Callable[[], object] = lambda: None) -> int:
    """Run one command, and return its exit status. `after_imports` is called just before its work begins."""
    parser = _parser()
    if "_ARGCOMPLETE" in os.environ:  # the shell asks for completions
        from entropy_ctrl.completion import complete

        complete(parser)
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
            command = getattr(entropy_ctrl, function)
            after_imports()
            entropy_ctrl.include(*options.pop("include", ()))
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
