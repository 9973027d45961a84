"""Playing a bag in the view, with pause and seek."""

import logging
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from entropy_ctrl.snapshot import Snapshot
from entropy_ctrl.viewer import DEFAULT_PORT, MAX_PORT, require_viser
from entropy_policies.bags.flight import Recording
from entropy_policies.bags.moments import END, FAILURES, events_of, in_control, notes_of, period_of, steady_time
from entropy_policies.logs.reading import read_log
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.errors import InputError
from entropy_sim.interrupts import deferred_stop
from entropy_sim.plugins.model import RobotModel
from entropy_sim.results import Result

if TYPE_CHECKING:
    from entropy_ctrl.viewer.server import Server

SPEEDS = {"0.1x": 0.1, "0.25x": 0.25, "1x": 1.0, "4x": 4.0}
_NO_EVENT = "an event"
_MISSED_STATES = 10
_PLAN_S = 30.0  # of the reference, drawn before and after the present

logger = logging.getLogger(__name__)


class Viewed(Result):
    """The result of `view`."""

    url: str
    duration_s: float  # of the bag


def view(
    bag: str | Path,
    *,
    namespace: str | None = None,
    columns: str | Path | None = None,
    robot: str | None = None,
    port: int = DEFAULT_PORT,
) -> Viewed:
    """Play a bag in a browser, until Ctrl-C. It needs the `view` extra, and no ROS.

    Args:
        bag: A bag of ours, or with `columns` any log.
        namespace: Picks one robot, if the bag holds several.
        columns: A YAML file that maps the columns or topics of a log that is not one of our own bags.
        robot: The robot to draw, if the log does not name it.
        port: On 127.0.0.1. If it is taken, the next free one is used. 0 takes any.
    """
    require_viser()
    if not 0 <= port <= MAX_PORT:
        raise InputError(f"--port {port}: must be from 0 to {MAX_PORT}")
    from entropy_ctrl.viewer.scene import FRAME_S
    from entropy_ctrl.viewer.server import Server

    recording = read_log(bag, columns, namespace=namespace)
    if not robot and recording.about.get("robot") not in ROBOTS:
        logger.warning("%s: names no installed robot, so a box is drawn; --robot chooses one", bag)
        urdf = RobotModel.urdf
    else:
        urdf = robot_spec(robot or recording.about["robot"]).urdf
    if recording.loss:
        logger.warning("%s: part of it is lost: %s", bag, recording.loss)
    with deferred_stop() as stop, closing(Server(port, Path(bag).resolve().name)) as server:
        player = Player(server, recording, urdf)
        print(f"The view is at {server.url}; Ctrl-C ends it", file=sys.stderr, flush=True)
        server.open_browser()
        last = time.monotonic()
        while not stop.wait(FRAME_S):
            last, before = time.monotonic(), last
            if server.get_clients():  # it waits for a browser
                player.advance(last - before)
    return Viewed(url=server.url, duration_s=float(player.time[-1]))


