"""Shell completion: what is offered, what it imports, and a Tab typed into real shells."""

import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

SLOW_TO_IMPORT = {"torch", "numba", "scipy", "onnxruntime", "pybullet", "rclpy"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "quadrotor-mine.onnx").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def imports(*arguments, **variables):
    env = os.environ | variables | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(["entropy-ctrl", *arguments], env=env, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("ca", "calibrate call"),
        ("train quadrotor --res", "--resume"),
        ("train nav", "nav-closed nav-open"),
        ("train toy --set gamma=0.9 --algo sq", "sql sql-adaent"),
        ("run ve", "vehicle vehicle-race"),
        ("run opencat --driver em", "emulator"),
        ("run vehicle --policy cl", "classical"),
        ("run vehicle --fault wi", "wind="),
        ("eval quadrotor-ppo --world b", "batched"),
        ("compare quadrotor-ppo quadrotor-m", "quadrotor-mine.onnx"),
        ("eval vehicle-p", "vehicle-ppo"),
        ("inspect opencat-p", "opencat-ppo"),
        ("report r", "runs/"),
        ("call vehicle_hw dis", "disarm"),
    ],
)
def test_names_options_and_files_are_offered_without_slow_imports(typed, expected):
    line = f"entropy-ctrl {typed}"
    request = {"COMP_LINE": line, "COMP_POINT": str(len(line)), "_ARGCOMPLETE_STDOUT_FILENAME": "offered"}
    imported = imports(_ARGCOMPLETE="1", **request)
    assert sorted(Path("offered").read_text().split()) == expected.split()
    assert "argcomplete" in imported and not imported & SLOW_TO_IMPORT


def test_help_imports_no_library():
    imported = imports("--help")
    assert "argparse" in imported and not imported & {"argcomplete", "numpy", "pydantic", *SLOW_TO_IMPORT}


@pytest.mark.parametrize(
    ("shell", "set_up"),
    [("bash --norc -i", "set -o emacs"), ("zsh -f -i", "bindkey -e; autoload -U compinit; compinit -D -u")],
)
def test_a_tab_completes_in_a_real_shell(shell, set_up):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"needs {shell.split()[0]}")
    typed = ["entropy-ctrl tr\tobst\t--al\tmeb\t--out ru\tmine", "entropy-ctrl eval vehicle-p\t--fault wi\t5"]
    echoed = [f"{line}\x01echo \x05 >> lines" for line in typed]  # Ctrl-A and Ctrl-E
    keys = [set_up, 'eval "$(register-python-argcomplete entropy-ctrl)"', *echoed, "exit", ""]
    keyboard, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "HISTFILE": ""}
    line = ["timeout", "--signal=KILL", "120", "setsid", "--ctty", *shell.split()]
    with subprocess.Popen(line, stdin=terminal, stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        os.write(keyboard, "\n".join(keys).encode())
        with suppress(OSError):  # the shell has closed its end
            while os.read(keyboard, 4096):
                pass
    os.close(keyboard)
    assert Path("lines").read_text().splitlines() == [
        "entropy-ctrl train obstacle2d --algo mebac --out runs/mine",
        "entropy-ctrl eval vehicle-ppo --fault wind=5",
    ]
