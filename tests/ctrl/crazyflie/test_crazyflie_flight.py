import math

import numpy as np
import pytest

from entropy_policies.bags.layout import Phase
from entropy_sim import state

STOP = b"\x7c\x00"


@pytest.mark.slow
def test_it_takes_off_flies_a_figure_eight_and_lands_through_cflib(bench):
    bench.board.body.thrust_scale, bench.air.delay = 0.9, 1
    link = bench.open("figure-eight")
    bench.take_off(450)
    errors = []
    for _ in range(400):
        bench.step()
        errors.append(
            math.dist(link.state[:3], bench.controller.signals()[-4:-1])
            if bench.controller.tracker.scored
            else math.inf
        )
        errors[-1] += math.dist(link.state[:3], bench.body["position"])
    assert max(errors) < 0.1 and not bench.controller.monitor.alarms[0] and not link.missed
    bench.controller = None  # as if its process had been killed
    assert bench.until(lambda: bench.supervisor.phase is Phase.STOPPING) <= 10
    assert bench.lands() == "watchdog"

    bench.run(70)
    bench.close()
    for _ in range(300):
        bench.board.tick()
    assert bench.board.supervisor.state == "ready"  # not locked, as it is if setpoints cease too soon
    assert not [packet for packet in bench.air.sent if packet[0] == 0x2F]  # the channel that stores parameters


def test_thrust_is_sent_as_a_share_of_the_robots_own_full_thrust(bench):
    """Twice as heavy and twice as strong, it moves as the stand-in's stock body does."""
    bench.open(constants="mass=0.0638,max_thrust=0.24")
    bench.take_off(policy="classical")
    assert bench.body["position"][2] == pytest.approx(0.4, abs=0.03)
    assert bench.controller.command[0] == pytest.approx(2 * 9.81 * bench.body["mass"], rel=0.2)
    bench.controller = None
    assert bench.lands() == "watchdog"


def test_here_is_a_low_hover_where_it_stands_and_a_low_battery_lands_it(bench):
    bench.body["position"][:2], bench.body["attitude"] = (3, -2), (0.01, 0, 0, 1)  # the heading is 179 degrees
    bench.board.supervisor.arms_itself = False
    link = bench.open()
    assert {packet for packet in bench.air.sent if packet[0] >> 4 in (3, 7, 9)} == {STOP}
    bench.take_off(300)
    assert bench.body["position"] == pytest.approx((3, -2, 0.4), abs=0.03)
    assert abs(state.yaw(link.state)) > math.radians(175) and link.volts == pytest.approx(3.62, abs=0.05)
    bench.board.volts = 3.5
    bench.run(50)
    assert not link.trouble()  # a moment's sag is not a flat battery
    assert "battery is low" in bench.lands()
    assert not bench.board.supervisor.armed and "charge it" in link.refusal()


@pytest.mark.parametrize(("options", "word"), [({"geofence": 0.8}, "geofence"), ({"ceiling": 0.7}, "ceiling")])
def test_it_lands_inside_its_bounds(bench, options, word):
    bench.open("figure-eight", **options)
    places = []
    bench.each_step = lambda: places.append(np.abs(bench.body["position"]))
    bench.take_off(1)
    assert word in bench.lands()
    x, y, z = np.max(places, axis=0)
    assert z > 0.4 and max(x, y) < options.get("geofence", 1.5) and z < options.get("ceiling", 2)


@pytest.mark.parametrize(("failure", "scale", "word"), [("silence", 0.88, "stale"), ("jump", 1.15, "jumped")])
def test_it_lands_from_full_speed_without_a_state(bench, failure, scale, word):
    bench.board.body.thrust_scale = scale
    bench.open("figure-eight")
    bench.take_off(400)
    bench.until(lambda: np.linalg.norm(bench.body["velocity"]) > 1.1)
    start = bench.body["position"].copy()
    if failure == "silence":
        bench.air.passes = lambda packet: False
    else:
        bench.board.estimate_error[2] = -1  # believing it would cut the motors a metre up
    assert bench.until(lambda: bench.supervisor.phase is Phase.STOPPING) <= 12
    assert word in bench.lands()
    assert math.dist(start[:2], bench.body["position"][:2]) < 1


def test_an_external_pose_feeds_the_estimate_and_its_loss_lands_it(bench):
    bench.board.parameters["deck.bcLighthouse4"], bench.body["attitude"] = 0, (0.8, 0, 0, 0.6)
    link = bench.open(settle=False)
    bench.run(250)
    assert "publish external_pose" in link.refusal()
    for unsound in ([0, 0, 0, 0], [math.nan, 0, 0, 1]):
        link.take_pose([0, 0, 0], unsound)
    bench.step()
    assert not bench.board.pose
    bench.each_step = lambda: link.take_pose([0, 0, 0.01], [1, 0, 0, 0])
    bench.until(lambda: "74 degrees from external_pose" in link.refusal())
    bench.each_step = lambda: link.take_pose(bench.body["position"].tolist(), bench.body["attitude"].tolist())
    bench.step()
    assert bench.board.pose[3:] == pytest.approx((0, 0, 0.6, 0.8))
    bench.take_off()
    bench.each_step = lambda: None
    assert "external_pose" in bench.lands()


def test_a_lost_estimate_lands_it(bench):
    bench.open()
    bench.take_off(50)
    bench.board.deck_sees = False
    assert bench.lands() == "its estimate is lost"


def test_a_tumble_cuts_the_motors_until_reset(bench):
    link = bench.open()
    bench.take_off()
    bench.body["attitude"] = (0, 1, 0, 0)
    assert bench.until(lambda: link.crash()) <= 2 and link.crash() == "it has turned over"
    link.step(np.array([0.3, 0, 0, 0]))
    bench.pass_time()
    assert [packet for packet in bench.air.sent if packet[0] == 0x7C][-1] == STOP
    bench.run(300)
    assert bench.board.supervisor.state == "crashed" and link.refusal()
    link.reset()
    assert link.refusal()
    bench.supervisor.reset()
    bench.until(lambda: not link.refusal())


def test_nothing_that_is_not_finite_is_sent(bench):
    link = bench.open()
    bench.take_off()
    for bad in (math.nan, math.inf):
        link.step(np.array([0.3, bad, 0, 0]))
        bench.pass_time()
        assert np.isfinite(bench.board.body.setpoint).all() and not bench.board.body.setpoint.by_rate
    bench.run(50)
    assert bench.body["position"][2] == pytest.approx(0.4, abs=0.05)


def test_if_the_driver_dies_the_firmware_levels_and_then_drops_and_locks(bench):
    link = bench.open()
    bench.take_off()
    seen = []
    for _ in range(210):
        bench.board.tick()
        seen.append(bench.board.supervisor.state)
    assert seen[45] == "flying" and seen[55] == seen[195] == "level out" and seen[-1] == "locked"
    assert not bench.body["targets"].any() and link.trouble() == "its logs are stale"
