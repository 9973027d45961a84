import numpy as np

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_sim.references.curves import figure_eight
from entropy_training.calibration.calibrate import calibrate


def test_replaying_a_bag_gives_the_live_signals_and_decisions(probe):
    options = {"duration": 14, "record": "bag", "lockstep": True, "namespace": probe.namespace}
    result = run("quadrotor", faults=["push=1@4", "motor=0.72@9"], **options)
    assert result["alarms"] == 3 and result["stopped_by_monitor"] and not result["failed"]
    flight, controller = read_flight("bag"), Controller("quadrotor-ppo", figure_eight())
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
    probe.until_said("the policy is in control, but")


def test_thresholds_from_simulation_wait_on_hardware_until_bags_give_others(probe):
    run("vehicle", duration=12, record="good", lockstep=True, namespace=probe.namespace)
    result = calibrate("vehicle-ppo", ["good"], rate=3000, out="mine.onnx")
    recorded = np.nanmax(read_flight("good").signals["surprise"])
    assert result.episodes == 12 and recorded / 3 < result.thresholds["surprise"]["high"] < 1.5 * recorded
    for policy, applies in [("vehicle-ppo", False), ("mine.onnx", True)]:
        assert (load_policy(policy).on_hardware().metadata.thresholds != {}) == applies
