"""Describing a file of any kind that the stack reads or writes."""

from pathlib import Path
from typing import Any

from entropy_policies.bags.describe import describe_bag, is_bag
from entropy_policies.policy import load_policy
from entropy_policies.shipped import shipped_policies
from entropy_sim.errors import InputError
from entropy_sim.references.course import BUILT_IN
from entropy_sim.references.files import describe_reference


def inspect(source: str | Path, absolute: bool = False) -> dict[str, Any]:
    """Describe a policy, run folder, bag, reference or track. `kind` says which it is."""
    path = Path(source)
    if source in shipped_policies() or path.suffix.lower() == ".onnx" or (path / "policy.onnx").is_file():
        return load_policy(source).describe()
    if source in BUILT_IN:
        reference = BUILT_IN[str(source)]()
        return {"kind": "reference", "length_m": reference.length, "duration_s": reference.duration, "feasible": True}
    if is_bag(path):
        return describe_bag(path)
    # Imported late: tracks need numba and SciPy, which take longer to load than a policy or a bag takes to describe.
    from entropy_sim.tracks.files import DEFAULT_TRACK, describe_track, is_ambiguous, is_track

    if source == DEFAULT_TRACK:
        return describe_track(source)
    if path.is_dir():
        raise InputError(f"{path}: this folder holds neither a bag nor a policy.onnx")
    if is_ambiguous(path):
        return _both_readings(source)
    return describe_track(source) if is_track(path) else describe_reference(source, absolute)


def _both_readings(source: str | Path) -> dict[str, Any]:
    """Three bare columns, as each robot reads them. The file is refused only if neither can."""
    from entropy_sim.tracks.files import describe_track

    readings, errors = {}, []
    for robot, describe in {"vehicle": describe_track, "quadrotor": describe_reference}.items():
        try:
            readings[robot] = {"columns": ["x", "y", "z"]} | describe(source)  # a track names its own
            del readings[robot]["kind"]
        except InputError as error:
            readings[robot] = {"feasible": False, "reason": str(error)}
            errors.append(error)
    if len(errors) == len(readings):
        raise errors[-1]
    note = f"three columns without a header are ambiguous; add one, or name them as in {source}#x,y,speed"
    return {"kind": "reference", "format": "ambiguous", "note": note, **readings}
