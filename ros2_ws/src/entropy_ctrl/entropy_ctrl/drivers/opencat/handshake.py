"""The handshake: identify the board, time the link and start the IMU. Nothing here commands a motion."""

from typing import NamedTuple

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.exchange import ACK_TIMEOUT, Dialogue, Exchange
from entropy_ctrl.drivers.opencat.protocol import IDENTIFY, SLOWEST_FRAME, Identity
from entropy_ctrl.drivers.opencat.status import Boot
from entropy_sim.errors import InputError
from entropy_sim.opencat.state import PERIOD

QUIET = 3.0  # seconds of silence that show that it is not starting, as Petoi's own host code has it
LONGEST_BOOT = 25.0
_TIMEOUT = 2.0  # a board with its battery off stops to play a tune of 1.25 s
_ROUND_TRIPS = 20
_BEEP = 0.005  # s before each command, unless it is muted
_LEAST_ROUND_TRIP = 0.003  # the firmware's wait, and the bytes on the wire


class BoardInfo(NamedTuple):
    identity: Identity
    round_trip: float
    frame_time: float  # of the largest step
    voice_off: bool = False  # whether we have turned voice commands off
    blocking_modules: str = ""  # the modules that kept us from that, by their letters

    @property
    def dropped_share(self) -> float:
        """The share of commands that is dropped, if every one is of the largest step."""
        return max(0.0, 1 - PERIOD / self.frame_time)

    @property
    def pace(self) -> str:
        margin = 1e3 * (PERIOD - self.frame_time)
        outcome = f"drops up to {self.dropped_share:.1%} of the commands" if margin < 0 else f"leaves {margin:.1f} ms"
        return (
            f"a round trip takes {1e3 * self.round_trip:.1f} ms, so a frame takes up to {1e3 * self.frame_time:.1f} ms "
            f"of a period of {1e3 * PERIOD:.0f} ms, which {outcome}"
        )

    @property
    def fix(self) -> str:
        may_beep = self.round_trip > _LEAST_ROUND_TRIP + _BEEP
        return (
            "mute the buzzer in Petoi's app, which saves 5 ms a frame, and " * may_beep + "use a USB cable with no hub"
        )


def handshake(exchange: Exchange) -> Dialogue[BoardInfo]:
    identity = yield from _identify(exchange)
    exchange.status.balance, exchange.status.board_yaw_sign = None, identity.yaw_sign
    yield from stop_imu(exchange, _TIMEOUT)  # before 260122, its records fill the line and hold up every reply
    info = yield from _measure(exchange, identity)
    yield from _start_imu(exchange)
    modules = protocol.active_modules((yield from exchange.ask(protocol.READ_MODULES, _TIMEOUT)))
    if "A" not in modules:
        return info
    if blocking_modules := modules - protocol.spared_modules(identity):
        return info._replace(blocking_modules="".join(sorted(blocking_modules)))
    yield from exchange.ask(protocol.VOICE_OFF, _TIMEOUT)
    return info._replace(voice_off=True)


def stop_imu(exchange: Exchange, timeout: float = ACK_TIMEOUT) -> Dialogue[None]:
    """Stop its records, and its reflexes."""
    yield from exchange.stop_reflexes(timeout)
    yield from exchange.ask(protocol.STOP_IMU, timeout)
    yield from exchange.stop_reflexes(timeout)  # a command that was cut has toggled them


def await_boot(exchange: Exchange) -> Dialogue[None]:
    """Wait until the board has started. Send nothing, since any byte would answer a first boot's questions."""
    status, began = exchange.status, exchange.now

    def booted() -> bool:
        quiet = exchange.now - max(began, status.spoke_at) > QUIET
        return status.boot in (Boot.RESTED, Boot.TILTED) or (quiet and status.boot is not Boot.STARTING)

    yield from exchange.wait(LONGEST_BOOT, unless=lambda: status.prompt or booted())
    if status.prompt:
        raise InputError(
            f"the board is new, and asks {status.prompt.strip()!r}. Nothing was sent; finish its set-up in Petoi's app"
        )
    if status.boot is Boot.TILTED:
        raise InputError("the robot started tilted, so it is in its calibration pose; lay it flat and restart it")
    if status.boot is Boot.STARTING:
        raise InputError(f"the board has not finished starting after {LONGEST_BOOT:.0f} s; restart it")
    if not booted():
        raise InputError("something talks on this port, but not as an OpenCat does; nothing was sent")
    protocol.identify(list(status.banner))  # refuse it now, since any command would turn its reflexes on
    status.boot = Boot.RESTED


def _identify(exchange: Exchange) -> Dialogue[Identity]:
    for attempt in range(3):
        if identity := protocol.identify((yield from exchange.ask(IDENTIFY, _TIMEOUT))):
            return identity
        if attempt and exchange.unanswered:  # a board that was busy acks two fused questions, but gives no name
            break
    raise InputError(f"no OpenCat answers at {protocol.BAUD} baud; check the port and the cable, and switch it on")


def _start_imu(exchange: Exchange) -> Dialogue[None]:
    """Start the IMU's records, and wait until the yaw drift is known."""
    status = exchange.status
    for _ in range(2):  # if the command is cut, it toggles the reflexes instead
        status.records = 0
        yield from exchange.ask(protocol.START_IMU, _TIMEOUT)
        yield from exchange.stop_reflexes(_TIMEOUT)
        yield from exchange.wait(_TIMEOUT, unless=lambda: status.records > 1 and status.drift is not None)
        if status.records > 1:
            return
    raise InputError("the BiBoard sends no IMU records; load the standard firmware, and leave camera mode")


def _measure(exchange: Exchange, identity: Identity) -> Dialogue[BoardInfo]:
    times: list[float] = []
    lost = 0
    while len(times) < _ROUND_TRIPS:
        began = exchange.now
        if (yield from exchange.ask(IDENTIFY, _TIMEOUT)):
            times.append(exchange.now - began)
        elif (lost := lost + 1) > 1:
            raise InputError("the board has stopped answering; check the cable")
    round_trip = sorted(times)[len(times) // 4]  # the slow ones are those that this machine held up
    info = BoardInfo(identity, round_trip, protocol.frame_time(round_trip, identity))
    if info.frame_time > SLOWEST_FRAME:
        raise InputError(f"the link is too slow: {info.pace}; {info.fix}")
    return info
