"""Fades of the radio, and stalls of the driver."""

import numpy as np
import pytest

from entropy_policies.bags.layout import Phase


def hover_high(bench):
    """Without noise, so that the setpoint that the firmware is left with is a hover."""
    bench.body["noise"] = 0
    link = bench.open("hover")
    bench.take_off(380)
    assert bench.body["position"][2] == pytest.approx(1, abs=0.1)
    return link


def fade(bench, seconds):
    bench.dongle.faded = True
    bench.run(round(100 * seconds))
    bench.dongle.faded = False


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.3, 1.2, 1.8])
def test_after_a_fade_it_lands_by_its_state_and_can_be_armed_again(radio_bench, seconds):
    bench, link = radio_bench, hover_high(radio_bench)
    fade(bench, seconds)
    assert not link.radio.lost
    bench.run(40)
    assert bench.board.body.setpoint.by_rate and bench.body["position"][2] > 0.1
    assert "stale" in bench.lands()
    bench.until(lambda: not link.refusal())


@pytest.mark.slow
def test_after_a_fade_that_locks_the_firmware_it_says_to_restart(radio_bench):
    bench, link = radio_bench, hover_high(radio_bench)
    fade(bench, 2.2)
    assert bench.board.supervisor.state == "locked"
    bench.until(lambda: bench.supervisor.phase is not Phase.STOPPING)
    assert "off and on, and restart the driver" in link.refusal()


@pytest.mark.parametrize("seconds", [0.15, 0.3, 1.2])
def test_after_a_stall_it_lands_by_its_state_and_can_be_armed_again(bench, seconds):
    link = hover_high(bench)
    bench.stall(seconds)
    assert bench.supervisor.phase is Phase.STOPPING
    bench.run(30)
    assert bench.board.body.setpoint.by_rate
    bench.lands()
    bench.until(lambda: not link.refusal())
    bench.take_off(150)
    assert bench.supervisor.phase is Phase.ARMED and bench.body["position"][2] > 0.2


def test_a_stall_as_it_leaves_the_floor_does_not_drop_it(bench):
    bench.open("hover")
    bench.take_off(1)
    bench.until(lambda: bench.body["position"][2] > 0.02)
    bench.link.step(np.array([1.1 * 9.81 * bench.body["mass"], 0, 0, 0]))
    bench.link.radio.flush(30)
    bench.server.exchange()
    bench.stall(1.2)
    assert bench.body["position"][2] > 0.4 and bench.supervisor.phase is Phase.STOPPING
    bench.lands()


def test_a_board_that_has_restarted_is_not_armed_and_it_says_why(bench):
    link = bench.open()
    bench.run(200)
    bench.board.now, clock = 0, bench.board.now
    link._clock = link._heard._clock = lambda: (clock + bench.board.now) / 1000
    bench.board.log.blocks.clear()
    bench.run(clock // 10 + 300)
    assert "restart the driver" in link.refusal()
