"""The steps of the search for a change in a robot: in which parameters, and from when to when."""

import numpy as np

from entropy_training.identification.least_squares import Candidate, Linearised, Problem, softened
from entropy_training.identification.predictor import BLOCK, Predictor

_SIGNIFICANT = 30.0  # the fall in chi-square that a changed parameter must bring, and each further switch
_MOST_SWITCHES = 12
_ONSETS = 40
_SCAN = np.array([0.03, 0.1, 0.2, 0.35, 0.6, 0.9])  # shares of the way to each bound
_SWITCH_SHARE = 0.03  # of a change's whole gain, which each switch must bring too
_STEADY_RANGE = 3.0  # tolerances
_BRIEFEST = 2 * BLOCK  # rows at the start of a log, which are too few to show a state of their own


class Search(Problem):
    """The problem of one short log.

    Attributes:
        changeable: The indices of the parameters that can change in service.
    """

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        steady = np.array([one.name in predictor.robot.identification.steady for one in predictor.parameters], bool)
        self.changeable = np.flatnonzero(~steady).tolist()
        reach = np.where(steady, _STEADY_RANGE * self.tolerances, np.inf)
        self.lowest, self.highest = self.lowest.clip(min=-reach), self.highest.clip(max=reach)
        self.wide_prior = (4 / (self.highest - self.lowest)) ** 2  # precisions that span the bounds

    def scan(self, start: np.ndarray) -> Candidate:
        """Find the change of one parameter that helps most, over any stretches of the log."""
        steps = np.vstack([np.outer(_SCAN, bound - start) for bound in (self.lowest, self.highest)])
        units = np.eye(self.size)[self.changeable]
        tried = np.vstack([start, start + (steps[:, None] * units).reshape(-1, self.size)])
        costs = self._costs(tried)
        gains = costs[0] - costs[1:]
        prices = np.maximum(_SIGNIFICANT * max(1, np.median(costs[0]) / 12), _SWITCH_SHARE * gains.clip(min=0).sum(1))
        worths, active = _schedules(_from_each_block(gains), -_from_each_block(gains), prices)
        best = int(worths.argmax())
        before, after, on = start, tried[best + 1], active[best]
        if on[0] and start.any():  # such a start may itself be the changed robot
            before, after, on = after, before, ~on
        return self.best_switches(Candidate(before, after, self._edges(on) or (0,)))

    def rescheduled(self, fit: Candidate) -> Candidate:
        """Decide afresh when the robot is changed, by which of its two states explains each block better."""
        costs = self._costs(np.array([fit.before, fit.after]))
        gains = costs[:1] - costs[1:]
        price = max(_SIGNIFICANT * self.inflation(fit), _SWITCH_SHARE * gains.clip(min=0).sum())
        edges = self._edges(_schedules(_from_each_block(gains), -_from_each_block(gains), price)[1][0])
        if not edges or len(edges) == len(fit.switches):
            return fit
        return self.preferred(fit, self.best_switches(fit._replace(switches=edges)))

    def by_transients(self, change: np.ndarray) -> Candidate:
        """Find when the nominal robot has this change, by simulating a switch each way at every block.

        An inner loop with an integrator, such as a rate loop, hides a lasting change. Only its switches show.
        """
        ends, rows = np.array([np.zeros(self.size), change]), self.predictor.rows[:, None]
        steady = self._costs(ends).sum(axis=1)
        ons, offs = (
            cost - self._costs(np.tile(first, (len(rows), 1)), np.tile(second, (len(rows), 1)), rows).sum(axis=1)
            for cost, first, second in zip(steady, ends, ends[::-1], strict=True)
        )
        active = _schedules(ons[None], offs[None], max(_SIGNIFICANT, _SWITCH_SHARE * steady.min() / 3))[1][0]
        return self.best_switches(Candidate(ends[0], change, self._edges(active) or (0,)))

    def best_switches(self, fit: Candidate) -> Candidate:
        """Find each switch to the step. On an agile robot, one wrong step shows far above the noise."""
        first, last = self.predictor.rows[[0, -1]]
        switches = np.array(fit.switches)

        def costs(tried: np.ndarray) -> np.ndarray:
            before, after = (np.tile(part, (len(tried), 1)) for part in (fit.before, fit.after))
            return self._costs(before, after, tried)

        reach = 5 * BLOCK
        if len(switches) == 1:
            onsets = np.append(switches, np.linspace(first, last, _ONSETS).astype(int))[:, None]
            switches = onsets[costs(onsets).sum(axis=1).argmin()]
            reach = 3 * (last - first) // _ONSETS + 1  # around that step the cost is rugged, so this may be off
        # All move at once. Each is judged by the blocks that are nearest to it.
        tried = (switches + np.arange(-reach, reach + 1)[:, None]).clip(first, last)
        nearest = np.abs(self.predictor.rows[:, None] - switches).argmin(axis=1)
        best = (costs(tried) @ np.eye(len(switches))[nearest]).argmin(axis=0)
        return fit._replace(switches=tuple(np.sort(tried[best, np.arange(len(switches))]).tolist()))

    def healthier_first(self, fit: Candidate) -> Candidate:
        """The same robot, with the state that is nearer to nominal as `before`, so that the change is the fault."""
        before, after = (np.linalg.norm((state / self.tolerances)[fit.changed]) for state in fit[:2])
        if before < after + _STEADY_RANGE:
            return fit
        first = int(self.predictor.rows[0])
        switches = fit.switches[1:] if fit.switches[0] < first + _BRIEFEST else (first, *fit.switches)
        return Candidate(fit.after, fit.before, switches or (first,))

    def choose(self, fit: Candidate) -> list[int]:
        """Select the changed parameters stepwise, on the problem linearised here."""
        residuals, by_both, by_change = self._in_full(fit)
        columns = np.column_stack([by_change, by_change @ (fit.after - fit.before) - residuals])
        columns -= by_both @ np.linalg.lstsq(by_both, columns, rcond=None)[0]  # the other unknowns adapt to each choice
        products = columns.T @ columns / self.inflation(fit)
        information, pull = products[:-1, :-1] + np.diag(self.wide_prior), products[:-1, -1]

        def merit(chosen: list[int]) -> float:
            changes = np.linalg.solve(information[np.ix_(chosen, chosen)], pull[chosen])
            worthwhile = self._matters(changes, chosen)
            return float(pull[chosen] @ changes) - _SIGNIFICANT * len(chosen) if worthwhile else -np.inf

        # Also from the present choice, since several parameters together can stand in for one, and one for several.
        found = []
        for chosen in ([], fit.changed):
            while merit(best := max((sorted({*chosen} ^ {one}) for one in self.changeable), key=merit)) > merit(chosen):
                chosen = best
            found.append(chosen)
        return max(found, key=merit)

    def cost(self, fit: Candidate) -> float:
        return float(np.square(self.linear(fit, fit.changed).residuals).sum())

    def preferred(self, *candidates: Candidate) -> Candidate:
        """Choose the lowest cost, with a penalty for each changed parameter and each switch."""
        price = _SIGNIFICANT * min(map(self.inflation, candidates))
        return min(candidates, key=lambda fit: self.cost(fit) + price * (len(fit.changed) + len(fit.switches)))

    def is_clearly_better(self, fit: Candidate, steady: Candidate) -> bool:
        matters = self._matters((fit.after - fit.before)[fit.changed], fit.changed)
        price = _SIGNIFICANT * self.inflation(fit) * len(fit.switches)
        return matters and self.cost(steady) - self.cost(fit) > price

    def information(self, fit: Candidate) -> np.ndarray:
        """The Fisher information of the data alone, on the parameters and then on their change."""
        columns = np.hstack(self._in_full(fit)[1:])[: -self.size]
        return columns.T @ columns / self.inflation(fit)

    def errors(self, fit: Candidate) -> np.ndarray:
        """The residuals [block, part, axis], in the sensors' sigmas whatever the weighting."""
        return self.predictor.residuals(fit.before[None], fit.after[None], fit.switches)[0]

    def is_changed(self, fit: Candidate) -> np.ndarray:
        """Whether each block is one in which the robot is changed. If there are none, all count."""
        changed = np.searchsorted(fit.switches, self.predictor.rows, "right") % 2 == 1
        return changed if changed.any() else ~changed

    def inflation(self, fit: Candidate) -> float:
        """How much a chi-square overstates the evidence, where residuals exceed the noise or are correlated."""
        residuals = self.linear(fit, fit.changed).residuals[: -self.size].reshape(len(self.predictor.rows), -1)
        variance = np.square(residuals).mean() + 1e-9
        correlation = np.clip((residuals[1:] * residuals[:-1]).mean() / variance, 0, 0.8)
        return max(1.0, variance) * (1 + correlation) / (1 - correlation)

    def _in_full(self, fit: Candidate) -> Linearised:
        return self.linear(fit, range(self.size))

    def _matters(self, changes: np.ndarray, changed: list[int]) -> bool:
        return bool((np.abs(changes) >= self.tolerances[changed] / 2).all())

    def _costs(self, before: np.ndarray, after: np.ndarray | None = None, switches: object = ()) -> np.ndarray:
        """The loss as [candidate, block]."""
        return np.square(softened(self.residuals(before, after, switches))).sum(axis=(2, 3))

    def _edges(self, active: np.ndarray) -> tuple[int, ...]:
        return tuple(self.predictor.rows[np.diff(active, prepend=False)][:_MOST_SWITCHES].tolist())


def _from_each_block(gains: np.ndarray) -> np.ndarray:
    """Sum [change, block] from each block to the last."""
    return gains[:, ::-1].cumsum(axis=1)[:, ::-1]


def _schedules(ons: np.ndarray, offs: np.ndarray, prices: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """When each change is best switched on, by the Viterbi algorithm: its net gain, and a mask [change, block].

    Args:
        ons: The fall in the whole loss, as [change, block], if the change is switched on there and stays on.
        offs: The same, if it is switched off there.
        prices: What a switch of each change costs.
    """
    off, on, switched = np.zeros(len(ons)), np.full(len(ons), -np.inf), []
    for gain_on, gain_off in zip(ons.T - prices, offs.T - prices, strict=True):
        switched.append((on + gain_off > off, off + gain_on > on))
        off, on = np.maximum(off, on + gain_off), np.maximum(on, off + gain_on)
    active, now = np.zeros(ons.shape, bool), on > off
    for block, (into_off, into_on) in reversed(list(enumerate(switched))):
        active[:, block] = now
        now = now ^ np.where(now, into_on, into_off)
    return np.maximum(off, on), active
