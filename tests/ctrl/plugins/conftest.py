"""Packages with real entry points, visible to this process and its children for the length of a test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from entropy_ctrl.cli import main
from entropy_sim.plugins.loading import load_model
from entropy_sim.plugins.table import installed

EXAMPLE = Path(__file__).parents[3] / "examples" / "rover"


def look_again():
    installed.cache_clear()
    load_model.cache_clear()


def show(patch, folder):
    patch.syspath_prepend(folder)
    patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    look_again()


@pytest.fixture(scope="session")
def rover_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rover")
    source = shutil.copytree(EXAMPLE, folder / "source")  # building leaves files beside it
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "site"


@pytest.fixture(scope="module")
def rover(rover_site):
    with pytest.MonkeyPatch.context() as patch:
        show(patch, rover_site)
        yield
    look_again()


@pytest.fixture
def install(tmp_path):
    """Writes a package of one module as pip would leave it. Its points are given as `robots="name = Class"`."""
    modules = []

    def write(package, code="", **points):
        modules.append(module := package.replace("-", "_"))
        (about := tmp_path / package / f"{module}-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        groups = (f"[entropy_ctrl.{group}]\n{line.replace('= ', f'= {module}:')}\n" for group, line in points.items())
        (about / "entry_points.txt").write_text("".join(groups))
        (about.parent / f"{module}.py").write_text(code)
        show(patch, about.parent)

    with pytest.MonkeyPatch.context() as patch:
        yield write
    look_again()
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    """The one line with which a command refuses."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        capsys.readouterr()
        assert main(line.split()) == 2
        (said,) = capsys.readouterr().err.splitlines()
        return said

    return call
