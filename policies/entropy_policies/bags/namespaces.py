"""Finding a robot's topics among all that a bag holds."""

from collections.abc import Mapping

from entropy_policies.bags.layout import APPLIED, COMMAND, JOINT_STATES, ODOM, SIGNALS, STATUS, TOPIC_TYPES

# Every run has these; alarms and goals come only sometimes.
ROBOT_TOPICS = (ODOM, COMMAND, APPLIED, SIGNALS, STATUS)


def split_topic(topic: str) -> tuple[str, str]:
    """`/fleet/cf1/odom` gives `fleet/cf1` and `odom`."""
    namespace, _, name = topic.rpartition("/")
    return namespace.strip("/"), name


def lacking_topics(types: Mapping[str, str]) -> list[str]:
    """The robot topics that the fullest namespace lacks. A topic of the right name and another type does not count."""
    found: dict[str, set[str]] = {"": set()}
    for topic, type_name in types.items():
        namespace, name = split_topic(topic)
        if name in (*ROBOT_TOPICS, JOINT_STATES) and type_name == TOPIC_TYPES[name]:
            found.setdefault(namespace, set()).add(name)
    for names in found.values():
        if {JOINT_STATES, APPLIED} <= names:
            names.add(ODOM)  # a robot that knows no position
        names.discard(JOINT_STATES)
    fullest = max(found.values(), key=len)
    return [name for name in ROBOT_TOPICS if name not in fullest]
