"""The `identify` command: logs in, robot config out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from pkgutil import resolve_name

from entropy_policies.registry import robot_spec
from entropy_policies.spec import RobotSpec
from entropy_sim import state
from entropy_sim.custom.including import included_task
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.progress import shows_progress, stage
from entropy_sim.results import Result
from entropy_sim.robot_constants import BadConstant, Constants
from entropy_training.gym_task import open_task
from entropy_training.identification.dataset import centred
from entropy_training.identification.explanation import unexplained
from entropy_training.identification.fitting import Fit, fit_robot
from entropy_training.identification.logs import read_first_log, read_logs
from entropy_training.identification.predictor import LATENCY
from entropy_training.identification.residual import fit_residual
from entropy_training.identification.sensors import Sensors, measure_sensors
from entropy_training.identification.validation import Validation
from entropy_training.identification.validation import validate as score
from entropy_training.robot_config import Provenance, Sections, config_text, is_identified, read_robot_config

Paths = Sequence[str | Path] | str | Path
_CENTRE = "centre of mass"


@dataclass(frozen=True)
class Identified(Result):
    """The result of `identify`. Values and their standard errors are in each parameter's unit."""

    robot: str
    config: Path
    parameters: dict[str, float]
    uncertainty: dict[str, float]  # standard errors
    undetermined: dict[str, str]  # by parameter, what would determine it
    reference: str  # the built-in one that excites this robot
    conditions: dict[str, float]  # of the surroundings, such as a wind. The config leaves them out.
    origin: str  # the point of the body whose motion the logs hold
    residual: dict[str, float]  # the weights of the learned residual, if it was kept
    sensors: Sensors
    used_s: float
    dropped_s: float
    dropped_by_cause: dict[str, float]
    validation: Validation

    def as_text(self) -> str:
        table, scores = robot_spec(self.robot).parameters, self.validation
        causes = ", ".join(f"{cause} {seconds:.3g}" for cause, seconds in self.dropped_by_cause.items())
        lines = [f"Fitted to {self.used_s:.1f} s. Dropped {self.dropped_s:.1f} s" + f" ({causes})" * bool(causes) + "."]
        for name, value in (self.parameters | self.sensors.parameters).items():
            error = f" +- {self.uncertainty[name]:.2g}" if name in self.uncertainty else ""
            lines.append(f"  {name:24}{value:.4g}{error} {table[name].unit}".rstrip())
        lines += [
            f"The logs had {name} = {value:.3g}, which the config leaves out."
            for name, value in self.conditions.items()
        ]
        if self.origin != _CENTRE:
            lines.append(f"The logs hold the motion of the {self.origin}, and not of the {_CENTRE}.")
        if self.residual:
            lines.append(f"A learned residual of {len(self.residual)} weights lowered the cross-validated error.")
        lines += [f"The logs do not determine {name}: {advice}." for name, advice in self.undetermined.items()]
        lines.append(f"To excite the robot, record `entropy-ctrl run {self.robot} --reference {self.reference}`.")
        logs = "held-out logs" if scores.held_out else "the fitted logs; --validate takes others"
        lines.append(f"RMS error after {scores.horizon_s:g} s ({logs}):")
        if scores.error_m is not None:
            given = ", given the attitude" * scores.given_attitude
            lines.append(
                f"  position{given}: {scores.error_m:.4f} m, against the stock model's {scores.stock_error_m:.4f}"
            )
        if scores.attitude_error_deg is not None:
            angles = f"{scores.attitude_error_deg:.2f} deg, against {scores.stock_attitude_error_deg:.2f}"
            lines.append(f"  attitude, from commands alone: {angles}")
        if scores.joint_error is not None:
            lines.append(f"  joints: {scores.joint_error:.4f} rad or m, against {scores.stock_joint_error:.4f}")
        return "\n".join([*lines, f"Wrote {self.config}"])


