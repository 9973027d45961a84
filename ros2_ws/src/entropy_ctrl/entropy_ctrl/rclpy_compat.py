"""Every private call into rclpy, and every difference between ROS 2 Humble, Jazzy and Kilted.

Importing this does not import rclpy. Other modules keep to what Humble has, which leaves out `rclpy.event_handler`
and subscription callbacks that take the message info: poll with `take_all` to get that.
"""

import time
import warnings
from collections.abc import Iterator
from importlib.metadata import distributions
from typing import TYPE_CHECKING, Any, TypedDict

from entropy_sim.errors import InputError

if TYPE_CHECKING:
    from rclpy.node import Node
    from rclpy.subscription import Subscription

# rclpy's versions. package.xml states the same bounds.
HUMBLE, KILTED, FIRST_UNCHECKED = (3, 3), (9, 0), (10, 0)


class MessageInfo(TypedDict):
    """The keys that every distribution gives. Nanoseconds on the sender's and the receiver's system clock."""

    source_timestamp: int
    received_timestamp: int


def version() -> tuple[int, ...] | None:
    """Major and minor, or None if rclpy's metadata is not on the path."""
    return next((tuple(map(int, found.version.split(".")[:2])) for found in distributions(name="rclpy")), None)


def require_supported() -> None:
    found = version() or HUMBLE
    name = f"rclpy {found[0]}.{found[1]}"
    if found < HUMBLE:
        raise InputError(f"{name} is too old: this needs ROS 2 Humble, Jazzy or Kilted")
    if found >= FIRST_UNCHECKED:
        warnings.warn(f"{name} is newer than ROS 2 Kilted, the last that this was checked against", stacklevel=1)


def fast_dds_profile(path: str, older: str) -> dict[str, str]:
    """The environment variables that select a profile: `path` for Fast DDS 3, and `older` for 2.

    Fast DDS 3 renamed the variable and some XML elements. Kilted has that version, and warns about the old variable.
    """
    renamed = (version() or HUMBLE) >= KILTED
    return {"FASTDDS_DEFAULT_PROFILES_FILE": path, "FASTRTPS_DEFAULT_PROFILES_FILE": "" if renamed else older}


def given_parameters(node: "Node") -> list[str]:
    """The names that the node was started with, declared or not."""
    return list(node._parameter_overrides)


def take_all(subscription: "Subscription") -> Iterator[tuple[Any, Any]]:
    """The messages that are waiting, each with its MessageInfo.

    One queue's worth at most, or a publisher that is faster than this loop would keep the node in it.
    """
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            if (taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)) is None:
                return
            yield taken


def sent_ns(info: MessageInfo) -> int:
    return info["source_timestamp"]


def received_ns(info: MessageInfo) -> int:
    """When the message arrived, or the present time if the middleware does not record that."""
    return info["received_timestamp"] or time.time_ns()


class WaitSet:
    """Waits for one subscription alone, as `rclpy.wait_for_message` does. It wakes far sooner than an executor."""

    def __init__(self, node: "Node", subscription: "Subscription") -> None:
        from rclpy.impl.implementation_singleton import rclpy_implementation

        self._subscription = subscription
        assert node.context.handle is not None
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def wait(self, seconds: float) -> None:
        self._wait_set.clear_entities()
        self._wait_set.add_subscription(self._subscription.handle)
        self._wait_set.wait(round(seconds * 1e9))
