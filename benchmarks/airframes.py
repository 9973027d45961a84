"""Trains the default policy for quadrotors at the ends of a robot config's range, and scores each on a reference."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import entropy_ctrl as ec

OWN_GAINS = {"rate_kp": 300.0, "rate_ki": 300.0, "rate_kd": 4.0}
ROBOTS = {
    "20 g, 5 to 1": {"mass": 0.02, "arm": 0.03, "max_thrust": 0.245},
    "2.5 kg, 1.6 to 1": {"mass": 2.5, "arm": 0.35, "max_thrust": 10.0, "motor_lag": 0.08},
    "2.5 kg, 5 to 1": {"mass": 2.5, "arm": 0.3, "max_thrust": 30.6, "motor_lag": 0.07, **OWN_GAINS},
}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--reference", default="figure-eight")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Robot | Policy | Classical | Policy, `wind=5@4` | Classical, `wind=5@4` |\n|---|---|---|---|---|")
    for name, config in ROBOTS.items():
        with TemporaryDirectory() as folder:
            run = Path(folder, "run")
            ec.train("quadrotor-rates", robot_config=config, seed=options.seed, out=run, monitor=False, progress=False)
            cells = []
            for faults in ([], ["wind=5@4"]):
                scores = ec.evaluate(run, reference=options.reference, faults=faults, world="batched", monitor=False)
                for each in (scores, scores["classical"]):
                    crashes = f", {each['failure_rate']:.0%} crash" * bool(each["failure_rate"])
                    cells.append(f"{100 * each['rmse_m']:.2f} ± {100 * each['rmse_std_m']:.2f}{crashes}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
