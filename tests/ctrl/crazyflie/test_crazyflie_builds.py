"""Crazyflies as they are really built and tracked. The laden one is that of the NanoBench flights."""

import math

import pytest

from entropy_policies.bags.layout import Phase
from entropy_sim.errors import InputError

LADEN = 0.041  # kg


def watch_heights(bench):
    heights = []
    bench.each_step = lambda: heights.append(bench.body["position"][2])
    return heights


def test_the_estimator_is_told_not_to_trust_a_tracked_attitude_too_far(bench):
    bench.open(settle=False)
    bench.run(30)
    assert bench.board.parameters["locSrv.extQuatStdDev"] == pytest.approx(0.06)


def test_a_single_marker_is_enough_with_position_only(bench):
    bench.board.parameters["deck.bcLighthouse4"] = 0
    link = bench.open(settle=False, position_only=True)
    bench.each_step = lambda: link.take_pose(bench.body["position"].tolist(), [0.8, 0, 0, 0.6])
    bench.until(lambda: "74 degrees from external_pose" in link.refusal())
    bench.each_step = lambda: link.take_pose(bench.body["position"].tolist(), [math.nan] * 4)
    bench.step()
    bench.take_off()
    assert bench.board.pose == pytest.approx((0, 0, 0.4), abs=0.03)


@pytest.mark.parametrize(("rest", "by_monitor"), [(0.076, False), (0.054, True), (-0.05, False)])
def test_the_motors_stop_at_the_height_at_which_it_was_armed(bench, rest, by_monitor):
    bench.board.marker_height = rest - 0.0125
    bench.open()
    bench.take_off()
    if by_monitor:
        monitor = bench.controller.monitor
        monitor.fallback[0] = monitor.stopping[0] = True
    else:
        bench.supervisor.stop("disarm")
    heights = watch_heights(bench)
    bench.until(lambda: not bench.board.body.setpoint.thrust)
    assert heights[-1] < 0.045 and sum(height < 0.02 for height in heights) < 5


@pytest.mark.parametrize(("release", "full"), [("2025.12", 0.1125), ("2025.12.1", 0.12), ("NA", 0.12)])
def test_thrust_is_scaled_for_the_firmwares_release(bench, release, full):
    bench.board.flash(release)
    link = bench.open()
    link.step(link._robot.reachable([0.3, 0, 0, 0]))
    bench.pass_time()
    assert 4 * full * bench.board.body.setpoint.thrust / 65535 == pytest.approx(0.3, rel=0.001)
    assert release in next(link.findings()).detail


@pytest.mark.parametrize(
    ("policy", "mass", "scale", "words"),
    [
        ("", 0.0319, 1.8, "upgrade kit"),
        ("classical", 0.0319, 1.6, "upgrade kit"),
        ("", LADEN, 1, "no margin"),
        ("classical", 0.05, 1, "no margin"),
    ],
)
def test_a_take_off_with_the_wrong_thrust_is_aborted(bench, policy, mass, scale, words):
    bench.body["mass"], bench.board.body.thrust_scale = mass, scale
    bench.open("figure-eight")
    heights = watch_heights(bench)
    bench.take_off(1, policy)
    assert words in bench.lands()
    assert max(heights) < 0.6 and len(heights) < 450


def test_the_heaviest_stock_build_on_the_weakest_firmware_takes_off(bench):
    bench.board.flash("2025.09")
    bench.body["mass"] = 1.1 * 0.0319
    bench.open()
    bench.take_off(300)
    assert bench.supervisor.phase is Phase.ARMED and bench.body["position"][2] == pytest.approx(0.4, abs=0.03)


def test_the_battery_is_judged_with_its_sag(bench):
    board = bench.board
    board.volts = 3.7
    link = bench.open(settle=False)
    bench.run(300)
    assert "sags by 0.65 V" in link.refusal()
    for sag, volts, refused in [(1.0, 3.75, False), (3.0, 4.0, True)]:  # a new battery, and a worn one
        board.volts, board.sag = 4.2, sag
        bench.until(lambda: not link.refusal())
        bench.take_off(300)
        bench.supervisor.stop("disarm")
        bench.lands()
        board.volts = volts
        bench.run(50)
        assert ("sags by" in (link.refusal() or "")) == refused


@pytest.mark.parametrize("textured", [True, False])
def test_a_flow_deck_need_see_no_motion_until_it_is_off_the_floor(bench, monkeypatch, textured):
    bench.board.parameters |= {"deck.bcLighthouse4": 0, "deck.bcFlow2": 1}
    if not textured:
        monkeypatch.setattr("entropy_ctrl.drivers.crazyflie.standin.board._FLOW_FOCUS", math.inf)
    bench.open()
    bench.take_off()
    bench.supervisor.stop("disarm")
    assert bench.lands() == ("disarm" if textured else "its estimate is lost")


@pytest.mark.parametrize(
    ("constants", "cause"),
    [
        ("mass=1,arm=0.17,max_thrust=6", "its mass is 1 kg"),
        ("max_thrust=0.3", "less thrust than can be sent"),
        ("rate_kp=120", "stock gains"),
        ("inertia_x=8e-5,inertia_y=8e-5", "stock gains"),
    ],
)
def test_a_robot_that_the_firmware_would_fly_differently_is_refused(bench, constants, cause):
    with pytest.raises(InputError, match=f"not a Crazyflie's: .*{cause}"):
        bench.open(constants=constants)
