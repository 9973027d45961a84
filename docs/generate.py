"""A MkDocs hook that replaces marker comments with reference material generated from the code."""

import re
from importlib import import_module

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.terms import group_terms
from entropy_sim.variation import Variation


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"<!-- api of (\S+) -->", lambda marker: api(marker[1]), markdown)
    return re.sub("<!-- robot tables -->", lambda _: "\n\n".join(map(robot_tables, built_in_robots())), markdown)


def api(package):
    """A mkdocstrings directive for each public name, with the functions first."""
    names = sorted(import_module(package).__all__, key=lambda name: (name[0].isupper(), name))
    # `run` and `doctor` are also the modules that hold those functions.
    paths = (f"{name}.{name}" if name in ("run", "doctor") else name for name in names)
    return "\n\n".join(f"::: {package}.{path}" for path in paths)


def built_in_robots():
    return [robot_spec(name) for name in ROBOTS if ROBOTS[name].package == "entropy-ctrl"]


def robot_tables(robot):
    parameters = [
        (
            f"`{row.name}`",
            f"{row.nominal:.3g} {row.unit}",
            (interval(row.bounds) or f"Nominal, times 1/{row.leeway:g} to {row.leeway:g}") if row.configurable else "",
            interval(row.randomization),
            envelope(robot.make_task.default.randomization.get(row.name), row),
            f"`{row.fault}`" if row.fault else "",
            "Yes" if row in robot.parameters.identifiable else "",
        )
        for row in robot.parameters.values()
    ]
    library = group_terms([channel.name for channel in robot.task.library])
    terms = [
        ("`observations`", ", ".join(f"`{name}`" for name in robot.task.terms)),
        ("Other observations to choose", ", ".join(f"`{name}`" for name in library if name not in robot.task.terms)),
    ]
    for field in ("rewards", "terminations", "start"):
        values = getattr(robot.make_task.default, field)
        terms.append((f"`{field}`", ", ".join(f"`{name}` {value:.3g}" for name, value in values.items())))
    return "\n\n".join(
        [
            f"## {robot.name}",
            table(("Parameter", "Nominal", "Config", "Healthy", "Envelope", "Fault", "Identified"), parameters),
            table(("`TaskConfig` field", "Default terms"), terms),
        ]
    )


def envelope(given, row):
    if not isinstance(given, Variation):
        return interval(given)
    relative = "Times " * (given.relative and row.is_factor)
    again = f", drawn again every {given.every_s:g} s" * bool(given.every_s)
    return f"{relative}{interval((given.low, given.high))}, in {given.share:.0%}{again}"


def interval(bounds):
    return "{:.3g} to {:.3g}".format(*bounds) if bounds and bounds[0] != bounds[1] else ""


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
