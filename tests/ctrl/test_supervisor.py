import numpy as np
import pytest

from entropy_ctrl.latencies import Latencies
from entropy_ctrl.supervisor import Supervisor

GO = (np.array([8.0]), "policy")


class TwoStepStop:
    def begin(self, sensed, settled):
        self.left = [settled / 4, settled / 2]

    def command(self, sensed):
        return self.left.pop() if self.left else None


def applied(supervisor, *answers):
    return [(command[0], source) for command, source in (supervisor.decide(None, answer) for answer in answers)]


@pytest.fixture
def supervisor():
    """Its actuator has no lag, and its watchdog is three periods."""
    return Supervisor(TwoStepStop(), 1, response=1.0, period=0.1, watchdog=0.3)


def test_nothing_moves_until_it_is_armed(supervisor):
    assert applied(supervisor, GO) == [(0, "idle")]
    assert supervisor.arm("test") is None
    assert applied(supervisor, GO) == [(8, "policy")]


def test_the_watchdog_stops_it_and_moving_again_needs_arming(supervisor):
    supervisor.arm("test")
    assert applied(supervisor, GO, None, None, None) == [(8, "policy"), (8, "held"), (8, "held"), (4, "stop")]
    assert supervisor.arm("test") == "it is still stopping"
    assert applied(supervisor, GO, GO, GO) == [(2, "stop"), (0, "stop"), (0, "idle")]
    assert (supervisor.phase, supervisor.reason) == ("disarmed", "watchdog")


def test_a_missed_period_holds_the_actuator_where_it_is_not_the_last_command():
    supervisor = Supervisor(TwoStepStop(), 1, response=0.25, period=0.1, watchdog=0.3)
    supervisor.arm("test")
    assert applied(supervisor, GO, None, None)[1:] == [(2, "held"), (2, "held")]


@pytest.mark.parametrize(("every", "phase"), [(3, "armed"), (5, "disarmed")])
def test_a_controller_that_answers_too_few_states_is_stopped(every, phase):
    supervisor = Supervisor(TwoStepStop(), 1, response=1.0, period=0.01, watchdog=0.1)
    supervisor.arm("test")
    applied(supervisor, *([GO] + [None] * (every - 1)) * 20)
    assert supervisor.phase == phase


@pytest.mark.parametrize(("periods", "phase"), [(3, "armed"), (4, "stopping")])
def test_an_answer_that_waited_out_a_stall_of_the_driver_does_not_count(supervisor, periods, phase):
    supervisor.arm("test")
    applied(supervisor, GO)
    supervisor.decide(None, GO, periods)
    assert supervisor.phase == phase


def test_the_stop_waits_for_an_interrupted_link_and_then_begins_again(supervisor):
    supervisor.arm("test")
    applied(supervisor, GO)
    supervisor.stop("test")
    assert applied(supervisor, None) == [(4, "stop")]
    assert [supervisor.decide(None, None, interrupted=True)[0][0] for _ in range(5)] == [4] * 5
    assert applied(supervisor, None, None, None) == [(2, "stop"), (1, "stop"), (0, "stop")]


def test_arming_lapses_if_no_controller_answers(supervisor):
    supervisor.arm("test")
    applied(supervisor, *[None] * 20)
    assert applied(supervisor, GO) == [(0, "idle")]


def test_the_emergency_stop_is_at_once_and_latched_through_everything_but_its_clearing(supervisor):
    supervisor.arm("test")
    applied(supervisor, GO)
    supervisor.estop()
    supervisor.stop("disarm"), supervisor.crash("test")
    assert "clear_estop" in supervisor.arm("test") and "clear_estop" in supervisor.reset()
    assert applied(supervisor, GO) == [(0, "stop")]
    supervisor.clear_estop()
    assert applied(supervisor, GO) == [(0, "idle")]


def test_a_crash_needs_a_reset(supervisor):
    supervisor.crash("test")
    assert "reset" in supervisor.arm("test")
    assert supervisor.reset() is None and supervisor.arm("test") is None


def test_latency_percentiles():
    latencies = Latencies()
    assert latencies.percentile_ms(50) is None
    for microseconds in [*range(10, 1000, 10), 10**9]:
        latencies.add(microseconds * 1000)
    assert [latencies.percentile_ms(percent) for percent in (50, 99)] == pytest.approx([0.5, 0.99], abs=0.005)
