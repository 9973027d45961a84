import json
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from entropy_ctrl.run import run
from entropy_ctrl.stack import StackOptions, nodes
from entropy_policies.bags.describe import describe_bag
from entropy_policies.bags.flight import read_flight
from entropy_policies.policy import shipped_policies
from entropy_sim import progress
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_training.evaluate import evaluate


@pytest.mark.slow
@pytest.mark.parametrize("policy", [name for name in shipped_policies() if name.startswith("quadrotor-")])
def test_the_stack_flies_as_eval_does_and_records_every_step(probe, policy):
    result = run("quadrotor", policy=policy, lockstep=True, record="bag", namespace=probe.namespace)
    assert (result["missed"], result["alarms"], result["failed"]) == (0, 0, False)
    assert result["rmse_m"] == pytest.approx(evaluate(policy, episodes=1)["rmse_m"], abs=0.004)
    flight = read_flight(*result["bags"])
    assert (flight.transitions().sources == "policy").sum() == result["steps"] > 1000
    assert flight.states[-1, 2] < 0.05 and not (probe.folder / "bags").exists()


@pytest.mark.slow
def test_the_classical_controller_flies_in_a_policys_place_and_is_scored(probe, monkeypatch, capfd):
    monkeypatch.setenv(progress.SWITCH, "1")
    for pause in "FIRST_LINE_S", "RAREST_LINE_S":
        monkeypatch.setattr(progress, pause, 0.1)
    result = run("quadrotor", policy="classical", lockstep=True, namespace=probe.namespace)
    assert 0.003 < result["rmse_m"] < 0.02 and not result["failed"]
    printed, logged = capfd.readouterr()  # in a file, the status comes as plain lines
    assert not printed and re.search(r"^[\d.]+ s  \w", logged, re.M) and not re.search("[\r\x1b]", logged)


@pytest.mark.slow
def test_a_fault_hands_over_and_leaves_the_seconds_around_it(probe):
    stored = str(Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx")  # today's fly through this delay
    result = run(
        "quadrotor", policy=stored, faults=["latency=0.04@12"], duration=18, lockstep=True, namespace=probe.namespace
    )
    assert result["alarms"] >= 1 and not result["failed"] and "rate_error_radps" in result["last_alarm"]
    assert 0.2 < result["fallback_share"] < 0.5 and "passed" not in result
    flight = read_flight(result["bags"][0])
    assert flight.limits["rate_error_radps"][1] < np.nanmax(flight.signals["rate_error_radps"])
    alarm_time = flight.alarms[0][0]
    assert alarm_time - flight.time[0] == pytest.approx(10, abs=0.1) and flight.time[-1] - alarm_time > 2.9
    assert set(flight.sources[flight.time < alarm_time]) == {"policy"}
    assert flight.sources[flight.time >= alarm_time][0] == "fallback"


@pytest.mark.slow
def test_a_crash_is_a_failure_with_a_bag_that_ends_in_it(probe):
    result = run(
        "quadrotor", faults=["motor=0.2@3"], duration=6, monitor=False, lockstep=True, namespace=probe.namespace
    )
    assert result["failed"] and result["alarms"] == 0
    assert read_flight(*result["bags"]).transitions().terminated.sum() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "signals", [[signal.SIGTSTP], [signal.SIGINT] * 2, [signal.SIGTERM], [signal.SIGKILL], [signal.SIGINT]], ids=str
)
def test_a_signal_lands_the_robot_closes_the_bag_and_leaves_no_process(probe, command, signals):
    options = ["--duration", 0, "--record", "bag", "--lockstep", "--json", "--namespace", probe.namespace]
    process, states = command("run", "quadrotor", *options), probe.states()
    probe.until(lambda: states and states[-1].pose.pose.position.z > 0.5)
    children = psutil.Process(process.pid).children()
    for number in signals:
        os.killpg(process.pid, number)
    printed, logged = process.communicate(timeout=60)
    assert len(children) == 3 and "Traceback" not in logged
    probe.until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    if signals != [signal.SIGKILL]:
        assert process.returncode == 0 and not json.loads(printed)["failed"]
    assert describe_bag("bag")["loss"] is None
    flight = read_flight("bag")
    last = (flight.sources != "").nonzero()[0][-1]
    assert flight.sources[last] == "stop" and not flight.applied[last].any() and flight.states[last, 2] < 0.05


