"""Policies against the classical controller over a robot's envelope, with the monitor off.

    python benchmarks/envelope.py POLICY... --reference FILE    # the report, on seed 0
    python benchmarks/envelope.py POLICY... --tune              # other references, robots and random draws

Several policies are the training seeds of one learner. The conditions of a robot are in `envelope_BODY.py`.
In each condition, the baseline has the least error and the fewest failures of any of the classical controllers.
Roughness is compared with that of the robot's own.
"""

import argparse
import hashlib
import json
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from conditions import SCORED, run_conditions

import entropy_policies
import entropy_sim
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_of, robot_spec
from entropy_sim.errors import InputError

ROBOTS, REPORT_SEED, TUNING_SEED = 40, 0, 100


def geometric_mean(values, axis=None):
    return np.exp(np.log(np.maximum(values, 1e-12)).mean(axis=axis))


class Benchmark:
    """A task's conditions, and the references and robots that they are run on."""

    def __init__(
        self, task, reference=None, tune=False, count=ROBOTS, constants=None, world=None, only=None, conditions=None
    ):
        self.robot, self.constants = robot_spec(task), constants or {}
        self.envelope = import_module(f"envelope_{self.robot.body}").envelope(task, tune)
        conditions = conditions or self.envelope.conditions
        self.conditions = [each for each in conditions if not only or any(n in each.name for n in only)]
        if not self.conditions:
            raise InputError(f"no condition's name holds any of: {', '.join(only)}")
        loader = self.robot.open_references(self.constants)
        self.references = self.envelope.tuning_references if tune else [loader.load(reference or loader.default)]
        self.seed, self.world = TUNING_SEED if tune else REPORT_SEED, world or self.envelope.world
        self.count = max(1, count // len(self.references))
        self._key = repr(
            (task, reference, tune, count, self.constants, self.world, [each.name for each in self.conditions])
        )

    def score(self, open_control):
        """Each condition's median error, its failures, and the median roughness of each actuator's command."""
        runs = [
            run_conditions(self.robot, open_control, self.conditions, each, seed, self.count, world=self.world)
            for seed, each in enumerate(self.references, self.seed)
        ]
        return {
            "error": geometric_mean([np.median(run.errors, axis=1) for run in runs], axis=0).tolist(),
            "failures": sum(run.failed.sum(axis=1) for run in runs).tolist(),
            "roughness": np.mean([np.median(run.roughness, axis=1) for run in runs], axis=0).tolist(),
        }

    def score_policy(self, policy):
        return self.score(partial(robot_of(policy).open_control, policy, monitored=False))

    def score_baselines(self, cache=None):
        """The scores of each classical controller, by name. A `cache` file holds them until any source changes."""
        known = json.loads(cache.read_text()) if cache and cache.exists() else {}
        key = _source_digest() + self._key
        if key not in known:
            makers = {"classical": _classical, **self.envelope.baselines}
            known[key] = {
                name: self.score(lambda count, make=make: make(self.robot, count, self.constants))
                for name, make in makers.items()
            }
            if cache:
                write_json(cache, known)
        return known[key]

    def compare(self, policies, cache=None):
        """The whole result, as it is written in JSON."""
        baselines = self.score_baselines(cache)
        errors, failures, _ = _stacked(baselines.values())
        best = {
            "error": errors.min(axis=0).tolist(),
            "failures": failures.min(axis=0).tolist(),
            "roughness": baselines["classical"]["roughness"],
        }
        scored = np.array([condition.group == SCORED for condition in self.conditions])
        scored |= not scored.any()
        return {
            "task": self.robot.name,
            "robots": self.count * len(self.references),
            "actuators": self.robot.actuators.names,
            "conditions": [{"name": each.name, "faults": each.faults, "group": each.group} for each in self.conditions],
            "scored": scored.tolist(),
            "baselines": baselines,
            "baseline": best,
            "policies": [_summarised(policy.name, self.score_policy(policy), best, scored) for policy in policies],
        }


def _classical(robot, count, constants):
    return robot.open_control(None, count, False, constants)


def _stacked(scores):
    """Errors, failures and roughness, as arrays [controller, condition]."""
    return (np.array([each[key] for each in scores]) for key in ("error", "failures", "roughness"))


def _summarised(name, scores, baseline, scored):
    errors, failures, roughness = _stacked([scores, baseline])
    ratios = errors[0] / errors[1]
    both_finish = scored & (failures.sum(axis=0) == 0)
    rough = geometric_mean(roughness[:, both_finish if both_finish.any() else scored], axis=1)
    return scores | {
        "name": name,
        "ratio": ratios.tolist(),
        "geometric_mean": float(geometric_mean(ratios[scored])),
        "worst_ratio": float(ratios[scored].max()),
        "worst_condition": int(np.where(scored, ratios, 0).argmax()),
        "excess_failures": int(failures[0, failures[1] == 0].sum()),  # where the baseline has none
        "mean_roughness": rough[0].tolist(),
        "baseline_roughness": rough[1].tolist(),
    }


def _source_digest():
    folders = Path(__file__).parent, *(Path(package.__file__).parent for package in (entropy_sim, entropy_policies))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def write_json(path, content):
    partial_file = path.with_name(f"{path.name}.partial")
    partial_file.write_text(json.dumps(content))
    partial_file.replace(path)


def figure(values, digits=2):
    """The median and, if they differ, the range."""
    shown = np.percentile(values, [0, 50, 100])
    low, middle, high = (f"{value:.{digits if value < 10 else min(digits, int(value < 100))}f}" for value in shown)
    return middle if low == high else f"{middle} ({low} to {high})"


def markdown(result):
    """The table of conditions, and a summary. Cells give the median and range over the policies."""
    policies, baseline, conditions = result["policies"], result["baseline"], result["conditions"]

    def over(key):
        return np.array([policy[key] for policy in policies])

    lines = [f"| Condition | Policy, cm | Classical, cm | Ratio | Failures of {result['robots']}: policy; classical |"]
    lines.append("|---" * 5 + "|")
    for index, condition in enumerate(conditions):
        name = condition["name"] + ("" if condition["group"] == SCORED else f" ({condition['group']})")
        errors = figure(100 * over("error")[:, index]), figure(100 * baseline["error"][index])
        failures = f"{figure(over('failures')[:, index], 0)}; {baseline['failures'][index]}"
        lines.append(f"| {' | '.join([name, *errors, figure(over('ratio')[:, index]), failures])} |")
    worst = "; ".join(dict.fromkeys(conditions[index]["name"] for index in over("worst_condition")))
    ratios = {name: over("error") / scores["error"] for name, scores in result["baselines"].items()}
    alone = [f"{name} {figure(geometric_mean(each[:, result['scored']], 1), 3)}" for name, each in ratios.items()]
    rough = zip(
        result["actuators"], *(np.median(over(f"{who}_roughness"), 0) for who in ("mean", "baseline")), strict=True
    )
    return "\n".join(
        [
            *lines,
            "",
            f"- Geometric mean of the ratios: {figure(over('geometric_mean'), 3)}",
            "- The same, to each classical controller alone: " + "; ".join(alone),
            f"- Worst ratio: {figure(over('worst_ratio'))}, in {worst}",
            f"- Failures where the classical controller has none: {figure(over('excess_failures'), 0)}",
            "- RMS change of command in a step, policy / classical: "
            + ", ".join(f"`{name}` {own:.3g} / {other:.3g}" for name, own, other in rough),
        ]
    )


def side_by_side(result):
    """A table with a column for each policy: its error in cm and, in brackets, any failures."""
    policies = result["policies"]
    columns = [result["baseline"], *policies]

    def cell(scores, index):
        failures = scores["failures"][index]
        return figure(100 * scores["error"][index], 1) + f" ({failures})" * bool(failures)

    names = [Path(policy["name"]).stem.removeprefix(f"{result['task']}-") for policy in policies]
    rows = [["Condition", "Classical", *(f"`{name}`" for name in names)], ["---"] * (len(columns) + 1)]
    for index, condition in enumerate(result["conditions"]):
        name = condition["name"] + ("" if condition["group"] == SCORED else f" ({condition['group']})")
        rows.append([name, *(cell(scores, index) for scores in columns)])
    rows += [
        ["**Ratio to classical: geometric mean**", "", *(figure(each["geometric_mean"]) for each in policies)],
        ["**Worst ratio**", "", *(figure(each["worst_ratio"], 1) for each in policies)],
        ["**Failures where classical has none**", "", *(str(each["excess_failures"]) for each in policies)],
    ]
    roughness = (np.max(np.divide(each["mean_roughness"], each["baseline_roughness"])) for each in policies)
    rows.append(["**Roughness over classical, worst actuator**", "", *(figure(each, 1) for each in roughness)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policies", nargs="+", metavar="POLICY", help="files, run folders or shipped names")
    on = parser.add_mutually_exclusive_group()
    on.add_argument("--reference", help="to report on; by default the robot's own")
    on.add_argument("--tune", action="store_true", help="use the tuning references, robots and draws")
    parser.add_argument("--robots", type=int, default=ROBOTS, help="for each condition")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="run the conditions whose names hold one of these")
    parser.add_argument("--cache", type=Path, help="a file that keeps the classical controllers' scores")
    parser.add_argument("--json", type=Path, help="a file for every figure")
    parser.add_argument("--apart", action="store_true", help="the policies are not seeds: give each a column")
    given = parser.parse_args()
    try:
        policies = [load_policy(name) for name in given.policies]
        task, constants = policies[0].metadata.task, policies[0].metadata.constants
        if any((policy.metadata.task, policy.metadata.constants) != (task, constants) for policy in policies):
            raise InputError("the policies must be for one task and one robot")
        benchmark = Benchmark(task, given.reference, given.tune, given.robots, constants, only=given.only)
        result = benchmark.compare(policies, given.cache)
    except InputError as error:
        parser.error(str(error))
    if given.json:
        write_json(given.json, result)
    print(side_by_side(result) if given.apart else markdown(result))


if __name__ == "__main__":
    main()
