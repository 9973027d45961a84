"""The page for the folder of an `improve`: whether to deploy, what was found, and every warning."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field, RootModel

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_training.improvement.comparison_file import Comparison
from entropy_training.improvement.summary import COMPARISON, NOTHING_FOUND, SUMMARY, UNSURVIVABLE, Summary
from entropy_training.json_file import read_json
from entropy_training.reports.comparison import gate_page, read_comparison
from entropy_training.reports.page import Headline, Page, Section

_USUAL_RATE = 1.0  # false alarms an hour
_UNNAMED = "as fitted"  # what 0.1.0 called the condition with the fault
_UNTRAINED = {
    UNSURVIVABLE: Headline("Nothing to deploy: the fault is unsurvivable", "bad"),
    NOTHING_FOUND: Headline("Nothing to deploy: no fault was found", "neutral"),
}
_UNEXPLAINED = Headline("Nothing to deploy: a bag is not explained", "doubtful")


class Found(BaseModel):
    """What a page shows of a bag's finding."""

    bag: str
    changed: dict[str, float]
    disturbances: dict[str, float] = {}
    explains_well: bool
    words: list[str]

    @property
    def sizes(self) -> list[str]:
        return [f"{name}={size:.3g}" for name, size in (self.changed | self.disturbances).items()]


class Findings(RootModel[list[Found]]):
    root: list[Found] = Field(min_length=1)


def improvement_page(path: Path) -> Page:
    """From `findings.json` and the files beside it. 0.1.0 wrote no summary, and so kept no warnings."""
    folder, findings = path.parent, read_json(path, Findings, "list of findings").root
    title, sizes = f"Improvement {folder.resolve().name}", [size for one in findings for size in one.sizes]
    summary = read_json(folder / SUMMARY, Summary, "summary") if (folder / SUMMARY).exists() else None
    warnings = summary.warnings if summary else _doubts(findings)
    sections = [Section(f"Found in {one.bag}", _quality(one), one.words) for one in findings]
    found = {"found": ", ".join(sizes) or "no change"}
    verdict = summary.verdict if summary else UNSURVIVABLE
    if not (folder / COMPARISON).exists():
        if verdict in ("better", "worse") or (folder / "policy.onnx").exists():
            raise InputError(f"{folder}: its {COMPARISON} is missing")
        headline = _UNTRAINED.get(verdict, _UNEXPLAINED)._replace(details=[summary.method] if summary else [])
        facts = ({"policy": summary.old} if summary else {}) | {"verdict": verdict} | found
        return Page(title, headline, facts, sections, warnings)
    monitor, is_sound = _monitor(folder / "policy.onnx")
    if not (summary or is_sound):  # the warning that it printed
        warnings.append(monitor)
    page = gate_page(_named(read_comparison(folder / COMPARISON), sizes), title, warnings)
    policy = Section(
        "The new policy", items=[*([summary.method] if summary else []), f"{monitor[0].upper()}{monitor[1:]}."]
    )
    return replace(page, facts={**page.facts, **found}, sections=[*sections, policy])


def _quality(found: Found) -> str:
    return "The fit is good." if found.explains_well else "The fit is poor."


def _doubts(findings: Sequence[Found]) -> list[str]:
    return [f"{one.bag}: the fit is poor, so its fault was not tested" for one in findings if not one.explains_well]


def _named(comparison: Comparison, sizes: Sequence[str]) -> Comparison:
    """Name the fault where 0.1.0 did not."""
    if sizes:
        name = f"{' '.join(sizes)}, {_UNNAMED}"
        comparison.reason = comparison.reason.replace(_UNNAMED, name)
        for condition in comparison.conditions:
            condition.name = condition.name.replace(_UNNAMED, name)
    return comparison


def _monitor(policy: Path) -> tuple[str, bool]:
    """How the new policy's monitor is calibrated, and whether that is as `improve` asks."""
    try:
        note = load_policy(policy).metadata.calibration
    except InputError as error:
        return f"the new monitor is unknown: {error}", False
    if note is None:
        return "the new monitor is not calibrated, and has only the robot's fixed limits", False
    rate = f"up to {note.rate_per_hour:.3g} false {'alarm' if note.rate_per_hour == 1 else 'alarms'} an hour"
    if note.guard_rate_per_hour:
        rate += f", and about {note.guard_rate_per_hour:.2g} more from its last guards"
    return f"the new monitor is calibrated from {note.source}: expect {rate}", note.rate_per_hour <= _USUAL_RATE
