"""Proposing a mapping from a log's message types and names, for `inspect`."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from io import StringIO
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from entropy_policies.bags.describe import is_bag
from entropy_policies.bags.flight import MAX_MESSAGES
from entropy_policies.bags.reader import BagReader
from entropy_policies.logs.checks import Contradiction
from entropy_policies.logs.clocks import usual_step
from entropy_policies.logs.mapping import COMMANDS, UNITS, Keys
from entropy_policies.logs.reading import PERIODS, read_log
from entropy_policies.logs.sources import UNDECODABLE, Decoder, numeric_fields
from entropy_policies.logs.spec import Command
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.errors import InputError
from entropy_sim.tables import LogTable

Draft = dict[Keys, dict[str, object]]

# The names that each channel's columns usually have, the likeliest first, and the fewest that it needs. `#` stands for
# each of its parts in turn. A name in a bag is its topic and then its field, as in /odom/pose.pose.position.x.
_XYZ, _ANGLES = ("x", "y", "z"), ("roll", "pitch", "yaw")
_PATTERNS: dict[str, tuple[Sequence[str], int, Sequence[str]]] = {
    "position": (_XYZ, 2, [r".*/pose\.pose\.position\.#", r".*/pose\.position\.#", r"(p|pos|position)?_?#"]),
    "quaternion": ((*_XYZ, "w"), 4, [r".*/(pose\.)+orientation\.#", r"(q|quat|orientation)_?#"]),
    "euler": (_ANGLES, 3, ["#"]),
    "velocity": (_XYZ, 2, [r".*/twist\.twist\.linear\.#", r"(v|vel|velocity)_?#"]),
    "rates": (_XYZ, 3, [r".*/twist\.twist\.angular\.#", r"(w|omega|(imu_)?gyro)_?#"]),
    "reference": (_XYZ, 2, [r"(sp|setpoint|ref|reference|target)_(\w+_)?#"]),
    "voltage": (("",), 1, [r".*/voltage", r"(\w+_)?(vbat|voltage)"]),
}
_FLAT = {"euler": "yaw|theta|psi|heading", "velocity": "v|speed", "rates": "yaw_rate"}
_TIME = "t|time|stamp|time_?stamp"
_NOT_A_POSE = re.compile("goal|initial|setpoint|target|cmd|command|reference")


def propose(path: Path) -> tuple[str, str]:
    """The text of a mapping, and what is still wrong with it, if anything. Both are empty if it shows no pose."""
    names, draft = _draft_for_bag(path) if is_bag(path) else _draft_for_table(path)
    if ("position",) not in draft or not draft.keys() & {("quaternion",), ("euler",)}:
        return "", ""
    # A column such as `speed` is the command only if no other is.
    speed = draft.get(("velocity",), {}).get("columns")
    robot, commands = _commands(sorted(names, key=lambda name: [name] == speed))
    if any(fields == draft.get(("velocity",)) for fields in commands.values()):
        del draft["velocity",]
    draft |= commands
    with TemporaryDirectory() as folder:
        file = Path(folder, "columns.yaml")
        for _ in range(2):  # the checks find the units and frames that names do not tell
            file.write_text(text := _as_yaml(robot, draft), encoding="utf-8")
            try:
                read_log(path, file)
                return text, ""
            except InputError as error:
                problem = str(error).removeprefix(f"{file}: ")
                for keys, fields in error.change.items() if isinstance(error, Contradiction) else ():
                    draft[keys] |= fields
    return text, problem


def holds_commands(path: Path) -> bool:
    """Whether a table has stamps and a robot's commands, and so is a log, though it would do as a reference."""
    try:
        names = [name for name, _ in LogTable(path).labels]
    except InputError:
        return False
    return bool(_find(names, _TIME) and _commands(names)[0])


def _draft_for_bag(path: Path) -> tuple[list[str], Draft]:
    bag = BagReader(path)
    decode, fields, counts = Decoder(bag), dict[str, list[str]](), Counter[str]()
    for topic, type_name, _, data in bag.messages(MAX_MESSAGES):
        counts[topic] += 1
        if topic not in fields and decode.knows(type_name):
            with suppress(*UNDECODABLE):
                fields[topic] = list(numeric_fields(decode(data, type_name)))
    names = [f"{topic}/{field}" for topic, _ in counts.most_common() for field in fields.get(topic, ())]
    return names, _draft([name for name in names if not _NOT_A_POSE.search(name)])


def _draft_for_table(path: Path) -> tuple[list[str], Draft]:
    try:
        table = LogTable(path)
        names = [name for name, _ in table.labels]
        step = usual_step(table.read([names.index(time := _find(names, _TIME))])[:, 0])
    except ValueError:  # it is no table, or has no time
        return [], {}
    unit = next((unit for unit in ("s", "ms", "us", "ns") if step * UNITS["s"][unit] <= PERIODS[1]), "s")
    draft: Draft = {("time",): {"columns": [time], "unit": unit}, **_draft(names)}
    if ("velocity",) in draft and _find(names, r"(v|vel|velocity)_?y"):
        draft["velocity",]["frame"] = "world"
    return names, draft


def _draft(sensed: list[str]) -> Draft:
    draft: Draft = {}
    for name, (parts, fewest, patterns) in _PATTERNS.items():
        columns = next(filter(None, (_find_all(sensed, pattern, parts, fewest) for pattern in patterns)), None)
        if columns := columns or (_find_all(sensed, _FLAT[name], ("",), 1) if name in _FLAT else None):
            draft[name,] = _channel(columns)
    if ("quaternion",) in draft:
        draft.pop(("euler",), None)
        draft["quaternion",]["order"] = "xyzw"
    return draft


def _commands(names: list[str]) -> tuple[str, Draft]:
    """The first robot for which the log has a whole set of commands, and those."""
    for name in ROBOTS:
        with suppress(InputError):  # a broken plugin is not this log's fault
            robot = robot_spec(name)
            for wanted in (robot.actuators.names, *(way.commands for way in robot.logs.conversions)):
                found: Draft = {}
                for command in wanted:
                    kind = robot.logs.commands.get(command, Command())
                    parts = [[str(first + index) for index in range(kind.width)] for first in (0, 1)]
                    pattern = "|".join(filter(None, (re.escape(command), kind.usual_names)))
                    if columns := _find_all(names, pattern, parts[0], kind.width) or _find_all(
                        names, pattern, parts[1], kind.width
                    ):
                        found[COMMANDS, command] = _channel(columns)
                if len(found) == len(wanted):
                    return name, found
    return "", {}


def _find(names: Sequence[str], pattern: str) -> str:
    return next((name for name in names if re.fullmatch(pattern, name)), "")


def _find_all(names: Sequence[str], pattern: str, parts: Sequence[str], fewest: int) -> list[str]:
    found = list(takewhile(bool, (_find(names, pattern.replace("#", part)) for part in parts)))
    return found if len(set(found)) >= fewest else []


def _channel(names: Sequence[str]) -> dict[str, object]:
    topic = names[0].rpartition("/")[0]
    return ({"source": topic} if topic else {}) | {"columns": [name.removeprefix(f"{topic}/") for name in names]}


def _as_yaml(robot: str, draft: Draft) -> str:
    tree: dict[str, object] = {"robot": robot} if robot else {}
    tree |= {keys[0]: fields for keys, fields in draft.items() if keys[0] != COMMANDS}
    if commands := {keys[1]: fields for keys, fields in draft.items() if keys[0] == COMMANDS}:
        tree[COMMANDS] = commands
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.width, yaml.representer.sort_base_mapping_type_on_output = 200, False
    yaml.dump(tree, text)
    return text.getvalue()
