"""Others on a driver's topics. They run under another name or on another machine, where no claim keeps them out."""

from rclpy.node import Node

from entropy_ctrl.nodes.answers import Answers
from entropy_policies.bags import layout


class Rivals:
    """Each method says what is wrong, or else None."""

    def __init__(self, node: Node, state_topic: str, answers: Answers) -> None:
        self._node, self._answers = node, answers
        self._states, self._commands = map(node.resolve_topic_name, (state_topic, layout.COMMAND))

    def of_either_kind(self) -> str | None:
        return self._second_driver() or self.second_controller()

    def second_controller(self) -> str | None:
        """Publishers alone do not show one: a controller that was killed is listed for many seconds more."""
        two = self._answers.doubled and self._node.count_publishers(self._commands) > 1
        return f"two controllers answer on {self._commands}; stop one" if two else None

    def _second_driver(self) -> str | None:
        two = self._node.count_publishers(self._states) > 1
        return f"another driver or a bag publishes {self._states}; choose another namespace" if two else None
