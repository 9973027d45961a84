"""System identification of the tutorial's quadruped, on PyBullet bags with known faults."""

import time
from argparse import ArgumentParser
from pathlib import Path

import entropy_ctrl as ec
from entropy_policies.registry import robot_of
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import TooShort, read_dataset
from entropy_training.improvement.findings import describe

REFERENCES = "forward", "left", "back", "right", "spin", "hold"
FAULTS = [
    *[""] * 18,
    "motor_rl_lower_joint=0.5@4",
    "motor_fl_lower_joint=0.7@3",
    "motor_rr_lower_joint=0.15@4",
    "motor_fr_upper_joint=0.5@4",
    "motor_rl_hip_joint=0.5@4",
    "motor_fl_lower_joint=0.5",
    "mass_trunk=1.4@4",
    "mass_trunk=2.5@3",
    "mass_trunk=2",
    "mass_fr_lower=5@4",
    "mass_rl_upper=2@4",
    "latency=0.015@4",
    "latency=0.08@4",
    "latency=0.03",
    "kp=0.6@4",
    "motor_rr_lower_joint=0.5@4 mass_trunk=1.6@4",
    # The fit has no parameter for these, or cannot see it.
    "noise=4@4",
    "push=1.5@4",
    "friction=0.2@4",
    "noise=2@4",
    "push=0.5@4",
    "friction=0.1@4",
    "friction=0.3",
]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="trained from examples/quadruped.yaml")
    parser.add_argument("folder", type=Path, help="for the bags. Those that are there are used again.")
    parser.add_argument("--seed", type=int, default=3003, help="of the first bag. Each has its own, and its own robot.")
    options = parser.parse_args()
    for seed, faults in enumerate(FAULTS, options.seed):
        if not (bag := options.folder / str(seed)).exists():
            run = {"reference": REFERENCES[seed % len(REFERENCES)], "seed": seed, "lockstep": True}
            run |= {"record": bag, "failure_folder": options.folder / f"{seed}-failures"}
            ec.run("quadruped", policy=options.policy, fault=faults.split(), duration=7, settings=run)
        began = time.process_time()
        try:
            data = read_dataset(bag, robot_of(ec.load_policy(options.policy)))
            found = describe(data, identify(data), None)
        except TooShort as error:
            print(f"{faults or 'healthy'} -> {error}")
            continue
        changed = " ".join(f"{name}={value:.3g}" for name, value in found.changed.items())
        fit = f"onset {found.onset_s}, misfit {found.misfit:.1f}, {time.process_time() - began:.1f} s"
        print(
            f"{faults or 'healthy'} -> {changed or 'nothing'}; {fit}; {len(found.cannot_tell_apart)} in doubt",
            flush=True,
        )


if __name__ == "__main__":
    main()
