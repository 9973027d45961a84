"""The topics that the nodes exchange and a bag keeps, and finding a robot's among all that a bag holds."""

from collections.abc import Mapping
from enum import Enum

FORMAT_VERSION, VERSION_KEY = 1, "entropy_ctrl_format"
NOMINAL_VERSION, NOMINAL_KEY = 4, "entropy_ctrl_nominal"  # of the nominal robots. Bags without it had the former.
DESCRIPTION = "description"  # the note that holds a robot from a URDF or an MJCF
STOPPING_MODE = 2.0  # the signal `mode` while the monitor stops the robot. 0 is the policy, and 1 the fallback.
PASS_TIME = "pass_s"  # the key on `settings` for the seconds that a new reference takes, with the way to it
SIMULATED = "simulated_s"  # in a simulation's `status`: the time by which its faults are scheduled
MARKED = "mark_failure"  # the message of the `alarm` that the recorder files when a person marks a failure

ODOM = "odom"
JOINT_STATES = "joint_states"
IMU = "imu"
BATTERY = "battery"
COMMAND = "command"
APPLIED = "applied"
SIGNALS = "signals"
STATUS = "status"
ALARM = "alarm"
LIMITS = "limits"
SETTINGS = "settings"
FAULTS = "faults"
GOAL_POSE = "goal_pose"
PATH = "path"
PLAN = "plan"
CMD_VEL = "cmd_vel"
DIAGNOSTICS = "/diagnostics"

# Names without a leading slash are under the robot's namespace.
TOPIC_TYPES = {
    ODOM: "nav_msgs/msg/Odometry",
    JOINT_STATES: "sensor_msgs/msg/JointState",
    IMU: "sensor_msgs/msg/Imu",
    BATTERY: "sensor_msgs/msg/BatteryState",
    COMMAND: "sensor_msgs/msg/JointState",
    APPLIED: "sensor_msgs/msg/JointState",
    SIGNALS: "sensor_msgs/msg/JointState",
    STATUS: "diagnostic_msgs/msg/DiagnosticArray",
    ALARM: "diagnostic_msgs/msg/DiagnosticArray",
    LIMITS: "diagnostic_msgs/msg/DiagnosticArray",
    SETTINGS: "diagnostic_msgs/msg/DiagnosticArray",
    FAULTS: "diagnostic_msgs/msg/DiagnosticArray",
    GOAL_POSE: "geometry_msgs/msg/PoseStamped",
    PATH: "nav_msgs/msg/Path",
    PLAN: "nav_msgs/msg/Path",
    CMD_VEL: "geometry_msgs/msg/TwistStamped",
    DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
}
# Every run has these; alarms and goals come only sometimes.
ROBOT_TOPICS = (ODOM, COMMAND, APPLIED, SIGNALS, STATUS)


class _Text(str, Enum):
    """An enum whose members print as their values. Python 3.10 has no `StrEnum`."""

    __str__ = str.__str__


class Phase(_Text):
    """What the driver is doing: the message of a `status`."""

    DISARMED = "disarmed"
    ARMED = "armed"
    STOPPING = "stopping"
    ESTOP = "estop"
    CRASHED = "crashed"


class Source(_Text):
    """Who made a command: the `frame_id` of a `command` or `applied`."""

    IDLE = "idle"  # nobody is in control: the actuators rest
    POLICY = "policy"
    FALLBACK = "fallback"
    EXTERNAL = "external"  # a controller other than the policy node
    HELD = "held"  # no command came in time, so the driver kept the actuators as they were
    STOP = "stop"


SOURCE_COLOURS: dict[str, str] = {
    Source.POLICY: "#1f77b4",
    Source.FALLBACK: "#ff7f0e",
    Source.EXTERNAL: "#2ca02c",
    Source.HELD: "#9467bd",
    Source.STOP: "#8c564b",
    Source.IDLE: "#999999",
}


class ChangeKind(_Text):
    """What has changed in a running stack: the message of `settings` or `faults`."""

    START = "start"  # nothing has
    POLICY = "policy"
    REFERENCE = "reference"
    TAKE_OVER = "take_over"
    RESUME = "resume"
    FAULT = "fault"


class Damage(_Text):
    """Why a part of a recording cannot be used to fit a model."""

    GROUND = "ground"  # a robot that flies is on or just above the floor
    GAP = "gap"
    STAMPS = "stamps"  # they repeat, go back or change their clock
    NAN = "nan"
    FROZEN = "frozen"
    EXTRAPOLATED = "extrapolated"
    JUMP = "jump"  # a reset, or a glitch of the tracking
    NO_COMMAND = "no_command"
    CRASHED = "crashed"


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
