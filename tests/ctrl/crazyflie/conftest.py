"""The link and the real cflib over UDP on loopback, to the stand-in. Time is the stand-in's, and passes in lockstep."""

import threading
from collections import deque
from contextlib import contextmanager

import pytest

from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import open_robot
from entropy_ctrl.supervisor import Supervisor
from entropy_policies.bags.layout import Phase

pytest.importorskip("cflib")

from entropy_ctrl.drivers.crazyflie.link import CrazyflieLink
from entropy_ctrl.drivers.crazyflie.standin.board import Board
from entropy_ctrl.drivers.crazyflie.standin.server import Server


class Air:
    """Between the server and the board: it keeps what is sent up, and delays or drops what comes down."""

    def __init__(self, board):
        self.board, self.outbox, self.sent = board, [], []
        self.delay, self.passes = 0, lambda packet: True
        self._flying = deque()

    def receive(self, packet):
        self.sent.append(packet)
        self.board.receive(packet)
        self._carry()

    def tick(self):
        self.board.tick()
        self._carry()

    def _carry(self):
        self._flying += ((self.board.now, packet) for packet in self.board.outbox if self.passes(packet))
        self.board.outbox.clear()
        while self._flying and self._flying[0][0] + 10 * self.delay <= self.board.now:
            self.outbox.append(self._flying.popleft()[1])


class Bench:
    """It does in each step what the driver node and the policy node do."""

    def __init__(self):
        self.board = Board()
        self.body = self.board.body.robots[0]
        self.air = Air(self.board)
        self.server = Server(self.air)
        self.link = self.pilot = None
        self.each_step = lambda: None
        self.has_crashed = False

    @contextmanager
    def real_time(self):
        stop = threading.Event()
        thread = threading.Thread(target=self.server.serve, args=(stop,))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def open(self, reference="here", settle=True, constants="", **options):
        self.robot = robot = open_robot("quadrotor-rates", reference, constants=constants)
        parameters = DriverParameters(robot=robot.name, driver="crazyflie", port=self.server.uri, **options)
        self.supervisor = Supervisor(robot.warm_stop(), 4, robot.response, robot.period, parameters.watchdog)
        with self.real_time():
            self.link = CrazyflieLink(robot, parameters, lambda: self.board.now / 1000)
        self._echoed = threading.Event()
        self.link.radio.crazyflie.add_port_callback(0, lambda _: self._echoed.set())
        if settle:
            self.until(lambda: not self.link.refusal())
        return self.link

    def pass_time(self):
        self.link.radio.flush(30)
        self.server.exchange()
        self.air.tick()
        self.has_crashed |= bool(self.body["crashed"])
        # A console packet follows the rest, so once cflib has handled it, it has handled them all.
        self._echoed.clear()
        self.air.outbox.append(b"\0.")
        self.server.exchange()
        assert self._echoed.wait(30)

    def step(self):
        link, supervisor, answer = self.link, self.supervisor, None
        self.each_step()
        if supervisor.phase is Phase.ARMED:
            if self.pilot and self.pilot.step(link.state.tolist(), self.board.now * 10**6):
                answer = self.robot.reachable(self.pilot.command), self.pilot.source
            if trouble := link.trouble():
                supervisor.stop(trouble)
        command, _ = supervisor.decide(link.state, answer)
        link.step(command if supervisor.moving or supervisor.phase is Phase.STOPPING else None)
        if crash := link.crash():
            supervisor.crash(crash)
        self.pass_time()

    def run(self, steps):
        for _ in range(steps):
            self.step()

    def until(self, condition, steps=1500):
        """Returns how many steps it took."""
        for step in range(steps):
            if condition():
                return step
            self.step()
        raise AssertionError(f"{self.supervisor.changes}; {self.link.refusal()}")

    def take_off(self, steps=250, policy=""):
        assert not self.link.refusal()
        self.pilot = self.robot.pilot(self.robot.load_policy(policy), True)
        self.supervisor.arm("arm")
        self.run(steps)

    def lands(self):
        """Returns why."""
        self.until(lambda: self.supervisor.phase is Phase.DISARMED)
        assert self.body["position"][2] < 0.06
        self.run(30)
        assert not self.has_crashed and self.body["position"][2] < 0.013 and not self.body["targets"].any()
        return self.supervisor.reason

    def close(self):
        if self.link:
            with self.real_time():
                self.link.close()
        self.link = None


@pytest.fixture(scope="session")
def closings():
    """cflib takes a second to close, which the next test need not wait for."""
    threads = []
    yield threads
    for thread in threads:
        thread.join()


@pytest.fixture
def bench(closings):
    bench = Bench()
    yield bench

    def close():
        if bench.link:
            bench.link.radio.close()
        bench.server.socket.close()

    closings.append(threading.Thread(target=close))
    closings[-1].start()
