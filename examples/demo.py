"""The whole loop on one machine: train, export, fly over ROS 2, meet a fault, and plot the failure bag."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from entropy_ctrl.run import run
from entropy_policies.bags.flight import Flight, read_flight
from entropy_policies.quadrotor.control import LIMITS
from entropy_sim.files import create_dated_folder
from entropy_training.train import train

FAULT_TIME = 11.0  # seconds: after take-off and one lap
FAULT = f"latency=0.04@{FAULT_TIME:g}"
COLOURS = {"policy": "tab:blue", "fallback": "tab:orange"}


def plot(flight: Flight, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplot_mosaic([["top", "error"], ["top", "rate"]], width_ratios=[1, 1.1])
    alarm_time, reason = flight.alarms[0]
    time, signals = flight.time - alarm_time, flight.signals
    axes["top"].plot(signals["reference_x"], signals["reference_y"], color="0.85", linewidth=6, label="reference")
    for source, colour in COLOURS.items():
        shown = np.where(flight.sources == source, 1, np.nan)
        axes["top"].plot(shown * flight.states[:, 0], flight.states[:, 1], color=colour, label=source)
        axes["error"].plot(time, shown * 100 * signals["tracking_error_m"], color=colour)
        axes["rate"].plot(time, shown * signals["rate_error_radps"], color=colour)
    axes["top"].set(xlabel="x (m)", ylabel="y (m)", aspect="equal", title="From above")
    axes["top"].legend(loc="upper center", ncols=3, bbox_to_anchor=(0.5, -0.2), frameon=False)
    axes["error"].set(ylabel="tracking error (cm)")
    figure.suptitle(f"After 40 ms of added delay: {reason}")
    axes["rate"].set(xlabel="seconds from the alarm", ylabel="rate error (rad/s)")
    axes["rate"].axhline(LIMITS["rate_error_radps"].high, color="tab:red", linestyle=":")
    figure.savefig(path, dpi=90)


def main() -> None:
    folder = create_dated_folder(Path("demo"), "demo")
    print("1. Training a policy. The first time, compiling the simulation takes longer than that.")
    trained = train("quadrotor", out=folder / "run")
    print(f"   {trained.steps:,} steps in {trained.learn_s:.1f} s: {trained.policy}")

    print(f"2. Flying a figure eight over ROS 2, in PyBullet, with the fault {FAULT}.")
    flown = run("quadrotor", policy=trained.policy, faults=[FAULT], duration=FAULT_TIME + 3, failure_folder=folder)
    print(f"   Error {100 * flown['rmse_m']:.1f} cm. State to command in {flown['latency_p50_ms']:.2f} ms.")
    if not flown["alarms"]:
        raise SystemExit(f"The monitor did not hand over. The driver says: {flown['failure']}")
    print(f"   The monitor handed over to the geometric controller: {flown['last_alarm']}.")
    print(f"   {flown['failure'] or 'The robot flew on, and landed.'}")

    plot(read_flight(flown["bags"][0]), folder / "handover.png")
    print(f"3. The failure bag is {flown['bags'][0]}\n   Its plot is {folder / 'handover.png'}")


if __name__ == "__main__":
    main()
