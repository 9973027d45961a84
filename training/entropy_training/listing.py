"""What there is to train, inject and run."""

from typing import Any

from entropy_policies.shipped import shipped_policies
from entropy_sim.catalogue import TASKS
from entropy_sim.faults import KINDS
from entropy_sim.plugins.table import installed
from entropy_training.algorithms import ALGORITHMS


def listing() -> dict[str, Any]:
    meanings = {name: entry.summary for name, entry in TASKS.own.items()} | {
        name: kind.meaning for name, kind in KINDS.items()
    }
    names = {"tasks": list(TASKS), "algos": list(ALGORITHMS), "faults": list(KINDS), "policies": shipped_policies()}
    plugins: dict[str, list[str]] = {}
    for plugin in installed():
        plugins.setdefault(plugin.package, []).append(f"{plugin.kind} {plugin.name}")
    return names | {"plugins": plugins, "meanings": meanings}
