"""What the monitor is worth under each fault, on the figure eight in PyBullet: `python benchmarks/faults.py`."""

from entropy_training.evaluate import evaluate

FAULTS = "latency=0.02 latency=0.04 latency=0.06 motor=0.8 motor=0.7 payload=0.3 wind=8 noise=3 noise=6 push=3"

if __name__ == "__main__":
    print("| Fault, from 4 s | Policy alone | Fallback alone | Monitored | Alarms |\n|---|---|---|---|---|")
    for fault in FAULTS.split():
        alone, monitored = (
            evaluate("quadrotor-ppo", faults=[f"{fault}@4"], episodes=50, monitor=on) for on in (False, True)
        )
        cells = [f"{s['failure_rate']:.0%}, {100 * s['rmse_m']:.1f} cm" for s in (alone, alone["classical"], monitored)]
        print(f"| `{fault}` | {' | '.join(cells)} | {monitored['alarm_rate']:.0%} |", flush=True)
