"""Robots, tasks, references, faults and the worlds that simulate them. Importing it registers the Gymnasium ids."""

import gymnasium

from entropy_sim.catalogue import TASKS

for _name in TASKS.own:
    gymnasium.register(
        f"entropy/{_name}-v0",
        entry_point="entropy_sim.environments:TaskEnv",
        vector_entry_point="entropy_sim.environments:TaskVectorEnv",
        kwargs={"task": _name},
    )
