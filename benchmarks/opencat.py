"""The OpenCat over its envelope, with the monitor off: speeds, turns, falls and roughness."""

import argparse
from contextlib import closing

import numpy as np
from opencat_walks import CONDITIONS, FORMER_GAIT, random_walks, roughness, steady_walks

import entropy_ctrl as ec
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.trot import TUNED
from entropy_sim.opencat.bullet_body import BulletBody
from entropy_sim.opencat.constants import REST
from entropy_sim.state import VELOCITY

SEED = 7000  # no training or tuning uses it
GAITS = {"trot": TUNED, "former-trot": FORMER_GAIT}
TURNS = [WALKS[name] for name in ("left", "right", "spin-left", "spin-right")]
STEADY = np.array([WALKS["fast"], WALKS["walk"], *TURNS, (0.17, 0.5), (0.17, -0.5)])
TROT_SPEED = 0.14  # m/s, the most that the trot reaches
FRAME_TIME = 0.012  # of a BiBoard's built-in gaits


def control_of(name, count):
    return Control(None, count, gait=GAITS[name]) if name in GAITS else Control(ec.load_policy(name), count, False)


def steady_figures(name, ranges, seed, world, robots):
    """Medians over robots. Turns are shares of the command, and roughness is on the walks that the trot can follow."""
    result = steady_walks(control_of(name, robots * len(STEADY)), STEADY, ranges, seed, 10.0, world)
    speeds, yaw_rates = (rows.reshape(robots, -1) for rows in (result.speeds, result.extra["yaw_rate_radps"]))
    fast, walk = np.median(speeds[:, :2], axis=0)
    shares = np.median(yaw_rates[:, 2:] / STEADY[2:, 1], axis=0)
    turns = f"turns {shares[:4].min():.2f} to {shares[:4].max():.2f}, at the limit {shares[4:].mean():.2f}"
    first, second = roughness(result, np.resize(STEADY[:, 0] <= WALKS["walk"][0], len(result.failed)))
    return f"fast {fast:.3f}, walk {walk:.3f} m/s; {turns}; roughness {first:.2f}, {second:.2f} degrees"


def falls(name, ranges, seed, world, robots, top_speed=np.inf):
    control = control_of(name, robots)
    control.top_speed = min(control.top_speed, top_speed)
    return int(random_walks(control, ranges, seed, 20.0, world).failed.sum())


def show_controller(name, conditions, world, robots):
    print(name)
    for index, (condition, ranges) in enumerate(CONDITIONS.items()):
        if condition in conditions:
            seed = SEED + index
            line = f"  {condition:24}{steady_figures(name, ranges, seed, world, max(4, robots // 32))}"
            line += f"; {falls(name, ranges, seed, world, robots)} of {robots} fell"
            if "any_servo" in ranges:
                line += f", and {falls(name, ranges, seed, world, robots, TROT_SPEED)} up to {TROT_SPEED} m/s"
            print(line, flush=True)


def show_stock_trot(path, episodes=4):
    """The firmware plays its own table with no ramp, and so faster than any frames that a host can send."""
    table = np.radians(np.loadtxt(path, delimiter=",", skiprows=1)[:, [1, 5, 2, 6, 3, 7, 4, 8]])
    rising = np.linspace(REST, table[0], round(1 / FRAME_TIME))
    frames = np.concatenate([rising, np.resize(table, (round(9 / FRAME_TIME), table.shape[1]))])
    speeds, fallen = np.zeros((episodes, len(frames))), 0
    with closing(BulletBody(SEED)) as body:
        for episode in range(episodes):
            body.reset()
            for index, frame in enumerate(frames):
                body.write(frame)
                body.advance(FRAME_TIME)
                speeds[episode, index] = 0 if body.fallen else body.truth()[VELOCITY]
            fallen += body.fallen
    print(f"Petoi's trot: {speeds[:, round(2.5 / FRAME_TIME) :].mean():.3f} m/s; {fallen} of {episodes} fell")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controllers", nargs="*", help=f"policies, or {' or '.join(GAITS)}")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--world", default="batched")
    parser.add_argument("--robots", type=int, default=256, help="that walk at random in each condition")
    parser.add_argument("--trot", help="the firmware's trF as CSV: a header, then a frame's number and joints 8 to 15")
    arguments = parser.parse_args()
    for controller in arguments.controllers:
        show_controller(controller, arguments.conditions, arguments.world, arguments.robots)
    if arguments.trot:
        show_stock_trot(arguments.trot)
