"""The promotion gate: two policies on the same robots with the same noise, under each of several conditions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from entropy_policies.episodes import Rollout
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_sim.errors import InputError
from entropy_sim.faults import fault_list, parse_faults
from entropy_sim.files import require_writable, write_atomically
from entropy_sim.former import same_config
from entropy_sim.progress import counted, shows_progress
from entropy_sim.randomness import require_seed
from entropy_sim.results import Result
from entropy_sim.robot_constants import Constants
from entropy_training.calibration.compose import with_bare_graph
from entropy_training.forks import in_background, in_parallel
from entropy_training.improvement import cases
from entropy_training.improvement.cases import Case, from_the_start, under_way
from entropy_training.improvement.comparison_file import Comparison, Condition
from entropy_training.improvement.repairs import Repair, repairs_of
from entropy_training.improvement.verdict import NOMINAL, judge, judge_each, measures
from entropy_training.json_file import Json
from entropy_training.rollout import rollout

EPISODES, FEWEST, MOST = 50, 10, 1000
UNSEEN = 1_000_000  # the default seed, far from those that policies are trained on
_BATCHED = "batched"
# Episodes in the batched world, as multiples of `episodes`. Under the monitor, crashes are rare.
_SOME, _MANY = 2, 20
_AGAIN = ", more robots"
_Outcome = tuple[Rollout, str]  # with the name of its error


class Gate(Comparison):
    """The content of a comparison file."""

    passed: bool

    def as_text(self) -> str:
        lines = [f"{'':18}{'old':>10}{'new':>10}   new minus old, 95% interval"]
        judged = zip(self.conditions, judge_each(self.conditions), strict=True)
        shown = [condition for condition, (verdict, _) in judged if condition.target or verdict]
        for condition in shown:
            lines.append(f"{condition.name} ({condition.episodes} episodes, {condition.world})")
            lines += [
                f"  {one.name:16}{one.old:10.4g}{one.new:10.4g}   {one.low:+.3g} to {one.high:+.3g}"
                for one in condition.measures
            ]
        if others := len(self.conditions) - len(shown):
            lines.append(f"No harm was found in {others} further conditions, which `report` and --json show.")
        return "\n".join([*lines, f"Verdict: {self.verdict}. {self.reason}"])


class Compared(Result):
    """The result of `compare`."""

    old: str
    new: str
    verdict: str  # better, worse or unclear
    reason: str
    passed: bool  # whether the verdict is `better`
    episodes: int
    monitor: bool
    conditions: list[Json]  # each with its `name`, `world`, `episodes` and `measures`

    def as_text(self) -> str:
        return Gate(**self).as_text()


class _Run(NamedTuple):
    """How one condition is run."""

    name: str
    case: Case
    world: str
    episodes: int
    monitor: bool
    target: bool
    hardware: bool = False  # with the monitor as hardware has it


@shows_progress("compare")
def compare(
    old: str | Path,
    new: str | Path,
    *,
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    monitor: bool = False,
    reference: str | Path | None = None,
    episodes: int = EPISODES,
    seed: int = UNSEEN,
    out: str | Path | None = None,
    progress: bool = True,
    **options: object,
) -> Compared:
    """Judge `new` on nominal robots and with all the `faults` at once, and look for harm under other faults.

    Args:
        old: The policy in use, as a name or a path.
        new: The policy that would replace it.
        fault: The same as `faults`.
        faults: Each as NAME=SIZE[@SECONDS]. By default, those that only `new` was repaired for, one at a time.
        monitor: Run every condition only with the monitor on, and not both off and on.
        reference: What the robot follows; by default, the robot's usual one.
        episodes: For each target condition. The others get 2 or 20 times as many.
        seed: Draws the robots and their sensor noise.
        out: A new JSON file, which `report` draws.
        progress: Show progress on stderr.
        options: The robot's own options, such as `speed_scale`.
    """
    policies, parsed = (load_policy(old), load_policy(new)), parse_faults(fault_list(fault, faults))
    if policies[0].metadata.task != policies[1].metadata.task:
        tasks = " and ".join(f"'{policy.metadata.task}'" for policy in policies)
        raise InputError(f"{old} and {new}: are policies for different tasks, {tasks}")
    if policies[0].metadata.description != policies[1].metadata.description:
        raise InputError(f"{old} and {new}: were trained with different models or `robot` sections")
    constants = policies[1].metadata.constants
    if not same_config(policies[0].metadata.task, policies[0].metadata.constants, constants):
        raise InputError(f"{old} and {new}: are policies for robots with different constants")
    loaded = load_reference(policies[1], reference, **options)
    require_gate(episodes, seed)
    if out is not None:
        if Path(out).exists():
            raise InputError(f"{out}: already exists; name a new file")
        require_writable(Path(out).parent)
    robot = robot_of(policies[0])
    robot.open_world(_BATCHED, 1, seed, parsed, constants).close()  # refuses a fault that it lacks
    before, after = (repairs_of(robot_of(policy), policy) for policy in policies)
    latest = [repair for repair in after if repair not in before]
    targets = [cases.fault_case(*parsed)] if parsed else under_way(robot, latest)
    with open_gate(policies[0], latest, constants, loaded, targets, episodes, seed, monitor=monitor) as judged:
        gate = judged(policies[1])
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), gate.model_dump_json(indent=2).encode())
    return Compared(gate.model_dump())


def load_reference(policy: Policy, reference: str | Path | None, **options: object) -> object:
    """Load what the gate's robots follow."""
    references = robot_of(policy).open_references(policy.metadata.constants, **options)
    loaded = references.load(str(reference or references.default))
    references.duration(loaded, ())  # refuses one that cannot be reached from the start
    return loaded


