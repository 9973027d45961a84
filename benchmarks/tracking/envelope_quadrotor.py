"""The conditions of the quadrotor's envelope, for `envelope.py`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from benchmarks.tracking.conditions import Condition, Envelope, of_faults
from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes
from entropy_policies.quadrotor.gains import Gains, RateGains
from entropy_sim.faults import Fault
from entropy_sim.quadrotor.constants import HOVER_POINT
from entropy_sim.references.curves import hover
from entropy_sim.references.reference import POSITION, Reference
from entropy_sim.robot_constants import Constants

DRAWS = 8
DELAYS = {"quadrotor": (0.01, 0.02, 0.03), "quadrotor-rates": (0.04, 0.068, 0.07)}  # s, added. The last ends the range.
# From `tune-geometric --stiff`. They are more accurate than the fallback's, and crash in parts of the envelope.
_STIFF_BY_MOTORS = Gains(
    lag=0.0506,
    position=39.4,
    velocity=6.48,
    position_integral=18.7,
    height=29.2,
    climb=11.6,
    height_integral=61.6,
    thrust_lead=2.06,
    torque_lead=5.16,
    tilt=308.0,
    tilt_rate=28.9,
    tilt_integral=117.0,
    yaw=45.0,
    yaw_rate=12.0,
    max_error=0.256,
    max_integrated_error=0.103,
    max_lift_integral=4.64,
    max_sideways=1.04,
    max_integrated_tilt=0.335,
)
_STIFF_BY_RATES = RateGains(
    lag=0.0843,
    position=25.1,
    velocity=6.76,
    position_integral=28.7,
    height=27.5,
    climb=10.7,
    height_integral=80.2,
    thrust_lead=2.52,
    tilt=7.72,
    yaw=1.5,
    give=0.0503,
    lead=0.0106,
    max_error=0.187,
    max_integrated_error=0.088,
    max_lift_integral=4.2,
    max_sideways=1.06,
)
STIFF: dict[str, Any] = {"quadrotor": _STIFF_BY_MOTORS, "quadrotor-rates": _STIFF_BY_RATES}
# Release 0.1.0's gains for the nominal robot alone, with the lead of today's motors. They crash in much of the rest.
PRECISE = Gains(0.045, 48.4, 8.73, 0.0255, 37.4, 8.22, 60.6, 2.45, 2.9, 346.0, 26.1, 1.85, 94.5, 13.3)
# Of the nominal lift for the weight. The ends of thrust, payload and a weak rotor together could not hover.
_LEAST_LIFT = 0.9
_TUNING_ACCELERATION = 1.7  # m/s^2, RMS


class UpsideDown(Episodes):
    """Released at rest and nearly inverted, with the rotors stopped, to hover where it is."""

    height, climb, length = 4.8, 0.0, 600  # m, m/s, steps

    def __init__(self, control: ControlStep, reference: object, faults: Sequence[Fault]) -> None:
        super().__init__(control, self.length, faults)
        self._setpoints = np.tile(hover((0.0, 0.0, self.height)).at(0), (len(self.now), 1))

    def reference(self, step: int) -> np.ndarray:
        if step == 0:
            robots, random = self.world.robots, np.random.default_rng(0)
            axis, half = random.uniform((0, 1.4), (2 * np.pi, np.pi / 2), (len(robots), 2)).T
            turn = np.cos(half), np.sin(half) * np.cos(axis), np.sin(half) * np.sin(axis), 0 * axis
            robots["attitude"], robots["position"][:, 2] = np.transpose(turn), self.height
            robots["velocity"][:, 2] = self.climb
            self.world.states[:] = [self.world.truth(index) for index in range(len(robots))]
        return self._setpoints

    def before_motion(self, step: int) -> None:
        offsets = self.world.robots["position"] - self._setpoints[:, POSITION : POSITION + 3]
        self.now["error"], self.now["scored"] = np.linalg.norm(offsets, axis=1), True


class Thrown(UpsideDown):
    height, climb = 3.5, 4.0


class Brief(UpsideDown):
    length = 5  # for a miniature in a slow simulator


def envelope(task: str, tuning: bool) -> Envelope:
    references = [tuning_reference(100, False), tuning_reference(101, True)] if tuning else []
    return Envelope(conditions_of(task, 100 if tuning else 0), references, {"stiff": _stiff, "former": _former})


def conditions_of(task: str, seed: int) -> list[Condition]:
    """`seed` chooses the random draws."""
    usual, long, longest = DELAYS[task]
    random = np.random.default_rng(seed)
    sag = ",".join(f"thrust={1.1 - 0.025 * step:.3g}@{step}" for step in range(8))
    return [
        Condition("Nominal"),
        *of_faults("lag=0.05", "lag=0.05,thrust=1.6", f"latency={usual}@4", f"latency={long}@4"),
        *of_faults("wind=5@4", "wind=9@4", "motor=0.8@4", "payload=0.2@4"),
        *of_faults(f"latency={usual}@4,wind=5@4,motor=0.85@4", "push=3@4"),
        # The ends of the ranges that those leave out.
        *of_faults("thrust=0.85", "thrust=1.8", "lag=0.03", "lag=0.18", f"latency={longest}", "wind=5@4,gust=2@4"),
        Condition("Thrust sags from 1.1 to 0.925", sag),
        Condition("A fifth of commands lost", lost=0.2),
        *(Condition(f"Draw {number}", faults) for number, faults in enumerate(_draws(random, longest), 1)),
        *of_faults("push=-2@6", f"latency={usual},push=2@4", group="recovery"),
        Condition("Dropped upside down at 4.8 m", group="recovery", episodes=UpsideDown),
        Condition("Thrown upside down at 3.5 m", group="recovery", episodes=Thrown),
        *of_faults("drift=0.02", "drift=0.05", group="drift"),
    ]


def _draws(random: np.random.Generator, longest_delay: float) -> Iterator[str]:
    """Faults from every range at once, as a Latin hypercube. The build is there from the start, the rest from 4 s."""
    lows, highs = np.array([(0.85, 0.03, 0, 0, 0, -9, 0), (1.8, 0.18, longest_delay, 0.2, 0.2, 9, 2)])
    strata = random.permuted(np.tile(np.arange(DRAWS), (len(lows), 1)), axis=1).T
    for shares in (strata + random.random(strata.shape)) / DRAWS:
        thrust, lag, delay, payload, loss, wind, gust = lows + shares * (highs - lows)
        while thrust * (1 - loss) / (1 + payload) < min(_LEAST_LIFT, 0.999 * thrust):
            payload, loss = 0.9 * payload, 0.9 * loss
        build = f"thrust={thrust:.2f},lag={lag:.3f},latency={delay:.3f}"
        yield f"{build},payload={payload:.2f}@4,motor={1 - loss:.2f}@4,wind={wind:.1f}@4,gust={gust:.1f}@4"


def tuning_reference(seed: int, climbing: bool) -> Reference:
    """A random curve of 7.5 s that leaves the hover point from rest, scaled to the pace of an ordinary flight."""
    random, times = np.random.default_rng(seed), np.linspace(0, 7.5, 76)
    harmonics = np.arange(1, 5)[:, None]
    sizes = np.array([1, 1, 0.25 * climbing, 0.5 * climbing]) / harmonics**2
    waves = sizes * np.sin(harmonics * times[:, None, None] * 2 * np.pi / 7 + random.uniform(0, 2 * np.pi, (4, 4)))
    offsets = waves.sum(axis=1) * (1 - np.exp(-((times[:, None] / 1.5) ** 4)))
    accelerations = np.diff(offsets[:, :3], 2, axis=0) / times[1] ** 2
    offsets *= _TUNING_ACCELERATION / np.sqrt((accelerations**2).sum(axis=1).mean())
    ends = [[(order, np.zeros(4)) for order in orders] for orders in ((1, 2, 3), (4, 5, 6))]
    curve = make_interp_spline(times, np.add(offsets, (*HOVER_POINT, 0)), 7, bc_type=ends)
    return Reference.from_curve("a tuning curve", curve, times[-1])


def _stiff(robot: Any, count: int, constants: Constants) -> ControlStep:
    return robot.control(None, count, False, STIFF[robot.name], constants)


def _former(robot: Any, count: int, constants: Constants) -> ControlStep:
    """The controller of release 0.1.0, on this robot: its gains, and its model of slow motors."""
    return robot.control(None, count, False, robot.control.flight_gains.slow, constants)
