"""The manual's commands parse, and they and its Python blocks run.

The quick start runs in a shell, as it is written. Every other page starts from a copy of what that leaves, and runs
its examples in order, shortened. A new page needs nothing here, unless it shows what cannot run (NOT_RUN) or takes a
file of the reader's (samples.py).
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from glob import glob
from inspect import signature
from pathlib import Path

import pytest

import entropy_ctrl
from entropy_ctrl.cli import _parser, main
from entropy_ctrl.network import SWITCH
from entropy_ctrl.parameters import validated
from entropy_ctrl.stack import StackOptions

from . import samples
from .pages import PAGES, ROOT, calls, commands, examples

QUICK_START = "quick-start.md"

# By a pattern of the command line or the Python block.
NOT_RUN = {
    r"^make ": "`.ci/run` runs these, but for the demo, whose steps are the quick start's",
    r"\bpip (install|wheel)|-m (venv|build|colcon)|\bactivate$": "installs, as .ci/check-install does",
    r"^source .*setup.bash|^cd ros2_ws|^ros2 |^rviz2 ": "needs a ROS 2 installation, as tests/ctrl/test_launch.py does",
    r"^docker ": "needs a Docker engine",
    r"--driver (?!pybullet|emulator)|call \w+_hw": "needs hardware; tests/ctrl runs each driver on its stand-in",
    r"--address": "needs a Ray cluster; tests/training/test_sweep.py starts one",
    r"^wget |pusht_cchi|runs/pusht": "needs the human Push-T demonstrations, which are a download",
    r"raptor": "needs RAPTOR's weights; tests/training flies them where foundation-policy is installed",
    r"reproduce .*--size (small|paper)": "minutes to days of training; tests/training runs the quick size",
    r"improve runs/rover": "needs a fully trained rover; the plugins' tests take it through `improve`",
    r"run examples/task/": "needs a trained policy; tests/ctrl/test_task_tutorial.py flies one",
    r"runs/(cartpole|quadruped)": "needs trained policies; tests/ctrl/test_model_tutorials.py takes the same steps",
    r"-m benchmarks": "minutes each; tests/test_benchmarks.py runs their miniatures",
    r"^entropy-ctrl view |--view --duration 0": "serves until Ctrl-C; tests/ctrl/view runs both",
    r"^tensorboard ": "another project's server",
}
PLUGIN = r"pip install (?:-e )?(examples/\S+)$"  # this install does run, into the page's own folder
SERVERS = r"^python -m entropy_ctrl\.drivers\."  # each prints its address, and serves until it is stopped

# Added to a command's arguments, where the last of an option counts.
SHORTER = {
    "train": "--steps 300 --no-monitor",
    "eval": "--episodes 1",
    "calibrate": "--rate 3600 --effort 0.01",
    "improve": "--episodes 10 --set steps=50000",
    "compare": "--episodes 10",
}
VERDICTS = ("improve", "compare")  # shortened, these may well exit with 1 after printing theirs


def runnable(text):
    return re.match(PLUGIN, text) or not any(re.search(pattern, text) for pattern in NOT_RUN)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_line_fits_the_parser_and_its_function(page):
    for line in commands(page):
        for arguments in calls("entropy-ctrl", line):
            if not {"--help", "--version"} & set(arguments):
                options = vars(_parser().parse_args(arguments))
                del options["json"]
                options.pop("include", None)  # it goes to `ec.include`
                signature(getattr(entropy_ctrl, options.pop("function"))).bind(**options)


@pytest.mark.parametrize("page", PAGES)
def test_every_launch_line_names_a_launch_file_and_its_arguments(page):
    for line in commands(page):
        for name, rest in re.findall(r"ros2 launch entropy_ctrl (\S+)(.*)", line):
            assert (ROOT / "launch" / name).is_file()
            validated(StackOptions, dict(re.findall(r"\b(?!rviz)(\w+):=(\S+)", rest)))


@pytest.fixture(scope="module")
def quick_start(tmp_path_factory):
    """The folder that it leaves, and what each of its commands printed."""
    folder = tmp_path_factory.mktemp("quick-start")
    (folder / "examples").symlink_to(ROOT / "examples")
    lines = list(filter(runnable, commands(QUICK_START)))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(SWITCH, raising=False)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("ROS_DOMAIN_ID", str(60 + os.getpid() % 40))  # the manual's namespaces are not unique
        script = [line + " || test $? = 1" * (" improve " in line) for line in lines]  # a test judges the verdict
        done = subprocess.run(
            ["bash", "-ec", "\nprintf '\\0'\n".join(script)], cwd=folder, stdout=subprocess.PIPE, text=True
        )
        printed = dict(zip(lines, done.stdout.split("\0"), strict=False))
        if done.returncode:
            pytest.fail("`{}` failed, and printed:\n{}".format(*printed.popitem()), pytrace=False)
        yield folder, printed


@pytest.mark.slow
def test_the_quick_start_runs_and_goes_as_it_says(quick_start):
    folder, printed = quick_start
    assert [line for line in commands(QUICK_START) if line not in printed] == [
        "make install",
        "source .venv/bin/activate",
    ]
    flights = [dict(re.findall(r"^(\w+) +(.*)", text, re.M)) for line, text in printed.items() if " run " in line]
    assert [flight["alarms"] != "0" for flight in flights] == [False, True, False]
    assert [flight["failed"] for flight in flights] == ["False"] * 3
    assert float(flights[0]["rmse_m"]) < 0.01
    (improved,) = (text for line, text in printed.items() if " improve " in line)
    assert "latency" in improved and "Verdict: better" in improved
    (scores,) = (text for line, text in printed.items() if " eval " in line)
    assert float(re.search(r"^fallback_share +(\S+)", scores, re.M)[1]) < 0.05
    assert (folder / "bags" / "flight.html").is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != QUICK_START and any(runnable(text) for _, text in examples(page))]
)
def test_a_pages_examples_run(page, quick_start, tmp_path, monkeypatch, capfd):
    folder, done = quick_start
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "reader", symlinks=True))
    names = dict(samples.OBJECTS.get(page, {}))
    entropy_ctrl = main  # in this process, which has imported torch already
    for language, text in examples(page):
        if text in done or not runnable(text):
            continue
        samples.provide(text)
        if language == "python":
            exec(compile(text, page, "exec"), names)
        elif re.match(r"entropy-ctrl [^&|;>$]*$", text):
            arguments = shortened(text)
            capfd.readouterr()
            status, (printed, logged) = entropy_ctrl(arguments), capfd.readouterr()
            assert printed and status <= (arguments[0] in VERDICTS), f"{text}\n{logged[-2000:]}"
        elif plugin := re.match(PLUGIN, text):
            shutil.copytree(plugin[1], "plugin")  # building leaves files beside it
            options = ["--no-index", "--no-deps", "--no-build-isolation", "--target", "site", "./plugin"]
            subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)
            monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
            entropy_ctrl = in_a_new_process
        elif re.match(SERVERS, text):
            with subprocess.Popen(shlex.split(text), stdout=subprocess.PIPE, text=True) as server:
                address = server.stdout.readline()
                server.terminate()
            assert address.startswith(("udp://127.0.0.1:", "/dev/pts/", "it takes ")), text
        else:
            subprocess.run(["bash", "-ec", text], check=True)


def in_a_new_process(arguments):
    return abs(subprocess.call(["entropy-ctrl", *arguments]))


def shortened(line):
    arguments = [name for word in shlex.split(line)[1:] for name in sorted(glob(word)) or [word]]  # noqa: PTH207
    command = arguments[0]
    if command == "run":
        arguments += [] if "--driver" in line else ["--lockstep"]
        arguments += [] if "--fault" in line or "--record" in line else ["--duration", "1"]
    if command == "sweep":
        grid = Path(arguments[1])
        arguments[1] = grid.name  # a copy, in this folder
        Path(grid.name).write_text(re.sub(r"\bsteps: \d+", "steps: 1200", grid.read_text()))
    return arguments + SHORTER.get(command, "").split()
