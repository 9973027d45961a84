"""The parameter table of a robot's model."""

from dataclasses import replace

from entropy_sim.errors import InputError
from entropy_sim.faults import KINDS
from entropy_sim.parameters import ESTIMATOR, LINK, NOISE, Parameter, Parameters, latency, percent_of_nominal
from entropy_sim.plugins.model import RobotModel

OWN = "own_"  # begins the name of each of `start`'s arrays in a robot's record
_SHARES = ("motor", "thrust", "friction", "steering", "servo")  # the faults whose size is 1 in a healthy robot
_TOLERANCE = 0.15


def table_of(name: str, model: RobotModel) -> Parameters:
    """Return a model's table: the rows that every robot has, its faults and the parameters that it declares."""
    given = Parameters(name, latency(model.period, model.period / 2), NOISE)
    choice = [fault for fault in KINDS if fault not in given]
    if wrong := [fault for fault in model.faults if fault not in model.own_shapes or fault not in choice]:
        raise InputError(f"the fault '{wrong[0]}' must be one of start's arrays, and one of {', '.join(choice)}")
    if not all(isinstance(one, Parameter) and one.name not in given for one in model.physical_parameters):
        raise InputError("physical_parameters must be Parameters, other than latency and noise")
    own = (*map(_of_fault, model.faults), *model.physical_parameters)
    return Parameters(name, *given.values(), *LINK, *ESTIMATOR, *(_in_record(model, one) for one in own))


def _of_fault(name: str) -> Parameter:
    if name in _SHARES:
        return Parameter(name, bounds=(0, 2), tolerance=_TOLERANCE, search=(0.002, 3))
    return Parameter(name, 0.0, bounds=KINDS[name][1:], configurable=False, is_factor=False)


def _in_record(model: RobotModel, one: Parameter) -> Parameter:
    """Point a parameter's effects, which name `start`'s arrays, at the record. By default it affects its namesake."""
    effects: dict[str | tuple[str, int], float] = {}
    for key, amount in (one.effects or {one.name: 1}).items():
        array, index = (key, None) if isinstance(key, str) else key
        if array not in model.own_shapes or (one.randomization and one.name not in model.own_shapes):
            raise InputError(f"the parameter '{one.name}' must name start's arrays: {', '.join(model.own_shapes)}")
        if index is not None and index not in range(*model.own_shapes[array][:1] or (0,)):
            raise InputError(f"the parameter '{one.name}': '{array}' has no column {index}")
        effects[OWN + array if index is None else (OWN + array, index)] = amount
    low, high = one.randomization or (float(one.is_factor),) * 2
    if not low <= one.nominal <= high or (one.is_factor and one.nominal <= 0):
        raise InputError(f"the parameter '{one.name}' needs a randomization range that holds its nominal value")
    offset = f"{one.name} is off by {{:+.3g}} {one.unit}".strip()
    description = one.description or (percent_of_nominal(one.name) if one.is_factor else offset)
    fault = one.name if one.name in model.faults else ""
    return replace(one, effects=effects, description=description, fault=fault, fault_sets=True)