@shows_progress("identify")
def identify(
    robot: str,
    logs: Paths,
    *,
    out: str | Path,
    columns: str | Path | None = None,
    validate: Paths = (),
    robot_config: str | Path | Constants | None = None,
    progress: bool = True,
) -> Identified:
    """Fit a robot's physical parameters and its sensors' errors to logs, and write them as a robot config.

    Args:
        robot: Its name, or a task file.
        logs: Recordings of it under any controller: at most 500, with an hour of motion in all.
        out: The robot config to write. Only one that `identify` wrote is replaced.
        columns: A YAML file that maps the columns or topics of logs that are not our own bags.
        validate: Other logs, on which the fit is scored. Without them it is scored on its own.
        robot_config: What is known already, such as the mass. By default, the config that the first bag notes.
        progress: Show progress on stderr.

    Raises:
        CheckFailed: If the model cannot explain a log. Nothing is written then.
    """
    robot = included_task(robot)
    wanted, target, paths, others = robot_spec(robot), Path(out), _listed(logs), _listed(validate)
    _require_replaceable(target)
    if not paths:
        raise InputError("give at least one log")
    if both := [path for path in others if path in paths]:
        raise InputError(f"{others[both[0]]}: is both fitted and held out")
    spec, noted, first = read_first_log(next(iter(paths.values())), wanted, columns)
    method = spec.identification.method
    if spec.state is not state.ODOMETRY and not (method or spec.identification.sigmas):
        raise InputError(f"the {robot} has no odometry, so its spec must give `identification.method`")
    given = dict(noted) if robot_config is None else read_robot_config(robot_config, robot)
    shared = {name: value for name, value in given.items() if name in spec.parameters or name not in wanted.parameters}
    datasets, dropped = read_logs(list(paths.values()), spec, shared, columns, first)
    held_out = read_logs(list(others.values()), spec, shared, columns).datasets if others else []

    try:
        with stage("fitting"):
            fit: Fit = (resolve_name(method).fit if method else fit_robot)(datasets)
        values, fitted = shared | fit.values, centred(datasets, fit.origin)
        if cause := fit.unexplained if method else unexplained(fitted, values):
            raise CheckFailed(f"{cause}. No config was written")
        residual, sensors = fit_residual(fitted, values), measure_sensors(datasets)
        conditions = {name: fit.values[name] for name in spec.identification.conditions if name in fit.values}
        parameters = {name: value for name, value in fit.values.items() if name not in conditions}
        constants = given | parameters | sensors.parameters | residual
        # A controller may have had less delay than ours can. Such a latency holds only for its logs.
        of_the_logs = {LATENCY: constants[LATENCY]} if constants.get(LATENCY, 0) < 0 else {}
        constants |= dict.fromkeys(of_the_logs, 0.0)
        of_the_logs |= {} if held_out else conditions
        constants = {name: float(value) for name, value in constants.items() if name in wanted.parameters}
        open_task(robot, 1, 0, constants).close()
    except BadConstant as error:
        raise CheckFailed(
            f"the logs show a robot that the simulator cannot be: {error}. No config was written"
        ) from None
    model = shared | parameters | residual | of_the_logs
    validation = score(held_out or datasets, model, fit.origin, bool(held_out))

    errors, undetermined = {name: fit.errors[name] for name in parameters}, _advice(spec, fit, given)
    provenance = Provenance(
        robot=spec.name,
        logs=list(paths),
        held_out=list(others),
        columns=str(Path(columns).resolve()) if columns else "",
        given=shared,
        origin=fit.origin,
        of_the_logs=of_the_logs,
        undetermined=undetermined,
    )
    measured = {name: part for name, part in asdict(sensors).items() if name != "parameters" and part}
    units = {name: row.unit for name, row in wanted.parameters.items()}
    sections = Sections(uncertainty=errors, sensors=measured, identification=provenance)
    write_atomically(target, config_text(constants, units, sections).encode())
    return Identified(
        robot=robot,
        config=target,
        parameters=parameters,
        uncertainty=errors,
        undetermined=undetermined,
        reference=spec.identification.reference or spec.open_references().default,
        conditions=conditions,
        origin=fit.origin or _CENTRE,
        residual=residual,
        sensors=sensors,
        used_s=round(float(sum(data.recording.usable_steps().sum() for data in datasets)) * spec.period, 3),
        dropped_s=round(float(sum(dropped.values())), 3),
        dropped_by_cause=dropped,
        validation=validation,
    )


def _listed(paths: Paths) -> dict[str, str | Path]:
    """Each log once, by its full path. Twice would count as twice the evidence."""
    return {str(Path(path).resolve()): path for path in ([paths] if isinstance(paths, str | Path) else paths)}


def _require_replaceable(path: Path) -> None:
    if (path.exists() or path.is_symlink()) and not (
        is_identified(path) or (path.is_file() and not path.stat().st_size)
    ):
        raise InputError(f"{path}: already exists, and `identify` did not write it; name another file with --out")
    require_writable(path.parent)


def _advice(robot: RobotSpec, fit: Fit, given: Constants) -> dict[str, str]:
    """What would determine each parameter that the logs do not, and each that no log can and nobody has given."""
    spec = robot.identification
    never = [name for name in spec.advice if name in robot.parameters and name not in (*fit.values, *given)]
    usual = "move more briskly, with every actuator over its range"
    return {
        name: next((text for start, text in spec.advice.items() if name.startswith(start)), usual)
        for name in [*(one for one in never if robot.parameters[one].configurable), *fit.undetermined]
        if name not in spec.conditions
    }
