"""A Push-T controller that can say how many steps it still needs."""

import numpy as np

from entropy_policies.actors import BoundPolicy
from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.study import pusht
from entropy_training.foresight.push_model import Moment, PushModel

_DOUBT = 0.02  # the spread of each imagined slide, as a share of it
_NEAR = np.array([10.0, 10.0, 0.2])  # px and rad. No block that is farther from the goal covers enough of it.


class Forecaster:
    """It acts as `controller_of(policy, count, seed)` does, for one episode of each copy.

    Whether a push ends in time hangs mostly on the noise that the sampler has yet to draw. That is no secret to the
    controller, so its imagined futures draw the very same.
    """

    def __init__(self, policy: Policy, model: PushModel, count: int, seed: int) -> None:
        policy.require_fit(pusht.PushT.spec)
        self._actor, self._model, self._random = policy.bind(count, seed), model, np.random.default_rng([seed, 1])
        self._moment: Moment | None = None

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        now, actions = np.array(observations, float), _act(self._actor, observations)
        # An episode begins at rest, as if the last target had been where the pusher is.
        last = (self._moment.observations, self._moment.actions) if self._moment else (now, now[:, :2])
        self._moment = Moment(*last, now, actions)
        return actions

    def steps_left(self, horizon: int, futures: int = 4) -> np.ndarray:
        """For each copy, from the last observation given: the mean over futures, each counting `horizon` at most."""
        if self._moment is None:
            raise InputError("there is nothing to forecast from until the first action has been chosen")
        if horizon < 1 or futures < 1:
            raise InputError(f"the horizon and the futures must be at least 1, not {horizon} and {futures}")
        actors = [self._actor.fork() for _ in range(futures)]
        moment = Moment(*(np.tile(rows, (futures, 1)) for rows in self._moment))
        going = ~_arrived(moment.observations, np.ones(len(moment.actions), bool))
        steps = np.zeros(len(going))
        while going.any() and steps.max() < horizon:
            steps += going
            gains = self._random.normal(1, _DOUBT, (going.sum(), 3))
            seen = moment.observations.copy()
            seen[going] = self._model(Moment(*(rows[going] for rows in moment)), gains)
            going &= ~_arrived(seen, seen[:, 4] != moment.observations[:, 4])
            actions = np.vstack(list(map(_act, actors, np.split(seen, futures))))
            moment = Moment(moment.observations, moment.actions, seen, actions)
        return steps.reshape(futures, -1).mean(0)


def _act(actor: BoundPolicy, observations: np.ndarray) -> np.ndarray:
    actor.observations[:] = observations
    actor.run()
    return actor.outputs[ACTION].copy()


def _arrived(observations: np.ndarray, among: np.ndarray) -> np.ndarray:
    poses = observations[:, 2:5]
    arrived = among & (abs(poses - pusht.GOAL) < _NEAR).all(axis=1)
    if arrived.any():
        arrived[arrived] = pusht.coverages(poses[arrived]) > pusht.SUCCESS
    return arrived
