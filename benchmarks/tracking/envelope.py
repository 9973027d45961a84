"""Policies against the classical controllers over a robot's envelope, with the monitor off."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import entropy_ctrl as ec
from benchmarks.cells import number, spread
from benchmarks.run import FIGURE_EIGHT, SEEDS, SPIELBERG, Run
from benchmarks.tracking import envelope_quadrotor, envelope_vehicle
from benchmarks.tracking.conditions import SCORED, Condition, OpenControl, Outcomes, of_faults, run_conditions
from entropy_policies.registry import robot_of, robot_spec
from entropy_sim.robot_constants import STOCK, Constants

Quadrotor = Literal["quadrotor-rates", "quadrotor"]
Task = Literal[Quadrotor, "vehicle"]
ENVELOPES = {"quadrotor": envelope_quadrotor.envelope, "vehicle": envelope_vehicle.envelope}  # by body
REPORT_SEED, TUNING_SEED = 0, 100
ROTORPY_DELAYS = {"quadrotor": (0.01, 0.02, 0.03), "quadrotor-rates": (0.02, 0.04, 0.07)}  # s, added


def geometric_mean(values: Any, axis: int | None = None) -> np.ndarray:
    return np.exp(np.log(np.maximum(values, 1e-12)).mean(axis=axis))


class Course:
    """A task's conditions, and the references and robots that they are run on. `tune` takes unreported ones."""

    def __init__(
        self, task: str, reference: str | None, robots: int, tune: bool = False, constants: Constants = STOCK
    ) -> None:
        self.robot, self.constants, self.world = robot_spec(task), constants, "batched"
        self.conditions, tuning_references, self._baselines = ENVELOPES[self.robot.body](task, tune)
        loader = self.robot.open_references(constants)
        self.references = tuning_references if tune else [loader.load(reference or loader.default)]
        self.seed, self._each = TUNING_SEED if tune else REPORT_SEED, max(1, robots // len(self.references))
        self.robots = self._each * len(self.references)

    @property
    def scored(self) -> np.ndarray:
        """The conditions that count in a summary."""
        scored = np.array([condition.group == SCORED for condition in self.conditions])
        return scored | (not scored.any())

    def score(self, open_control: OpenControl) -> Outcomes:
        """Each condition's median error in cm, its failures, and the median roughness of each actuator's command."""
        runs = [
            run_conditions(self.robot, open_control, self.conditions, each, seed, self._each, world=self.world)
            for seed, each in enumerate(self.references, self.seed)
        ]
        return Outcomes(
            100 * geometric_mean([np.median(run.errors, axis=1) for run in runs], axis=0),
            np.sum([run.failed.sum(axis=1) for run in runs], axis=0),
            np.mean([np.median(run.roughness, axis=1) for run in runs], axis=0),
        )

    def score_policies(self, policies: Sequence[ec.Policy]) -> Outcomes:
        """As arrays [policy, condition]."""
        return _stacked([self.score(partial(robot_of(it).open_control, it, monitored=False)) for it in policies])

    def score_baselines(self) -> Outcomes:
        """As arrays [controller, condition]. The first is the robot's own, which is its fallback."""
        own = partial(self.robot.open_control, None, monitored=False, constants=self.constants)
        others = (partial(make, self.robot, constants=self.constants) for make in self._baselines.values())
        return _stacked([self.score(each) for each in (own, *others)])


def _stacked(scores: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(*map(np.array, zip(*scores, strict=True)))


class Comparison:
    """In each condition, the baseline has the least error and the fewest failures of any classical controller."""

    def __init__(self, course: Course, policies: Sequence[ec.Policy]) -> None:
        self.course, self.ours, classical = course, course.score_policies(policies), course.score_baselines()
        self.best = Outcomes(classical.errors.min(axis=0), classical.failed.min(axis=0), classical.roughness[0])
        self.ratios = self.ours.errors / self.best.errors
        # The rest have a row for each policy.
        self.mean = geometric_mean(self.ratios[:, course.scored], axis=1)
        self.worst = self.ratios[:, course.scored].max(axis=1)
        self.to_fallback = geometric_mean((self.ours.errors / classical.errors[0])[:, course.scored], axis=1)
        self.excess_failures = self.ours.failed[:, self.best.failed == 0].sum(axis=1)
        self.roughness = np.array(list(map(self._roughness, self.ours.roughness, self.ours.failed)))

    def _roughness(self, own: np.ndarray, failed: np.ndarray) -> np.ndarray:
        """Of each actuator, over the fallback's, in the conditions that both finish."""
        finished = self.course.scored & (failed + self.best.failed == 0)
        counted = finished if finished.any() else self.course.scored
        return geometric_mean(own[counted], axis=0) / geometric_mean(self.best.roughness[counted], axis=0)

    def report_seeds(self, run: Run) -> None:
        """Cells give the median and range over the policies."""
        failures = f"Failures of {self.course.robots}: policy; classical"
        add = run.table("conditions", "Condition", "Policy, cm", "Classical, cm", "Ratio", failures)
        for at, condition in enumerate(self.course.conditions):
            errors = self.ours.errors[:, at], self.best.errors[at], self.ratios[:, at]
            failed = f"{spread(self.ours.failed[:, at], 0)}; {self.best.failed[at]}"
            add(condition.label, *(spread(each, 2) for each in errors), failed)
        add = run.table("summary", "Summary", f"`{self.course.robot.name}`")
        add("Geometric mean of the ratios", spread(self.mean, 2))
        add("The same, to the fallback's gains alone", spread(self.to_fallback, 2))
        add("Worst ratio", spread(self.worst, 2))
        add("Failures where the classical controller has none", spread(self.excess_failures, 0))
        for name, values in zip(self.course.robot.actuators.names, self.roughness.T, strict=True):
            add(f"RMS change of `{name}` in a step, over the fallback's", spread(values, 2))


def envelope(
    run: Run,
    task: Task = "quadrotor-rates",
    *,
    seeds: Sequence[int] = SEEDS,
    policies: Sequence[str] = (),
    reference: str | None = None,
    robots: int = 40,
    tune: bool = False,
    only: Sequence[str] = (),
) -> None:
    """The default learner against the best classical controller, in each condition of the envelope.

    It trains a policy for each seed, unless given --policies. --tune uses other references, robots and draws than
    are reported on. --only keeps the conditions whose names hold one of its words.
    """
    if not (reference or tune or task == "vehicle"):
        reference = run.reference(FIGURE_EIGHT)
    loaded = run.policies(task, seeds, policies)
    course = Course(task, reference, run.size(robots, 1), tune, loaded[0].metadata.constants)
    course.conditions = [it for it in course.conditions if not only or any(word in it.name for word in only)]
    if not course.conditions:
        raise ec.InputError(f"no condition's name holds any of: {', '.join(only)}")
    found = Comparison(course, loaded)
    found.report_seeds(run)
    ours, theirs = np.median(found.ours.errors[:, 0]), found.best.errors[0]
    run.figure("nominal", f"{ours:.2f} cm, against {theirs:.2f} cm for the best-tuned classical controller")
    run.figure("ratio", f"{np.median(found.mean):.2f}")


def learners(run: Run, task: Task = "quadrotor-rates", *, seed: int = 0, policies: Sequence[str] = ()) -> None:
    """Each learner over the envelope, side by side. It trains one seed of each, unless given --policies."""
    algos = run.size(["bptt", "ppo", "sac", "sac-adaent", *["mebac"] * (task == "vehicle"), "efp"], ["ppo"])
    reference, robots = (SPIELBERG, 10) if task == "vehicle" else (FIGURE_EIGHT, 20)
    course = Course(task, run.reference(reference), run.size(robots, 1))
    course.conditions = course.conditions[: run.size(None, 2)]
    trained = [run.trained(f"{task}-{algo}-{seed}", task, algo, seed=seed) for algo in algos if not policies]
    sources: list[str | Path] = [*policies, *trained]
    found = Comparison(course, loaded := [ec.load_policy(source) for source in sources])
    names = [Path(source).stem for source in policies] or algos
    add = run.table("conditions", "Condition", "Classical", *(f"`{name}`" for name in names))
    errors, failures = (
        np.vstack([found.best.errors, found.ours.errors]),
        np.vstack([found.best.failed, found.ours.failed]),
    )
    for condition, *row in zip(course.conditions, errors.T, failures.T, strict=True):
        add(condition.label, *(spread(error, 1) + f" ({n})" * bool(n) for error, n in zip(*row, strict=True)))
    add("**Ratio to classical: geometric mean**", "", *(spread(it, 2) for it in found.mean))
    add("**Worst ratio**", "", *(spread(it, 1) for it in found.worst))
    add("**Failures where classical has none**", "", *found.excess_failures)
    add("**Roughness over classical, worst actuator**", "", *(spread(it, 1) for it in found.roughness.max(axis=1)))
    seconds: list[Any] = [policy.metadata.training.get("learn_s") for policy in loaded]
    add("**Learning, s**", "", *(number(it, 2) if it else "" for it in seconds))


def rotorpy(
    run: Run, task: Quadrotor = "quadrotor-rates", *, seeds: Sequence[int] = SEEDS, policies: Sequence[str] = ()
) -> None:
    """The same in RotorPy's Crazyflie, with the envelope's delays. Nothing was trained there."""
    run.require("rotorpy")
    course = Course(task, run.reference(FIGURE_EIGHT), 1)  # its robots differ only in their noise
    delays = of_faults(*(f"latency={delay}" for delay in ROTORPY_DELAYS[task]))
    course.world, course.conditions = "rotorpy", [Condition("Nominal"), *delays]
    if run.mini:
        course.conditions = [Condition("Brief", episodes=envelope_quadrotor.Brief)]
    found = Comparison(course, run.policies(task, seeds, policies))
    found.report_seeds(run)
    ratios = np.median(found.ratios, axis=0)
    run.figure("ratios", f"{ratios.min():.2f} to {ratios.max():.2f}")


def gains(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """Each set of the quadrotor's classical gains over the envelope. Each seed has its own robots and draws."""
    add = run.table("sets", "Task", "Gains", "Nominal, cm", "Geometric mean, cm", "Crashes")
    for task, stiff in envelope_quadrotor.STIFF.items():
        course = Course(task, run.reference(FIGURE_EIGHT), run.size(20, 1))
        control: Any = course.robot.control
        sets = {"The fallback's, and `--policy classical`": control.flight_gains.stock, "Stiff": stiff}
        sets["Release 0.1.0's"] = control.flight_gains.slow
        if task == "quadrotor":
            sets["For the nominal robot alone; not in the baseline"] = envelope_quadrotor.PRECISE
        for name, each in sets.items():
            scores = []
            for course.seed in seeds:
                course.conditions = envelope_quadrotor.conditions_of(task, course.seed)[: run.size(None, 1)]
                scores.append(course.score(partial(control, None, monitored=False, gains=each)))
            errors, failed, _ = _stacked(scores)
            means = geometric_mean(errors[:, course.scored], axis=1)
            crashes = f"{failed.sum()} of {failed.size * course.robots:,}"
            add(f"`{task}`", name, spread(errors[:, 0], 2), spread(means, 2), crashes)
