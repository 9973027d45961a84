import pytest

from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_training.train import train


@pytest.mark.slow
def test_the_car_learns_from_its_own_bags_and_drives_through_ros(probe):
    options = {"lockstep": True, "namespace": probe.namespace, "speed_scale": 0.8}
    pushes = [f"push={0.6 * (-1) ** index}@{3 * index}" for index in range(1, 8)]
    shown = run("vehicle", policy="classical", faults=pushes, record="good", **options)
    lost = run("vehicle", faults=["steering=0@4"], duration=7, **options)
    settings = {"steps": 400, "head_steps": 300}
    trained = train(
        "vehicle",
        demos=shown["bags"],
        failures=lost["bags"],
        out="run",
        settings=settings,
        progress=False,
        monitor=False,
    )
    driven = run("vehicle", policy=str(trained.policy), duration=8, record="driven", **options)
    assert (driven["missed"], driven["alarms"], driven["failed"]) == (0, 0, False)
    assert driven["rmse_m"] < 1.5 * shown["rmse_m"] and "reachability_entropy" in read_flight("driven").signals
