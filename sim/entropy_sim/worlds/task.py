"""A task whose copies are the robots of one world."""

import numpy as np

from entropy_sim.task import Step, Task
from entropy_sim.worlds.world import World


class RobotTask(Task):
    def __init__(self, world: World, seed: int, episode: np.dtype, memory: np.dtype) -> None:
        """It takes a step, so a subclass calls it last."""
        self.world, self.count = world, len(world.robots)
        self.spec = self.spec._replace(constants=world.constants)
        self._episodes, self._memories = np.zeros(self.count, episode), np.zeros(self.count, memory)
        self._step = Step.zeros(self.count, len(self.spec.observations))
        # Load the kernels now, so that the first step costs what any other does.
        self.reset()
        self.step(np.zeros((self.count, len(self.spec.actions))))
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self.world.seed(seed)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: records.view(np.uint8).copy() for name, records in self._records().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        for name, records in self._records().items():
            records.view(np.uint8)[:] = snapshot[name]

    def close(self) -> None:
        self.world.close()

    def _records(self) -> dict[str, np.ndarray]:
        own = {"episodes": self._episodes, "memories": self._memories, "observations": self._step.observations}
        return {"robots": self.world.robots, **own}
