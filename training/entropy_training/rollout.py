"""The closed-loop rollout: simulated robots under the control step that the policy node uses."""

from collections.abc import Callable, Collection
from contextlib import closing

import numpy as np

from entropy_policies.episodes import Episodes, Rollout
from entropy_policies.spec import RobotSpec
from entropy_sim.errors import InputError, require_choice
from entropy_sim.kernels import kernel
from entropy_sim.progress import counted
from entropy_sim.robot_constants import Constants
from entropy_sim.worlds.world import COMMAND_HISTORY

Alter = Callable[[np.ndarray, float], None]  # called before each step with the robots' records, and the time in s

MAX_RECORDED_BYTES = 2**32
_TOTALS = np.dtype(
    [
        *((name, float) for name in ("squared_errors", "max_error", "speeds", "returns")),
        *((name, np.int64) for name in ("scored_steps", "fallback_steps", "cause")),
        ("alarmed", bool),
    ],
    align=True,
)


def rollout(
    robot: RobotSpec,
    episodes: Episodes,
    world: str = "",
    seed: int = 0,
    *,
    constants: Constants | None = None,
    alter: Alter | None = None,
    on_time: np.ndarray | None = None,
    record: Collection[str] = (),
    on_step: Callable[[Episodes], object] | None = None,
) -> Rollout:
    """Run one episode for each robot of the episodes' control step.

    Args:
        world: The simulator backend; by default the robot's first.
        seed: Draws the robots and their sensor noise.
        constants: The robot config of the simulated robots, if it is not the controller's.
        alter: Changes the robots between steps.
        on_time: [step, robot]. Where it is false the command is late, and the last one is held.
        record: Any of `states`, `positions`, `commands`, `observations`, `actions`, `signals` and `fallback`.
        on_step: Called each step, when the command is made.
    """
    control, monitor, count = episodes.control, episodes.control.monitor, len(episodes.now)
    totals, survived, applied = np.zeros(count, _TOTALS), np.zeros(count, int), np.zeros_like(control.commands)
    constants = control.constants if constants is None else constants
    opened = robot.open_world(world, count, seed, episodes.faults, constants, **episodes.world_options)
    with closing(opened) as episodes.world:
        if alter:
            opened.robots["slot_mask"] = COMMAND_HISTORY - 1  # room for any delay
        opened.reset()
        sources = _sources(episodes, record)
        kept = {name: np.empty((episodes.steps, *rows.shape), np.float32) for name, rows in sources.items()}
        for step in counted(range(episodes.steps), "simulating", "steps"):
            if alter:
                alter(opened.robots, step * control.period)
            commands = control.step(opened.states, episodes.reference(step))
            episodes.before_motion(step)
            survived += ~episodes.failed()
            for name, rows in sources.items():
                kept[name][step] = rows
            if on_step:
                on_step(episodes)
            np.copyto(applied, commands, where=True if on_time is None else on_time[step, :, None])
            opened.step(applied)
            episodes.after_motion(step)
            _accumulate(totals, episodes.now, monitor.watches)
            if episodes.over:
                kept = {name: rows[: step + 1] for name, rows in kept.items()}
                break
    scored = np.maximum(1, totals["scored_steps"])
    result = Rollout(
        failed=episodes.failed().copy(),
        survived=survived,
        errors=np.sqrt(totals["squared_errors"] / scored),
        max_errors=totals["max_error"],
        speeds=totals["speeds"] / scored,
        returns=totals["returns"],
        scored_steps=totals["scored_steps"],
        fallback_steps=totals["fallback_steps"],
        alarm_causes=np.where(totals["alarmed"], np.array(monitor.names)[totals["cause"]], ""),
        stopped=monitor.stopping.copy(),
        given_up=monitor.stopping | monitor.stop_pending(),
        trajectories=kept,
    )
    episodes.finish(result)
    return result


def _sources(episodes: Episodes, record: Collection[str]) -> dict[str, np.ndarray]:
    """The live arrays that are to be recorded."""
    control, world = episodes.control, episodes.world
    known = {
        "states": world.states,
        "positions": world.robots["position"],
        "commands": control.commands,
        "observations": control.observations,
        "actions": control.actions,
        "signals": control.monitor.signals,
        "fallback": control.monitor.fallback,
    }
    for name in record:
        require_choice("trajectory", name, known)
    if (size := 4 * episodes.steps * sum(known[name].size for name in record)) > MAX_RECORDED_BYTES:
        raise InputError(f"the trajectories would take {size >> 30} GiB, and {MAX_RECORDED_BYTES >> 30} is the most")
    return {name: known[name] for name in record}


@kernel
def _accumulate(totals: np.ndarray, steps: np.ndarray, watches: np.ndarray) -> None:
    for index in range(len(totals)):
        total, now, watch = totals[index], steps[index], watches[index]
        total.returns += now.reward
        if now.scored:
            total.scored_steps += 1
            total.fallback_steps += watch.fallback or now.overridden
            total.squared_errors += now.error * now.error
            total.max_error = max(total.max_error, abs(now.error))
            total.speeds += now.speed
        if not total.alarmed:
            total.cause, total.alarmed = watch.cause, watch.alarms > 0
