"""The view on stored bags: what it draws, whom it serves, and its page in a real browser."""

import shutil
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import psutil
import pybullet_data
import pytest
from websockets.exceptions import InvalidStatus

from entropy_ctrl.cli import main
from entropy_ctrl.snapshot import Snapshot
from entropy_ctrl.viewer.player import Player
from entropy_ctrl.viewer.scene import Scene
from entropy_ctrl.viewer.server import Server
from entropy_policies.bags.changes import Span
from entropy_policies.bags.flight import Alarm, read_flight
from entropy_policies.registry import robot_spec

BAGS = Path(__file__).parents[2] / "released/bags"
MARKUP = '<img src="x" onerror="document.title=1">{1+1}'


@pytest.fixture
def server():
    with closing(Server(0, MARKUP)) as server:
        yield server


def play(server, bag, **changes):
    recording = replace(read_flight(BAGS / bag), **changes)
    return Player(server, recording, robot_spec(recording.about["robot"]).urdf)


def node(server, name):
    return server.scene._handle_from_node_name[f"/world/{name}"]


@pytest.mark.parametrize("bag", ["quadrotor-failure", "vehicle", "opencat"])
def test_the_robot_its_trail_and_its_reference_are_where_the_bag_has_them(server, bag):
    player = play(server, bag)
    recording, row = player.recording, int(np.searchsorted(player.time, 2.5))
    player.seek(player.time[row]), player.advance(1.0)
    truth = (recording.states if recording.odometry is None else recording.odometry)[row]
    assert node(server, "robot").position == pytest.approx(truth[:3]) and np.hypot(*truth[:2]) > 0.05
    assert node(server, "robot").wxyz == pytest.approx(truth[3:7], abs=1e-6)
    assert node(server, "trail").points[-1, 1, :2] == pytest.approx(truth[:2], abs=1e-4)
    if bag == "opencat":
        paws = [link.position for name, link in player._scene._links.items() if name.endswith("paw")]
        assert len(paws) == 4 and all(-0.09 < z < -0.03 for *_, z in paws)  # it stands on its legs
        length = np.linalg.norm(np.diff(node(server, "plan").points, axis=1), axis=2).sum()
        assert length == pytest.approx(2 * recording.signals["reference_speed"][row], rel=0.01)
    else:
        target = [recording.signals[f"reference_{axis}"][row] for axis in "xy"]
        assert node(server, "target").position[:2] == pytest.approx(target)
        assert np.linalg.norm(node(server, "plan").points[..., :2] - target, axis=2).min() < 0.1


def test_a_robot_without_odometry_stands_on_the_floor(server):
    player = play(server, "opencat", odometry=None)
    player.seek(2.5), player.advance(0)
    assert node(server, "robot").position == pytest.approx(
        [0, 0, read_flight(BAGS / "opencat").odometry[62, 2]], abs=0.01
    )


def test_after_a_swap_the_panel_has_the_new_policy_and_its_limits(server):
    spans = [Span(slice(100 * n, 100 * n + 100), f"p{n}", "", False, {"speed_mps": (-np.inf, n + 5.0)}) for n in (0, 1)]
    player = play(server, "vehicle", spans=spans)
    assert [(now.policy, now.limits["speed_mps"][1]) for now in map(player.snapshot, (99, 100))] == [
        ("p0", 5),
        ("p1", 6),
    ]


def test_it_pauses_at_the_end_and_plays_again_from_the_start(server):
    player = play(server, "vehicle")
    player.advance(1.5)
    assert player.seconds == 1.5
    player.advance(99), player.advance(1)
    assert (player.playing, player.seconds) == (False, player.time[-1])
    player.playing = True
    player.advance(1)
    assert (player.playing, player.seconds) == (True, 0)


