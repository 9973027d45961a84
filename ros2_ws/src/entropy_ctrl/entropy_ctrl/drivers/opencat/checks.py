"""The OpenCat's checks for `doctor`."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from serial.tools.list_ports import comports

from entropy_ctrl.drivers.link import Finding
from entropy_ctrl.drivers.opencat.handshake import BoardInfo
from entropy_ctrl.drivers.opencat.status import Status
from entropy_sim.opencat.state import IMU_PERIOD

CLEAR_TURN = math.radians(45)


def port_findings(port: str) -> Iterator[Finding]:
    """Check that the port exists, is permitted and is free. Opening it could reset the board, so this does not."""
    path = Path(os.path.realpath(port))
    if not (os.access(path, os.F_OK) and path.is_char_device()):
        others = ", ".join(found.device for found in comports() if found.vid is not None)
        fix = f"try {others}" if others else "no USB serial port is present; plug the robot in with a data cable"
        yield Finding("port", False, f"{port} is not a serial port", fix)
        return
    yield Finding("port", True, f"{port} exists")
    permitted = os.access(path, os.R_OK | os.W_OK)
    fix = f"join the group that `ls -l {path}` shows (`sudo usermod -aG dialout $USER`), and log in again"
    yield Finding("permission", permitted, f"you may {'' if permitted else 'not '}read and write {port}", fix)
    holders = ", ".join(_holders(path))
    detail = f"{port} is in use by {holders}" if holders else f"none of your programs has {port} open"
    yield Finding("port free", not holders, detail, "close that program")


def _holders(device: Path) -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if any(_leads_to(descriptor, device) for descriptor in (process / "fd").iterdir()):
                yield f"{(process / 'comm').read_text(errors='replace').strip()} (process {process.name})"


def _leads_to(descriptor: Path, device: Path) -> bool:
    try:
        return descriptor.readlink() == device
    except FileNotFoundError:
        return False


def link_finding(info: BoardInfo) -> Finding:
    return Finding("link rate", not info.dropped_share or None, info.pace, info.fix)


def voice_finding(info: BoardInfo) -> Finding:
    if not info.blocking_modules:
        return Finding("voice", True, "voice commands are off while the driver runs")
    detail = (
        f"voice commands stay on: turning them off would turn modules {', '.join(info.blocking_modules)} off for good"
    )
    return Finding("voice", None, detail, 'say "be quiet" to the robot, or turn those modules off in Petoi\'s app')


def yaw_sign_finding(turn: float) -> Finding:
    """`turn` is the change in yaw, in radians, after a person was asked to turn the robot to its left."""
    if abs(turn) < CLEAR_TURN:
        return Finding("yaw sign", None, "not checked", "run this in a terminal, and turn the robot when asked")
    detail = f"a turn to the left reads {math.degrees(turn):+.0f}°"
    return Finding("yaw sign", turn > 0, detail, "add --set yaw_sign=-1, or remove it if you gave it")


def board_findings(info: BoardInfo, status: Status, imu_rate: float) -> Iterator[Finding]:
    model, version = info.identity
    yield Finding("board", True, f"{model} on a BiBoard, firmware {version}")
    yield link_finding(info)
    yield voice_finding(info)

    trouble = status.battery_refusal()
    volts = "its voltage is not reported" if status.volts is None else f"{status.volts:.2f} V"
    passed = False if trouble else None if status.volts is None else True
    fix = "charge it, and hold its button to switch it on; USB alone does not drive the servos"
    yield Finding("battery", passed, f"{trouble}: {volts}" if trouble else volts, fix)

    fix = "restart the board; if it was tipped over, lay it flat"
    yield Finding("IMU", imu_rate >= 0.5 / IMU_PERIOD, f"{imu_rate:.0f} records a second", fix)
    if status.drift is not None:
        detail = f"{math.degrees(status.drift):+.1f}°/s at rest"
        fix = "keep it still, or calibrate its IMU in Petoi's app"
        yield Finding("yaw drift", not status.drift_refusal(), detail, fix)
    detail = f"roll {math.degrees(status.angles.roll):+.1f}°, pitch {math.degrees(status.angles.pitch):+.1f}°"
    fix = (
        "prop it up by 15°: roll must be positive with its right side down, and pitch with its nose down. "
        "If not, add --set roll_sign=-1 or pitch_sign=-1"
    )
    yield Finding("sensor signs", None, detail, fix)
