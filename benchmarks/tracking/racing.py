"""The racing policy in our own simulator, whose tyres saturate and whose car has lag and noise."""

import entropy_ctrl as ec
from benchmarks.run import RACE_MAPS, Run
from benchmarks.tracking.f1tenth import BEST_LAPS

CONDITIONS = "friction=0.65", "steering=0.7", "latency=0.03", "lag=0.01,latency=0.1"


def racing(run: Run, *, seed: int = 0) -> None:
    """The shipped racing policy's laps over the envelope and on the F1TENTH benchmarks' maps, against pure pursuit."""
    races = [("circuit", "circuit", faults, run.size(100, 1)) for faults in ("", *run.size(CONDITIONS, ()))]
    for name in run.size(list(BEST_LAPS), []):
        line = f"{run.file(RACE_MAPS)}/maps/{name}_centerline.csv#x,y,w_tr_right,w_tr_left"
        races.append((name.upper(), line, "", 20))
    add = run.table("laps", "Track", "Condition", "Policy's lap, s", "Lost", "Pure pursuit's lap, s", "Lost")
    for name, reference, faults, laps in races:
        each = faults.split(",") if faults else []
        scores = ec.evaluate(
            "vehicle-race", world="batched", reference=reference, fault=each, episodes=laps, seed=seed, monitor=False
        )
        cells = [
            cell
            for it in (scores, scores.classical)
            for cell in (
                f"{it['lap_time_s']:.1f}" if it["lap_time_s"] else "",
                f"{laps * it['failure_rate']:.0f} of {laps}",
            )
        ]
        add(name, f"`{faults}`" if faults else "Nominal", *cells)
