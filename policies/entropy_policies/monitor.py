"""The monitor: it warns as a signal nears its limits, raises an alarm when it leaves them, and chooses a response."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from entropy_policies.limits import Limits
from entropy_policies.risk_model import REGRET, RISK, RISKS
from entropy_sim.kernels import Record, kernel


class Stages(NamedTuple):
    """What a robot does about an alarm. By default it hands over at once, and no more."""

    # Under the fallback, a signal that spends `patience` steps above its `high` stops the robot.
    stops: Mapping[str, Limits] = {}
    # The fallback is less precise than the policy that thresholds were fitted to. Inside these, it counts as quiet.
    calm: Mapping[str, Limits] = {}
    easing: int = 0  # steps over which a command crosses from one controller's to the other's
    final: bool = False  # whether the fallback is itself a stop, so that an alarm which hands over stops the robot


class Decision(NamedTuple):
    """How a response is chosen by its risk. The three risks and `regret` are signals in a row, from `risk` on."""

    costs: tuple[float, float]  # of handing over and of stopping, where a crash costs 1
    advisory: Collection[str]  # after an alarm from these signals the least costly response is taken. Others hand over.
    chief_cause: Callable[[int], str]  # names what does most to raise a robot's regret


SENSOR_NOISE = "sensor_noise"
# Seconds before the first hand-back. Each further alarm doubles it, so that control cannot oscillate.
QUIET_SPELL = 2.0

# Each step within a stop limit takes this much off the count towards a stop. Oscillations must still add up.
_DECAY = 0.25
_DOUBT, _BRIEF_DOUBT = 0.25, 0.05  # of the quiet spell: before a stop, and before the policy is left
_REGRET_OFFSET = len(RISKS)  # of its signal from that of `risk`
_UNTIL_RESUMED = 2**62  # the quiet spell after a takeover on request
_RULE = np.dtype(
    [(name, float) for name in ("low", "high", "margin", "patience", "calm", "stop", "stop_patience", "advisory")]
)
_COUNTS = np.dtype([(name, float) for name in ("near", "outside", "failing")])  # steps
_WATCH = np.dtype(
    [
        ("warned", bool),
        ("raised", bool),  # an alarm, in this very step
        ("standing", bool),  # an alarm stands, and the policy goes on
        ("weighed", bool),  # whether the risks chose the response to the last alarm
        ("fallback", bool),
        ("stopping", bool),  # until a reset
        ("alarms", np.int64),
        ("cause", np.int64),  # the signal that tripped last, its value then, and the limit that it exceeded
        ("value", float),
        ("limit", float),
        ("risks", float, 3),  # at that alarm
        ("wait", np.int64),  # quiet steps needed, and quiet steps so far
        ("quiet", np.int64),
        ("doubt", np.int64),  # steps in a row in which another response has cost less
        ("lag", float),  # the share of the last command in the next
    ],
    align=True,
)


class Monitor:
    """Watches `signals` [robot, signal], which the caller fills in before each `update`."""

    def __init__(
        self,
        limits: Mapping[str, Limits],
        count: int,
        period: float,
        stages: Stages | None = None,
        decision: Decision | None = None,
    ) -> None:
        stages = stages or Stages()
        self.names, self.limits = tuple(limits), limits
        self.signals = np.zeros((count, len(limits)))
        self.watches = np.zeros(count, _WATCH)
        self.fallback, self.stopping, self.alarms = (self.watches[name] for name in ("fallback", "stopping", "alarms"))
        self._rules, self._counters = np.zeros(len(limits), _RULE), np.zeros((count, len(limits)), _COUNTS)
        for index, (name, limit) in enumerate(limits.items()):
            stop = stages.stops.get(name, Limits())
            calm = max(each.bounds()[1] - each.margin for each in (limit, stages.calm.get(name, limit)))
            advisory = bool(decision and name in decision.advisory)
            self._rules[index] = (*limit.bounds(), *limit[2:], calm, stop.bounds()[1], stop.patience, advisory)
        self._decision, self._final = decision, stages.final
        costs = decision.costs if decision else (0, 0)
        self._choice = self.names.index(RISK) if decision else -1, float(costs[0]), float(costs[1])
        self.hands_back = True  # otherwise only `resume` does
        self._first_wait, self._lag_step = round(QUIET_SPELL / period), 1 / (stages.easing + 1)

    def reset(self) -> None:
        self.watches[:] = self._counters[:] = 0

    def stop_pending(self) -> np.ndarray:
        """The robots that have been beyond a stop limit for a quarter of its patience or more."""
        return (self._counters["failing"] >= np.maximum(1, self._rules["stop_patience"] / 4)).any(axis=1)

    def update(self) -> None:
        """Check `signals` against the limits, and update `watches`."""
        timing = self._first_wait, self.hands_back, self._lag_step
        _update_all(self.watches, self._counters, self.signals, self._rules, self._choice, *timing)
        if self._final:
            self.stopping |= self.fallback & self.watches["raised"]

    def stand_down(self) -> None:
        """Leave every response to `force`. Only a non-finite signal still hands over."""
        self._rules["low"], self._rules["high"], self._rules["stop"] = -math.inf, math.inf, math.inf
        self._choice, self.hands_back = (-1, 0.0, 0.0), False

    def force(self, which: np.ndarray, stop: bool = False) -> None:
        """Hand over the robots of a mask, or stop them, as if their motion had raised an alarm. See `stand_down`."""
        watches, begins = self.watches, which & ~self.fallback
        # A fallback may answer bad data in another way. The signals of motion come after those of the data's age.
        cause = max(index for index, limits in enumerate(self.limits.values()) if limits.margin or not index)
        watches["cause"][begins], watches["lag"][begins] = cause, 1.0
        self.fallback[which] = True
        self.stopping[which] |= stop

    def take_over(self, robot: int = 0) -> None:
        """Hand over on request, with no alarm, until `resume`. The monitor may still stop the robot."""
        watch = self.watches[robot]
        if not watch["fallback"]:  # the fallback answers as it does a late state, which is its mildest way
            watch["cause"] = watch["value"] = watch["limit"] = watch["doubt"] = 0
            watch["fallback"], watch["standing"], watch["lag"] = True, False, 1.0
        watch["wait"] = _UNTIL_RESUMED

    def taken_over(self, robot: int = 0) -> bool:
        """Whether the fallback is in control on request."""
        return bool(self.fallback[robot] and self.watches[robot]["wait"] == _UNTIL_RESUMED)

    def continue_from(self, other: "Monitor") -> None:
        """Take over who is in control, and why, from the monitor of another policy for the same robots."""
        self.watches[:], self.hands_back = other.watches, other.hands_back
        for watch in self.watches:
            name = other.names[watch["cause"]]
            watch["cause"] = self.names.index(name) if name in self.names else len(self.names) - 1

    def resume(self, robot: int = 0) -> str | None:
        """Return control to the policy on request. If that is refused, return the reason."""
        watch = self.watches[robot]
        if watch["stopping"]:
            return "the monitor has stopped the robot; disarm it and arm it again"
        if watch["fallback"] and not watch["quiet"]:
            return "not every signal is quiet yet"
        watch["lag"] = watch["fallback"]
        watch["fallback"] = False
        return None

    def bounds(self) -> dict[str, tuple[float, float]]:
        return {name: limit.bounds() for name, limit in self.limits.items()}

    def warning(self, robot: int = 0) -> str:
        """Describe the signal that is near its limit."""
        cause = int((self._counters["near"][robot] >= self._rules["patience"]).argmax())
        value = self.signals[robot, cause]
        limit = min(self.limits[self.names[cause]].bounds(), key=lambda bound: abs(bound - value))
        return f"{self.names[cause]} is {value:.3g}, near its limit of {limit:.3g}"

    def reason(self, robot: int = 0) -> str:
        """Describe the cause of the last alarm, and why its response was chosen. Call it in the alarm's own step."""
        watch = self.watches[robot]
        name, value, limit = self.names[watch["cause"]], watch["value"], watch["limit"]
        if not math.isfinite(value):
            return f"{name} is not finite"
        reason = f"{name} is {value:.3g}, {'above' if value > limit else 'below'} {limit:.3g}"
        if value == limit:
            reason = "the fallback was asked to take over"
        if not (self._decision and watch["weighed"]):
            if watch["stopping"]:
                return f"stopping, since {'under the fallback ' * (not self._final)}{reason}"
            is_guard = self._decision and self.limits[name].margin  # bad data needs no explaining
            return f"{reason}; handing over, since that limit is a last guard" if is_guard else reason
        if name == REGRET:
            reason += f", mostly from {self._decision.chief_cause(robot)}"
        chances = "{:.0%} under the policy, {:.0%} under the fallback and {:.0%} in a stop".format(*watch["risks"])
        response = "stopping" if watch["stopping"] else "handing over" if watch["fallback"] else "going on"
        return f"{reason}; {response} costs least, since the chance of failing is {chances}"


