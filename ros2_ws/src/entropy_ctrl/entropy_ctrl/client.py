"""A short-lived node, for commands that talk to a running stack or to a robot's base."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from entropy_ctrl.network import environment
from entropy_ctrl.parameters import validated
from entropy_ctrl.rclpy_compat import require_supported
from entropy_ctrl.stack import StackOptions
from entropy_policies.registry import CLASSICAL
from entropy_policies.shipped import shipped_policies
from entropy_sim.errors import CheckFailed, InputError, require_choice
from entropy_sim.faults import parse_faults
from entropy_sim.results import Result

if TYPE_CHECKING:
    from rclpy.node import Node

_ARMING = {"arm": True, "disarm": False}  # what the service `arm` is sent
_PARAMETERS = {"policy": "policy", "reference": "policy", "fault": "driver"}  # and the node that has each
REQUESTS = (*_ARMING, "estop", "clear_estop", "reset", "take_over", "resume", "mark_failure", *_PARAMETERS)
_NO_FAULT = "none"
_TIMEOUT, _CHANGE_TIMEOUT = 10.0, 120.0  # seconds. A new policy's kernels may have to be compiled.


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


def call(namespace: str, request: str, value: str | Path | None = None, *, network: bool = False) -> Reply:
    """Call a service of a running stack, or set a parameter, as `ros2` would. A refusal raises `CheckFailed`.

    Args:
        namespace: The stack's namespace, which is by default ROBOT, or ROBOT_hw for hardware.
        request: `arm`, `disarm`, `estop`, `clear_estop`, `reset`, `take_over`, `resume` or `mark_failure`. With a
            value, `policy`, `reference` or `fault`.
        value: A policy or a reference, as `run` takes it. Or faults to add, timed from now, or "none" to end them all.
        network: Reach nodes on other machines. A file must then be named as the policy node finds it.
    """
    require_choice("request", request, REQUESTS)
    if bool(value) != (request in _PARAMETERS):
        raise InputError(f"the request {request} {'takes no' if value else 'needs a'} value")
    if request == "fault" and value != _NO_FAULT:
        parse_faults(str(value))
    with client_node(validated(StackOptions, {"namespace": namespace}).full_namespace, network) as node:
        from std_srvs.srv import SetBool, Trigger

        if value:
            granted, message = _set(node, request, str(value) if network else _located(request, str(value)))
        else:
            is_arming = request in _ARMING
            response = _ask(node, SetBool, "arm", data=_ARMING[request]) if is_arming else _ask(node, Trigger, request)
            granted, message = response.success, response.message
    if not granted:
        raise CheckFailed(f"{request}: refused: {message}")
    return Reply(done=request, message=message)


def _located(request: str, value: str) -> str:
    """A file's absolute path, since the node has its own working directory. A built-in name comes before a file."""
    is_name = value in (*shipped_policies(), CLASSICAL) if request == "policy" else not {".", "/"} & set(value)
    is_file = request != "fault" and not is_name and any(map(os.path.exists, (value, value.partition("#")[0])))
    return str(Path(value).absolute()) if is_file else value


def _set(node: "Node", name: str, value: str) -> tuple[bool, str]:
    from rcl_interfaces.srv import GetParameters, SetParameters
    from rclpy.parameter import Parameter

    owner = _PARAMETERS[name]
    if name == "fault":  # the parameter lists all that are in force
        (present,) = _ask(node, GetParameters, f"{owner}/get_parameters", names=[name]).values
        value = "" if value == _NO_FAULT else ",".join(filter(None, (present.string_value, value)))
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    (result,) = _ask(node, SetParameters, f"{owner}/set_parameters", _CHANGE_TIMEOUT, parameters=parameters).results
    return result.successful, result.reason


def _ask(node: "Node", kind: Any, service: str, timeout: float = _TIMEOUT, **fields: object) -> Any:
    """Call a service of this type with these fields, and return its response."""
    from rclpy.executors import SingleThreadedExecutor

    client: Any = node.create_client(kind, service)
    name = node.resolve_service_name(service)
    if not client.wait_for_service(_TIMEOUT):
        raise InputError(f"{name}: no node offers it")
    future, executor = client.call_async(kind.Request(**fields)), SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    executor.spin_until_future_complete(future, timeout)
    executor.remove_node(node)
    if (response := future.result()) is None:
        raise CheckFailed(f"{name}: no reply")
    return response
