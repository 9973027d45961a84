"""Running one node as a process: `ros2 run entropy_ctrl NAME`, or `python -m entropy_ctrl.node_main NAME`."""

import gc
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from entropy_ctrl.network import environment
from entropy_ctrl.output import never_blocking

# Ctrl-\ and Ctrl-Z too: a driver that is dead or suspended leaves its robot on the last command.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


@never_blocking()
def run_node(target: str) -> int:
    # Before the slow imports, so that an early Ctrl-C is quiet too. Further signals change nothing.
    signals: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda number, _: signals.append(number))
    os.environ.update(environment(), OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from entropy_sim.errors import InputError
    from entropy_sim.files import write_atomically

    try:
        # rclpy's own handlers would shut the context down before the robot is stopped and the bag closed.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # arguments or a parameter file that rcl cannot parse
        print(f"error: ROS refuses its arguments: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    try:
        node = resolve_name(target)()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        # A full collection over the imported modules would take several periods.
        gc.freeze()
        try:
            while not signals and not node.finished:
                node.work(executor)
        finally:
            node.wind_down()
        node.await_delivery()
        if node.parameters.summary_file:
            write_atomically(Path(node.parameters.summary_file), json.dumps(node.summary()).encode())
        node.destroy_node()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        rclpy.try_shutdown()
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # Python drops its own handlers while it exits
    return 0


driver = partial(run_node, "entropy_ctrl.nodes.driver:DriverNode")
policy = partial(run_node, "entropy_ctrl.nodes.policy:PolicyNode")
recorder = partial(run_node, "entropy_ctrl.nodes.recorder:RecorderNode")
view = partial(run_node, "entropy_ctrl.viewer.node:ViewNode")

if __name__ == "__main__":
    sys.exit({"driver": driver, "policy": policy, "recorder": recorder, "view": view}[sys.argv[1]]())
