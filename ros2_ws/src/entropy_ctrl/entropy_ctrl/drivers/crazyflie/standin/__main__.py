"""Run the stand-in until Ctrl-C, and print its URI."""

import argparse

from entropy_ctrl.drivers.crazyflie.standin.board import Board
from entropy_ctrl.drivers.crazyflie.standin.server import Server
from entropy_sim.interrupts import deferred_stop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="UDP port on 127.0.0.1; by default any free one")
    parser.add_argument("--volts", type=float, default=4.1, help="of the battery at the start")
    arguments = parser.parse_args()
    board = Board()
    board.volts = arguments.volts
    try:
        server = Server(board, arguments.port)
    except (OSError, OverflowError) as error:
        parser.error(f"port {arguments.port}: {error}")
    with deferred_stop() as stop:
        print(server.uri, flush=True)
        server.serve(stop)


if __name__ == "__main__":
    main()
