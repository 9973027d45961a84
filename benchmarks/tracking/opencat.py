"""The OpenCat over its envelope, with the monitor off: speeds, turns, falls and roughness."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

import entropy_ctrl as ec
from benchmarks.run import STOCK_TROT, Run
from benchmarks.tracking.opencat_walks import CONDITIONS, FORMER_GAIT, random_walks, roughness, steady_walks
from entropy_policies.opencat.control import Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.trot import TUNED
from entropy_sim.errors import require_choice
from entropy_sim.opencat.bullet_body import BulletBody
from entropy_sim.opencat.constants import REST
from entropy_sim.state import VELOCITY

SEED = 7000  # no training or tuning uses it
GAITS = {"trot": TUNED, "former-trot": FORMER_GAIT}
TURNS = [WALKS[name] for name in ("left", "right", "spin-left", "spin-right")]
STEADY = np.array([WALKS["fast"], WALKS["walk"], *TURNS, (0.17, 0.5), (0.17, -0.5)])
TROT_SPEED = 0.14  # m/s, the most that the trot reaches
FRAME_TIME = 0.012  # of a BiBoard's built-in gaits


def control_of(name: str, count: int) -> Control:
    return Control(None, count, gait=GAITS[name]) if name in GAITS else Control(ec.load_policy(name), count, False)


def opencat(
    run: Run,
    controller: str = "opencat-ppo",
    *,
    conditions: Sequence[str] = tuple(CONDITIONS),
    world: str = "batched",
    robots: int = 256,
    seed: int = SEED,
) -> None:
    """The OpenCat's speeds, turns and falls over its envelope, under a policy, `trot` or `former-trot`.

    Speeds and turns are medians over robots. Turns are shares of the command, and roughness is on the walks that the
    trot can follow. Falls are of --robots that walk at random, and with a weak servo also at the trot's speeds.
    """
    robots, steady, seconds = run.size((robots, max(4, robots // 32), 10.0), (1, 1, 3.0))
    falls = f"Falls of {robots}", f"The same, up to {TROT_SPEED} m/s"
    header = "Speeds", "Turns", "At the limit", "Roughness, °", *falls
    add = run.table("conditions", "Condition", *header)
    for condition in run.size(conditions, ["Nominal"]):
        require_choice("condition", condition, CONDITIONS)
        ranges, own_seed = CONDITIONS[condition], seed + list(CONDITIONS).index(condition)
        result = steady_walks(control_of(controller, steady * len(STEADY)), STEADY, ranges, own_seed, seconds, world)
        speeds, yaw_rates = (rows.reshape(steady, -1) for rows in (result.speeds, result.extra["yaw_rate_radps"]))
        fast, walk = np.median(speeds[:, :2], axis=0)
        shares = np.median(yaw_rates[:, 2:] / STEADY[2:, 1], axis=0)
        first, second = roughness(result, np.resize(STEADY[:, 0] <= WALKS["walk"][0], len(result.failed)))
        fallen = ["", ""]
        for at, top_speed in enumerate([np.inf, *[TROT_SPEED] * ("any_servo" in ranges)]):
            control = control_of(controller, robots)
            control.top_speed = min(control.top_speed, top_speed)
            fallen[at] = str(random_walks(control, ranges, own_seed, 2 * seconds, world).failed.sum())
        turns = f"{shares[:4].min():.2f} to {shares[:4].max():.2f}", f"{shares[4:].mean():.2f}"
        add(condition, f"{fast:.3f}, {walk:.3f}", *turns, f"{first:.1f}, {second:.1f}", *fallen)
        if condition == "Nominal":
            run.figure("speed", f"{fast:.3f}")


def stock_trot(run: Run, *, seed: int = SEED) -> None:
    """The speed of Petoi's own trot in PyBullet. The firmware plays it with no ramp, so faster than a host could."""
    table = np.radians(np.loadtxt(run.file(STOCK_TROT), delimiter=",", skiprows=1)[:, [1, 5, 2, 6, 3, 7, 4, 8]])
    episodes, seconds = run.size((4, 9), (1, 2))
    rising = np.linspace(REST, table[0], round(1 / FRAME_TIME))
    frames = np.concatenate([rising, np.resize(table, (round(seconds / FRAME_TIME), table.shape[1]))])
    speeds, fallen = np.zeros((episodes, len(frames))), 0
    with closing(BulletBody(seed)) as body:
        for episode in range(episodes):
            body.reset()
            for index, frame in enumerate(frames):
                body.write(frame)
                body.advance(FRAME_TIME)
                speeds[episode, index] = 0 if body.fallen else body.truth()[VELOCITY]
            fallen += body.fallen
    speed = speeds[:, round(2.5 / FRAME_TIME) :].mean()
    run.table("walk", "Speed, m/s", "Falls")(f"{speed:.3f}", f"{fallen} of {episodes}")
    run.figure("speed", f"{speed:.3f}")
