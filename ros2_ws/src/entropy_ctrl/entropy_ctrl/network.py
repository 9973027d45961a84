"""Keeping DDS on this machine. Anyone who can reach a ROS 2 graph can arm the robot."""

import os
import warnings
from pathlib import Path

from entropy_ctrl.rclpy_compat import fast_dds_profile

SWITCH = "ENTROPY_CTRL_NETWORK"

# For Fast DDS 3 and 2. They differ only in the name of one XML element, which version 3 renamed.
_PROFILES = [str(Path(__file__).with_name(name)) for name in ("loopback.xml", "loopback_fast_dds_2.xml")]
_LOOPBACK = {
    "CYCLONEDDS_URI": (
        "<General><Interfaces><NetworkInterface address='127.0.0.1'/></Interfaces>"
        "<AllowMulticast>false</AllowMulticast></General>"
        "<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>"
        "<Peers><Peer address='127.0.0.1'/></Peers></Discovery>"
    ),
    # Any other range makes the middleware add transports of its own.
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
    "ROS_LOCALHOST_ONLY": "",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
}


def environment(network: bool = False) -> dict[str, str]:
    """This process's environment, confined to loopback unless the user has chosen otherwise, here or by SWITCH."""
    inherited = os.environ
    if network or inherited.get(SWITCH) == "1":
        return {**inherited, SWITCH: "1"}
    middleware = inherited.get("RMW_IMPLEMENTATION", "")
    already_confined = _LOOPBACK.items() <= inherited.items()
    if middleware and "fastrtps" not in middleware and not already_confined:
        # Cyclone sends on loopback alone when told to, but binds its ports on every interface.
        warnings.warn(f"{middleware} may listen on every interface; only Fast DDS is kept on 127.0.0.1", stacklevel=1)
    return {**inherited, **_LOOPBACK, **fast_dds_profile(*_PROFILES)}
