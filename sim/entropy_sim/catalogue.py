"""Tasks by name: ours, and those of plugins. A task's code is imported when it is first used."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import NamedTuple

from entropy_sim.errors import InputError, require_choice
from entropy_sim.plugins.table import ROBOT, TASK, Plugin, Table
from entropy_sim.robot_constants import BadConstant
from entropy_sim.task import Task
from entropy_sim.terms import TaskConfig


class Entry(NamedTuple):
    summary: str
    target: str  # a Task, called with (count, seed, **options)
    former: str | None = None  # a Former, if earlier releases stored files of the task with other defaults


_OURS = {
    "quadrotor": Entry(
        "a Crazyflie 2 follows a reference, commanded per motor at 100 Hz",
        "entropy_sim.quadrotor.task:QuadrotorTask",
        "entropy_sim.quadrotor.former:FORMER",
    ),
    "quadrotor-rates": Entry(
        "a Crazyflie 2 follows a reference, commanded by thrust and body rates over its radio",
        "entropy_sim.quadrotor.rates_task:RatesTask",
        "entropy_sim.quadrotor.former:FORMER",
    ),
    "vehicle": Entry(
        "an F1TENTH car follows a track, by steering angle and speed at 50 Hz",
        "entropy_sim.vehicle.task:VehicleTask",
        "entropy_sim.vehicle.former:FORMER",
    ),
    "vehicle-race": Entry(
        "an F1TENTH car races between a track's edges, on its own line", "entropy_sim.vehicle.race_task:RaceTask"
    ),
    "opencat": Entry(
        "a Bittle on stock firmware walks as cmd_vel asks, at 25 Hz",
        "entropy_sim.opencat.task:OpenCatTask",
        "entropy_sim.opencat.former:FORMER",
    ),
    "toy": Entry("study: two decisions, where entropy favours the bad branch", "entropy_sim.study.toy:Toy"),
    "vehicle-circle": Entry(
        "study: a car chases a point round a circle", "entropy_sim.study.vehicle_circle:VehicleCircle"
    ),
    "quadrotor-line": Entry(
        "study: a quadrotor follows a line, commanded per rotor", "entropy_sim.study.quadrotor_line:QuadrotorLine"
    ),
    "quadrotor-line-simple": Entry(
        "study: a quadrotor follows a line, commanded by thrust and pitch torque",
        "entropy_sim.study.quadrotor_line:QuadrotorLineSimple",
    ),
    "opencat-sprint": Entry(
        "study: a Bittle runs as fast as it can, in PyBullet", "entropy_sim.study.opencat_sprint:OpenCatSprint"
    ),
    "acrobot": Entry("study: two links balance by a torque at the elbow", "entropy_sim.study.acrobot:Acrobot"),
    "obstacle2d": Entry("study: a point goes round a wall to its goal", "entropy_sim.study.obstacle2d:Obstacle2D"),
    "arm": Entry("study: three links reach for a goal", "entropy_sim.study.arm:Arm"),
    "nav-open": Entry("study: a point passes a gap in a wall", "entropy_sim.study.navigation:OpenGap"),
    "nav-closed": Entry(
        "study: a point passes a wall that is all but closed", "entropy_sim.study.navigation:ClosedGap"
    ),
    "pusht": Entry("study: a disc pushes a T onto its outline, in gym-pusht", "entropy_sim.study.pusht:PushT"),
}


def _plugins_entry(plugin: Plugin) -> Entry:
    _task_maker(plugin)
    return Entry(f"from the package {plugin.package}", plugin.target)


TASKS = Table(_OURS, (ROBOT, TASK), _plugins_entry)


def _task_maker(plugin: Plugin) -> Callable[..., Task]:
    """A robot's entry point names a RobotModel, or a RobotSpec with its own task."""
    if plugin.kind != ROBOT:
        return plugin.load(Task)
    if maker := getattr(plugin.resolve(), "make_task", None):
        return maker
    from entropy_sim.plugins.loading import load_model
    from entropy_sim.plugins.task import ModelTask

    return partial(ModelTask, load_model(plugin))


def make_task(name: str, count: int, seed: int, config: TaskConfig | None = None, **options: object) -> Task:
    """Make a batch of environments of a task.

    Args:
        name: One of `TASKS`.
        count: The number of environments.
        seed: Draws their episodes.
        config: For a variant of a robot task, how it differs from the default.
        **options: The task's own, such as `world`, `faults` and `constants` for a robot.
    """
    require_choice("task", name, TASKS)
    plugin = TASKS.plugin(name)
    maker = _task_maker(plugin) if plugin else resolve_name(TASKS[name].target)
    if options.get("constants") and not signature(maker).parameters.keys() & {"constants", "options"}:
        raise BadConstant(f"task '{name}' has no constants to change")
    takes_config = config is not None and "config" in signature(maker).parameters
    task = maker(count, seed, **options, **({"config": config} if takes_config else {}))
    if plugin and task.spec.name != name:
        raise plugin.error(f"its spec must have the same name, and not '{task.spec.name}'")
    if not takes_config and config not in (None, TaskConfig(), TaskConfig(observations=task.spec.terms)):
        task.close()
        raise InputError(f"the task '{name}' has no terms to change")
    return task
