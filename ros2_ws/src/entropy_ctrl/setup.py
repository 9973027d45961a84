"""The ament package. Its Python dependencies come from `pip install` at the project's root."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "entropy_ctrl"

if not Path("launch").is_dir():
    raise SystemExit(f"{NAME}/launch is a link that leads nowhere: link to this package, or copy it with `cp -rL`")

setup(
    name=NAME,
    version=ElementTree.parse("package.xml").findtext("version"),
    packages=find_packages(),
    package_data={NAME: ["*.rviz", "*.xml", "plotjuggler/*.xml", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", [str(path) for path in Path("launch").glob("*.launch.py")]),
        (f"share/{NAME}/rviz", [f"{NAME}/robot.rviz"]),
        (f"share/{NAME}/plotjuggler", [str(path) for path in Path(NAME, "plotjuggler").glob("*.xml")]),
    ],
    extras_require={"test": ["pytest"]},  # how colcon knows to run pytest
    entry_points={
        "console_scripts": [f"{node} = {NAME}.node_main:{node}" for node in ("driver", "policy", "recorder", "view")]
    },
)
