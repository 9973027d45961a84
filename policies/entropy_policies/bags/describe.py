"""What a bag holds, for `inspect`."""

from collections import Counter
from pathlib import Path

from entropy_policies.bags.changes import changes_of, notes_at_start
from entropy_policies.bags.columns import decode_columns
from entropy_policies.bags.flight import noted_constants
from entropy_policies.bags.layout import DESCRIPTION, FAULTS, SETTINGS, lacking_topics
from entropy_policies.bags.reader import STORAGE_SUFFIXES, BagReader, storage_files
from entropy_policies.bags.writer import METADATA_FILE, standard_types

TABLE_SUFFIXES = (".csv", ".tsv")


def is_bag(path: Path | str) -> bool:
    """Whether the path is meant as a bag, going by names alone. `describe_bag` says what is wrong with a bad one."""
    path = Path(path)
    try:
        if path.is_dir():
            return (path / METADATA_FILE).is_file() or bool(storage_files(path))
        return path.is_file() and (path.name == METADATA_FILE or path.name.endswith((*STORAGE_SUFFIXES, ".bag")))
    except OSError:
        return False


def holds_tables(path: Path) -> bool:
    """Whether the path is meant as a CSV log, or as a run's folder of them, going by names alone."""
    files = path.iterdir() if path.is_dir() and not is_bag(path) else [path]
    return any(file.suffix.lower() in TABLE_SUFFIXES for file in files)


def is_ours(path: Path) -> bool:
    """Whether it is a bag that our recorder wrote, going by its notes."""
    if not is_bag(path):
        return False
    bag = BagReader(path)
    next(bag.messages(), None)
    return "robot" in bag.about and "period_s" in bag.about


def describe_bag(path: Path | str) -> dict[str, object]:
    """Count the messages that can really be read, whatever the bag's index says."""
    bag = BagReader(path)
    counts: Counter[str] = Counter()
    first_ns, last_ns = 2**64, 0
    announced = []
    for message in bag.messages():
        topic, _, time_ns, _ = message
        counts[topic] += 1
        if topic.endswith((SETTINGS, FAULTS)):
            announced.append(message)
        if time_ns < first_ns:
            first_ns = time_ns
        if time_ns > last_ns:
            last_ns = time_ns
    types = dict(sorted(bag.types.items()))
    robots = decode_columns(announced).values() if announced else ()
    topics = [events for robot in robots for events in (robot.settings, robot.faults)]
    changes = sorted(change for events in topics for change in changes_of(events, [0] * len(events)))
    listed = [f"{max(0, change.time - first_ns / 1e9):.2f} s: {change.text}" for change in changes]
    return {
        "kind": "bag",
        "topics": {topic: counts[topic] for topic in types},
        "duration_s": max(last_ns - first_ns, 0) / 1e9,
        "about": {key: note for key, note in notes_at_start(bag.about, *topics).items() if key != DESCRIPTION},
        **({"changes": listed} if listed else {}),
        "loss": bag.loss,
        "lacks": lacking_topics({topic: types[topic] for topic in counts}),
        "unknown_types": {
            topic: types[topic] for topic in sorted(counts) if types[topic] not in standard_types().types
        },
        **({"constants": constants} if (constants := noted_constants(bag)) else {}),
    }
