import shutil
import subprocess
import time

import numpy as np
import pytest
from PIL import ImageGrab

from entropy_sim.errors import InputError
from entropy_sim.vehicle.bullet_world import BulletWorld


@pytest.fixture
def display(monkeypatch):
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    line = ["Xvfb", "-displayfd", "1", "-screen", "0", "700x500x24", "-nolisten", "tcp"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", name := f":{server.stdout.readline().strip()}")
        yield name
        server.terminate()


@pytest.mark.slow
def test_the_window_shows_the_robot_in_its_colours_and_closing_it_changes_nothing(display):
    shown, unseen = worlds = BulletWorld(1, 0, gui=True), BulletWorld(1, 0)

    def drive():
        for world in worlds:
            for _ in range(100):
                world.step(np.array([[0.0, 3.0]]))
        assert (shown.states == unseen.states).all()

    def sees_the_red_nose():
        red, green, blue = np.asarray(ImageGrab.grab(xdisplay=display), int).T
        return ((red > 100) & (red > 2 * green) & (red > 2 * blue)).sum() > 20

    shown.reset(), unseen.reset(), drive()
    deadline = time.monotonic() + 240
    while not sees_the_red_nose():
        assert time.monotonic() < deadline
        time.sleep(0.5)
    shown._window._process.kill(), shown._window._process.wait()
    drive(), shown.close(), unseen.close()


def test_a_display_that_cannot_be_opened_gets_one_error(monkeypatch):
    monkeypatch.setenv("DISPLAY", "no display")
    with pytest.raises(InputError, match="could not open an OpenGL window"):
        BulletWorld(1, 0, gui=True)
