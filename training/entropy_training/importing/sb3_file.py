"""A Stable-Baselines3 zip: tensors, and JSON in which each pickled object also has its attributes as plain text.

Only that text is read. The pickles, under `:serialized:`, are dropped as the JSON is parsed.
"""

import io
import json
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import torch

from entropy_sim.errors import InputError
from entropy_training.importing.actor import MAX_BYTES
from entropy_training.json_file import Json

_DATA, _TENSORS, _VERSION = "data", "policy.pth", "_stable_baselines3_version"
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")


class Saved(NamedTuple):
    data: Json
    tensors: dict[str, torch.Tensor]
    version: str


def read_zip(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            # By their last part: a zip that was unpacked and packed again has them in a folder.
            members = {PurePosixPath(member.filename).name: member for member in archive.infolist()}
            if not {_DATA, _TENSORS} <= members.keys():
                cause = f"not from Stable-Baselines3's `model.save`: it lacks {_DATA} or {_TENSORS}"
                raise InputError(f"{path}: {cause}; export any other torch actor to ONNX, and import that")
            if sum(PurePosixPath(name).name == _TENSORS for name in archive.namelist()) > 1:
                raise InputError(f"{path}: holds several models; give one")
            wanted = {name: members[name] for name in (_DATA, _TENSORS, _VERSION) if name in members}
            if sum(member.file_size for member in wanted.values()) > MAX_BYTES:
                raise InputError(f"{path}: its settings and tensors may take {MAX_BYTES >> 20} MiB at most")
            contents = {name: archive.read(member) for name, member in wanted.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: not a whole, readable zip: {error}") from None
    version = contents.get(_VERSION, b"unknown").decode(errors="replace").strip()
    return Saved(_read_data(path, contents[_DATA]), _read_tensors(path, contents[_TENSORS]), version)


def _read_data(path: Path, content: bytes) -> Json:
    try:
        data = json.loads(content, object_hook=lambda fields: {k: v for k, v in fields.items() if k != ":serialized:"})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: its {_DATA} is not JSON: {error}") from None
    for key in _NEEDED:
        if not isinstance(data, dict) or not isinstance(data.get(key), dict):
            raise InputError(f"{path}: was saved without its {key}, so its actor cannot be rebuilt")
    return data


def _read_tensors(path: Path, content: bytes) -> dict[str, torch.Tensor]:
    try:
        tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return {str(name): tensor.detach().float() for name, tensor in tensors.items()}
    except Exception:  # a damaged archive fails in many ways
        raise InputError(f"{path}: its {_TENSORS} is damaged, or holds objects other than tensors") from None


def class_name(text: object) -> str:
    """`a.B` from `<class 'a.B'>`. Anything else stays as it is."""
    return re.sub(r"^<class '(.*)'>$", r"\1", str(text))


def space_kind(space: Json) -> str:
    return class_name(space.get(":type:")).rpartition(".")[2]


def printed_numbers(text: object) -> np.ndarray:
    """The numbers of an array as NumPy prints it, to about eight places."""
    return np.array(re.findall(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)", str(text)), float)
