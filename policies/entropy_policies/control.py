"""What every robot's control step has: an actor on fixed buffers, and a monitor over it."""

from collections.abc import Mapping

import numpy as np

from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import ACTION
from entropy_policies.monitor import Limits, Monitor
from entropy_policies.policy import Policy
from entropy_sim.task import TaskSpec


class _EpisodeMonitor(Monitor):
    """Every control step resets its monitor between episodes, and the actor's chunk and noise go with it."""

    actor: BoundPolicy | None = None

    def reset(self) -> None:
        super().reset()
        if self.actor is not None:
            self.actor.reset()


class MonitoredControl:
    """Without a policy, the fallback is in charge throughout. Unmonitored, only a non-finite signal hands over."""

    def __init__(
        self, policy: Policy | None, spec: TaskSpec, limits: Mapping[str, Limits], count: int, monitored: bool
    ) -> None:
        if policy is not None:
            policy.require_fit(spec)
        assert spec.period is not None
        self.period = spec.period
        every_limit = {**limits, **(policy.signal_limits() if policy else {})}
        watched = every_limit if monitored else dict.fromkeys(every_limit, Limits())
        self.monitor = _EpisodeMonitor(watched, count, self.period)
        self.commands = np.zeros((count, len(spec.actions)))
        self._actor: BoundPolicy | None = None
        self._signals: list[tuple[int, np.ndarray]] = []  # by their column in the monitor
        if policy is None:
            self.observations = np.zeros((count, len(spec.observations)), np.float32)
            self.actions = np.zeros((count, len(spec.actions)), np.float32)
        else:
            self._actor = self.monitor.actor = actor = policy.bind(count)
            self.observations, self.actions = actor.observations, actor.outputs[ACTION]
            self._signals += enumerate((actor.outputs[name].reshape(count) for name in policy.signals), len(limits))
        self._in_charge = self.monitor.fallback if policy else np.ones(count, bool)

    def drop_chunk(self) -> None:
        """Call it after lost periods: what the actor had planned for them is out of date."""
        if self._actor is not None:
            self._actor.drop_chunk()

    def _act(self) -> bool:
        """Run the actor on `observations`, and hand its signals to the monitor. False if there is no actor."""
        if self._actor is None:
            return False
        self._actor.run()
        for column, values in self._signals:
            self.monitor.signals[:, column] = values
        return True