class Player:
    """The controls and the scene of one recording. All browsers share them."""

    def __init__(self, server: "Server", recording: Recording, urdf: Path) -> None:
        from entropy_ctrl.viewer.scene import FRAME_S, TRAIL_POINTS, Scene

        self.recording, self.time, gui = recording, steady_time(recording), server.gui
        self.playing, self.seconds, period = True, 0.0, period_of(recording)
        self._events = [event for event in events_of(recording)[0] if event.kind != END]
        self._stride = max(1, round(FRAME_S / period))
        self._trail_rows, self._plan_rows = self._stride * (TRAIL_POINTS - 1), round(_PLAN_S / period)
        self._policy, self._sources = Path(str(notes_of(recording).get("policy", ""))).name, in_control(recording)
        layout, blank = recording.layout, np.full(len(self.time), np.nan)
        self._has_signals = np.any([np.isfinite(values) for values in (blank, *recording.signals.values())], axis=0)
        truth = recording.odometry
        self._positions = recording.states[:, layout.position] if truth is None else truth[:, :3]
        self._attitudes = recording.states[:, layout.attitude] if truth is None else truth[:, 3:7]
        if truth is None and layout.joints and not layout.has_imu:  # its base is fixed, and does not stand on the floor
            self._attitudes = self._positions
        axes = [recording.signals.get(f"reference_{axis}", blank) for axis in "xy"]
        own = np.column_stack([*axes, recording.signals.get("reference_z", np.zeros_like(blank))])
        self._reference = recording.channels.get("reference", own)

        failures = [float(self.time[event.row]) for event in self._events if event.kind in FAILURES]
        marks = tuple((seconds, "") for seconds in failures[:50])
        self._button = gui.add_button("Pause")
        self._slider = gui.add_slider("Time (s)", 0.0, max(float(self.time[-1]), period), period, 0.0, marks=marks)
        self._speed = gui.add_dropdown("Speed", list(SPEEDS), initial_value="1x")
        names = {f"{self.time[event.row]:.2f} s {event.kind}: {event.reason:.60}": event.row for event in self._events}
        self._rows, self._menu = names, gui.add_dropdown("Go to", [_NO_EVENT, *names])
        # viser calls these on threads of its own. They leave a request, which the next frame takes.
        self._seek: list[float] = []
        self._button.on_click(lambda _: setattr(self, "playing", not self.playing))
        self._slider.on_update(lambda event: self.seek(self._slider.value) if event.client else None)
        self._menu.on_update(lambda _: self._go_to_event())
        self._scene = Scene(server, urdf)
        self.advance(0.0)

    def seek(self, seconds: float) -> None:
        """Pause at this time."""
        self.playing, self._seek = False, [float(seconds)]

    def _go_to_event(self) -> None:
        """Seek to the menu's event, and clear the menu so that the same one can be chosen again."""
        if (name := self._menu.value) != _NO_EVENT:
            self.seek(self.time[self._rows[name]])
            self._menu.value = _NO_EVENT  # type: ignore[misc]

    def advance(self, elapsed: float) -> None:
        """Draw the next frame, `elapsed` seconds of real time after the last. Played at its end, it begins again."""
        end = float(self.time[-1])
        if self._seek:
            self.seconds = self._seek.pop()
        elif self.playing:
            self.seconds = 0.0 if self.seconds >= end else min(end, self.seconds + elapsed * SPEEDS[self._speed.value])
            self.playing &= self.seconds < end
        if not self._seek:
            self._slider.value = round(self.seconds, 2)  # type: ignore[misc]
        self._button.label = "Pause" if self.playing else "Play"
        row = max(0, int(np.searchsorted(self.time, self.seconds + 1e-3)) - 1)
        trail = np.arange(row, max(-1, row - self._trail_rows - 1), -self._stride)[::-1]
        trail = trail if self._positions.size else trail[:0]
        # In whole blocks, so that the line is seldom sent again.
        block = row - row % self._plan_rows
        plan = self._reference[max(0, block - self._plan_rows) : block + 2 * self._plan_rows : self._stride]
        self._scene.draw(self.snapshot(row), self._positions[trail].reshape(-1, 3), self._sources[trail].tolist(), plan)

    def snapshot(self, row: int) -> Snapshot:
        recording, layout = self.recording, self.recording.layout
        past = [event for event in self._events if event.row <= row]
        # A state that the policy node missed has no signals. Those just before it stand in, or the panel would blink.
        heard = [each for each in range(max(0, row - _MISSED_STATES), row + 1) if self._has_signals[each]]
        span = next((span for span in recording.spans if span.rows.start <= row < span.rows.stop), None)
        return Snapshot(
            seconds=self.time[row],
            phase=next((event.phase for event in reversed(past) if event.phase), ""),
            source=str(self._sources[row]),
            note="".join(f"{self.time[event.row]:.2f} s, {event.kind}: {event.reason}" for event in past[-1:]),
            policy=span.policy if span else self._policy,
            position=self._positions[row].tolist(),
            attitude=self._attitudes[row].tolist(),
            joints={name: recording.states[row, layout.names.index(name)] for name in layout.joints},
            signals={name: float(values[heard[-1]]) for name, values in recording.signals.items() if heard},
            limits=span.limits if span else recording.limits,
        )
