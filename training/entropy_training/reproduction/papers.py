"""Finding the paper that an experiment belongs to."""

from inspect import signature
from typing import Any

from entropy_sim.errors import InputError, require_choice
from entropy_training.reproduction import reproduce as misleading_entropy
from entropy_training.reproduction.efp import reproduce as efp
from entropy_training.reproduction.mebac import reproduce as mebac
from entropy_training.reproduction.reproduce import Reproduction

_PAPERS = {name: paper.reproduce for paper in (misleading_entropy, mebac, efp) for name in paper.EXPERIMENTS}


def reproduce(name: str, **options: Any) -> Reproduction:
    """`options` are those of that paper's own `reproduce`."""
    require_choice("experiment", name, _PAPERS)
    if foreign := options.keys() - signature(_PAPERS[name]).parameters.keys():
        raise InputError(f"the experiment '{name}' takes no --{min(foreign)}")
    return _PAPERS[name](name, **options)
