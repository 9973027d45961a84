"""The whole loop on one machine: train, fly over ROS 2, meet a fault, learn from its bag, and judge the result."""

import shutil
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import entropy_ctrl as ec
from entropy_sim.files import create_dated_folder

ROBOT = "quadrotor-rates"  # by thrust and body rates, as a real Crazyflie is flown
DELAY = 0.17  # seconds. It is trained for 0.07 at most.
FAULT_TIME, AFTER = 11.0, 4.0  # seconds: the fault comes after take-off and one lap
FAULT = f"latency={DELAY:g}@{FAULT_TIME:g}"
SHOWN = 3.0  # seconds on each side of the fault
COLOURS = {"policy": "tab:blue", "fallback": "tab:orange"}


def fly(policy: Path, folder: Path, lockstep: bool = False) -> None:
    bags = {"record": folder / "flight", "failure_folder": folder}
    flown = ec.run(ROBOT, policy=policy, faults=[FAULT], duration=FAULT_TIME + AFTER, lockstep=lockstep, **bags)
    if "watchdog" in (flown.failure or "") and not lockstep:
        print("   The machine is too busy for real time. Flying again, with the simulator waiting for each command.")
        shutil.rmtree(folder)
        fly(policy, folder, lockstep=True)
        return
    if flown.rmse_m is None:
        raise SystemExit(f"The flight ended before its lap: {flown.failure}.")
    print(f"   Error {100 * flown.rmse_m:.1f} cm. State to command in {flown.latency_p50_ms:.2f} ms.")
    alarm = f"The monitor handed over to the geometric controller: {flown.last_alarm}."
    print(f"   {alarm if flown.alarms else 'No alarm: the policy kept control throughout.'}")
    print(f"   {flown.failure or 'The robot flew on, and landed.'}")


def plot(flights: dict[str, ec.Recording], path: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    columns = figure.subplots(2, len(flights), sharex=True, sharey="row", squeeze=False).T
    for (title, flight), (error, rate) in zip(flights.items(), columns, strict=True):
        armed = next(change.time for change in flight.phases if change.phase == "armed")
        time = flight.time - armed - FAULT_TIME
        for source, colour in COLOURS.items():
            shown = np.where((flight.sources == source) & (np.abs(time) < SHOWN), 1, np.nan)
            error.plot(time, shown * 100 * flight.signals["tracking_error_m"], color=colour, label=source)
            rate.plot(time, shown * flight.signals["rate_error_radps"], color=colour)
        for axes in (error, rate):
            axes.axvline(0, color="0.6", linestyle=":")
        error.set(title=title)
        rate.set(xlabel=f"seconds from when {1000 * DELAY:.0f} ms of delay is added")
    columns[0, 0].set(ylabel="tracking error (cm)")
    columns[0, 1].set(ylabel="rate error (rad/s)")
    columns[0, 0].legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=90)


def main() -> None:
    folder = create_dated_folder(Path("demo"), "demo")
    print("1. Training a policy.")
    trained = ec.train(ROBOT, out=folder / "run")
    print(f"   {trained.steps:,} steps in {trained.learn_s:.1f} s: {trained.policy}")

    print(f"2. Flying a figure eight over ROS 2, in PyBullet, with the fault {FAULT}.")
    fly(trained.policy, folder / "before")
    if not (bags := sorted((folder / "before").glob("failure-*"))):
        raise SystemExit("Nothing failed, so there is no bag to learn from.")

    print("3. Improving the policy from the failure bag. It is not told what the fault was.")
    improved = ec.improve(trained.policy, bags, out=folder / "improved")
    print("   " + improved.as_text().replace("\n", "\n   "))

    titles = {"before": "As trained"}
    if improved.policy is None:
        print("4. There is no new policy to fly.")
    else:
        print("4. Flying the new policy through the same fault, faster than real time.")
        fly(improved.policy, folder / "after", lockstep=True)
        titles["after"] = f"Fine-tuned from that flight's bag (verdict: {improved.verdict})"
    plot({title: ec.read_bag(folder / name / "flight") for name, title in titles.items()}, folder / "handover.png")
    print(f"5. The flights are plotted in {folder / 'handover.png'}")
    advice = "deploy the new policy" if improved.passed else "keep the old policy, for the reasons under step 3"
    print(f"   The verdict is '{improved.verdict}': {advice}.")


if __name__ == "__main__":
    main()
