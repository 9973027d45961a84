"""Sending a steering angle and a speed to a base, in the message type that it takes."""

import math
from typing import NamedTuple

from rclpy.node import Node

from entropy_ctrl.nodes import messages


class Kind(NamedTuple):
    type_name: str
    default_topic: str


# In order of preference.
KINDS = {
    "ackermann": Kind("ackermann_msgs/msg/AckermannDriveStamped", "/drive"),
    "twist": Kind("geometry_msgs/msg/TwistStamped", "/cmd_vel"),
    "plain_twist": Kind("geometry_msgs/msg/Twist", "/cmd_vel"),
}


def subscribed(node: Node, topic: str) -> list[tuple[str, str]]:
    """Each kind that has a subscriber on `topic`, or on its default topic if that is empty, with the full topic."""
    options = [(name, node.resolve_topic_name(topic or kind.default_topic)) for name, kind in KINDS.items()]
    return [
        (name, full)
        for name, full in options
        if any(info.topic_type == KINDS[name].type_name for info in node.get_subscriptions_info_by_topic(full))
    ]


class CommandPublisher:
    def __init__(self, node: Node, kind: str, topic: str, wheelbase: float) -> None:
        self.kind, self.topic, self._wheelbase = kind, topic, wheelbase
        self._node, self._message = node, messages.message_type(KINDS[kind].type_name)()
        self._publisher = node.create_publisher(type(self._message), topic, 1)

    def subscribers(self) -> int:
        return self._publisher.get_subscription_count()

    def send(self, steering: float, speed: float, stamp_ns: int) -> None:
        message = self._message
        if self.kind != "plain_twist":
            message.header.stamp, message.header.frame_id = messages.stamp_at(stamp_ns), "base_link"
        if self.kind == "ackermann":
            message.drive.steering_angle, message.drive.speed = steering, speed
        else:
            twist = message.twist if self.kind == "twist" else message
            twist.linear.x, twist.angular.z = speed, speed * math.tan(steering) / self._wheelbase
        self._publisher.publish(message)

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)
