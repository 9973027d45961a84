"""Our functions beside their nearest peers."""

from benchmarks.cells import listed
from benchmarks.performance import calls
from benchmarks.performance.commands import Measured, warm
from benchmarks.performance.inputs import SIZES, provide
from benchmarks.processes import child
from benchmarks.run import Run


def functions(run: Run) -> None:
    """Our readers, writers and policy runtime against their nearest peers. It needs stable-baselines3."""
    folders = [run.folder / size for size in run.size(SIZES, SIZES[:1])]
    has_models = run.has("stable_baselines3")

    def measure(side: calls.Side) -> list[Measured]:
        if run.mini:
            return [calls.measure(side(folder), 0) for folder in folders]
        return [warm(child, calls.__name__, [side.__name__], folder) for folder in folders]

    def cells(results: list[Measured]) -> tuple[str, str]:
        return listed(1000 * each["call"] for each in results), listed(each["mb"] for each in results)

    header = "Ours", "Input", "CPU, ms", "Peak, MB", "Peer", "CPU, ms", "Peak, MB", "Ours over the peer's"
    add = run.table("times", *header)
    for sizes, inputs, sides in calls.ROWS:
        if inputs == calls.MODELS and not has_models:
            continue
        for folder in folders:
            provide(folder, inputs)
        (title, ours), *peers = ((title, measure(side)) for title, side in sides.items())
        own = [title, sizes, *cells(ours)]
        for peer, theirs in peers:
            add(*own, peer, *cells(theirs), listed(a["call"] / b["call"] for a, b in zip(ours, theirs, strict=True)))
            own = [""] * len(own)
