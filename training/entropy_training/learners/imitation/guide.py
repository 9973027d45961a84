"""EFP's guidance, which changes a chunk of actions so that it leads to lower reachability entropy."""

import torch
from torch import Tensor

from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.reachability import Reachability
from entropy_training.learners.imitation.settings import ImitationSettings

ENTROPY = "reachability_entropy"


class Guide:
    """The reachability and dynamics models. Both take the view's features, and learn from failures too."""

    def __init__(self, dataset: DemonstrationDataset, settings: ImitationSettings, generator: torch.Generator) -> None:
        self._lowest, self._highest = dataset.codes.aminmax(dim=0)
        features, hidden = dataset.features, settings.head_hidden
        failures = settings.failure_weight, settings.failure_rise
        self.entropy = Reachability(features, dataset.steps_left, dataset.episodes, generator, hidden, *failures)
        self.dynamics = Dynamics(features[dataset.starts], dataset.codes, features[dataset.ends], generator, hidden)

    def fit(self, updates: int, until: int | None = None) -> None:
        # Alternately, so that the draws do not depend on where a run pauses.
        for update in range(self.entropy.updates, updates if until is None else until):
            self.entropy.fit(updates, update + 1)
            self.dynamics.fit(updates, update + 1)

    def state_tensors(self) -> list[Tensor]:
        return self.entropy.state_tensors() + self.dynamics.state_tensors()

    def outlook(self, features: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return H(f(s, a)), and its gradient with respect to a."""
        next_features, by_codes = self.dynamics.linearised(features, codes)
        entropy, gradient = self.entropy.linearised(next_features)
        return entropy, by_codes(gradient)

    def steer(
        self, features: Tensor, entropy: Tensor, codes: Tensor, strength: Tensor | float, settings: ImitationSettings
    ) -> Tensor:
        """Move the codes against the gradient by `strength` at most, within the range that f was trained on.

        The step fades where H is flat, and where the chunk already lowers H. Away from the demonstrations H has
        spurious gradients, and stepping on every chunk would drift along them.
        """
        codes = codes.clamp(self._lowest, self._highest)
        next_entropy, gradient = self.outlook(features, codes)
        length = ((gradient * gradient).sum(1, keepdim=True) + settings.gradient_floor**2).sqrt()
        if settings.gate:
            strength = ((next_entropy - entropy) / settings.gate).clamp(0.0, 1.0) * strength
        return codes - gradient * strength / length
