"""The manual's pages, and what they show."""

import re
import shlex
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")))}

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each fenced block's language and text."""
    return [(language, dedent(text)) for language, text in _FENCE.findall(PAGES[page].read_text())]


def prose(page):
    return _FENCE.sub("", PAGES[page].read_text())


def examples(page):
    """("sh", a command line) and ("python", a block), in the page's order. A transcript's commands follow `$ `."""
    for language, text in blocks(page):
        if language == "python":
            yield language, text
        lines = text.replace("\\\n", "").splitlines()
        for line in lines if language in ("sh", "bash") else re.findall(r"^\$ (.*)", text, re.MULTILINE):
            if command := re.sub(r"(^|\s)#.*", "", line).strip():
                yield "sh", " ".join(command.split())


def commands(page):
    return [text for language, text in examples(page) if language == "sh"]


def calls(program, line):
    """The arguments of each call of a program in a command line."""
    return [shlex.split(rest) for rest in re.findall(rf"(?:^|[&|;] |; do )(?:\w+=\S* )*{program} ([^&|;>]*)", line)]
