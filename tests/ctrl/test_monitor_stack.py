from pathlib import Path

import numpy as np
import pytest

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_policies.replay import replay
from entropy_sim.references.curves import figure_eight
from entropy_training.calibration.calibrate import calibrate


@pytest.mark.slow
def test_replaying_a_bag_gives_the_live_commands_signals_and_decisions(probe):
    options = {"duration": 14, "record": "bag", "lockstep": True, "namespace": probe.namespace}
    result = run("quadrotor-rates", faults=["latency=0.15@4", "thrust=0.6@8"], **options)
    assert result["alarms"] >= 2 and result["stopped_by_monitor"] and not result["failed"]
    flight, controller = read_flight("bag"), Controller("quadrotor-rates", figure_eight())
    monitor, alarms = controller.monitor, []
    rows = np.flatnonzero(np.isin(flight.sources, ("policy", "fallback")))
    for row in rows:
        assert controller.step(flight.states[row].tolist(), row * 10**7) is not None
        assert controller.signals() == [flight.signals[name][row] for name in controller.signal_names]
        assert controller.source == flight.sources[row] and np.allclose(controller.command, flight.applied[row])
        if monitor.watches["raised"][0]:
            alarms.append((flight.time[row], monitor.reason()))
    assert alarms == flight.alarms and flight.limits == monitor.bounds()
    assert len(rows) == 1400 and not flight.applied[rows[-1]].any() and flight.states[rows[-1], 2] < 0.02
    assert "handing over, since that limit is a last guard" in flight.alarms[0].reason
    assert replay("quadrotor-rates", ["bag"]).events[0]["signal"] == "command_delay_s"
    probe.until_said("the fallback is in control: command_delay_s is")


@pytest.mark.slow
def test_a_stored_policys_thresholds_wait_on_hardware_until_a_bag_adapts_it(probe):
    stored = Path(__file__).parents[1] / "released/policies/vehicle-ppo.onnx"
    run("vehicle", policy=str(stored), duration=12, record="good", lockstep=True, namespace=probe.namespace)
    result = calibrate(stored, ["good"], rate=3000, effort=0.01, out="mine.onnx")
    assert result.source == "bags" and 10 <= result.episodes <= 12 and not replay("mine.onnx", ["good"]).alarms
    for policy, applies in [(stored, False), ("mine.onnx", True)]:
        assert (load_policy(policy).on_hardware().metadata.thresholds != {}) == applies
