"""One node of a name on this machine. DDS allows twins, and a second stack would bring down the first one's flight."""

import hashlib
import os
import socket

from entropy_sim.errors import InputError


def claim(node_name: str) -> socket.socket:
    """Hold a fully qualified name in this ROS domain until the result is closed, or the process ends in any way."""
    key = hashlib.sha256(f"{os.environ.get('ROS_DOMAIN_ID') or 0} {node_name}".encode()).hexdigest()
    # An abstract Unix address leaves no file behind, and reaches as far as loopback does. Nothing listens on it.
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0entropy_ctrl {key}")
    except OSError:
        holder.close()
        raise InputError(f"{node_name} is already running; stop it, or choose another namespace") from None
    return holder
