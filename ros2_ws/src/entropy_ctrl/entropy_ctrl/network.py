"""Keeping DDS on this machine. Anyone who can reach a ROS 2 graph can arm the robot."""

import os
from importlib.metadata import distributions
from pathlib import Path

SWITCH = "ENTROPY_CTRL_NETWORK"

_PROFILE = str(Path(__file__).with_name("loopback.xml"))
_LOOPBACK = {
    "FASTDDS_DEFAULT_PROFILES_FILE": _PROFILE,
    "CYCLONEDDS_URI": (
        "<General><Interfaces><NetworkInterface address='127.0.0.1'/></Interfaces>"
        "<AllowMulticast>false</AllowMulticast></General>"
        "<Discovery><ParticipantIndex>auto</ParticipantIndex><Peers><Peer address='127.0.0.1'/></Peers></Discovery>"
    ),
    # Any other range makes the middleware add transports of its own.
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    "ROS_LOCALHOST_ONLY": "",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
}


def environment(network: bool = False) -> dict[str, str]:
    """This process's environment, confined to loopback unless the user has chosen otherwise, here or by SWITCH."""
    if network or os.environ.get(SWITCH) == "1":
        return {**os.environ, SWITCH: "1"}
    # Up to Jazzy (rclpy 7) the profile's variable had another name, which later releases warn about.
    renamed = any(int(found.version.split(".")[0]) >= 9 for found in distributions(name="rclpy"))
    return {**os.environ, **_LOOPBACK, "FASTRTPS_DEFAULT_PROFILES_FILE": "" if renamed else _PROFILE}
