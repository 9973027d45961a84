"""Whether a Crazyflie is fit to fly. `doctor` shows every finding, and arming is refused on the first that fails."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from transforms3d.euler import quat2euler

from entropy_ctrl.drivers.crazyflie.battery import Battery
from entropy_ctrl.drivers.crazyflie.radio import Radio
from entropy_ctrl.drivers.crazyflie.telemetry import Status, Telemetry
from entropy_ctrl.drivers.link import Finding
from entropy_sim.errors import InputError
from entropy_sim.quadrotor import constants as stock
from entropy_sim.quadrotor.airframe import CRAZYFLIE, airframe
from entropy_sim.quadrotor.constants import LONGEST_RADIO_DELAY, MAX_THRUST, REST_HEIGHT, VOLUME_HALF_WIDTH
from entropy_sim.robot_constants import Constants

RESTART = "switch it off and on, and restart the driver"
_SLOWEST_RATE = 80
_LARGEST = {"mass": (0.25, "kg"), "arm": (0.08, "m"), "max_thrust": (1.5, "N")}  # of a build on a brushed board
_DECKS = {"bcLighthouse4": "Lighthouse", "bcLoco": "Loco", "bcFlow2": "Flow", "bcFlow": "Flow"}
_GAINS = {
    f"{loop}_{term}": gain
    for loop, gains in [
        ("pid_rate.roll", stock.TILT_RATE_PID),
        ("pid_rate.pitch", stock.TILT_RATE_PID),
        ("pid_rate.yaw", stock.YAW_RATE_PID),
        ("pid_attitude.yaw", stock.YAW_PID),
    ]
    for term, gain in zip(("kp", "ki", "kd"), gains, strict=False)
}
# Variances, in m^2 and (m/s)^2. The steadiness is what cflib's reset_estimator waits for.
_CONVERGED, _STEADY, _LOST = 0.01, 0.001, 0.05
_FLOW_HEIGHT = 0.25  # m. A Flow deck sees motion from 8 cm, and the variances take a moment to show it.
_POSE_DISTANCE, _POSE_ANGLE = 0.1, math.radians(15)
_FLOOR_MARGIN, _RESTING_SPEED, _RESTING_TILT = 0.08, 0.2, math.radians(10)
_BLOCKED = {
    Status.LOCKED: ("its firmware has locked the motors", RESTART),
    Status.DECK_FAULT: ("a deck reports a fault", f"seat the decks again, {RESTART}"),
    Status.TUMBLED: ("it has tumbled", "stand it upright"),
    Status.CRASHED: ("its firmware has seen a crash", "call reset"),
}


class Pose(NamedTuple):
    position: np.ndarray
    attitude: np.ndarray | None  # a single marker has none


def require_crazyflie(constants: Constants) -> None:
    """Refuse a robot config that the stock firmware would not fly as it is simulated."""
    frame, start = airframe(constants), "the robot config is not a Crazyflie's"
    for name, (most, unit) in _LARGEST.items():
        if constants.get(name, 0) > most:
            raise InputError(
                f"{start}: its {name} is {constants[name]:g} {unit}, and the driver takes {most:g} at most"
            )
    if frame.min_collective < CRAZYFLIE.min_collective:
        raise InputError(f"{start}: with over 3 times its weight in thrust, it needs less thrust than can be sent")
    own, usual = (one.tilt_rate_pid + one.yaw_rate_pid for one in (frame, CRAZYFLIE))
    if not np.allclose(own, usual, rtol=0.01):
        fix = "check arm and the inertias, and give no gains"
        raise InputError(f"{start}: its rate loop does not have the firmware's stock gains; {fix}")


def deck_of(radio: Radio) -> str | None:
    return next((name for key, name in _DECKS.items() if radio.parameter(f"deck.{key}") == 1), None)


def blocked(status: Status) -> tuple[str, str] | None:
    """Why the firmware keeps the motors off, and what to do about it."""
    return next((why for bit, why in _BLOCKED.items() if bit in status), None)


def estimate_is_lost(heard: Telemetry, deck: str | None) -> bool:
    return not _variances(heard, deck)[-1].max() < _LOST


def preflight(radio: Radio, heard: Telemetry, battery: Battery, pose: Pose | None) -> Iterator[Finding]:
    """The checks before arming. `pose` is the external one, if it is fresh."""
    full_thrust = radio.thrust_scale * MAX_THRUST
    yield Finding("firmware", True, f"{radio.release}, whose full thrust is {full_thrust:g} N for a stock rotor")

    odd = [name for name, gain in _GAINS.items() if not math.isclose(radio.parameter(name), gain, rel_tol=0.01)]
    detail = f"{odd[0]} is {radio.parameter(odd[0]):g}, not {_GAINS[odd[0]]:g}" if odd else "the stock PID gains"
    yield Finding("board", not odd, detail, "policies are trained for a brushed Crazyflie 2 with its default gains")

    rate, trip = heard.rate(), statistics.median(heard.round_trips or [math.inf])
    fast = rate >= _SLOWEST_RATE and trip <= LONGEST_RADIO_DELAY
    fix = f"it needs {_SLOWEST_RATE} Hz and {1e3 * LONGEST_RADIO_DELAY:g} ms: use 2M, a free channel and its own radio"
    yield Finding("link rate", fast, f"states at {rate} Hz, and a round trip of {1e3 * trip:.0f} ms", fix)

    started = heard.status & (Status.CAN_ARM | Status.ARMS_ITSELF | Status.CAN_FLY)
    why = blocked(heard.status) or (None if started else ("it is still calibrating", "leave it still and level"))
    yield Finding("supervisor", not why, *why or ("ready", ""))

    volts = heard.volts[-1]
    detail = f"the battery has {volts:.2f} V, and sags by {battery.sag:.2f} V in flight"
    fix = f"charge it to {battery.arming_volts:.2f} V or more"
    why = ("it is on its charging cable", "unplug it") if heard.on_cable else None
    yield Finding("battery", round(volts, 2) >= battery.arming_volts and not why, *why or (detail, fix))

    deck = deck_of(radio)
    source = f"a {deck} deck" if deck else "external_pose" if pose else None
    fix = "fit a Flow, Lighthouse or Loco deck, or publish external_pose"
    yield Finding("position source", bool(source), source or "nothing tells it where it is", fix)
    yield _estimate(heard, deck, pose)
    yield _stance(heard)


def manual_checks(heard: Telemetry) -> Iterator[Finding]:
    angles = ", ".join(f"{math.degrees(angle):.0f}" for angle in quat2euler(heard.attitude))
    detail = f"x, y, z are {', '.join(f'{part:.2f}' for part in heard.position)} m; roll, pitch, yaw {angles} degrees"
    fix = (
        "at yaw 0, moving it forward, left and up must raise x, y and z; left side up, nose down, nose left the angles"
    )
    yield Finding("sensor signs", None, detail, fix)
    fix = "with the thrust upgrade kit or another weight, train with a --robot-config that gives mass and max_thrust"
    detail = "shipped policies assume stock motors and about 32 g; a take-off that shows otherwise is aborted"
    yield Finding("thrust", None, detail, fix)


def _variances(heard: Telemetry, deck: str | None) -> np.ndarray:
    """The recent variances, a row a log. A Flow deck cannot observe x and y, nor near the floor their rates."""
    variances = np.array(heard.variances)
    if deck != "Flow":
        return variances
    return variances[:, 2:] if heard.position[2] > _FLOW_HEIGHT else variances[:, [2, 5]]


def _estimate(heard: Telemetry, deck: str | None, pose: Pose | None) -> Finding:
    variances = _variances(heard, deck)
    steady = len(variances) == heard.variances.maxlen and np.ptp(variances, axis=0).max() < _STEADY
    if not (steady and variances.max() < _CONVERGED):
        detail = f"the estimate has not converged (a variance of {variances.max():.2g} in the last 2 s)"
        return Finding("estimate", False, detail, "leave it still, where its positioning can see it")
    if pose:
        apart = math.dist(pose.position, heard.position)
        angle = 0.0 if pose.attitude is None else 2 * math.acos(min(1.0, abs(pose.attitude @ heard.attitude)))
        if apart > _POSE_DISTANCE or angle > _POSE_ANGLE:
            detail = f"the estimate is {apart:.2f} m and {math.degrees(angle):.0f} degrees from external_pose"
            return Finding("estimate", False, detail, "check the tracked body's axes, and call reset")
    return Finding("estimate", True, "converged")


def _stance(heard: Telemetry) -> Finding:
    (x, y, z), (roll, pitch, _) = heard.position, quat2euler(heard.attitude)
    tilt, speed = math.hypot(roll, pitch), math.hypot(*heard.velocity)
    placed = abs(z - REST_HEIGHT) < _FLOOR_MARGIN and max(abs(x), abs(y)) < VOLUME_HALF_WIDTH
    detail = f"it is at ({x:.2f}, {y:.2f}, {z:.2f}) m, tilted {math.degrees(tilt):.0f} degrees, at {speed:.1f} m/s"
    fix = f"stand it on a level floor at z = 0, within {VOLUME_HALF_WIDTH:g} m of the origin; if it does, call reset"
    return Finding("stance", bool(placed and tilt < _RESTING_TILT and speed < _RESTING_SPEED), detail, fix)
