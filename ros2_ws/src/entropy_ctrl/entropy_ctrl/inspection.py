"""Describing a file of any kind that the stack reads or writes."""

from collections.abc import Callable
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
        return {
            "kind": "reference",
            "format": "ambiguous",
            "note": f"three columns without a header are ambiguous; add one, or name them as in {source}#x,y,speed",
            "vehicle": _reading(lambda: describe_track(source)),
            "quadrotor": _reading(lambda: {"columns": ["x", "y", "z"]} | describe_reference(source, absolute)),
        }
    return describe_track(source) if is_track(path) else describe_reference(source, absolute)


def _reading(describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """One robot's reading of a file, which may be a refusal."""
    try:
        return {key: value for key, value in describe().items() if key != "kind"}
    except InputError as error:
        return {"feasible": False, "reason": str(error)}
