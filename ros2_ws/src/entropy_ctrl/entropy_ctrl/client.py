"""A short-lived node, for commands that talk to a running stack or to a robot's base."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from entropy_ctrl.network import environment
from entropy_ctrl.parameters import validated
from entropy_ctrl.rclpy_compat import require_supported
from entropy_ctrl.stack import StackOptions
from entropy_sim.errors import CheckFailed, InputError, require_choice
from entropy_sim.results import Result

if TYPE_CHECKING:
    from rclpy.client import Client
    from rclpy.node import Node

# What `arm` is sent, or None for a Trigger of that name.
REQUESTS = {"arm": True, "disarm": False} | dict.fromkeys(("estop", "clear_estop", "reset", "resume", "mark_failure"))
_TIMEOUT = 10.0  # seconds


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise InputError("this needs ROS 2: source an installation, or install this project's `ros` extra")
    require_supported()


@contextmanager
def client_node(namespace: str, network: bool) -> Iterator["Node"]:
    require_ros()
    os.environ.update(environment(network))
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(f"client_{os.getpid()}", namespace=namespace, context=context)
    try:
        yield node
    finally:
        node.destroy_node()
        context.shutdown()


class Reply(Result):
    """The result of `call`: the request that was granted, and the node's message."""

    done: str
    message: str


def call(namespace: str, request: str, *, network: bool = False) -> Reply:
    """Call a service of a running stack, as `ros2 service call` would. A refusal raises `CheckFailed`.

    Args:
        namespace: The stack's namespace, which is by default ROBOT, or ROBOT_hw for hardware.
        request: `arm`, `disarm`, `estop`, `clear_estop`, `reset`, `resume` or `mark_failure`.
        network: Reach nodes on other machines.
    """
    require_choice("request", request, REQUESTS)
    with client_node(validated(StackOptions, {"namespace": namespace}).full_namespace, network) as node:
        from rclpy.executors import SingleThreadedExecutor
        from std_srvs.srv import SetBool, Trigger

        data = REQUESTS[request]
        client: Client = node.create_client(Trigger, request) if data is None else node.create_client(SetBool, "arm")
        if not client.wait_for_service(_TIMEOUT):
            raise InputError(f"{node.resolve_service_name(client.srv_name)}: no node offers it")
        future = client.call_async(Trigger.Request() if data is None else SetBool.Request(data=data))
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        executor.spin_until_future_complete(future, _TIMEOUT)
        response = future.result()
    if response is None or not response.success:
        raise CheckFailed(f"{request}: " + (f"refused: {response.message}" if response else "no reply"))
    return Reply(done=request, message=response.message)
