"""Replacing a robot's policy while it moves, without a jump in its commands."""

import numpy as np

from entropy_policies.control import ControlStep

SHADOW_S = 1.5  # for a recurrent state and the monitor's averages to settle
# A recurrent policy may expect its own actions to have been applied. Its state then settles only as its share grows.
FADE_S = 1.5


class Swap:
    """Steps two control steps of one robot side by side.

    First the new one runs in the shadow of the old: it sees the same states and commands, and its own are dropped. If
    its monitor then raises no alarm, it takes charge, and the commands fade from the old one's to its own.

    Attributes:
        in_charge: The one that holds the episode, and whose commands count.
        over: Whether `in_charge` now runs alone.
        refusal: Why the old one has stayed in charge, if it has.
    """

    def __init__(self, old: ControlStep, new: ControlStep) -> None:
        self.in_charge, self._shadow, self._new = old, new, new
        self.shadow_steps, self.fade_steps = (max(1, round(seconds / old.period)) for seconds in (SHADOW_S, FADE_S))
        self._steps, self.over = 0, False
        self.refusal: str | None = None

    @property
    def is_due(self) -> bool:
        """Whether the new one is ready to take charge."""
        return self._steps == self.shadow_steps

    def switch(self) -> None:
        self._new.continue_from(self.in_charge)
        self.in_charge, self._shadow = self._new, self.in_charge

    def refuse(self, reason: str) -> None:
        self.refusal, self.over = reason, True

    def drop_chunk(self) -> None:
        self._shadow.drop_chunk()

    def step(self, states: np.ndarray, reference: object, state_age: float, invalid: int) -> None:
        """As `ControlStep.step`."""
        self._steps += 1
        shadow, left = self._shadow, self.shadow_steps + self.fade_steps - self._steps
        shadow.continue_from(self.in_charge)
        try:
            shadow.step(states, reference, state_age, invalid)
        except Exception as error:  # whatever is wrong with it, the robot must get its command
            problem: str | None = f"it fails: {' '.join(str(error).split())}"
        else:
            is_finite = np.isfinite(shadow.actions).all() and np.isfinite(shadow.commands).all()
            problem = None if is_finite else "its action is not finite"
        shadow.overruled()
        if shadow is self._new:
            self.in_charge.step(states, reference, state_age, invalid)
            if not problem and self.is_due and shadow.monitor.watches["raised"][0]:
                problem = f"its monitor would raise an alarm at once: {shadow.monitor.reason()}"
            if problem:
                self.refuse(problem)
        else:
            self.over = not left or problem is not None or bool(shadow.monitor.fallback[0])
            fading = None if self.over else (shadow, left / self.fade_steps)
            self.in_charge.step(states, reference, state_age, invalid, fading)