@kernel
def ease(watch: Record, last: np.ndarray, command: np.ndarray) -> None:
    """Blend `command` with `last` just after a change of controller, and store the result in both."""
    for index in range(len(command)):
        if watch.lag > 0 and math.isfinite(last[index]):
            command[index] += watch.lag * (last[index] - command[index])
        last[index] = command[index]


@kernel
def expected_cost(risk: float, cost: float) -> float:
    """Of a response that fails with the chance `risk`, at a cost of 1, and otherwise costs `cost`."""
    return risk + (1 - risk) * cost


@kernel
def _raise_alarm(watch: Record, cause: int, value: float, limit: float, first_wait: int) -> None:
    watch.cause, watch.value, watch.limit, watch.wait = cause, value, limit, first_wait << min(watch.alarms, 20)
    watch.alarms += not watch.raised
    watch.raised, watch.weighed = True, False


@kernel
def _weigh(watch: Record, signals: np.ndarray, choice: tuple[int, float, float], urgent: bool, first_wait: int) -> None:
    """While an alarm stands, take the least costly response. Each change of response is an alarm of its own.

    Unless the regret is `urgent`, a gain must last, or any passing error of the estimates would end the policy's turn.
    """
    first, fallback_cost, stop_cost = choice
    policy, fallback, stop = signals[first], signals[first + 1], signals[first + 2]
    stopping = expected_cost(stop, stop_cost)
    handing_over = fallback if watch.fallback else expected_cost(fallback, fallback_cost)
    least = min(handing_over, stopping)
    if watch.fallback:  # a hand-over jolts the robot. If the policy was safe, as after bad data, that must pass first.
        watch.doubt = watch.doubt + 1 if stopping < handing_over else 0
        changes = watch.doubt > (0 if stopping < policy else _DOUBT * first_wait)
    else:
        watch.doubt = watch.doubt + 1 if least < policy else 0
        changes = watch.doubt > (0 if urgent else _BRIEF_DOUBT * first_wait)
    if changes and not watch.raised:
        _raise_alarm(watch, watch.cause, watch.value, watch.limit, first_wait)
    if changes or (watch.raised and watch.standing):
        watch.weighed = True
        watch.risks[0], watch.risks[1], watch.risks[2] = policy, fallback, stop
    if changes:
        watch.standing, watch.fallback, watch.stopping = False, True, stopping < handing_over