@pytest.mark.slow
def test_meshes_are_drawn_and_a_broken_one_or_a_broken_state_is_left_out(server, tmp_path, caplog):
    (tmp_path / "good.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    solids = ['mesh filename="good.obj" scale="2 2 2"', 'mesh filename="lost.stl"', 'capsule radius="1" length="3"']
    visuals = "".join(f"<visual><geometry><{solid}/></geometry></visual>" for solid in solids)
    (urdf := tmp_path / "a.urdf").write_text(f'<robot><link name="a/b">{visuals}</link></robot>')
    scene = Scene(server, urdf)
    assert node(server, "robot/0/0").vertices.max() == 2 and "lost.stl: is not drawn" in caplog.text
    assert np.ptp(node(server, "robot/0/2").vertices[:, 2]) == pytest.approx(5)
    for position, attitude in ([1, 2, 3], [0, 1, 0, 0]), ([np.nan] * 3, [0] * 4), ([np.inf] * 3, [np.nan] * 4):
        trail = np.array([position] * 2, float)
        scene.draw(Snapshot(position=position, attitude=attitude), trail, ["policy"] * 2, trail)
        assert [*node(server, "robot").position, *node(server, "robot").wxyz] == [1, 2, 3, 0, 1, 0, 0]
        assert np.isfinite(node(server, "trail").points).all()


def test_a_robot_on_a_rail_is_framed_without_it_and_shows_its_joints_reference(server):
    scene, nowhere = Scene(server, Path(pybullet_data.getDataPath(), "cartpole.urdf")), np.empty((0, 3))
    now = Snapshot(joints={"slider_to_cart": -1.0, "cart_to_pole": 0.3}, signals={"reference_slider_to_cart": 2.0})
    scene.draw(now, nowhere, [], nowhere)
    assert np.linalg.norm(server.initial_camera.position) < 5  # the rail is 30 m long
    assert node(server, "robot/1").position == pytest.approx([-1, 0, 0])
    assert node(server, "target").position == pytest.approx([2, 0, 0.5])


def test_it_serves_this_machine_alone_and_opens_no_tunnel(server, client):
    listening = [each.laddr for each in psutil.Process().net_connections("inet") if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == server.get_port()] == ["127.0.0.1"]
    for origin in "http://site.invalid", "http://localhost.site.invalid", "null":  # only a header
        with pytest.raises(InvalidStatus, match="403"):
            client(server.url, origin=origin)
    with patch("viser._viser.ViserTunnel") as tunnel, patch.object(Server, "disconnect_share_url") as later:
        page = client(server.url, origin="http://localhost:9000")
        for request in "ShareUrlRequest", "ShareUrlDisconnect":
            page.link.send(msgspec.msgpack.encode({"type": request}))
        deadline = time.monotonic() + 60
        while not later.called and time.monotonic() < deadline:
            time.sleep(0.01)
        server._thread_executor.shutdown()
    assert later.called and not tunnel.called


def test_a_client_that_stops_reading_holds_up_nothing_and_costs_no_memory(server, client):
    player, stalled, inner = play(server, "quadrotor-failure"), client(server.url, max_queue=1), server._websock_server

    def waiting():
        """Bytes that the socket has not taken."""
        return sum(each.transport.get_write_buffer_size() for each in list(inner._live_connections.values()))

    def draw(frame):
        player.seek(frame / 25 % 4), player.advance(0), server.flush(), time.sleep(0.001)
        return len(inner._broadcast_buffer.message_from_id)

    assert any(draw(frame) and frame > 100 and waiting() for frame in range(20_000))
    kept = [draw(frame) for frame in range(300)]
    assert max(kept) == kept[0] and waiting() < 2**17
    player.seek(4.3), time.sleep(0.2), player.advance(0)
    assert "stopping" in stalled.until_shown("4.30 s")  # it catches up


@pytest.mark.parametrize(("line", "cause"), [("absent", "no such file"), (f"{BAGS}/vehicle --port 70000", "from 0 to")])
def test_bad_input_gets_one_error(capsys, line, cause):
    assert main(["view", *line.split()]) == 2 and cause in capsys.readouterr().err


@pytest.mark.parametrize("line", ["view bag", "run vehicle --view"])
def test_without_the_extra_it_says_what_to_install(capsys, line):
    with patch("entropy_ctrl.viewer.find_spec", return_value=None):
        assert main(line.split()) == 2 and "`view` extra" in capsys.readouterr().err


@pytest.mark.slow
def test_in_a_browser_it_plays_pauses_and_seeks_offline_and_text_stays_text(server):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    bag = read_flight(BAGS / "quadrotor-failure")
    signals, limits = bag.signals | {MARKUP: bag.time * 0 + 3}, bag.limits | {MARKUP: (-np.inf, 2.0)}
    player = play(server, "quadrotor-failure", signals=signals, limits=limits, alarms=[Alarm(bag.time[250], MARKUP)])
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])
        tab, errors, requests = browser.new_page(viewport={"width": 620, "height": 330}), [], []
        tab.set_default_timeout(120_000)
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))  # blocked loads too
        tab.on("request", lambda request: requests.append(request.url))
        assert "default-src 'self'" in tab.goto(f"{server.url}?fixedDpr=0.2").headers["content-security-policy"]

        def until(condition):
            deadline = time.monotonic() + 120
            while not condition():
                assert time.monotonic() < deadline
                player.advance(0), tab.wait_for_timeout(200)

        def shown():
            return tab.inner_text("#control").split()

        player.advance(0.5)
        until(lambda: shown() == ["policy", "0.50", "s"])
        tab.get_by_role("button", name="Pause").dispatch_event("click")
        until(lambda: not player.playing)
        tab.locator("input.mantine-NumberInput-input:visible").fill("4.3")
        until(lambda: shown() == ["stopping", "4.30", "s"])
        tab.locator("input[value='an event']:visible").click()
        tab.get_by_role("option", name="alarm").dispatch_event("click")
        until(lambda: shown() == ["fallback", "2.50", "s"])
        assert MARKUP in tab.inner_text("#note") and f"{MARKUP}\n3 max 2" in tab.inner_text("#signals")
        assert tab.locator("#signals .bar div").last.get_attribute("style") == "width: 100%; background: #d62728"
        assert not tab.locator("img[src='x']").count() and not errors
        assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)
        browser.close()
