"""A lock on a node's name, on this machine. DDS allows duplicates, and a second stack would disturb the first."""

import hashlib
import os
import socket

from entropy_sim.errors import InputError


def acquire_lock(node_name: str) -> socket.socket:
    """Lock a fully qualified name in this ROS domain, until the socket is closed or the process ends."""
    key = hashlib.sha256(f"{os.environ.get('ROS_DOMAIN_ID') or 0} {node_name}".encode()).hexdigest()
    # An abstract Unix address leaves no file behind, and has the scope of the network namespace. Nothing listens.
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0entropy_ctrl {key}")
    except OSError:
        holder.close()
        raise InputError(f"{node_name} is already running; stop it, or choose another namespace") from None
    return holder
