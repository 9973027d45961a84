"""The ament package. Its Python dependencies come from `pip install` at the project's root."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "entropy_ctrl"

setup(
    name=NAME,
    version="0.1.0",
    packages=find_packages(),
    package_data={NAME: ["*.xml", "py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", [str(path) for path in Path("launch").glob("*.launch.py")]),
        (f"share/{NAME}/rviz", [str(path) for path in Path("rviz").glob("*.rviz")]),
    ],
    entry_points={
        "console_scripts": [f"{node} = {NAME}.node_main:{node}" for node in ("driver", "policy", "recorder")]
    },
)