@kernel
def _update(
    watch: Record,
    counters: np.ndarray,
    signals: np.ndarray,
    rules: np.ndarray,
    choice: tuple[int, float, float],
    first_wait: int,
    hands_back: bool,
) -> None:
    quiet, near, fell_back = True, False, watch.fallback
    watch.warned = watch.raised = False
    for index in range(len(signals)):
        value, rule, counter = signals[index], rules[index], counters[index]
        finite = math.isfinite(value)
        counter.near = 0 if finite and rule.low + rule.margin <= value <= rule.high - rule.margin else counter.near + 1
        counter.outside = 0 if rule.low <= value <= rule.high else counter.outside + 1
        counter.failing = max(0.0, counter.failing + (1 if value > rule.stop else -_DECAY)) if fell_back else 0
        quiet = quiet and finite and rule.low + rule.margin <= value <= rule.calm
        near = near or counter.near > 0
        watch.warned |= counter.near >= rule.patience
        if not watch.fallback and (counter.outside >= rule.patience or not finite):
            advisory = finite and rule.advisory > 0
            if not (advisory and watch.standing):
                watch.standing, watch.fallback = advisory, not advisory
                _raise_alarm(watch, index, value, rule.low if value < rule.low else rule.high, first_wait)
        if not watch.stopping and counter.failing >= rule.stop_patience:
            watch.stopping = True
            _raise_alarm(watch, index, value, rule.stop, first_wait)
    if choice[0] >= 0 and (watch.standing or (fell_back and not watch.stopping)):
        regret = choice[0] + _REGRET_OFFSET
        _weigh(watch, signals, choice, counters[regret].outside >= rules[regret].patience, first_wait)
    watch.quiet = watch.quiet + 1 if quiet else 0
    if watch.quiet >= watch.wait and not near and not watch.stopping:
        watch.standing, watch.fallback = False, watch.fallback and not hands_back
    if watch.fallback != fell_back:
        watch.lag, watch.doubt = 1.0, 0


@kernel
def _update_all(
    watches: np.ndarray,
    counters: np.ndarray,
    signals: np.ndarray,
    rules: np.ndarray,
    choice: tuple[int, float, float],
    first_wait: int,
    hands_back: bool,
    lag_step: float,
) -> None:
    for robot in range(len(watches)):
        watch = watches[robot]
        _update(watch, counters[robot], signals[robot], rules, choice, first_wait, hands_back)
        watch.lag = max(0.0, watch.lag - lag_step)
