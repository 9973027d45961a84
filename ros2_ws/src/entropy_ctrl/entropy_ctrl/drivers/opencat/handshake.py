"""From an open port to a board that is known, fast enough and reporting. Nothing here commands a motion."""

from typing import NamedTuple

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.exchange import Exchange, Talk
from entropy_ctrl.drivers.opencat.protocol import BIBOARD, IDENTIFY, SLOWEST_FRAME, Board, Identity
from entropy_ctrl.drivers.opencat.status import Boot
from entropy_sim.errors import InputError
from entropy_sim.opencat.state import PERIOD

QUIET = 3.0  # seconds of silence that show that it is not starting, as Petoi's own host code has it
LONGEST_BOOT = 25.0
_PATIENCE = 2.0  # a board with its battery off stops to play a tune of 1.25 s
_ROUND_TRIPS = 20


class Greeting(NamedTuple):
    identity: Identity
    round_trip: float
    frame_time: float  # of the largest step

    @property
    def pace(self) -> str:
        return (
            f"a round trip takes {1e3 * self.round_trip:.1f} ms, so a frame takes up to {1e3 * self.frame_time:.0f} ms "
            f"of a period of {1e3 * PERIOD:.0f} ms"
        )

    @property
    def remedy(self) -> str:
        if self.identity.board is BIBOARD:
            return "mute the buzzer in Petoi's app, which saves 5 ms a frame, and use a USB cable with no hub"
        return "use a USB cable with no hub; only a BiBoard takes every command"


def greet(exchange: Exchange) -> Talk[Greeting]:
    identity = yield from _identify(exchange)
    board = identity.board
    exchange.status.balance = None
    if board.imu_needs_balance:  # reading the IMU would blur the round trip
        yield from exchange.set_balance(board, False, _PATIENCE)
        greeting = yield from _measure(exchange, identity)
        yield from _start_imu(exchange, board)
        return greeting
    yield from _start_imu(exchange, board)
    return (yield from _measure(exchange, identity))


def await_boot(exchange: Exchange) -> Talk[None]:
    """Any byte would answer a first boot's questions, so nothing is sent."""
    status, began = exchange.status, exchange.now

    def settled() -> bool:
        quiet = exchange.now - max(began, status.spoke_at) > QUIET
        return status.boot in (Boot.RESTED, Boot.TILTED) or (quiet and status.boot is not Boot.STARTING)

    yield from exchange.wait(LONGEST_BOOT, unless=lambda: status.prompt or settled())
    if status.prompt:
        raise InputError(
            f"the board is new, and asks {status.prompt.strip()!r}. Nothing was sent; finish its set-up in Petoi's app"
        )
    if status.boot is Boot.TILTED:
        raise InputError("the robot started tilted, so it is in its calibration pose; lay it flat and restart it")
    if status.boot is Boot.STARTING:
        raise InputError(f"the board has not finished starting after {LONGEST_BOOT:.0f} s; restart it")
    if not settled():
        raise InputError("something talks on this port, but not as an OpenCat does; nothing was sent")
    status.boot = Boot.RESTED


def _identify(exchange: Exchange) -> Talk[Identity]:
    for _ in range(2):
        if identity := protocol.identify((yield from exchange.ask(IDENTIFY, _PATIENCE))):
            return identity
    raise InputError(f"no OpenCat answers at {protocol.BAUD} baud; check the port and the cable, and switch it on")


def _start_imu(exchange: Exchange, board: Board) -> Talk[None]:
    status = exchange.status
    for _ in range(3):  # a NyBoard's command is a toggle, and a BiBoard's toggles the balance instead if it is cut
        if (yield from exchange.ask(board.stream, _PATIENCE))[-1:] == [board.stream.acks[0]]:
            yield from exchange.set_balance(board, board.imu_needs_balance, _PATIENCE)
            status.records = 0
            yield from exchange.wait(_PATIENCE, unless=lambda: status.records)
            if status.records:
                return
    raise InputError(f"the {board.name} sends no IMU records; load the standard firmware, and leave camera mode")


def _measure(exchange: Exchange, identity: Identity) -> Talk[Greeting]:
    times = []
    for _ in range(_ROUND_TRIPS):
        began = exchange.now
        if not (yield from exchange.ask(IDENTIFY, _PATIENCE)):
            raise InputError("the board has stopped answering; check the cable")
        times.append(exchange.now - began)
    round_trip = sorted(times)[len(times) // 4]  # the slow ones are those that this machine held up
    reply = identity.model, identity.version, *IDENTIFY.acks
    greeting = Greeting(identity, round_trip, identity.board.frame_time(round_trip, reply))
    if greeting.frame_time > SLOWEST_FRAME:
        raise InputError(f"the link is too slow: {greeting.pace}; {greeting.remedy}")
    return greeting
