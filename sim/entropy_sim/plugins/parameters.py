"""The parameter table of a robot's model."""

from dataclasses import replace

from entropy_sim.parameters import NOISE, Parameter, Parameters, latency, percent_of_nominal
from entropy_sim.plugins.model import RobotModel

OWN = "own_"  # begins the name of each of `start`'s arrays in a robot's record
_SHARES = ("motor", "friction", "steering", "servo")  # the faults whose size is 1 in a healthy robot
_TOLERANCE = 0.15


def table_of(name: str, model: RobotModel) -> Parameters:
    """Return a model's table: latency, noise, its faults and the parameters that it declares."""
    declared = {one.name for one in model.parameters}
    faults = [_undeclared(fault) for fault in model.faults if fault not in declared]
    own = [_in_record(one, one.name in model.faults) for one in (*faults, *model.parameters)]
    return Parameters(name, latency(model.period, model.period / 2), NOISE, *own)


def _undeclared(fault: str) -> Parameter:
    if fault in _SHARES:
        return Parameter(fault, bounds=(0, 2), tolerance=_TOLERANCE, search=(0.002, 3))
    return Parameter(fault, 0.0, configurable=False, is_factor=False)


def _in_record(parameter: Parameter, is_fault: bool) -> Parameter:
    """Point its effects, which name `start`'s arrays, at the record. Without any, it affects its namesake."""
    effects = {
        OWN + key if isinstance(key, str) else (OWN + key[0], key[1]): amount
        for key, amount in (parameter.effects or {parameter.name: 1}).items()
    }
    offset = f"{parameter.name} is off by {{:+.3g}} {parameter.unit}".strip()
    description = parameter.description or (percent_of_nominal(parameter.name) if parameter.is_factor else offset)
    return replace(
        parameter, effects=effects, description=description, fault=parameter.name * is_fault, fault_sets=True
    )