def require_gate(episodes: int, seed: int) -> None:
    require_seed(seed)
    if not FEWEST <= episodes <= MOST:
        raise InputError(f"episodes must be from {FEWEST} to {MOST}, not {episodes}")


@contextmanager
def open_gate(
    old: Policy,
    latest: Sequence[Repair],
    constants: Constants,
    reference: object,
    targets: Sequence[Case],
    episodes: int,
    seed: int,
    *,
    monitor: bool = False,
    others: Sequence[Case] = (),
    doubts: Sequence[str] = (),
) -> Iterator[Callable[[Policy], Gate]]:
    """Begin the old policy's rollouts on the other cores. Yield a function that runs the new one's, and judges them.

    Only the nominal case and the `targets` can make the new policy better, and any case can make it worse. The robot's
    standard faults, the old policy's repairs and the `latest` ones, which only the new policy has, are added to the
    `others`. One of the `doubts` rules out `better`.
    The `constants` are those that the new policy is trained for, since an earlier release had other nominal values.
    """
    robot, old, many = robot_of(old), with_bare_graph(old), min(MOST, _MANY * episodes)
    earlier, repaired = repairs_of(robot, old), [*under_way(robot, latest), *from_the_start(robot, latest)]
    standard = [cases.fault_case(fault._replace(start=cases.ONSET)) for fault in cases.standard_faults(robot)]
    others = [*others, *under_way(robot, earlier), *from_the_start(robot, earlier), *standard]
    runs = _plan(robot.default_world, [Case(NOMINAL), *targets], repaired, others, episodes, monitor)

    def simulate(run: _Run, policy: Policy, seed: int) -> _Outcome:
        batch = run.case.episodes(robot_of(policy), policy, reference, run.episodes, run.monitor, run.hardware)
        outcome = rollout(robot, batch, run.world, seed, constants=constants, alter=run.case.alter)
        if name := robot.repair.judged_time:  # an episode that never finishes takes all the time that it has
            outcome.errors = np.nan_to_num(outcome.extra[name], nan=batch.steps * robot.period)
        return outcome, name or batch.error_name

    def look_again(run: _Run, new: Policy) -> Condition:
        return _condition(run, *in_parallel(lambda policy: simulate(run, policy, seed ^ 1), [old, new]))

    def judged(new: Policy) -> Gate:
        new = with_bare_graph(new)
        afters = in_parallel(lambda run: simulate(run, new, seed), runs, "testing the new policy", "rollouts")
        conditions = in_parallel(lambda paired: _condition(*paired), list(zip(runs, befores(), afters, strict=True)))
        # A second look, on many new robots, at each condition in doubt. A target's first figures stay beside it.
        for index, run in enumerate(counted(runs, "testing again", "conditions")):
            verdicts = [verdict for verdict, _ in judge_each(conditions)]
            if "worse" not in verdicts and verdicts[index] == "unclear" and run.episodes < many:
                again = run._replace(world=_BATCHED, episodes=many, target=False)
                if not run.target:
                    conditions[index] = look_again(again, new)
                elif not monitor:
                    conditions.append(look_again(again._replace(name=run.name + _AGAIN), new))
        verdict, reason = judge(conditions, doubts)
        fields = {"old": old.name, "new": new.name, "episodes": episodes, "monitor": monitor, "conditions": conditions}
        return Gate.model_validate(fields | {"verdict": verdict, "reason": reason, "passed": verdict == "better"})

    with in_background(lambda run: simulate(run, old, seed), runs, "testing the old policy", "rollouts") as befores:
        yield judged


def _condition(run: _Run, old: _Outcome, new: _Outcome) -> Condition:
    (before, error_name), (after, _) = old, new
    fields = {key: getattr(run, key) for key in ("name", "world", "episodes", "monitor", "target")}
    return Condition(measures=measures(before, after, error_name, run.monitor), **fields)


def _plan(
    world: str, targets: list[Case], repaired: list[Case], others: Sequence[Case], episodes: int, monitor: bool
) -> list[_Run]:
    """List the runs, beginning with the targets in the default `world`. Of runs with one name, the first is kept."""
    some, many = (min(MOST, factor * episodes) for factor in (_SOME, _MANY))
    on = "" if monitor else ", monitor on"
    runs = [_Run(case.name, case, world, episodes, monitor, True) for case in targets]
    runs += [_Run(case.name + (on or _AGAIN), case, _BATCHED, many, True, False) for case in targets]
    runs += [_Run(f"{case.name}, as on hardware", case, _BATCHED, some, True, False, True) for case in targets]
    for group, monitored in ((repaired, many), (others, some)):
        for case in group:
            runs += [] if monitor else [_Run(case.name, case, _BATCHED, some, False, False)]
            runs.append(_Run(case.name + on, case, _BATCHED, monitored, True, False))
    named: dict[str, _Run] = {}
    for run in runs:
        named.setdefault(run.name, run)
    return list(named.values())
