"""The driver node for a robot in PyBullet."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.answers import Answers
from entropy_ctrl.nodes.base import ANSWERS, ERROR, LATCHED, OK, RESENDING, WARN, StackNode, take_all
from entropy_ctrl.nodes.scene import Scene
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import open_robot
from entropy_ctrl.supervisor import ControlledStop, Supervisor
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase, Source
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults

# Simulated time stands still while a lockstep driver waits, so it can be patient.
LOCKSTEP_WATCHDOG = 2.0
# Answered states in a row before it arms itself, during which the other nodes finish discovering each other.
READY_STEPS = 20


class DriverNode(StackNode[DriverParameters]):
    def __init__(self) -> None:
        super().__init__("driver", DriverParameters)
        parameters = self.parameters
        self._robot = robot = open_robot(parameters.robot, parameters.reference)
        self._world = robot.world(parameters.seed, parse_faults([parameters.fault]), parameters.gui)
        stop = robot.controlled_stop()
        self._warm_up(stop)
        self._supervisor = Supervisor(stop, len(robot.actuators), robot.response, robot.period, parameters.watchdog)
        self._answers = Answers(robot)
        self._stamp_ns = 0 if self.sim_time else time.time_ns()
        self._asked_at = time.monotonic()
        self._steps = self._missed = self._elapsed_steps = self._ready_steps = 0
        self._failure: str | None = None
        self._start_episode()

        self._scene = Scene(self, robot.urdf)
        self._applied_message = JointState(name=robot.actuators)
        self._applied = self.create_publisher(JointState, layout.APPLIED, RESENDING)
        self._status = self.create_publisher(DiagnosticArray, layout.STATUS, LATCHED)
        if parameters.lockstep:
            self._commands = self.create_subscription(JointState, layout.COMMAND, self._step_on_answer, ANSWERS)
        else:
            self._commands = self.create_polled(JointState, layout.COMMAND, ANSWERS)
        self.create_service(SetBool, "arm", lambda request, response: _reply(response, self._arm(request.data)))
        self._offer("estop", self._supervisor.estop)
        self._offer("clear_estop", self._supervisor.clear_estop)
        self._offer("reset", self._reset)
        self.every(robot.period, self._tick)

    def health(self) -> tuple[bytes, str]:
        problem, self._answers.problem = self._answers.problem, None
        supervisor = self._supervisor
        return (
            (WARN, problem)
            if problem
            else (_level(supervisor.phase, supervisor.reason), f"{supervisor.phase}: {supervisor.reason}")
        )

    def summary(self) -> dict[str, Any]:
        answers = self._answers
        return {
            "steps": self._steps,
            "missed": self._missed,
            "late": answers.late,
            "rejected": answers.rejected,
            "latency_p50_ms": answers.latencies.percentile_ms(50),
            "latency_p99_ms": answers.latencies.percentile_ms(99),
            "failed": self._failure is not None,
            "failure": self._failure,
        }

    def wind_down(self) -> None:
        """Make the controlled stop, as fast as the simulation goes."""
        self._may_arm_itself = False
        self._supervisor.stop("the duration is over" if self.finished else "shutdown")
        self._step()
        time.sleep(0.05)  # for the policy node to hear of the stop before the states rush by
        while self._supervisor.phase is Phase.STOPPING:
            self._step()
        self._world.close()

    def _warm_up(self, stop: ControlledStop) -> None:
        """Load every kernel before the first period."""
        moving, at_rest = self._world.reset()[0] + 1, self._robot.reachable([0.0] * len(self._robot.actuators))
        stop.begin(moving, at_rest)
        stop.command(moving)
        self._world.step(at_rest[None])
        self._world.seed(self.parameters.seed)

    def _offer(self, name: str, action: Callable[[], str | None]) -> None:
        self.create_service(Trigger, name, lambda _, response: _reply(response, action()))

    def _arm(self, wanted: bool) -> str | None:
        self._may_arm_itself = False
        if wanted:
            return self._rival() or self._supervisor.arm("arm")
        self._supervisor.stop("disarm")
        return None

    def _reset(self) -> str | None:
        refusal = self._supervisor.reset()
        if not refusal:
            self._start_episode()
        return refusal

    def _start_episode(self) -> None:
        self._world.reset()
        # The world waits for the first command, so that faults are timed from it and a seed repeats exactly.
        self._world_running = False
        self._may_arm_itself, self._ready_steps = self.parameters.auto_arm, 0

    def _step_on_answer(self, command: JointState) -> None:
        self._answers.receive(command, time.time_ns(), self._supervisor.moving)
        if self._answers.latest and (self._world_running or self._supervisor.phase is Phase.ARMED):
            self._step()

    def _tick(self) -> None:
        supervisor, waited = self._supervisor, time.monotonic() - self._asked_at
        period = self._robot.period
        for command, record in take_all(self._commands):
            self._answers.receive(command, record["received_timestamp"] or time.time_ns(), supervisor.moving)
        if self.parameters.lockstep:
            if supervisor.moving and not self._answers.latest:
                if waited < LOCKSTEP_WATCHDOG:
                    return
                supervisor.stop("watchdog")
        elif supervisor.moving and not self._answers.latest and waited < period / 2:
            # The last tick came late, and its state has had no time to be answered. The simulation loses a period.
            self._missed += 1
            return
        elif supervisor.moving:
            self._missed += max(0, int(waited / period) - 1)
        self._step()

    def _step(self) -> None:
        """Apply the answer to the last state, and publish the next."""
        supervisor, world = self._supervisor, self._world
        period, period_ns = self._robot.period, round(self._robot.period * 1e9)
        self._arm_itself_when_ready()
        command, source = supervisor.decide(world.states[0], self._answers.latest)
        self._steps += supervisor.moving
        self._missed += source == Source.HELD
        self._world_running |= supervisor.moving
        applied = self._applied_message
        applied.header.stamp, applied.header.frame_id = messages.stamp_at(self._stamp_ns), str(source)
        messages.write_command(applied, command.tolist(), self._robot.by_position)
        self._applied.publish(applied)

        if self._world_running:
            world.step(command[None])
            if world.robots["crashed"][0]:
                supervisor.crash(self._robot.crash)
        self._stamp_ns += period_ns
        if not self.sim_time and supervisor.phase is Phase.DISARMED and time.time_ns() - self._stamp_ns > 5 * period_ns:
            self._stamp_ns = time.time_ns()  # time lost to stalls is made up only while nothing flies
        self._announce_changes()
        self._scene.set_state(world.states[0], self._stamp_ns)
        stopped_first = self.parameters.auto_arm and not self._may_arm_itself and supervisor.phase is not Phase.ARMED
        self._elapsed_steps += self._world_running or stopped_first
        duration = self.parameters.duration
        self.finished = self.finished or (duration > 0 and self._elapsed_steps >= max(1, round(duration / period)))
        self._answers.ask(self._stamp_ns)
        self._asked_at = time.monotonic()
        self._scene.publish_state()

    def _arm_itself_when_ready(self) -> None:
        if not self._may_arm_itself:
            return
        recorder_ready = self._applied.get_subscription_count() > 0 or not self.parameters.await_recorder
        self._ready_steps += self._answers.latest is not None and recorder_ready
        if self._ready_steps >= READY_STEPS:
            if rival := self._rival():
                raise InputError(rival)
            self._may_arm_itself = False
            self._supervisor.arm("a simulation arms itself")

    def _rival(self) -> str | None:
        """Under another name or on another machine, where no claim keeps it out."""
        topic = self.resolve_topic_name(layout.ODOM)
        return (
            f"another driver publishes {topic}; choose another namespace" if self.count_publishers(topic) > 1 else None
        )

    def _announce_changes(self) -> None:
        for phase, reason in self._supervisor.changes:
            level = _level(phase, reason)
            if level == ERROR:
                self._failure = self._failure or f"{phase}: {reason}"
                self._may_arm_itself = False
            self.get_logger().info(f"{phase}: {reason}")
            self._status.publish(
                messages.report(self.get_fully_qualified_name(), self._stamp_ns, level, str(phase), {"reason": reason})
            )
        self._supervisor.changes.clear()


def _level(phase: Phase, reason: str) -> bytes:
    return ERROR if phase in (Phase.CRASHED, Phase.ESTOP) or reason == "watchdog" else OK


def _reply(response: Trigger.Response, refusal: str | None) -> Trigger.Response:
    response.success, response.message = refusal is None, refusal or ""
    return response
