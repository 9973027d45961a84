"""Each benchmark runs in miniature, and the manual's generated figures are those of the stored results."""

import json
import re
import shlex
import sys
from math import inf
from pathlib import Path
from unittest.mock import patch

import pytest

from entropy_ctrl.cli import _parser

ROOT = Path(__file__).parents[1]
with patch.object(sys, "path", [str(ROOT), *sys.path]):  # no longer, or the folder `launch` would pass for ROS's
    from benchmarks import catalogue, page, runner
from benchmarks.cells import spread  # noqa: E402
from benchmarks.performance.command_lines import COMMANDS  # noqa: E402
from benchmarks.run import Missing  # noqa: E402

PAGES = {path.name: path.read_text() for path in page.pages()}
PLACES = [
    place.groupdict() | {"result": result}
    for text in PAGES.values()
    for place in page.MARKED.finditer(text)
    for result in place["result"].split("+")
]
RESULTS = {path.stem: path.read_text() for path in (ROOT / page.RESULTS).glob("*.json")}
QUOTED = [
    shlex.split(line.replace("\n", " "))
    for text in PAGES.values()
    for found in re.findall(r"`python\s+-m\s+benchmarks\s+([a-z][^`]*)`|python -m benchmarks ([a-z][^#\n]*)", text)
    if (line := "".join(found))
]


@pytest.mark.slow
@pytest.mark.parametrize("name", catalogue.MODULES)
def test_a_benchmark_runs_in_miniature_and_gives_what_the_pages_take_from_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)  # for a peer's process
    try:
        record = runner.measure(name, runner.parse(name, ["--mini", f"--data={ROOT.parent / 'shared/data'}"]))
    except Missing as error:
        pytest.skip(str(error))
    assert record["seeds"] and record["tables"] and all(table["rows"] for table in record["tables"].values())
    marked = {place["name"] for place in PLACES if place["result"].split(".")[0] == name}
    assert marked <= {*record["tables"], *record["figures"]}
    assert str(tmp_path.parents[-2]) not in json.dumps(record, allow_nan=False) and not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", PAGES)
def test_a_page_holds_what_the_results_generate(name):
    assert page.filled(PAGES[name]) == PAGES[name], "run `python -m benchmarks --fill`"
    assert PAGES[name].count("<!-- end -->") == len(page.MARKED.findall(PAGES[name]))


def test_only_a_stored_result_is_called_measured_and_every_one_is_shown():
    assert [it["result"] for it in PLACES if "Measured by" in it["text"] and it["result"] not in RESULTS] == []
    assert set(RESULTS) <= {place["result"] for place in PLACES}


def test_the_manual_names_every_benchmark_and_its_commands_fill_every_marked_place():
    results = {runner.result_name(runner.words_of(name, runner.parse(name, rest))) for name, *rest in QUOTED}
    assert {name for name, *_ in QUOTED} == set(catalogue.MODULES)
    assert {place["result"] for place in PLACES} <= results


def test_the_timed_command_lines_fit_the_parser():
    lines = [case.line.format(value) for cases in COMMANDS.values() for case in cases for value in case.values]
    assert all(_parser().parse_args(shlex.split(line)).function for line in lines if line != "--help")


def test_a_full_run_keeps_its_result_and_fills_its_own_places_alone(tmp_path, capsys):
    readme = tmp_path / "README.md"
    readme.write_text(before := "a <!-- efp-latency/times -->old<!-- end --> b <!-- soak/periods -->kept<!-- end -->")
    assert runner.main(["efp-latency", "--mini"], tmp_path) == 0
    assert list(tmp_path.iterdir()) == [readme]

    policy = ROOT / "tests/released/policies/vehicle-efp.onnx"
    assert runner.main(["efp-latency", "--policies", str(policy)], tmp_path) == 0
    (other,) = (tmp_path / page.RESULTS).iterdir()
    assert json.loads(other.read_text())["command"] == "python -m benchmarks efp-latency --policies vehicle-efp.onnx"
    assert readme.read_text() == before

    assert runner.main(["efp-latency"], tmp_path) == 0
    record = json.loads((tmp_path / page.RESULTS / "efp-latency.json").read_text())
    assert {"commit", "dirty", "machine", "seeds", "wall_s", "other_cores"} <= set(record)
    text = readme.read_text()
    assert "| {} | {} |".format(*record["tables"]["times"]["rows"][0]) in text
    assert "old" not in text and text.endswith(" b <!-- soak/periods -->kept<!-- end -->")


def test_a_place_stacks_several_results_and_waits_until_it_has_them_all(tmp_path):
    (tmp_path / page.RESULTS).mkdir(parents=True)
    text = "<!-- fly.a+fly.b.hours.2/rows -->old<!-- end -->"
    for result, words, rows in ("fly.a", "a", [["x", "1"], ["y", "2"]]), ("fly.b.hours.2", "b --hours 2", [["x", "3"]]):
        assert page.filled(text, tmp_path) == text
        tables = {"rows": {"header": ["Case", result], "rows": rows}}
        record = {"command": f"python -m benchmarks fly {words}", "figures": {}, "tables": tables}
        (tmp_path / page.RESULTS / f"{result}.json").write_text(json.dumps(record))
    table = "|  | Case |  |\n|---|---|---|\n| `a` | x | 1 |\n|  | y | 2 |\n| `b` | x | 3 |"
    assert f"{table}\n\nMeasured by the benchmarks `fly a`, `fly b --hours 2`." in page.filled(text, tmp_path)


def test_stacked_rows_that_name_their_result_get_no_label():
    tables = {it: {"rows": {"header": ["Vehicle", "Laps"], "rows": [[f"`{it}`", "1"]]}} for it in "ab"}
    records = [{"command": f"python -m benchmarks drive {it}", "tables": own} for it, own in tables.items()]
    assert page.stacked(records, "rows") == {"header": ["Vehicle", "Laps"], "rows": [["`a`", "1"], ["`b`", "1"]]}


def test_the_list_describes_each_benchmark(capsys):
    assert runner.main([]) == 0
    assert re.findall(r"^([\w-]+) +[A-Z]", capsys.readouterr().out, re.MULTILINE) == list(catalogue.MODULES)


@pytest.mark.parametrize(("line", "said"), [("envelop", "unknown benchmark"), ("logs --data=none", "where to get it")])
def test_an_unknown_benchmark_or_an_absent_file_is_one_error(line, said, tmp_path, capsys):
    assert runner.main(line.split(), tmp_path) == 2
    assert said in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_cell_gives_the_median_and_range_and_keeps_its_values():
    assert spread([1234.4, 0.012345, 2], unit="s") == "2.00 s (0.0123 to 1,234)"
    assert spread([0.251, 0.249], 2) == "0.25"
    assert spread([1, 2, inf], 1).values == [1, 2, None]


def test_a_run_that_ended_short_of_its_goal_is_over_its_limit():
    assert spread([1, 2, inf], 1, limit=2.4371) == "2.0 (1.0 to over 2.44)"
    assert spread([18.1, inf, inf], limit=30.02) == "over 30 (18.1 to over 30)"
    assert spread([inf, inf], 0, limit=1600) == "over 1,600"
