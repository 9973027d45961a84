"""What every robot's control step has: an actor on fixed buffers, and a monitor over it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from entropy_policies import heads
from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import ACTION
from entropy_policies.monitor import Limits, Monitor, Stages
from entropy_policies.policy import Policy
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.task import TaskSpec


class _EpisodeMonitor(Monitor):
    """Every control step resets its monitor between episodes, and what these forget goes with it."""

    resets: Sequence[Callable[[], None]] = ()

    def reset(self) -> None:
        super().reset()
        for reset in self.resets:
            reset()


class MonitoredControl:
    """Without a policy, the fallback is in charge throughout. Unmonitored, only a non-finite signal hands over."""

    stages = Stages()  # the same for every policy, calibrated or not

    def __init__(
        self,
        policy: Policy | None,
        spec: TaskSpec,
        limits: Mapping[str, Limits],
        count: int,
        monitored: bool,
        constants: Constants = STOCK,
    ) -> None:
        """A policy brings its own `constants`."""
        self.constants = policy.metadata.constants if policy else constants
        if policy is not None:
            policy.require_fit(spec)
        assert spec.period is not None
        self.period = spec.period
        every_limit = _every_limit(policy, limits) if policy else limits
        watched = every_limit if monitored else dict.fromkeys(every_limit, Limits())
        stages = self.stages._replace(calm=limits) if policy and monitored else None
        self.monitor = _EpisodeMonitor(watched, count, self.period, stages)
        self.commands, self._last_commands = np.zeros((2, count, len(spec.actions)))
        self.monitor.resets = resets = [lambda: self._last_commands.fill(np.nan)]
        self._heads: heads.HeadSignals | None = None
        self._actor: BoundPolicy | None = None
        self._signals: list[tuple[int, np.ndarray]] = []  # by their column in the monitor
        if policy is None:
            self.observations = np.zeros((count, len(spec.observations)), np.float32)
            self.actions = np.zeros((count, len(spec.actions)), np.float32)
        else:
            self._actor = actor = policy.bind(count)
            resets.append(actor.reset)
            self.observations, self.actions = actor.observations, actor.outputs[ACTION]
            self._signals += enumerate((actor.outputs[name].reshape(count) for name in policy.signals), len(limits))
            if fitted := policy.metadata.heads:
                columns = self.monitor.signals[:, -len(heads.SIGNALS) :]
                self._heads = heads.HeadSignals(fitted, actor, self.period, columns)
                resets.append(self._heads.reset)
        self._in_charge = self.monitor.fallback if policy else np.ones(count, bool)

    def drop_chunk(self) -> None:
        """Call it after lost periods: what the actor had planned for them is out of date."""
        if self._actor is not None:
            self._actor.drop_chunk()

    def overruled(self) -> None:
        """Call it after changing `commands`: the heads must not be surprised by what follows."""
        if self._heads is not None:
            self._heads.reset()

    def _act(self, state_age: float) -> bool:
        """Run the actor on `observations`, and hand its signals to the monitor. False if there is no actor."""
        if self._actor is None:
            return False
        self._actor.run()
        for column, values in self._signals:
            self.monitor.signals[:, column] = values
        if self._heads is not None:
            self._heads.update(self.monitor.fallback, state_age)
        return True


def _every_limit(policy: Policy, fixed: Mapping[str, Limits]) -> dict[str, Limits]:
    """The robot's signals, the policy's own and its heads'. The file's thresholds override the robot's limits."""
    thresholds, of_heads = policy.metadata.thresholds, heads.SIGNALS if policy.metadata.heads else ()
    return (
        {name: thresholds.get(name, limits) for name, limits in fixed.items()}
        | policy.signal_limits()
        | {name: thresholds.get(name, Limits()) for name in of_heads}
    )
