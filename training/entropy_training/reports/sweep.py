"""The page for a sweep: each task's settings, ranked, and their learning curves."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from entropy_sim.robot_constants import as_text
from entropy_training.intervals import final_returns
from entropy_training.json_file import Json, read_json
from entropy_training.reports.learning import RETURN_NOTE, learning_charts, why_no_return
from entropy_training.reports.page import Headline, Page, Section, plain
from entropy_training.reports.seeds import RETURN, RunLog, aligned, interquartile, read_run_log
from entropy_training.sweeps.index import FINISHED, Entry, Index

_FEWEST_SEEDS = 5  # for an interval that can be trusted
_HEADER = ("Rank", "Learner", "Final return", "95% interval", "Seeds", "Steps")
_RANKING = "Higher is better. Settings marked = are tied: their intervals overlap that of the first of them."
_METHOD = f"Interquartile means over seeds, with 95% bootstrap intervals. {RETURN_NOTE}"


class Score(NamedTuple):
    """How one setting did."""

    label: str
    mean: float | None
    ends: tuple[float, ...]  # of its interval; one seed has none
    seeds: str
    steps: str | None
    note: str  # why seeds do not count


def sweep_page(index: Path) -> Page:
    runs = read_json(index, Index, "sweep").runs
    tasks: defaultdict[str, defaultdict[str, list[tuple[Entry, RunLog]]]] = defaultdict(lambda: defaultdict(list))
    warnings, left_out = [], []
    for run, label in zip(runs, _labels(runs), strict=True):
        log = read_run_log(index.parent / run.folder) if run.status == FINISHED else RunLog({}, [], 0, "")
        warnings += log.losses
        tasks[run.task][label].append((run, log))
        if not log.curves:
            left_out.append((run.task, label, run.seed, _why_not_counted(run, log), run.folder))

    tables, curves, winners, few = [], [], {}, False
    for task, settings in tasks.items():
        ranks = _ranks([_score(label, seeds) for label, seeds in settings.items()])
        notes = [f"{score.label}, {score.note}" for _, score in ranks if score.note]
        tables.append(Section(task, _RANKING, notes, _HEADER, [_row(*ranked) for ranked in ranks]))
        groups = {label: [log.curves for _, log in seeds if log.curves] for label, seeds in settings.items()}
        curves.append(Section(f"Learning curves of {task}", _METHOD, charts=learning_charts(groups)))
        winners[task] = _winner(ranks)
        few |= any(1 < len(seeds) < _FEWEST_SEEDS for seeds in groups.values())
    if left_out:
        warnings.append(f"{len(left_out)} of {len(runs)} runs are left out, which flatters a setting whose runs failed")
    if few:
        warnings.append(f"an interval from under {_FEWEST_SEEDS} seeds is too narrow, and holds well under 95%")
    lines = [f"{task}: {words}" for task, words in winners.items()]
    headline = Headline(lines[0], "neutral")
    if len(lines) > 1:
        headline = Headline(f"The best settings of {len(lines)} tasks", "neutral", lines)
    facts = {"runs": f"{len(runs) - len(left_out)} of {len(runs)}"}
    facts |= {"constants": as_text(runs[0].constants)} if runs[0].constants else {}
    unused = Section("Runs left out", header=("Task", "Learner", "Seed", "Why", "Folder"), rows=left_out)
    return Page(f"Sweep {index.absolute().parent.name}", headline, facts, [*tables, *curves, unused], warnings)


def _labels(runs: Sequence[Entry]) -> list[str]:
    """Label each run by its learner, and by those of its settings that vary within the task."""
    alike: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    for run in runs:
        alike[run.task, run.algo].append(run.settings)
    varied = {
        kind: sorted(key for key in set().union(*every) if len({json.dumps(one.get(key, "-")) for one in every}) > 1)
        for kind, every in alike.items()
    }
    return [
        " ".join(
            [run.algo, *(f"{key}={run.settings[key]}" for key in varied[run.task, run.algo] if key in run.settings)]
        )
        for run in runs
    ]


def _why_not_counted(run: Entry, log: RunLog) -> str:
    if run.status == FINISHED:
        return why_no_return(run.algo, log.curves)
    return run.failure or "it has not finished: the sweep was interrupted, or is running"


def _score(label: str, seeds: Sequence[tuple[Entry, RunLog]]) -> Score:
    curves = [log.curves[RETURN] for _, log in seeds if RETURN in log.curves]
    reasons = Counter(_why_not_counted(run, log) for run, log in seeds if RETURN not in log.curves)
    notes = [f"{count} {'seed' if count == 1 else 'seeds'}: {reason}" for reason, count in reasons.items()]
    counted = f"{len(curves)} of {len(seeds)}"
    if not curves or (returns := aligned(curves)) is None:
        notes += ["the seeds' curves share no steps"] * bool(curves)
        return Score(label, None, (), counted, None, "; ".join(notes))
    mean, ends = interquartile(final_returns(returns.values))
    interval = () if ends is None else tuple(ends.tolist())
    return Score(label, float(mean), interval, counted, f"{returns.steps[-1]:,.0f}", "; ".join(notes))


def _ranks(scores: Sequence[Score]) -> list[tuple[str, Score]]:
    """Each score with its rank, the best first. Ties share one, such as "1=". Without a return there is none."""
    ties: list[list[Score]] = []
    means = {score: score.mean for score in scores if score.mean is not None}
    for score in sorted(means, key=lambda score: -means[score]):
        if ties and max([means[score], *score.ends]) >= min([means[ties[-1][0]], *ties[-1][0].ends]):
            ties[-1].append(score)
        else:
            ties.append([score])
    ranks: list[tuple[str, Score]] = []
    for tied in ties:
        ranks += [(f"{len(ranks) + 1}{'=' * (len(tied) > 1)}", score) for score in tied]
    return ranks + [("-", score) for score in scores if score.mean is None]


def _row(rank: str, score: Score) -> tuple[object, ...]:
    interval = " to ".join(map(plain, score.ends)) or None
    return rank, score.label, score.mean, interval, score.seeds, score.steps


def _winner(ranks: Sequence[tuple[str, Score]]) -> str:
    rank, best = ranks[0]
    if best.mean is None:
        return "no setting has a return to rank it by"
    words = f"{best.label} leads, with a return of {plain(best.mean)}"
    if others := sum(other == rank for other, _ in ranks[1:]):
        return f"{words}, but is tied with {others} more"
    return words if best.ends else f"{words}, but one seed cannot tell that from chance"
