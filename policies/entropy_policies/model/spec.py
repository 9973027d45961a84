"""The RobotSpec of a RobotModel."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from entropy_policies.hyperparameters import with_defaults
from entropy_policies.model.calibration import calibration_of
from entropy_policies.model.control import Control, TimedStop, limits_of
from entropy_policies.model.episodes import RouteEpisodes
from entropy_policies.model.references import Routes, RouteTracker
from entropy_policies.repair import RepairSpec
from entropy_policies.spec import Actuators, RobotSpec
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.plugins.model import RobotModel
from entropy_sim.plugins.situation import States
from entropy_sim.plugins.task import ModelTask
from entropy_sim.plugins.world import ModelWorld
from entropy_sim.state import ODOMETRY


@cache
def spec_of(model: RobotModel) -> RobotSpec:
    name, actuators = model.spec.name, model.actuators

    def world(count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> ModelWorld:
        if gui:
            raise InputError(f"the {name} is simulated by its own dynamics, without a window; watch it in RViz")
        return ModelWorld(model, count, seed, faults)

    by_position = tuple(actuator.name for actuator in actuators if actuator.by_position)
    return RobotSpec(
        task=model.spec,
        make_task=partial(ModelTask, model),
        body=name.replace("-", "_"),
        state=ODOMETRY,
        actuators=Actuators(tuple(actuator.name for actuator in actuators), lambda _: model.reachable, by_position),
        worlds={"batched": world},
        parameters=model.parameter_table,
        references=partial(Routes, model=model),
        control=partial(Control, model),
        limits=limits_of(model),
        tracker=RouteTracker,
        episodes=RouteEpisodes,
        controlled_stop=lambda _: TimedStop(model),
        crash=model.crash,
        crashed=lambda sensed: bool(model.crashed(States(sensed[None]))[0]),
        urdf=Path(model.urdf),
        hyperparameters=with_defaults(name, model.hyperparameters),
        demonstrator=partial(ModelTask, model),
        replayable=True,
        # The gate judges the tracking error, which a model's own reward may trade for other things.
        repair=RepairSpec(rewards={"tracking_error": 40 / model.lost_m}),
        calibration=calibration_of(model),
    )
