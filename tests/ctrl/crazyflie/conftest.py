"""The link and the real cflib over UDP on loopback, to the stand-in. Time is the stand-in's, and passes in lockstep."""

import queue
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_ctrl.supervisor import Supervisor
from entropy_policies.bags.layout import Phase

pytest.importorskip("cflib")

from cflib.crtp import radiodriver
from cflib.crtp.crtpstack import CRTPPacket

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
        self.uri = self.server.uri
        self.link = self.controller = None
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
        self.robot = robot = Robot("quadrotor-rates", reference, constants=constants)
        parameters = DriverParameters(robot=robot.name, driver="crazyflie", port=self.uri, **options)
        response = robot.spec.actuators.response
        self.supervisor = Supervisor(robot.controlled_stop(), 4, response, robot.period, parameters.watchdog)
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

    def stall(self, seconds):
        """The driver's process stands still, with an answer waiting, while the board goes on."""
        periods = round(seconds * 100)
        for _ in range(periods - 1):
            self.air.tick()
        self.pass_time()
        self.step(periods)

    def step(self, periods=1):
        link, supervisor, answer = self.link, self.supervisor, None
        self.each_step()
        if supervisor.phase is Phase.ARMED:
            if self.controller and self.controller.step(link.state.tolist(), self.board.now * 10**6) is not None:
                answer = self.robot.reachable(self.controller.command), self.controller.source
            if trouble := link.trouble():
                supervisor.stop(trouble)
        command, _ = supervisor.decide(link.state, answer, periods, link.interrupted)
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
        self.controller = self.robot.controller(self.robot.load_policy(policy), True)
        self.link.on_arming()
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


class Crazyradio:
    """The USB dongle under cflib's own radio driver. Each packet that gets through brings one back in its ack."""

    version = 0.99
    TRIES = 10  # in a period. In a fade, each try and its three repeats take about a millisecond.

    def __init__(self, board):
        self.board, self.faded = board, False
        self._turns, self._asked = queue.SimpleQueue(), queue.SimpleQueue()

    def __getattr__(self, setting):
        return lambda *_: None

    def send_packet(self, packet):
        self._asked.put(bytes(packet))
        return self._turns.get()

    def exchange(self, wait):
        """Carries one packet, if cflib sends one. Returns whether it or its ack held anything."""
        try:
            packet = self._asked.get(timeout=wait)
        except queue.Empty:
            return False
        data = b"" if self.faded else self._answer(packet)
        self._turns.put(SimpleNamespace(ack=not self.faded, data=data, retry=0, powerDet=False))
        return packet[0] & 0xF3 != 0xF3 or len(data) > 1

    def until_asked(self):
        """By its next packet, cflib has dealt with the last ack."""
        with suppress(queue.Empty):
            self._asked.put(self._asked.get(timeout=1))

    def _answer(self, packet):
        if packet == b"\xff\x05\x01":  # safelink, in which a bit of each ack's header alternates
            return packet
        self.board.receive(packet)
        data = self.board.outbox.pop(0) if self.board.outbox else b"\xf3"
        return bytes([data[0] & 0xF3 | packet[0] & 4]) + data[1:]


class RadioBench(Bench):
    """Through `radio://`, so that cflib's retries and queues run, and what is not collected waits on the board."""

    def __init__(self):
        super().__init__()
        self.dongle, self.uri = Crazyradio(self.board), f"radio://0/80/2M/{self.server.socket.getsockname()[1]}"
        self.server.serve = self.serve

    def open(self, *arguments, **options):
        """cflib's limit on how long a packet may wait to be sent is put on the board's clock."""
        link = super().open(*arguments, **options)
        waiting = link.radio.crazyflie.link.out_queue

        def put(packet, block, seconds):
            deadline = self.board.now + 1000 * seconds
            while self.board.now < deadline:
                with suppress(queue.Full):
                    return queue.Queue.put(waiting, packet, block, 0.01)
            raise queue.Full

        waiting.put = put
        return link

    def serve(self, stop):
        due = time.monotonic()
        while not stop.is_set():
            self.dongle.exchange(0.01)
            if time.monotonic() > due:
                self.board.tick()
                due = time.monotonic() + 0.01

    def pass_time(self):
        radio = self.link.radio
        for _ in range(Crazyradio.TRIES):
            radio.flush(0.0002)
            if radio.lost or not (self.dongle.exchange(1) or self.dongle.faded or self._has_work()):
                break
        self.board.tick()
        self.has_crashed |= bool(self.body["crashed"])
        for _ in range(3 * (not self.dongle.faded and not radio.lost)):
            self.dongle.exchange(1)
        if cable := radio.crazyflie.link:
            self.dongle.until_asked()
            self._echoed.clear()
            cable.in_queue.put(CRTPPacket(0, b"."))
            self._echoed.wait(0.002 if self.dongle.faded else 0.05)

    def _has_work(self):
        radio = self.link.radio
        return radio._outbox or radio._sending or radio.crazyflie.link.out_queue.qsize()


@pytest.fixture(scope="session")
def closings():
    """cflib takes a second to close, which the next test need not wait for."""
    threads = []
    yield threads
    for thread in threads:
        thread.join()


@pytest.fixture
def radio_bench(closings, monkeypatch):
    bench = RadioBench()
    monkeypatch.setattr(radiodriver, "Crazyradio", Mock(return_value=bench.dongle, DR_2MPS=2))
    monkeypatch.setattr(radiodriver.RadioManager, "_radios", [])
    monkeypatch.setattr(radiodriver, "_nr_of_retries", 100)
    yield bench
    bench.dongle.faded = False

    def close():
        with bench.real_time():
            bench.link.radio.close()
        bench.server.socket.close()

    closings.append(threading.Thread(target=close))
    closings[-1].start()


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
