"""What the manual names exists: pages, headings, files, commands, options, topics and parameters."""

import ast
import re
import subprocess
import sys

import pytest

import entropy_ctrl
from entropy_ctrl import plugins
from entropy_ctrl.cli import _parser
from entropy_ctrl.stack import NODES
from entropy_policies.bags.layout import TOPIC_TYPES
from entropy_policies.metadata import Metadata
from entropy_training.algorithms import ALGORITHMS

from .pages import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES)


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (PAGES[page].parent / path).resolve() if path else PAGES[page], anchor


def anchors(page):
    """As GitHub makes them of headings."""
    names = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        names.append(re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-"))
    return {name + (f"-{n}" if (n := names[:index].count(name)) else "") for index, name in enumerate(names)}


def help_text(capsys, *command):
    with pytest.raises(SystemExit) as stop:
        _parser().parse_args([*command, "--help"])
    assert stop.value.code == 0, f"there is no command {command}"
    return capsys.readouterr().out


@each_page
def test_links_and_anchors_resolve(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path.name)] == []


def test_no_two_pages_have_one_name():
    assert set(ROOT.glob("docs/**/*.md")) <= set(PAGES.values())


@pytest.mark.slow
def test_the_site_builds_with_its_generated_pages_and_loads_nothing_from_the_network(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    site = {path.stem: path.read_text() for path in tmp_path.rglob("*.html")}
    for page, module in [("api", entropy_ctrl), ("plugin-api", plugins)]:
        assert set(module.__all__) <= set(re.findall(r'<h2 id="[\w.]*\.(\w+)"', site[page]))
    assert "<code>motor_lag</code>" in site["parameters"]
    assert re.findall(r'<(?:script|link|img)[^>]*(?:src|href)="(?:https?:)?//[^"]*', "".join(site.values())) == []


def test_every_page_can_be_reached_from_the_readme():
    reached = ["README.md"]
    for page in reached:
        reached += {path.name for path, _ in links(page) if path in PAGES.values()} - set(reached)
    assert set(PAGES) - set(reached) == set()


@each_page
def test_commands_in_the_text_have_the_options_shown(page, capsys):
    for command, rest in re.findall(r"`entropy-ctrl ([a-z]+)([^`]*)`", prose(page)):
        known = re.findall(r"--[a-z-]+", help_text(capsys, command))
        assert [option for option in re.findall(r"--[a-z-]+", rest) if option not in known] == [], command


@each_page
def test_the_files_named_exist(page):
    named = re.findall(r"(?<![\w/])(?:benchmarks|examples|tests)/[\w/-]+\.\w+", PAGES[page].read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


@each_page
def test_what_python_blocks_import_exists_even_if_they_cannot_run(page):
    for tree in (ast.parse(text) for language, text in blocks(page) if language == "python"):
        for node in (node for node in tree.body if isinstance(node, ast.ImportFrom)):
            exec(ast.unparse(node), {})


def unmentioned(names, *pages):
    text = "".join(map(prose, pages))
    return [name for name in names if not re.search(rf"`{name}[` ]", text)]


def test_every_command_is_described(capsys):
    names = re.findall(r"^    (\w+) ", help_text(capsys), re.MULTILINE)
    assert "train" in names and unmentioned(names, "commands.md") == []


def test_every_learner_is_described():
    assert unmentioned(ALGORITHMS, "learners.md") == []


def test_every_topic_and_node_parameter_is_described():
    parameters = {name for model in NODES.values() for name in model.model_fields}
    assert unmentioned(TOPIC_TYPES, "nodes.md") == [] and unmentioned(parameters, "nodes.md") == []


def test_every_key_of_a_policy_file_is_described():
    assert unmentioned(Metadata.model_fields, "policy-file.md") == []
