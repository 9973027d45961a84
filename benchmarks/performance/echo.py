"""The least a node can do: answer each Odometry with a JointState. The rotors idle, so the robot stays down."""

import sys

import rclpy
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState

if __name__ == "__main__":
    namespace, *rotors = sys.argv[1:]
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("echo", namespace=namespace)
    publisher = node.create_publisher(JointState, "command", 10)
    command = JointState(name=rotors, velocity=[0.0] * len(rotors))

    def answer(odometry: Odometry) -> None:
        command.header.stamp = odometry.header.stamp
        publisher.publish(command)

    node.create_subscription(Odometry, "odom", answer, QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
    rclpy.spin(node)
