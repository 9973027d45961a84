"""Run a simulated stock F1TENTH until Ctrl-C. Enter presses or releases its deadman button."""

import argparse
import select
import sys
import time
from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.publisher import Publisher

from entropy_ctrl.client import client_node
from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.commands import KINDS
from entropy_ctrl.drivers.base.planar import Pose
from entropy_ctrl.drivers.base.standin.car import Car
from entropy_ctrl.drivers.base.standin.topics import LASER, LOCALIZERS, Topics, transform
from entropy_ctrl.drivers.timing import poll_until
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED
from entropy_sim.errors import InputError
from entropy_sim.interrupts import deferred_stop
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_sim.vehicle.constants import PERIOD

_DISCOVERY_TIME = 2.0  # s
_DEADMAN = {"released": False, "held": True, "none": None}


def refuse_a_real_base(node: Node, own_publishers: int) -> None:
    """Beside a real base, the driver's commands would drive the real car too."""
    subscribers = not own_publishers and any(node.count_subscribers(kind.default_topic) for kind in KINDS.values())
    if subscribers or node.count_publishers("/odom") > own_publishers:
        raise InputError("a base seems to be running, on /odom, /drive or /cmd_vel; stop it, or change ROS_DOMAIN_ID")


def serve(arguments: argparse.Namespace) -> None:
    x, y, yaw = load_track(arguments.reference).start
    car = Car(Pose(complex(x, y), yaw), _DEADMAN[arguments.deadman], not arguments.fix_speed_sign)
    with deferred_stop() as stop, client_node("/", network=False) as node:
        poll_until(stop.is_set, _DISCOVERY_TIME, lambda: refuse_a_real_base(node, own_publishers=0), PERIOD)
        if on_tf := arguments.localizer.endswith("tf"):
            kind = messages.message_type("tf2_msgs/msg/TFMessage")
            tf: Publisher = node.create_publisher(kind, "/tf", 100)
            static: Publisher = node.create_publisher(kind, "/tf_static", LATCHED)
            static.publish(kind(transforms=[transform("base_link", stock.LASER_FRAME, 0, LASER)]))

        def broadcast(message: TransformStamped) -> None:
            if on_tf:
                tf.publish(kind(transforms=[message]))

        topics = Topics(node, car, arguments.message, arguments.localizer, broadcast)
        topics.step(time.time_ns())  # loads the kernels
        print(f"it takes {arguments.message} on {KINDS[arguments.message].default_topic}", flush=True)
        stamp_ns, due = time.time_ns(), time.monotonic()
        while not stop.is_set():
            stamp_ns, due = stamp_ns + round(PERIOD * 1e9), due + PERIOD
            time.sleep(max(0.0, due - time.monotonic()))
            refuse_a_real_base(node, own_publishers=1)
            topics.step(stamp_ns)
            if sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline():
                car.deadman = not car.deadman
                print(f"the deadman button is {'held' if car.deadman else 'released'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deadman", choices=_DEADMAN, default="released", help="at the start; none: no joystick")
    parser.add_argument("--fix-speed-sign", action="store_true", help="do not negate the odometry's speed")
    parser.add_argument("--localizer", choices=LOCALIZERS, default="pose", help="those on TF need tf2_msgs")
    parser.add_argument("--message", choices=KINDS, default="ackermann" if find_spec("ackermann_msgs") else "twist")
    parser.add_argument("--reference", default=DEFAULT_TRACK, help="the track at whose start it stands")
    try:
        serve(parser.parse_args())
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
