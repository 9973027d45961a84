"""The stand-in behind the real driver and policy nodes."""

from pathlib import Path

import pytest
from sensor_msgs.msg import BatteryState

SETPOINT, STOP = 0x7C, b"\x7c\x00"


def move_only_on_setpoints(bench):
    """The board's clock keeps real time, but its body waits for the driver, so a busy machine cannot crash it."""
    step, seen = bench.board.body.step, 0

    def step_if_told(commands):
        nonlocal seen
        fresh, seen = bench.air.sent[seen:], len(bench.air.sent)
        if any(packet[0] == SETPOINT for packet in fresh):
            step(commands)
            bench.has_crashed |= bool(bench.body["crashed"])

    bench.board.body.step = step_if_told


@pytest.mark.slow
def test_it_waits_to_be_armed_takes_off_and_lands_when_the_policy_is_killed(bench, probe):
    hardware = {"robot": "quadrotor-rates", "driver": "crazyflie"}
    answers, batteries = probe.joints("command"), probe.listen(BatteryState, "battery")
    move_only_on_setpoints(bench)

    with bench.real_time():
        probe.start("driver", port=bench.server.uri, watchdog=0.5, **hardware)
        policy = probe.start("policy", **hardware)
        probe.until(lambda: len(answers) > 100 and batteries and probe.statuses)
        assert probe.phases() == [("disarmed", "start")] and batteries[-1].voltage > 4
        assert {packet for packet in list(bench.air.sent) if packet[0] == SETPOINT} == {STOP}

        probe.until_said("it can be armed")  # once its estimate has been steady for 2 s
        Path("high.csv").write_text("x,y,z\n0,0,1\n0,0,2.4\n")
        assert probe.set("policy", "reference", "high.csv").successful
        probe.until_said("high.csv goes beyond the ceiling")
        assert "beyond the ceiling" in probe.call("arm", True).message
        assert probe.set("policy", "reference", "").successful
        assert probe.set("policy", "policy", "quadrotor-rates-ppo").successful
        probe.arm()
        probe.until(lambda: bench.body["position"][2] > 0.38 or len(probe.phases()) > 2)
        assert probe.phases()[1:] == [("armed", "arm")]
        assert "beyond the ceiling" in probe.set("policy", "reference", "high.csv").reason
        assert "under the fallback" in probe.set("policy", "policy", "quadrotor-rates").reason
        policy.kill()
        probe.until_phase("disarmed")
        probe.until(lambda: bench.body["position"][2] < 0.02 and not bench.body["targets"].any())
    assert probe.phases()[2:] == [("stopping", "watchdog"), ("disarmed", "watchdog")] and not bench.has_crashed
