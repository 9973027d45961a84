"""Real nodes in processes of their own, and a probe that talks to them over rclpy on loopback."""

import os
import subprocess
import sys
import time
import uuid

import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.network import SWITCH, environment
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import KEEP_ALL, LATCHED_CHANGES
from entropy_ctrl.run import start_node
from entropy_ctrl.stack import StackOptions

# For the nodes that tests start. On Humble, messages always check the types of their fields.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["BROWSER"] = "true"  # so that a view opens no window on a desktop

PATIENCE = 90  # seconds: the first node to start may have to compile its kernels


class Probe:
    def __init__(self, context, folder):
        self.namespace, self.folder, self.processes = f"test_{uuid.uuid4().hex[:8]}", folder, []
        self.node = rclpy.create_node("probe", namespace=self.namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.statuses = self.listen(DiagnosticArray, "status", LATCHED_CHANGES)
        self._diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def start(self, name, **parameters):
        self.processes.append(start_node(name, StackOptions(namespace=self.namespace), parameters, self.folder))
        return self.processes[-1]

    def listen(self, kind, topic, qos=KEEP_ALL):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def until(self, condition, each=lambda: None):
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            assert time.monotonic() < deadline, f"timed out; statuses {self.phases()}; said {self.sentences()[-4:]}"
            each()
            self.executor.spin_once(timeout_sec=0.01)
        return outcome

    def phases(self):
        return [messages.read_status(status) for status in self.statuses]

    def sentences(self):
        return [
            status.message for array in self._diagnostics for status in array.status if self.namespace in status.name
        ]

    def until_said(self, words, each=lambda: None):
        return self.until(lambda: [sentence for sentence in self.sentences() if words in sentence], each)[0]

    def until_phase(self, phase):
        self.until(lambda: self.statuses and self.phases()[-1][0] == phase)

    def call(self, service, data=None):
        client = self.node.create_client(Trigger if data is None else SetBool, service)
        self.until(client.service_is_ready)
        future = client.call_async(Trigger.Request() if data is None else SetBool.Request(data=data))
        self.until(future.done)
        return future.result()

    def arm(self):
        """Arm hardware. It asks again after a refusal, which a busy computer can cause at any time."""
        self.until(lambda: self.call("arm", True).success)

    def set(self, node, name, value):
        """Set a parameter through the standard service, and return the result."""
        client = self.node.create_client(SetParameters, f"{node}/set_parameters")
        self.until(client.service_is_ready)
        future = client.call_async(SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()]))
        self.until(future.done)
        return future.result().results[0]

    def connect(self, publisher):
        self.until(publisher.get_subscription_count)
        return publisher

    def states(self):
        return self.listen(Odometry, "odom")

    def joints(self, topic):
        return self.listen(JointState, topic)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.node.destroy_node()


@pytest.fixture(scope="session")
def ros_context():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(SWITCH, raising=False)
        for key, value in (environment() | {"ROS_DOMAIN_ID": str(20 + os.getpid() % 40)}).items():
            patch.setenv(key, value)
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        yield context
        context.shutdown()


@pytest.fixture
def probe(ros_context, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = Probe(ros_context, tmp_path)
    yield probe
    probe.close()


@pytest.fixture
def command(probe):
    """Starts `entropy-ctrl` in the test's folder."""

    def start(*arguments):
        line = [sys.executable, "-m", "entropy_ctrl", *map(str, arguments)]
        process = subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        probe.processes.append(process)
        return process

    return start
