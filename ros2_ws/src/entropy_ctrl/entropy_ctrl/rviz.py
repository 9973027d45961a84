"""Starting RViz on a robot's topics."""

import shutil
from pathlib import Path

from ruamel.yaml import YAML

from entropy_sim.errors import InputError

VIEW = Path(__file__).with_name("robot.rviz")


def require_rviz() -> str:
    """The path of rviz2. An InputError if it is not installed."""
    if program := shutil.which("rviz2"):
        return program
    raise InputError("rviz=true needs rviz2 on the PATH; it comes with a desktop installation of ROS 2")


def rviz_config(namespace: str, folder: Path) -> Path:
    """Write our view for this namespace. RViz takes its TF prefix from the file, not from its own namespace."""
    yaml = YAML()
    config = yaml.load(VIEW)
    for display in config["Visualization Manager"]["Displays"]:
        if "TF Prefix" in display:
            display["TF Prefix"] = namespace.lstrip("/")
    path = folder / f"{namespace.replace('/', '-')}-robot.rviz"
    yaml.dump(config, path)
    return path