@pytest.mark.slow
def test_a_recorder_that_is_held_up_past_the_landing_loses_nothing(probe, command):
    options = ["--duration", 15, "--record", "bag", "--lockstep", "--json", "--namespace", probe.namespace]
    process, states = command("run", "quadrotor", *options), probe.states()
    probe.until(lambda: states and states[-1].pose.pose.position.z > 0.5)
    (recorder,) = (child for child in psutil.Process(process.pid).children() if "recorder" in child.cmdline())
    recorder.suspend()
    try:
        probe.until(lambda: ("disarmed", "the duration is over") in probe.phases())
    finally:
        recorder.resume()
    steps = json.loads(process.communicate(timeout=60)[0])["steps"]
    flight = read_flight("bag")
    assert (flight.transitions().sources == "policy").sum() == steps and flight.states[-1, 2] < 0.05


@pytest.mark.slow
def test_a_second_stack_in_one_namespace_is_refused_and_the_first_flies_on(probe):
    probe.start("driver", lockstep=True), probe.start("policy")
    probe.until_phase("armed")
    with pytest.raises(InputError, match="driver is already running"):
        run("quadrotor", namespace=probe.namespace)
    assert [twin.wait() for twin in (probe.start("driver"), probe.start("policy"))] == [2, 2]
    states = probe.states()
    probe.until(lambda: len(states) > 100)
    assert probe.phases()[-1][0] == "armed" and states[-1].pose.pose.position.z > 0.5


@pytest.mark.slow
def test_a_run_stopped_before_it_flies_still_ends_and_leaves_no_empty_bag(probe):
    recorder = probe.start("recorder", record="unused")
    probe.until_said("recording")
    recorder.terminate()
    assert recorder.wait() == 0 and not list((probe.folder / "unused").iterdir())
    driver = probe.start("driver", duration=0.2)
    assert probe.call("estop").success and driver.wait(60) == 0


@pytest.mark.slow
def test_every_node_takes_the_constants_of_the_policys_robot(probe, altered_policy):
    """Lighter by a third, it would leap if the world, the control step or the landing took it for a Crazyflie."""
    policy = altered_policy(constants={"mass": 0.021}, thresholds={})
    result = run(
        "quadrotor",
        policy=policy,
        reference="hover",
        duration=4,
        lockstep=True,
        record="bag",
        namespace=probe.namespace,
    )
    assert (result["alarms"], result["failed"]) == (0, False) and result["rmse_m"] < 0.02
    assert read_flight("bag").transitions().applied[300:390].mean() < 0.88 * CRAZYFLIE.hover_speed
    with pytest.raises(InputError, match=r"robot with .*mass=0\.021, and the parameter `constants` gives mass=0\.03"):
        run("quadrotor", policy=policy, constants="mass=0.03")
    with pytest.raises(InputError, match="mass must be"):
        run("quadrotor", policy="classical", constants="mass=30")


@pytest.mark.parametrize(("name", "value"), [("duration", "5"), ("fault", "wind=5")])
def test_a_setting_that_has_an_option_of_its_own_is_not_dropped_in_silence(name, value):
    with pytest.raises(InputError, match=f"{name} is given twice"):
        run("quadrotor", settings={name: value}, duration=2, fault="motor=0.9")


@pytest.mark.slow
def test_set_takes_every_launch_argument_and_node_parameter(probe):
    settings = {"fault": "motor=0.2@3", "duration": 5, "watchdog": 0.2, "before": 1, "after": 0, "monitor": False}
    result = run("quadrotor", settings=settings, lockstep=True, namespace=probe.namespace)
    flight = read_flight(*result["bags"])
    assert result["failed"] and flight.time[-1] - flight.time[0] == pytest.approx(1, abs=0.1)
    assert nodes(StackOptions(watchdog=0.2))["driver"]["watchdog"] == 0.2


@pytest.mark.slow
def test_the_keyword_fault_is_injected(probe):
    assert run("quadrotor", fault="motor=0.2@3", duration=5, lockstep=True, namespace=probe.namespace)["failed"]


def test_a_ctrl_c_that_a_finaliser_would_swallow_stops_the_run_before_it_starts(monkeypatch):
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("entropy_ctrl.run.require_writable", lambda _: Interrupted() and None)
    monkeypatch.setattr("entropy_ctrl.run.start_node", lambda *_: pytest.fail("a node was started"))
    with pytest.raises(KeyboardInterrupt):
        run("quadrotor")


@pytest.mark.parametrize("library", ["_pydantic_core", "_multiarray_umath", "onnxruntime_pybind11", None])
def test_an_early_ctrl_c_exits_with_130_and_no_traceback(probe, command, library):
    """As soon as it has loaded this library, or has started its nodes."""
    process = command("run", "quadrotor", "--namespace", probe.namespace)
    started = psutil.Process(process.pid)
    while not (library in Path(f"/proc/{process.pid}/maps").read_text() if library else started.children()):
        assert process.poll() is None
        time.sleep(0.002)
    os.killpg(process.pid, signal.SIGINT)
    printed, logged = process.communicate(timeout=60)
    assert (process.returncode, printed) == (130, "") and "Traceback" not in logged
