"""What `make install` and `make demo` say before they download anything."""

import runpy
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).parents[1] / ".ci" / "check-python"
Machine = namedtuple("Machine", "python processor glibc ros lacks", defaults=((3, 11), "x86_64", "2.35", "", ()))


@pytest.mark.parametrize(
    ("machine", "causes"),
    [
        (Machine((3, 10), lacks=("g++", "Python.h", "rclpy")), []),
        (Machine((3, 12)), []),
        (Machine((3, 10), "aarch64", ros="humble"), []),
        (Machine((3, 9)), ["not Python 3.9"]),
        (Machine(lacks=("ensurepip",)), ["python3-venv"]),
        (Machine((3, 12), lacks=("g++", "Python.h")), ["build-essential", "python3-dev"]),
        (Machine(processor="aarch64"), ["no wheels for aarch64"]),
        (Machine(glibc="2.27"), ["glibc 2.28"]),
        (Machine(ros="humble", lacks=("rclpy",)), ["cannot import the sourced ROS"]),
    ],
)
def test_it_names_all_that_is_missing(machine, causes):
    def has(name, *_):
        return Path(name).name not in machine.lacks

    problems = runpy.run_path(str(SCRIPT))["problems"]
    problems.__globals__.update(
        sys=SimpleNamespace(version_info=machine.python, platform="linux"),
        platform=SimpleNamespace(machine=lambda: machine.processor, libc_ver=lambda: ("glibc", machine.glibc)),
        os=SimpleNamespace(environ={"ROS_DISTRO": machine.ros}, access=has, R_OK=None),
        shutil=SimpleNamespace(which=has),
        imports=has,
    )
    said = list(problems())
    assert len(said) == len(causes) and all(cause in line for cause, line in zip(causes, said, strict=True))
