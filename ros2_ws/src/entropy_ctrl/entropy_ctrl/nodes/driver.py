"""The driver node: arming, the watchdog and the two stops, the same for a simulation and for hardware."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.drivers.link import open_link
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import COMMANDS, KEEP_ALL, WARN, StackNode, polled, reply
from entropy_ctrl.nodes.command_inbox import CommandInbox
from entropy_ctrl.nodes.driver_changes import AnnouncedReference, Duration, Faults
from entropy_ctrl.nodes.stamps import ClockStamps, Stamps
from entropy_ctrl.nodes.state_publisher import StatePublisher
from entropy_ctrl.nodes.status import Status
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.rclpy_compat import received_ns, take_all
from entropy_ctrl.robots import Robot
from entropy_ctrl.scheduling import HOW_TO_ALLOW, Jitter, request_real_time
from entropy_ctrl.stack import require_driver_fit
from entropy_ctrl.supervisor import Supervisor
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase, Source
from entropy_sim.errors import InputError

# Simulated time stands still while a lockstep driver waits, so it can be patient.
LOCKSTEP_WATCHDOG = 2.0
# Seconds of answered states before it arms itself, during which the other nodes finish discovering each other.
READY_TIME = 0.2
JITTER_SAMPLE = 0.5  # seconds, so that the first request to arm can be judged too


class DriverNode(StackNode[DriverParameters]):
    settable = ("fault",)

    def __init__(self) -> None:
        super().__init__("driver", DriverParameters)
        parameters = self.parameters
        self._robot = robot = Robot.of(parameters)
        require_driver_fit(parameters)
        self._auto_arm = parameters.auto_arm and not parameters.hardware
        stop, response = robot.controlled_stop(), robot.spec.actuators.response
        self._supervisor = Supervisor(stop, len(robot.actuators), response, robot.period, parameters.watchdog)
        self._inbox = CommandInbox(robot)
        self._state_topic, self._command_topic = map(self.resolve_topic_name, (robot.spec.state.topic, layout.COMMAND))
        self._steps = self._missed = self._elapsed_steps = 0
        self._start_episode()

        self._applied_message = JointState(name=robot.actuators)
        self._applied = self.create_publisher(JointState, layout.APPLIED, KEEP_ALL)
        self._status = Status(self)
        if parameters.lockstep:
            self._commands = self.create_subscription(JointState, layout.COMMAND, self._step_on_answer, COMMANDS)
        else:
            self._commands = polled(self, JointState, layout.COMMAND, COMMANDS)

        self._jitter = Jitter(robot.period)
        if parameters.hardware:
            if not request_real_time():
                self.get_logger().warning(f"running without a real-time priority; {HOW_TO_ALLOW}")
            self._jitter.sample(JITTER_SAMPLE)
        self._link = open_link(robot, parameters)
        with ExitStack() as on_failure:
            on_failure.callback(self._link.close)
            self._link.connect(self)
            self._states = StatePublisher(self, robot, self._link)
            on_failure.pop_all()
        self._faults, self._duration = Faults(self, self._link), Duration(self, robot.period)
        self._reference = AnnouncedReference(self, robot) if parameters.hardware else None
        # Only once the link is open: an earlier request would be queued, and arm it after its caller had given up.
        self.create_service(SetBool, "arm", lambda request, response: reply(response, self._arm(request.data)))
        self._offer("estop", self._estop)
        self._offer("clear_estop", self._supervisor.clear_estop)
        self._offer("reset", self._reset)
        self._stamps = (
            ClockStamps(robot.period, lambda: self.get_clock().now().nanoseconds)
            if self.sim_time and self._link.paced
            else Stamps(robot.period, self._link.paced, self.sim_time)
        )
        self._asked_at = self._decided_at = time.monotonic()
        self.every(robot.period, self._tick)

    async def change(self, name: str, parameters: DriverParameters) -> str:
        if parameters.hardware:
            raise InputError("faults are for simulation")
        return self._faults.inject(parameters.fault)

    def health(self) -> tuple[bytes, str]:
        problem, self._inbox.problem = self._inbox.problem, None
        phase, reason = self._supervisor.phase, self._supervisor.reason
        if phase is Phase.DISARMED and (refusal := self._refusal()):
            problem = f"it cannot be armed: {refusal}"
        sentence = f"{phase}: {reason}" + "; it can be armed" * (phase is Phase.DISARMED)
        return (WARN, problem) if problem else (self._status.level(phase, reason), sentence)

    def summary(self) -> dict[str, object]:
        inbox = self._inbox
        return {
            "steps": self._steps,
            "missed": self._missed + self._link.missed,
            "late": inbox.late,
            "rejected": inbox.rejected,
            "latency_p50_ms": inbox.latencies.percentile_ms(50),
            "latency_p99_ms": inbox.latencies.percentile_ms(99),
            "failed": self._status.first_failure is not None,
            "failure": self._status.first_failure,
        }

    def wind_down(self) -> None:
        """Make the controlled stop: a simulation as fast as it goes, and anything else a period at a time."""
        self._may_arm_itself = False
        self._supervisor.stop("the duration is over" if self.finished else "shutdown")
        with closing(self._link):
            try:
                # The executor goes on, so that the emergency stop still works.
                while self._link.paced and self._supervisor.phase is Phase.STOPPING and self.executor is not None:
                    self.executor.spin_once()
            finally:
                self._stop_without_ros()
            self._step()
            time.sleep(0.05)  # the policy node must get the status before a simulation races through its stop
            while self._supervisor.phase is Phase.STOPPING:
                self._step()

    def _stop_without_ros(self) -> None:
        """Finish the controlled stop through the link alone, in case an error in the node keeps recurring."""
        link, supervisor = self._link, self._supervisor
        while link.paced and supervisor.phase is Phase.STOPPING:
            command, _ = supervisor.decide(link.state, None, interrupted=link.interrupted)
            link.step(command if supervisor.phase is Phase.STOPPING else None)
            time.sleep(self._robot.period - time.monotonic() % self._robot.period)

    def _offer(self, name: str, action: Callable[[], str | None]) -> None:
        self.create_service(Trigger, name, lambda _, response: reply(response, action()))

    def _arm(self, wanted: bool) -> str | None:
        self._may_arm_itself = False
        if not wanted:
            self._supervisor.stop("disarm")
            return None
        if self._supervisor.phase is Phase.DISARMED:
            self._jitter.skip()  # loading a reference and waking a base block, which is no fault of the computer
            if refusal := self._refusal(patient=True):
                return refusal
            self._link.on_arming()
            if refusal := self._refusal():  # some bases report their state only once they are commanded
                return refusal
        return self._supervisor.arm("arm")

    def _refusal(self, patient: bool = False) -> str | None:
        refusal = self._reference.refusal(patient) if self._reference else None
        refusal, parameters = refusal or self._publisher_conflict() or self._link.refusal(), self.parameters
        if refusal or not parameters.hardware:
            return refusal
        out_of_bounds = self._robot.out_of_bounds(self._link.state, parameters.geofence, parameters.ceiling)
        return out_of_bounds or self._jitter.refusal()

    def _trouble(self) -> str | None:
        # On hardware a replayed bag is a conflict too, since the policy node would obey its goals and its cmd_vel.
        return self._link.trouble() or self._publisher_conflict(of_states=self._link.paced)

    def _publisher_conflict(self, of_states: bool = True) -> str | None:
        """Describe a second driver or controller. The node lock misses those with another name or on another host."""
        if of_states and self.count_publishers(self._state_topic) > 1:
            return f"another driver or a bag publishes {self._state_topic}; choose another namespace"
        # The count alone is not enough: a controller that was killed stays listed for many seconds.
        if self._inbox.duplicated and self.count_publishers(self._command_topic) > 1:
            return f"two controllers answer on {self._command_topic}; stop one"
        return None

    def _estop(self) -> None:
        self._supervisor.estop()
        if self._link.paced:
            self._link.step(None)  # now, and not at the next period

    def _reset(self) -> str | None:
        if self._link.paced and self._supervisor.phase in (Phase.ARMED, Phase.STOPPING):
            return "it is moving; disarm it first"
        refusal = self._supervisor.reset()
        if not refusal:
            self._link.reset()
            self._faults.after_reset()
            self._start_episode()
        return refusal

    def _start_episode(self) -> None:
        self._has_moved, self._may_arm_itself, self._ready_steps = False, self._auto_arm, 0

    def _step_on_answer(self, command: JointState) -> None:
        self._inbox.receive(command, time.time_ns(), self._supervisor.moving)
        if self._inbox.latest and (self._has_moved or self._supervisor.phase is Phase.ARMED):
            self._step()

    def _tick(self) -> None:
        supervisor, waited = self._supervisor, time.monotonic() - self._asked_at
        period = self._robot.period
        self._jitter.tick(time.monotonic())
        for command, record in take_all(self._commands):
            self._inbox.receive(command, received_ns(record), supervisor.moving)
        if self.parameters.lockstep:
            if supervisor.phase is Phase.ARMED and not self._inbox.latest:
                if waited < LOCKSTEP_WATCHDOG:
                    return
                supervisor.stop("watchdog")
        elif isinstance(self._stamps, ClockStamps):
            if not self._stamps.is_due() and waited < self.parameters.state_timeout:
                return
        elif supervisor.moving and not self._inbox.latest and waited < period / 2:
            # The last tick came late, and its state has had no time to be answered.
            self._missed += 1
            return
        elif supervisor.moving:
            self._missed += max(0, int(waited / period) - 1)
        self._step()

    def _step(self) -> None:
        """Apply the answer to the last state, and publish the next."""
        supervisor, link, period = self._supervisor, self._link, self._robot.period
        self._arm_itself_when_ready()
        if supervisor.phase is Phase.ARMED and (trouble := self._trouble()):
            self._status.trouble = trouble
            supervisor.stop(trouble)
        # Hardware goes on while this process is held up, so its watchdog counts the periods that were lost too.
        now = time.monotonic()
        periods, self._decided_at = max(1, round((now - self._decided_at) / period)) if link.paced else 1, now
        command, source = supervisor.decide(link.state, self._inbox.latest, periods, link.interrupted)
        powered = supervisor.moving or supervisor.phase is Phase.STOPPING
        link.step(command if powered else None)
        self._steps += supervisor.moving
        self._missed += source == Source.HELD
        self._has_moved |= supervisor.moving
        applied = self._applied_message
        applied.header.stamp, applied.header.frame_id = messages.stamp_at(self._stamps.now_ns), str(source)
        sent = command if powered else self._robot.rest if link.braking is None else link.braking
        messages.write_command(applied, sent.tolist(), self._robot.by_position, self._robot.by_effort)
        self._applied.publish(applied)

        if (crash := link.crash()) and (supervisor.phase is Phase.ARMED or not self._robot.spec.falls_in_stop):
            supervisor.crash(crash)
        self._stamps.advance(disarmed=supervisor.phase is Phase.DISARMED)
        self._announce_changes()
        self._states.prepare(self._stamps.now_ns)
        stopped_first = self._auto_arm and not self._may_arm_itself and supervisor.phase is not Phase.ARMED
        self._elapsed_steps += self._has_moved or stopped_first
        self.finished = self.finished or self._duration.is_over(self._elapsed_steps)
        self._inbox.expect(self._stamps.now_ns)
        self._asked_at = time.monotonic()
        self._states.publish_state()

    def _arm_itself_when_ready(self) -> None:
        if not self._may_arm_itself:
            return
        recorder_ready = self._applied.get_subscription_count() > 0 or not self.parameters.await_recorder
        self._ready_steps += self._inbox.latest is not None and recorder_ready
        if self._ready_steps * self._robot.period >= READY_TIME and not self._link.refusal():
            if conflict := self._publisher_conflict():
                raise InputError(conflict)
            self._may_arm_itself = False
            self._link.on_arming()
            self._supervisor.arm("a simulation arms itself")

    def _announce_changes(self) -> None:
        for phase, reason in self._supervisor.changes:
            if self._status.announce(phase, reason, self._stamps.now_ns, self._link):
                self._may_arm_itself = False
        self._supervisor.changes.clear()
        self._faults.publish(self._stamps.now_ns)
