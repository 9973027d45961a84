"""The page for a run: whether it finished, and what it learned."""

import shlex
from pathlib import Path

from pydantic import BaseModel

from entropy_sim.robot_constants import as_text
from entropy_training.json_file import StoredSettings, read_json
from entropy_training.reports.learning import RETURN_NOTE, learning_charts, why_no_return
from entropy_training.reports.page import Headline, Page, Section, plain
from entropy_training.reports.seeds import RETURN, RunLog, read_run_log


class Run(BaseModel):
    """What a page shows of `config.json`."""

    task: str
    algo: str
    seed: int
    settings: StoredSettings
    constants: dict[str, float] = {}
    versions: dict[str, str] = {}


def run_page(config: Path) -> Page:
    run, log = read_json(config, Run, "run"), read_run_log(config.parent)
    facts: dict[str, object] = {"task": run.task, "learner": run.algo, "seed": run.seed}
    facts |= {"constants": as_text(run.constants)} if run.constants else {}
    sections = [
        Section(
            "Learning curves",
            f"One seed, so no interval. {RETURN_NOTE}",
            charts=learning_charts({run.algo: [log.curves]}),
        ),
        Section("Settings", header=("Setting", "Value"), rows=[(key, str(one)) for key, one in run.settings.items()]),
        Section("Versions", header=("Package", "Version"), rows=list(run.versions.items())),
    ]
    warnings = log.losses + ["the run has logged no curves"] * (not log.curves)
    return Page(f"Run {config.absolute().parent.name}", _headline(run, log, config.parent), facts, sections, warnings)


def _headline(run: Run, log: RunLog, folder: Path) -> Headline:
    planned, exported = run.settings.get("steps"), (folder / "policy.onnx").exists()
    if (returns := log.curves.get(RETURN)) is None:
        learned = f"There is no return: {why_no_return(run.algo, log.curves)}"
    else:
        final = float(returns.values[-max(1, len(returns.values) // 4) :].mean())
        learned = f"The return went from {plain(float(returns.values[0]))} to {plain(final)}"
    resume = "To go on: " + shlex.join(["entropy-ctrl", "train", run.task, "--resume", "--out", str(folder)])
    # A log that is damaged or gone ends early too, though the run did not.
    unknown = exported and (log.losses or not log.steps)
    if isinstance(planned, int) and log.steps < planned and (log.stop or not unknown):
        why = log.stop or "it was killed or interrupted, or is still running"
        return Headline(f"Stopped at {log.steps:,} of {planned:,} steps: {why}", "bad", [learned, resume])
    if not exported:
        why = "its export or calibration was interrupted, failed or is still running"
        return Headline(f"No policy after {log.steps:,} steps: {why}", "bad", [learned, resume])
    if unknown:
        return Headline("It has a policy, but its log is not whole", "doubtful", [learned] if returns else [])
    if returns is None:
        return Headline(f"Finished {log.steps:,} steps", "neutral", [learned])
    return Headline(f"Finished {log.steps:,} steps. {learned}", "neutral")
