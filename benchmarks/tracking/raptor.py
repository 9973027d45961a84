"""RAPTOR, an imported policy, on our quadrotor and under our monitor."""

import math
from importlib.resources import files

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import number
from benchmarks.run import FIGURE_EIGHT, Run
from benchmarks.tracking.envelope import ROTORPY_DELAYS

FAULTS = "latency=0.01", "latency=0.03", "lag=0.15", "motor=0.7", "push=4"


def raptor(run: Run, *, seed: int = 0) -> None:
    """RAPTOR's error in PyBullet and RotorPy, and its crashes under faults with and without the monitor."""
    run.require("foundation_policy", "rotorpy")
    imported, calibrated, robots = run.folder / "raptor.onnx", run.folder / "calibrated.onnx", run.size(20, 1)
    if not imported.exists():
        source, task = str(files("foundation_policy") / "blob/checkpoint.h5"), EXAMPLES / "raptor-task.yaml"
        ec.import_policy(source, task=task, description=EXAMPLES / "raptor.yaml", normaliser="none", out=imported)
    add = run.table("errors", "World", "Reference", "Added delay, ms", "RMSE, cm", "Fallback's", "Crashes", "Alarms")
    flights = [("pybullet", name, name, 0.0, robots) for name in ("hover", "figure-eight")]
    for delay in run.size((0.0, *ROTORPY_DELAYS["quadrotor"]), ()):
        flights.append(("rotorpy", "figure8.csv", str(run.file(FIGURE_EIGHT)), delay, 1))
    for world, name, reference, delay, count in flights:
        watched, fault = world == "pybullet", [f"latency={delay}"] * bool(delay)
        scores = ec.evaluate(
            imported, world=world, reference=reference, fault=fault, episodes=count, seed=seed, monitor=watched
        )
        own, fallback = (number(100 * (it.rmse_m or math.inf), 2) for it in (scores, scores.classical))
        crashes, alarms = (
            round(count * scores["failure_rate"]),
            round(count * scores["alarm_rate"]) if watched else "Off",
        )
        row = own if crashes < count else "", fallback, f"{crashes} of {count}", alarms
        add(f"`{world}`", f"`{name}`", round(1000 * delay), *row)
    if run.mini:
        calibrated = imported
    elif not calibrated.exists():
        ec.calibrate(imported, seed=seed, out=calibrated, best_effort=True)
    add = run.table("faults", "Fault", "No monitor", "Fixed limits", "After `calibrate`")
    for name in FAULTS[: run.size(None, 1)]:
        alone, *watching = (
            ec.evaluate(policy, world="batched", fault=f"{name}@5", episodes=robots, seed=seed, monitor=watched)
            for policy, watched in ((imported, False), (imported, True), (calibrated, True))
        )
        counts = (f"{robots * it['failure_rate']:.0f} ({robots * it['alarm_rate']:.0f})" for it in watching)
        add(f"`{name}`", round(robots * alone["failure_rate"]), *counts)
