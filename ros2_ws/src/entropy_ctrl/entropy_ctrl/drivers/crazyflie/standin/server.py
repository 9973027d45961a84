"""CRTP over UDP on loopback: one packet a datagram, as cflib's udp:// driver has it."""

import select
import socket
import threading
import time

from entropy_ctrl.drivers.crazyflie.standin.board import Board
from entropy_sim.quadrotor.constants import PERIOD


class Server:
    def __init__(self, board: Board, port: int = 0) -> None:
        self.board = board
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", port))
        self.uri = f"udp://127.0.0.1:{self.socket.getsockname()[1]}"
        self._client: tuple[str, int] | None = None

    def exchange(self, wait: float = 0.0) -> int:
        """Hand over what has come, and send what the board has to say. Returns how many packets that was."""
        while select.select([self.socket], [], [], wait)[0]:
            packet, self._client = self.socket.recvfrom(64)
            self.board.receive(packet)
            wait = 0.0
        packets, self.board.outbox = self.board.outbox, []
        if self._client:
            for packet in packets:
                self.socket.sendto(packet, self._client)
        return len(packets)

    def serve(self, stop: threading.Event) -> None:
        """In real time. A real board's clock never stalls, so time that is lost is made up."""
        due = time.monotonic()
        while not stop.is_set():
            self.exchange(max(0.0, due - time.monotonic()))
            if time.monotonic() >= due:
                self.board.tick()
                self.exchange()
                due += PERIOD
