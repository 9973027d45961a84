"""Parameters that can be set while a node runs, through the standard services.

rclpy answers such a request at once. Here the answer waits until the change has been made or refused, which may take
many periods, so that the caller gets the reason. The node goes on meanwhile.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from rcl_interfaces.msg import Parameter as ParameterMessage
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.exceptions import ParameterNotDeclaredException
from rclpy.node import Node
from rclpy.parameter import Parameter

from entropy_sim.errors import InputError

# Given a parameter's name and value, it makes the change and describes it, or raises an InputError.
Change = Callable[[str, object], Awaitable[str]]


def offer_changes(node: Node, names: Collection[str], change: Change) -> None:
    """Answer the node's two services that set parameters. They take one request at a time."""

    async def set_together(messages: Sequence[ParameterMessage]) -> SetParametersResult:
        parameters, done = [Parameter.from_parameter_msg(message) for message in messages], ""
        try:
            if settable := [parameter for parameter in parameters if parameter.name in names]:
                if len(parameters) > 1:
                    raise InputError(f"set {settable[0].name} by itself, since a change cannot be undone")
                done = await change(settable[0].name, settable[0].value)
            result = node.set_parameters_atomically(parameters)
        except (InputError, ParameterNotDeclaredException) as error:
            node.get_logger().warning(f"refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=result.successful, reason=result.reason or done)

    async def set_each(request: SetParameters.Request, response: SetParameters.Response) -> SetParameters.Response:
        response.results = [await set_together([message]) for message in request.parameters]
        return response

    async def set_all(
        request: SetParametersAtomically.Request, response: SetParametersAtomically.Response
    ) -> SetParametersAtomically.Response:
        response.result = await set_together(request.parameters)
        return response

    callbacks: dict[type, Any] = {SetParameters: set_each, SetParametersAtomically: set_all}
    group = MutuallyExclusiveCallbackGroup()
    # The services themselves stay, since a request may be waiting in them already.
    for service in node.services:
        if service.srv_type in callbacks:
            service.callback, service.callback_group = callbacks[service.srv_type], group
            group.add_entity(service)
